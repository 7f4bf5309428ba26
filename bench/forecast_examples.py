"""Training examples for the forecaster: first stretches of real and synthetic curves, with what came next."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.forecasts.features import summarise
from postacc_jax.forecasts.interpolation import scatter
from postacc_jax.parallel import in_blocks
from postacc_kernels.forecast.combiner import surveyed
from postacc_kernels.forecast.extrapolants import KNOTS, Panel

TARGETS = 6
Rng = np.random.Generator


class Case(NamedTuple):
    """Errors from 0 to 1 at binary logarithms of size."""

    t: np.ndarray
    error: np.ndarray
    later_t: np.ndarray
    later_error: np.ndarray
    group: int  # the dataset or corpus, or -1


class Examples(NamedTuple):
    panel: Panel
    ahead: np.ndarray  # (example, target), in doublings
    z: np.ndarray  # (example, target)
    unit: np.ndarray  # of the error
    group: np.ndarray


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _cut(rng: Rng, t: np.ndarray, error: np.ndarray, seen: int, group: int) -> Case:
    """The first `seen` observations. Targets are the last of them and later ones."""
    later = np.append(seen - 1, rng.integers(seen, len(t), TARGETS - 1))
    return Case(t[:seen], error[:seen], t[later], error[later], group)


def _densified(rng: Rng, case: Case) -> Case:
    """The seen stretch on a finer grid, with noise as rough as its own."""
    t, error = case.t, case.error
    fine = np.interp(np.arange(0, len(t) - 0.99, 1 / rng.choice([2, 4, 4, 4, 8])), np.arange(len(t)), t)
    rough = scatter(t, error)
    rough = np.convolve(np.pad(rough, 2, mode="edge"), [1 / 3] * 3, "valid")
    white = rng.normal(size=len(fine))
    walk = np.cumsum(rng.normal(size=len(fine))) * np.sqrt(fine[1] - fine[0])
    noise = white * _log_uniform(rng, 0.1, 1) + (walk - np.interp(fine, t, np.interp(t, fine, walk)))
    return case._replace(t=fine, error=np.interp(fine, t, error) + noise * np.interp(fine, t, rough))


def _bent(rng: Rng, case: Case) -> Case:
    """The curve with a new wobble, and its future turned a little: five corpora show too little variety."""
    ahead, steps = case.later_t - case.t[-1], np.diff(case.t, prepend=case.t[0])
    walk = np.cumsum(rng.normal(size=len(steps)) * np.sqrt(steps)) * rng.uniform(0, 0.012)
    turn = rng.normal(0, 0.01) * ahead**1.5
    return case._replace(
        error=case.error * np.exp(walk - walk[-1]), later_error=case.later_error * np.exp(turn)
    )


def real_cases(curves: Curves, groups: np.ndarray, count: int, rng: Rng, dense: bool) -> list[Case]:
    """Curves that are cut, thinned, stretched, rescaled and blended with another of their group."""
    layout, top = curves.layout, curves.scale.target
    spans = [slice(*pair) for pair in zip(layout.start, layout.end, strict=True)]
    series = [(np.log2(curves.size[s]), 1 - curves.scale.mirror(curves.score[s]) / top) for s in spans]
    peers = {group: np.flatnonzero(groups == group) for group in np.unique(groups)}
    cases: list[Case] = []
    while len(cases) < count:
        i = rng.integers(len(series))
        t, error = series[i]
        if rng.random() < 0.4:
            other_t, other = series[rng.choice(peers[groups[i]])]
            if len(other) == len(t) and np.allclose(other_t, t):
                error = error + rng.uniform(0, 0.5) * (other - error)
        start = rng.integers(len(t) // (20 if dense else 2) + 1) if rng.random() < 0.2 else 0
        step = rng.choice([1, 1, 1, 2, 4, 8] if dense else [1] * 12 + [2, 2, 3])
        t, error = t[start::step], error[start::step]
        if len(t) < 4:
            continue
        if rng.random() < 0.7:
            stretch, scale = np.exp(rng.normal(0, [0.15, 0.3] if dense else [0.1, 0.1]))
            t, error = t * stretch, error * scale
        seen = int(_log_uniform(rng, 3, len(t))) if dense else rng.integers(3, len(t))
        case = _cut(rng, t, error, seen, groups[i])
        if dense:
            case = _bent(rng, case)
        cases.append(_densified(rng, case) if not dense and rng.random() < 0.35 else case)
    return cases


def _decline(rng: Rng, t: np.ndarray, span: float) -> np.ndarray:
    """A fall from 1 towards 0 at log sizes that end their seen stretch at 0."""
    x, power = np.exp2(t), _log_uniform(rng, 0.12, 1.3)
    knee, start = 2 ** rng.uniform(-span - 2, 0.5), 2.0**-span
    form = rng.integers(7)
    if form == 0:
        return (x / start) ** -power
    if form == 1:
        return (1 + x / knee) ** -power
    if form == 2:
        return 1 / (1 + (x / knee) ** (1.5 * power))
    if form == 3:
        return np.exp(-((x / knee) ** min(power, 1)))
    if form == 4:
        share = rng.random()
        return share * (x / start) ** -power + (1 - share) * (1 + x / knee) ** -_log_uniform(rng, 0.1, 1.5)
    sharpness = _log_uniform(rng, 0.7, 4)
    fall = (1 + (x / knee) ** sharpness) ** (-power / sharpness)
    second = 2 ** rng.uniform(-span, 3)
    return fall if form == 5 else fall * (1 + (x / second) ** 2) ** (power * rng.uniform(-0.3, 0.4))


def synthetic_case(rng: Rng, overfitting: float = 0.05) -> Case:
    """A smooth decline to a floor, with drift, noise, and at times overfitting or outliers."""
    if rng.random() < 0.5:
        steps = np.arange(int(_log_uniform(rng, 3, 400))) + rng.choice(
            [1, 1, 1, 2, _log_uniform(rng, 0.1, 30)]
        )
        t = np.log2(steps / steps[-1])
    else:
        span = rng.uniform(1.5, 13)
        t = np.linspace(-span, 0, int(np.clip(span / _log_uniform(rng, 0.06, 2), 3, 150)))
    seen, span = len(t), -t[0]
    ahead = np.append(rng.random(TARGETS - 1) * [0.3, 1, 1.5, 3, 6], KNOTS[-1] * rng.random() ** 2)
    t = np.append(t, np.sort(ahead))
    fall = _decline(rng, t, span)
    floor = min(fall[seen - 1] * _log_uniform(rng, 0.1, 10), 5) if rng.random() < 0.9 else 0
    error = (
        (fall + floor + 1e-9)
        / (1 + floor)
        * (rng.uniform(0.7, 1) if rng.random() < 0.4 else _log_uniform(rng, 0.05, 1))
    )
    log = np.log(error)
    dt = np.diff(t, prepend=t[0])
    if rng.random() < 0.8:  # the pace of learning wanders
        pace = np.cumsum(rng.normal(size=len(t)) * np.sqrt(dt)) * _log_uniform(rng, 0.02, 0.3)
        log = log[0] + np.cumsum(
            np.diff(log, prepend=log[0]) * np.exp(np.clip(pace - pace[seen // 2], -1.5, 1.5))
        )
    if rng.random() < (overfitting):  # overfitting
        onset = np.exp2(_log_uniform(rng, 0.8, 2) * (np.minimum(t, 6) - rng.uniform(-3, 3)))
        log += _log_uniform(rng, 0.03, 0.6) * np.log1p(onset)
    if rng.random() < 0.03:
        log[:] = log[seen - 1]
    sigma = _log_uniform(rng, 5e-4, 0.08) if rng.random() < 0.9 else _log_uniform(rng, 1e-6, 0.3)
    noise = rng.standard_t(rng.choice([4, 30]), len(t)) * np.exp2(
        -rng.uniform(-0.05, 0.3) * np.clip(t, -6, 3)
    )
    if rng.random() < 0.3:  # neighbouring checkpoints err alike
        noise = np.convolve(noise, rng.uniform(0.3, 0.9) ** np.arange(12))[: len(t)] / 1.3
    noise += np.cumsum(rng.normal(size=len(t)) * np.sqrt(dt)) * rng.choice([0, 0.3, 1])
    if rng.random() < 0.06:
        log[rng.choice([0, rng.integers(seen)])] += rng.exponential(1)
    error = np.exp(np.minimum(log + sigma * noise, 0))
    return Case(t[:seen], error[:seen], t[seen:], error[seen:], -1)


def synthetic_cases(count: int, kind: str, rng: Rng) -> list[Case]:
    """Overfitting is commonest in losses."""
    return [synthetic_case(rng, 0.3 if kind == "loss" else 0.05) for _ in range(count)]


def as_examples(cases: list[Case], kind: str) -> Examples:
    """The cases as the network sees them, when they are presented as curves of one kind."""
    sign = -1 if kind == "reward" else 1
    curves = Curves([np.exp2(c.t) for c in cases], [sign * np.clip(c.error, 0, 1) for c in cases], kind)
    summary = summarise(curves)
    later = curves.scale.mirror(sign * np.clip([c.later_error for c in cases], 0, 1))
    u = (later - summary.origin[:, None]) / summary.unit[:, None]
    z = np.where(summary.bounded[:, None], -np.log(np.maximum(1 - u, 1e-6)), u)
    ahead = np.array([c.later_t - c.t[-1] for c in cases])
    columns = (
        v.astype(np.float32) for v in (np.clip(ahead, 0, KNOTS[-1]), np.clip(z, -12, 12), summary.unit)
    )
    return Examples(in_blocks(surveyed, [summary.series], 32), *columns, np.array([c.group for c in cases]))


def mixed_kinds(
    draw: Callable[[int, str], list[Case]], count: int, shares: tuple[float, float, float]
) -> Examples:
    kinds = zip(("error", "loss", "reward"), shares, strict=True)
    parts = [as_examples(draw(int(count * share), kind), kind) for kind, share in kinds]
    return jax.tree.map(lambda *v: np.concatenate(v), *parts)
