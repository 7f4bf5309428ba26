"""Reduces curves of any length, kind and units to series of one fixed shape."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.forecasts.interpolation import last_up_to, scatter
from postacc_kernels.forecast.extrapolants import Series

MIN_OBSERVATIONS = 3  # for a forecast without context
_BINS = 32
_EDGES = -np.expm1(np.arange(_BINS - 1, 0, -1) * np.log1p(8.1) / (_BINS - 0.01)) / 8.1  # shares of the span
_TAIL = 16  # the last observations, whose ups and downs are counted
_TILE = 1 << 13
_OLDEST = -40.0  # doublings before the last size; keeps the powers of a size finite

PerCurve = Float[np.ndarray, " curve"]


class Summary(NamedTuple):
    """A rising score is `origin + unit * u`, with u as in the series."""

    series: Series
    origin: PerCurve
    unit: PerCurve

    last_size: PerCurve


def _bin_starts(curves: Curves, span: PerCurve) -> Int[np.ndarray, " bin"]:
    """Where the bins that hold an observation begin, on the flat axis."""
    last = curves.layout.last[:, None]
    edges = curves.size[last] * np.exp2(span[:, None] * _EDGES)
    later = np.minimum(last_up_to(curves, np.indices(edges.shape)[0], edges) + 1, last)
    starts = np.hstack([curves.layout.start[:, None], later]).ravel()
    return starts[np.diff(starts, prepend=-1) > 0]


def _binned(curves: Curves, span: PerCurve) -> Float[np.ndarray, "4 curve bin"]:
    """Each bin's doublings from the last size, rise on the last score, jitter and mass."""
    layout, first, last = curves.layout, curves.layout.start, curves.layout.last
    # One allocation and passes in tiles: a long curve's time would otherwise go to faulting in fresh memory.
    t, y, jitter, mass = flat = np.empty((4, layout.total))
    np.log2(np.divide(curves.size, layout.spread(curves.size[last]), out=t), out=t)
    np.maximum(t, _OLDEST, out=t)
    score = curves.scale.mirror(curves.score)
    np.subtract(score, layout.spread(score[last]), out=y)  # so that a constant curve stays exactly constant
    for start in range(0, layout.total - 2, _TILE):
        tile = slice(start, start + _TILE + 2)
        mass[tile][1:-1], jitter[tile][1:-1] = (t[tile][2:] - t[tile][:-2]) / 2, scatter(t[tile], y[tile])
    second, before_last = np.minimum(first + 1, last), np.maximum(last - 1, first)
    mass[first], mass[last] = t[second] - t[first], -t[before_last]
    jitter[first], jitter[last] = np.where(layout.count > 2, [jitter[second], jitter[before_last]], 0.0)
    mass += 1e-12
    if curves.weight is not None:
        mass *= np.maximum(curves.weight / layout.spread(np.maximum.reduceat(curves.weight, first)), 1e-12)
    flat[:3] *= mass

    starts = _bin_starts(curves, span)
    sums = np.add.reduceat(flat, starts, axis=1)
    sums[:3] /= sums[3]
    used, places = np.bincount(np.searchsorted(layout.end, starts, "right"))[:, None], np.arange(_BINS)
    bins = sums[:, np.cumsum(used)[:, None] - used + np.minimum(places, used - 1)]
    bins[3] *= places < used
    return bins


def _mean_stderr(curves: Curves) -> PerCurve:
    """Of the last observations that are means of repeats, or 0."""
    if (stderr := curves.stderr) is None:
        return np.zeros(len(curves))
    values = stderr[np.maximum(curves.layout.last[:, None] - np.arange(5), curves.layout.start[:, None])]
    return np.sqrt(np.nansum(values**2, axis=1) / np.maximum(np.isfinite(values).sum(axis=1), 1))


