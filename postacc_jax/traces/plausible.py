"""Which of a trend's values may be reported. A fit knows nothing of the bounds, and may miss a flat end."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.parallel import once_for_each
from postacc_jax.traces.axes import AnyCurves, beside_curves, fetch, flat_axis
from postacc_jax.traces.recent import TAIL, RecentObservations, recent_observations

PerCurve = Float[np.ndarray, " curve"]
Rows = Int[np.ndarray, "..."]  # the curve of each score; they are broadcast together
Scores = Float[np.ndarray, "..."]  # in the user's units

_FLAT = 1.0  # points: the most that a flat end's last doubling gains, and the margin around its scores
_MOST_AHEAD = 8  # doublings: a power law with b over 0.09 has under 16 doublings' worth of gain left


def score_range(curves: AnyCurves) -> tuple[PerCurve, PerCurve]:
    """The least and the greatest score that each curve can have.

    A loss that has been positive is taken to stay so. An end that the observations pass, as a word error rate
    may pass 100, is open.
    """
    kind, axis = curves.scale, flat_axis(curves)
    lowest, highest = (
        axis.reduce(name, curves.score, axis.start, axis.end) for name in ("minimum", "maximum")
    )
    top = np.inf if kind.top is None else kind.top
    low = axis.xp.where((kind.name != "reward") & (lowest >= -1e-7 * (kind.top or 0)), 0.0, -np.inf)
    return low, axis.xp.where(highest <= top * (1 + 1e-7), top, np.inf)


def dictates_asymptote(pattern: Any, anchor: float) -> bool:
    """Whether the asymptote comes from the bound. Observations say little of infinity, so any anchor wins."""
    return anchor > 0 or getattr(pattern, "asymptote", None) == "bound"


class PlausibleScores(NamedTuple):
    """The scores that do not contradict some curves' bounds, flat ends or divergence.

    An end is flat if it is a plateau, or its last doubling gained at most a point. From there on, plausible
    scores lie within a point of those observed in it, plus twice their pace for each of the next 8 doublings.
    After a step up or down, the flat end is only the last fifth of the sizes.
    """

    low: PerCurve
    high: PerCurve
    level: PerCurve  # the mean score at the end
    last_size: PerCurve
    # These are NaN where the end is not flat, so that no score compares as outside them.
    flat_from: PerCurve
    flat_low: PerCurve
    flat_high: PerCurve
    pace: PerCurve
    diverged: Any = None

    @staticmethod
    @once_for_each
    def of(curves: Curves) -> "PlausibleScores":
        """Shared by all the traces of these curves, for as long as the curves live."""
        found = fetch(curves, _plausible_scores(curves, recent=recent_observations(curves)))
        return found._replace(diverged=curves.diverged)

    def clip(self, rows: Rows, scores: Scores) -> Scores:
        """Within the bounds alone, which is for drawing a trend and for scoring it."""
        return np.clip(scores, self.low[rows], self.high[rows])

    def _contradicts(self, rows: Rows, doublings: Any, scores: Scores) -> np.ndarray:
        drift = 2 * self.pace[rows] * doublings
        return (scores < self.flat_low[rows] - drift) | (scores > self.flat_high[rows] + drift)

    def estimate(self, rows: Rows, sizes: Float[np.ndarray, "..."], scores: Scores) -> Scores:
        """A trend's scores at some sizes. Where one contradicts a flat end, the level of that end replaces it."""
        ahead = np.clip(np.log2(sizes / self.last_size[rows]), 0, _MOST_AHEAD)
        contradicts = (sizes >= self.flat_from[rows]) & self._contradicts(rows, ahead, scores)
        scores = self.clip(rows, np.where(contradicts, self.level[rows], scores))
        return np.where(self.diverged[rows] | np.isinf(scores), np.nan, scores)

    def asymptote(self, rows: Rows, scores: Scores) -> Scores:
        """NaN where an asymptote is not plausible. It may pass a bound by the solver's rounding."""
        bounded = self.clip(rows, scores)
        passes = np.abs(scores - bounded) > 1e-5 * np.abs(self.level[rows])
        wrong = passes | self._contradicts(rows, _MOST_AHEAD, scores) | self.diverged[rows]
        return np.where(wrong, np.nan, bounded)


@beside_curves()
def _plausible_scores(curves: AnyCurves, recent: RecentObservations) -> PlausibleScores:
    axis, ends = flat_axis(curves), recent.ends
    xp, gain, last_size = axis.xp, ends.change / ends.reach, axis.pick(curves.size, axis.last)
    flat = (axis.count > 1) & (recent.plateau | (gain <= _FLAT * ends.point))
    begin = xp.where(recent.plateau, ends.last_two_doublings, ends.last_doubling)
    (lowest, highest), (tail_low, tail_high) = (
        [axis.reduce(name, curves.score, first, axis.end) for name in ("minimum", "maximum")]
        for first in (begin, ends.tail)
    )
    tail_pace = (tail_high - tail_low) / TAIL
    stepped = (axis.end - ends.tail >= 4) & (xp.abs(gain) > xp.maximum(_FLAT * ends.point, 8 * tail_pace))
    flat, lowest, highest = (
        flat | stepped,
        xp.where(stepped, tail_low, lowest),
        xp.where(stepped, tail_high, highest),
    )
    pace = xp.maximum(xp.maximum(gain, 2 * ends.half_mean_change / ends.reach), 0)
    of_flat_ends = {
        "flat_from": last_size / xp.exp2(xp.where(stepped, TAIL, xp.where(recent.plateau, 2, ends.reach))),
        "flat_low": lowest - _FLAT * ends.point,
        "flat_high": highest + _FLAT * ends.point,
        "pace": xp.where(stepped, tail_pace, pace),
    }
    low, high = score_range(curves)
    return PlausibleScores(
        low=low,
        high=high,
        level=xp.where(stepped, (tail_low + tail_high) / 2, curves.scale.mirror(ends.level)),
        last_size=last_size,
        **{name: xp.where(flat, values, np.nan) for name, values in of_flat_ends.items()},
    )
