"""Whether more is worth it, decided from the observations so far."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from postacc_jax.curves import Curves
from postacc_jax.forecasts import (
    AHEAD,
    Distribution,
    PerCurve,
    Result,
    band_odds,
    in_users_units,
    observed,
    scatter,
)
from postacc_jax.traces import Limit

STATES = np.array(["continue", "converged", "worsening", "diverged"])
PATIENCE = 10  # observations without a new best
_LUCKY = band_odds(0.9)[2:]
_NEXT, _FAR = np.searchsorted(AHEAD, [1 - 1e-9, 4 - 1e-9])


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Result):
    """For each curve at its last observation. `value`, `low` and `high` are for twice its last size."""

    state: Shaped[np.ndarray, " curve"]
    gain: PerCurve  # of the next doubling, in points
    value: PerCurve
    low: PerCurve
    high: PerCurve
    best_size: PerCurve
    best_score: PerCurve

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame({name: v for name, v in vars(self).items() if name != "curves"})


def _verdicts(outlook: Distribution, min_gain: float, coverage: float) -> np.ndarray:
    """The fields of `Verdicts` for curves that have observations. The state is an index of `STATES`."""
    curves = outlook.curves if len(outlook) == len(outlook.curves) else outlook.curves[outlook.rows]
    kind, layout = curves.scale, curves.layout
    score, size, first, last = kind.mirror(curves.score), curves.size, layout.start, layout.last
    at_best = layout.first(score == layout.spread(np.maximum.reduceat(score, first)))
    best, stale, bands = score[at_best], last - at_best, outlook.bands(coverage)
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
    converged = slow & steady & (outlook.paths(_LUCKY)[0, :, _FAR] - now < 10 * limit)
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


def judge(curves: Curves, min_gain: float = 1.0, coverage: float = 0.9) -> Verdicts:
    """What a `Monitor` says after the last observation of each curve."""
    outlook, limit = Distribution.of(curves), Limit.checked(None, min_gain).min_gain or 1.0
    band_odds(coverage)  # refuses a wrong one before the first observation too

    def verdicts(part: Distribution) -> np.ndarray:
        table, begun = np.full((7, len(part)), np.nan), curves.layout.count[part.rows] > 0
        if begun.any():
            table[:, begun] = _verdicts(part[begun], limit, coverage)
        return table

    table = outlook.in_parts(verdicts)
    state = STATES[np.nan_to_num(table[0]).astype(int)]
    return Verdicts(curves, state, table[1], *in_users_units(table[4:], curves), table[2], table[3])
