"""Whether more is worth it, decided from the observations so far."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from postacc_jax.curves import Curves
from postacc_jax.forecasts import (
    AHEAD,
    Answer,
    Distribution,
    Forecaster,
    PerCurve,
    band_odds,
    distribution_of,
    observed,
    scatter,
)
from postacc_jax.traces import Limit
from postacc_jax.wording import amount
from postacc_jax.wording import score as format_score

STATES = np.array(["continue", "converged", "worsening", "diverged"])
PATIENCE = 10  # observations without a new best
_LUCKY = band_odds(0.9)[2:]
_NEXT, _FAR = np.searchsorted(AHEAD, [1 - 1e-9, 4 - 1e-9])


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Answer):
    """For each curve at its last observation. `value`, `low` and `high` are for twice its last size."""

    ADVICE: ClassVar = {
        "continue": "more may still pay, so go on",
        "converged": "more of the same is unlikely to pay, so stop",
        "worsening": "the scores are getting worse, so stop and keep the best",
        "diverged": "the run has blown up, so stop and go back to the best",
    }

    state: Shaped[np.ndarray, " curve"]
    gain: PerCurve  # of the next doubling, in points
    value: PerCurve
    low: PerCurve
    high: PerCurve
    best_size: PerCurve
    best_score: PerCurve
    min_gain: float

    @property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        return self.state

    def columns(self) -> dict[str, Shaped[np.ndarray, " curve"]]:
        return {
            name: getattr(self, name)
            for name in ("state", "gain", "value", "low", "high", "best_size", "best_score")
        }

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(self.columns() | {"status": self.state})

    def lines(self, curve: int) -> list[str]:
        state, gain = self.state[curve], self.gain[curve]
        text = f"{state.capitalize()}: {self.ADVICE[state]}"
        if state in ("worsening", "diverged"):
            best = format_score(self.best_score[curve], self.curves.kind)
            return [f"{text}, {best} at size {amount(self.best_size[curve])}."]
        text += f". The next doubling should gain {gain:z.2f} points, against a min_gain of {self.min_gain:g}"
        return [
            text
            + (", but that is not sure enough yet." if state == "continue" and gain < self.min_gain else ".")
        ]


def _verdicts(distribution: Distribution, min_gain: float, coverage: float) -> np.ndarray:
    """The fields of `Verdicts` for curves that have observations. The state is an index of `STATES`."""
    curves = distribution.curves
    kind, layout = curves.scale, curves.layout
    score, size, first, last = kind.mirror(curves.score), curves.size, layout.start, layout.last
    at_best = layout.first(score == layout.spread(np.maximum.reduceat(score, first)))
    best, stale, bands = score[at_best], last - at_best, distribution.bands(coverage)
    start = np.median(score[np.minimum(first[:, None] + np.arange(3), last[:, None])], axis=1)
    now = bands[0, :, 0]
    point, rounding = kind.point(now, best - start), 1e-9 * np.abs(now) + 1e-300
    gain, limit = bands[0, :, _NEXT] - now, min_gain * point + rounding
    slow = gain < limit
    # Patience is for sizes like epochs. On a geometric grid a long dip often ends in a rise.
    close = size[last] < 12 * size[np.maximum(last - PATIENCE, first)]
    patient = stale >= PATIENCE

    tail = score[np.maximum(last + np.arange(-2 * PATIENCE, 1)[:, None], first)]  # (observation, curve)
    roughness = scatter(np.indices(tail.shape, float)[0], tail)
    noise = roughness.sum(axis=0) / np.clip(layout.count - 1, 1, len(tail) - 2) + rounding

    # A flat stretch may be a pause. It is believed if the sizes span eightfold, the last doubling agrees,
    # and even a lucky sixteenfold would not bring ten times the limit.
    change = score[last] - observed(curves, np.arange(len(curves)), size[last] / 2)
    steady = (size[last] >= 7.99 * size[first]) & (np.abs(change) < 2 * limit)
    converged = slow & steady & (distribution.paths(_LUCKY)[0, :, _FAR] - now < 10 * limit)
    converged |= slow & patient & close

    sliding = (np.diff(tail[-PATIENCE // 2 - 1 :], axis=0) < 0).all(axis=0)
    worsening = patient & close & (gain < 3 * limit)
    worsening |= sliding & (patient | close) & slow & (best - now > 2 * limit)
    worsening &= best - now > 4 * noise
    # The bottom of a smooth U is flat too, but it has turned.
    worsening |= converged & (stale > 0) & (tail[-3] - tail[-1] > 8 * roughness[-4:].mean(axis=0) + rounding)

    ruin = np.maximum(best - start, 50 * kind.point(start, best - start))
    if kind.name == "reward":  # its points measure its rise, which may be mere noise
        ruin += 8 * noise
    diverged = (layout.count >= 5) & (start - tail[-2:].max(axis=0) > ruin + rounding)
    state = np.select([diverged, worsening, converged], [3, 2, 1])
    points = np.where(point == 0, 0 * gain, gain / point)
    return np.vstack([state, points, size[at_best], curves.score[at_best], bands[:, :, _NEXT]])


def judge(
    curves: Curves | Distribution,
    min_gain: float = 1.0,
    coverage: float = 0.9,
    *,
    forecaster: Forecaster | None = None,
) -> Verdicts:
    """Whether to go on with each curve: what a `Monitor` says after its last observation.

    Args:
        min_gain: the points that the next doubling of size must be forecast to bring.
    """
    limit = Limit.checked(None, min_gain).min_gain or 1.0
    band_odds(coverage)  # refuses a wrong one before the first observation too
    distribution = distribution_of(curves, forecaster=forecaster)
    curves = distribution.curves

    def verdicts(part: Distribution, own: slice) -> np.ndarray:
        table, begun = np.full((7, len(part)), np.nan), curves.layout.count[own] > 0
        if begun.any():
            table[:, begun] = _verdicts(part[begun], limit, coverage)
        return table

    state, gain, best_size, best_score, *bands = distribution.in_parts(verdicts)
    value, low, high = distribution.in_users_units(np.array(bands))
    return Verdicts(
        curves,
        state=np.where(curves.diverged, "diverged", STATES[np.nan_to_num(state).astype(int)]),
        gain=gain,
        value=value,
        low=low,
        high=high,
        best_size=best_size,
        best_score=best_score,
        min_gain=limit,
        distribution=distribution,
        coverage=coverage,
    )
