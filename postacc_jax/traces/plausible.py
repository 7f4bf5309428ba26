"""Which of a trend's values may be reported. A fit knows nothing of the bounds, and may miss a flat end."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.traces.recent import RecentObservations

PerCurve = Float[np.ndarray, " curve"]
Rows = Int[np.ndarray, "..."]  # the curve of each score; they are broadcast together
Scores = Float[np.ndarray, "..."]  # in the user's units

_FLAT = 1.0  # points: the most that a flat end's last doubling gains, and the margin around its scores
_MOST_AHEAD = 8  # doublings: a power law with b over 0.09 has under 16 doublings' worth of gain left
_KNOWN: "WeakKeyDictionary[Curves, PlausibleScores]" = WeakKeyDictionary()


def score_range(curves: Curves) -> tuple[PerCurve, PerCurve]:
    """The least and the greatest score that each curve can have.

    A loss that has been positive is taken to stay so. An end that the observations pass, as a word error rate
    may pass 100, is open.
    """
    kind, layout = curves.scale, curves.layout
    lowest, highest = np.zeros((2, len(curves)))
    begun = layout.count > 0
    lowest[begun] = np.minimum.reduceat(curves.score, layout.start[begun])
    highest[begun] = np.maximum.reduceat(curves.score, layout.start[begun])
    top = np.inf if kind.top is None else kind.top
    low = np.where((kind.name != "reward") & (lowest >= -1e-7 * (kind.top or 0)), 0.0, -np.inf)
    return low, np.where(highest <= top * (1 + 1e-7), top, np.inf)


def dictates_asymptote(pattern: Any, anchor: float) -> bool:
    """Whether the asymptote comes from the bound. Observations say little of infinity, so any anchor wins."""
    return anchor > 0 or getattr(pattern, "asymptote", None) == "bound"


def is_papers_run(anchor: Any, recency: Any, stopped: Any) -> Any:
    """Such a run's estimates are those of the paper's tables, which test them against the later observations."""
    return (anchor == 1) & (recency == 0) & stopped


class PlausibleScores:
    """The scores that do not contradict some curves' bounds, flat ends or divergence.

    An end is flat if it is a plateau, or its last doubling gained at most a point. From there on, plausible
    scores lie within a point of those observed in it, plus twice their pace for each of the next 8 doublings.
    """

    @np.errstate(all="ignore")
    def __init__(self, curves: Curves) -> None:
        recent, layout, kind = RecentObservations.of(curves), curves.layout, curves.scale
        self.low, self.high = score_range(curves)
        self.diverged, self.last_size = curves.diverged, curves.last_size
        self.level = kind.mirror(recent.level)

        rows = np.flatnonzero(layout.count > 1)
        last = layout.last[rows]
        gain = recent.change(last, 1.0) / recent.reach[last]
        flat = recent.plateau[rows] | (gain <= _FLAT * recent.point[rows])
        rows, last, gain = rows[flat], last[flat], gain[flat]

        # These are NaN for the other curves, so that no score compares as outside them.
        self.flat_from, self.flat_low, self.flat_high, self.pace = np.full((4, len(curves)), np.nan)
        self.flat_from[rows] = curves.size[last] / np.exp2(
            np.where(recent.plateau[rows], 2, recent.reach[last])
        )
        self.pace[rows] = np.maximum(
            np.abs(gain), np.abs(2 * recent.changes(last, 0.5)[1] / recent.reach[last])
        )
        inside = curves.size >= layout.spread(self.flat_from)
        scores, starts = curves.score[inside], layout.keep(inside).start[rows]
        self.flat_low[rows] = np.minimum.reduceat(scores, starts) - _FLAT * recent.point[rows]
        self.flat_high[rows] = np.maximum.reduceat(scores, starts) + _FLAT * recent.point[rows]

    @classmethod
    def of(cls, curves: Curves) -> "PlausibleScores":
        """Shared by all the traces of these curves, for as long as the curves live."""
        if curves not in _KNOWN:
            _KNOWN[curves] = cls(curves)
        return _KNOWN[curves]

    def clip(self, rows: Rows, scores: Scores) -> Scores:
        """Within the bounds alone, which is for drawing a trend and for scoring it."""
        return np.clip(scores, self.low[rows], self.high[rows])

    def _contradicts(self, rows: Rows, doublings: Any, scores: Scores) -> np.ndarray:
        drift = 2 * self.pace[rows] * doublings
        return (scores < self.flat_low[rows] - drift) | (scores > self.flat_high[rows] + drift)

    def estimate(
        self, rows: Rows, sizes: Float[np.ndarray, "..."], scores: Scores, exact: Any = False
    ) -> Scores:
        """A trend's scores at some sizes. Where one contradicts a flat end, the level of that end replaces it.

        The scores that must stay `exact` are only kept within the bounds.
        """
        ahead = np.clip(np.log2(sizes / self.last_size[rows]), 0, _MOST_AHEAD)
        contradicts = (sizes >= self.flat_from[rows]) & self._contradicts(rows, ahead, scores)
        contradicts &= np.logical_not(exact)
        scores = self.clip(rows, np.where(contradicts, self.level[rows], scores))
        return np.where(self.diverged[rows] | np.isinf(scores), np.nan, scores)

    def asymptote(self, rows: Rows, scores: Scores) -> Scores:
        """NaN where an asymptote is not plausible. It may pass a bound by the solver's rounding."""
        bounded = self.clip(rows, scores)
        passes = np.abs(scores - bounded) > 1e-5 * np.abs(self.level[rows])
        wrong = passes | self._contradicts(rows, _MOST_AHEAD, scores) | self.diverged[rows]
        return np.where(wrong, np.nan, bounded)
