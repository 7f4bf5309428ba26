"""What the observations themselves did lately, whatever trend is fitted to them.

Means are those of the straight lines between observations, over log size. So they do not depend on the
unit of size, and little on how dense the sizes are. Scores are those of the rising curves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.parallel import once_for_each
from postacc_jax.traces.axes import AnyCurves, CurveArray, FlatArray, Places, beside_curves, flat_axis
from postacc_kernels.backend import AnyArray, namespace

PLATEAU = 0.5  # points over two doublings
TAIL = 0.32  # doublings: the last fifth of the sizes


def reach(doublings: AnyArray) -> AnyArray:
    """The guards look back a doubling, or less while the curve is too short."""
    return namespace(doublings).minimum(doublings / 1.5, 1.0)


class History(NamedTuple):
    """At an observation, from that and earlier ones. The mean is over the last half of a doubling."""

    change: AnyArray  # of the score, over the last doubling
    long_change: AnyArray  # over the last two
    mean_change: AnyArray  # of the mean, over the last doubling
    fall: AnyArray  # of the mean, from its highest


class Ends(NamedTuple):
    """Of each curve."""

    origin: CurveArray  # its first scores; one wild start does not move it
    level: CurveArray  # the mean at its end
    point: CurveArray
    reach: CurveArray
    change: CurveArray  # of the score, over the last doubling
    half_change: CurveArray  # over the last half of one
    half_mean_change: CurveArray  # of the mean, likewise
    last_doubling: CurveArray  # its first observation, on the flat axis
    last_two_doublings: CurveArray
    tail: CurveArray


class RecentObservations(NamedTuple):
    doublings: FlatArray  # since the curve's first size
    history: Callable[[Places], History]
    ends: Ends
    plateau: CurveArray  # the mean has stayed within half a point, or within its noise, for two doublings


class _Lines:
    """The straight lines between the observations."""

    def __init__(self, curves: AnyCurves) -> None:
        self.axis = axis = flat_axis(curves)
        self.xp, self.kind, self.score = axis.xp, curves.scale, curves.scale.mirror(curves.score)
        first_size = axis.pick(curves.size, self.xp.minimum(axis.start, axis.last), 1.0)
        self.doublings = self.xp.log2(curves.size / axis.spread(first_size))
        self.area = axis.running_sum(
            (self.score - axis.difference(self.score) / 2) * axis.difference(self.doublings)
        )
        # All curves on one rising axis.
        self.offset = self.xp.arange(len(axis.count)) * (self.xp.ceil(self.doublings.max(initial=0)) + 1)
        self.search = axis.searcher(self.doublings + axis.spread(self.offset))

    def back(self, places: Places, doublings: float) -> tuple[AnyArray, AnyArray]:
        """The score, and the area under the curve, that many doublings before some observations."""
        xp, now = self.xp, self.doublings[places.at]
        then = now - doublings * reach(now)
        after = self.search(then + self.offset[places.curve])
        after = xp.minimum(xp.maximum(after, self.axis.start[places.curve] + 1), places.at)
        end, end_score, before = self.doublings[after], self.score[after], after - 1
        gap = end - then
        score = end_score - gap * ((end_score - self.score[before]) / (end - self.doublings[before]))
        return score, self.area[after] - gap * (score + end_score) / 2

    def mean(self, places: Places) -> AnyArray:
        """NaN at a curve's first observation."""
        return (self.area[places.at] - self.back(places, 0.5)[1]) * 2 / reach(self.doublings[places.at])

    def changes(self, places: Places, mean: AnyArray, doublings: float) -> tuple[AnyArray, AnyArray]:
        """Of the score and of the mean, over the last doublings."""
        (before, area), (_, earlier_area) = self.back(places, doublings), self.back(places, doublings + 0.5)
        earlier_mean = (area - earlier_area) * 2 / reach(self.doublings[places.at])
        return self.score[places.at] - before, mean - earlier_mean

    def history(self) -> Callable[[Places], History]:
        def settled_mean(places: Places) -> AnyArray:
            return self.xp.where(self.doublings[places.at] >= 1, self.mean(places), -np.inf)

        def at(places: Places) -> History:
            mean = self.mean(places)
            change, mean_change = self.changes(places, mean, 1.0)
            long_change = self.score[places.at] - self.back(places, 2.0)[0]
            return History(
                change=change, long_change=long_change, mean_change=mean_change, fall=peak(places) - mean
            )

        peak = self.axis.running_max(settled_mean)
        return self.axis.table(at)

    def ends(self, curve: AnyArray) -> Ends:
        """Of curves that have observations."""
        xp, start, last = self.xp, self.axis.start[curve], Places(self.axis.last[curve], curve)
        a, b, c = (self.score[xp.minimum(start + i, last.at)] for i in range(3))
        origin, span = xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c)), self.doublings[last.at]
        level = xp.where(last.at > start, self.mean(last), self.score[last.at])
        half_change, half_mean_change = self.changes(last, level, 0.5)

        def since(doublings: AnyArray) -> AnyArray:
            return xp.clip(self.search(span - doublings - 1e-9 + self.offset[curve]), start, last.at)

        return Ends(
            origin=origin,
            level=level,
            point=xp.broadcast_to(self.kind.point(level, level - origin), level.shape),
            reach=reach(span),
            change=self.score[last.at] - self.back(last, 1.0)[0],
            half_change=half_change,
            half_mean_change=half_mean_change,
            last_doubling=since(reach(span)),
            last_two_doublings=since(2.0),
            tail=since(TAIL),
        )

    def plateau(self, ends: Ends) -> CurveArray:
        xp, axis = self.xp, self.axis
        possible, count = axis.pick(self.doublings, axis.last) >= 2, axis.end - ends.last_two_doublings
        begin = xp.minimum(ends.last_two_doublings, axis.last - 1)  # sizes may be more than fourfold apart
        bends = axis.difference(axis.difference(self.score))
        # Of normal noise, a bend's mean size is 1.95 deviations. Squares would let one spike hide any change.
        noise = axis.reduce("add", xp.abs(bends), xp.maximum(begin, axis.start + 2), axis.end) / 1.95 / count
        allowed = xp.maximum(PLATEAU * ends.point, xp.where(count >= 8, 8 * noise / xp.sqrt(count), 0.0))

        def mean(places: Places) -> AnyArray:
            return xp.where(places.at > axis.start[places.curve], self.mean(places), self.score[places.at])

        # Most curves are told from a plateau by the two ends of that stretch.
        first_mean = axis.only(possible, lambda curve: mean(Places(begin[curve], curve)), np.nan)
        possible &= xp.abs(ends.level - first_mean) <= allowed
        inside = axis.stretches(begin, xp.where(possible, axis.end, begin))
        means = mean(inside.places)
        return possible & (inside.reduce("maximum", means) - inside.reduce("minimum", means) <= allowed)


@beside_curves()
def _observe(curves: AnyCurves) -> RecentObservations:
    lines, axis = _Lines(curves), flat_axis(curves)
    empty = Ends._make([np.nan] * len(Ends._fields))._replace(
        last_doubling=axis.end, last_two_doublings=axis.end, tail=axis.end
    )
    ends = axis.only(axis.count > 0, lines.ends, empty)
    return RecentObservations(
        doublings=lines.doublings, history=lines.history(), ends=ends, plateau=lines.plateau(ends)
    )


@once_for_each
def recent_observations(curves: Curves) -> RecentObservations:
    """Shared by all the traces of these curves. It lies where they do."""
    return _observe(curves)