@np.errstate(all="ignore")  # differences across the border of two curves are computed, then replaced
def summarise(curves: Curves, least_unit: PerCurve | float = 0.0) -> Summary:
    """Averages each curve in bins of log size that narrow towards its end. None may be empty.

    The unit of a curve with a ceiling is its distance from that. Another's is its range, or `least_unit`.
    """
    layout, kind, first, last = curves.layout, curves.scale, curves.layout.start, curves.layout.last
    size, score = curves.size, kind.mirror(curves.score)
    span = np.minimum(np.log2(size[last] / size[first]), -_OLDEST)
    t, y, jitter, mass = _binned(curves, span)
    origin, y = score[last] + y[:, -1], y - y[:, -1:]
    best = np.maximum.reduceat(score, first)

    # A loss that has been positive is taken to stay so. A reward, or a loss that has not, has no ceiling.
    gap = np.maximum((kind.target - origin)[:, None] - y, 0)
    bounded = (kind.top is not None) | ((kind.sign < 0) & (best <= 0))
    recent = mass * np.exp2(3 * t)
    # The cushion keeps a perfect score's logarithm finite, and its noise in sight.
    cushion = (recent * (0.03 * gap + np.minimum(jitter, gap.max(axis=1, keepdims=True)))).sum(axis=1)
    least_gap = np.min(gap, axis=1, where=gap > 0, initial=np.inf)  # as one mistake on a small test set
    least_gap = np.where(least_gap < np.inf, least_gap, 0.01 * (kind.top or 0))
    cushion = cushion / recent.sum(axis=1) + 0.5 * least_gap * (gap[:, -1] == 0)
    # Three points in a line hide the noise, which near the ceiling may be more than the gap.
    noise = (mass * np.exp2(t) * jitter).sum(axis=1) / (mass * np.exp2(t)).sum(axis=1)
    unit = np.where(
        bounded, np.maximum(gap[:, -1] + cushion, noise), np.maximum(np.ptp(y, axis=1), least_unit)
    )
    unit = np.maximum(unit, 1e-9 * np.abs(origin) + 1e-300)

    tail = score[np.maximum(last[:, None] - np.arange(_TAIL), first[:, None])]
    real = np.arange(1, _TAIL) < layout.count[:, None]
    rises = np.sign(tail[:, :-1] - tail[:, 1:])
    steps, stderr = np.maximum(real.sum(axis=1), 1), _mean_stderr(curves)
    has_top, ones = np.full(len(curves), kind.top is not None), np.ones(len(curves))
    last_step, first_step = (
        np.log2(size[later] / size[earlier])
        for earlier, later in ((np.maximum(last - 1, first), last), (first, np.minimum(first + 1, last)))
    )
    facts = [
        bounded,
        has_top,
        ones * (curves.axis == "data"),
        ones * (curves.axis == "steps"),
        layout.count == 1,
        layout.count == 2,
        stderr > 0,
        has_top * np.log(unit / (kind.top or unit) + 1e-4),
        has_top * np.minimum(unit / (kind.top or unit), 1.5),
        has_top * np.minimum(gap.max(axis=1) / (kind.top or unit), 1.5),
        np.minimum(gap[:, -1] / unit, 1) * bounded,
        np.log(np.clip(span, 0.005, 16)),
        np.log(np.minimum(layout.count, 300)),
        np.log(np.clip(last_step, 0.005, 4)),
        np.log(np.clip(first_step, 0.005, 4)),
        rises.sum(axis=1) / steps,
        ((rises == 0) & real).sum(axis=1) / steps,
        (rises[:, 1:] * rises[:, :-1]).sum(axis=1) / steps,
    ]
    series = Series(
        t=t,
        u=y / unit[:, None],
        mass=mass,
        jitter=jitter / unit[:, None],
        ceiling=np.where(bounded, gap[:, -1] / unit, np.inf),
        raw=np.stack([score[last] - origin, best - origin, stderr], axis=1) / unit[:, None],
        facts=np.stack(facts, axis=1),
    )
    return Summary(series, origin, unit, size[last])
