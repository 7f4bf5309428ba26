"""What the observations themselves did lately, whatever trend is fitted to them.

Means are those of the straight lines between observations, over log size. So they do not depend on the
unit of size, and little on how dense the sizes are.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Bool

from postacc_jax.curves import Curves, Flat, Index, pick

PLATEAU = 0.5  # points over two doublings
_KNOWN: "WeakKeyDictionary[Curves, RecentObservations]" = WeakKeyDictionary()


class RecentObservations:
    """Of rising curves, at each observation, from that and earlier ones."""

    @np.errstate(all="ignore")
    def __init__(self, curves: Curves) -> None:
        self.layout = layout = curves.layout
        self.kind, self.first = curves.scale, layout.spread(layout.start)
        self.score = curves.scale.mirror(curves.score)
        self.doublings = np.log2(curves.size / curves.size[self.first])
        # The guards look back a doubling, or less while the curve is too short.
        self.reach = np.minimum(self.doublings / 1.5, 1.0)
        self._key = self.doublings + layout.owner * (self.doublings.max(initial=0) + 1)
        self._place = np.arange(float(layout.total))
        width, rise = (np.diff(v, prepend=v[:1]) for v in (self.doublings, self.score))
        self._slope = rise / width
        self._area = layout.accumulate(
            np.add, np.where(layout.level > 1, (self.score - rise / 2) * width, 0.0)
        )
        self._weight = curves.weight

        # The mean over the last half of a doubling, and how far that has fallen from its highest.
        half = self._back(slice(None), 0.5)[1]
        self.mean = np.where(layout.level > 1, (self._area - half) * 2 / self.reach, self.score)
        self.fall = (
            layout.accumulate(np.maximum, np.where(self.doublings >= 1, self.mean, -np.inf)) - self.mean
        )
        a, b, c = (pick(self.score, np.minimum(layout.start + i, layout.last)) for i in range(3))
        self.origin = np.median([a, b, c], axis=0)  # of each curve; one wild start does not move it
        self.level = pick(self.mean, layout.last)  # of each curve, at its end
        self.point = np.broadcast_to(self.kind.point(self.level, self.level - self.origin), len(layout))

    @classmethod
    def of(cls, curves: Curves) -> "RecentObservations":
        """Shared by all the traces of these curves, for as long as the curves live."""
        if curves not in _KNOWN:
            _KNOWN[curves] = cls(curves)
        return _KNOWN[curves]

    def _back(self, index: Index | slice, doublings: float) -> tuple[Flat, Flat]:
        """The score, and the area under the curve, that many doublings before some observations."""
        distance = doublings * self.reach[index]
        # `interp` searches on from the last place, which for sorted keys is three times as fast as `searchsorted`.
        key = self._key[index] - distance
        after = np.ceil(np.interp(key, self._key, self._place)) if len(key) else key
        after = np.minimum(np.maximum(after, self.first[index] + 1), self._place[index]).astype(int)
        gap = self.doublings[after] - (self.doublings[index] - distance)
        end = self.score[after]
        score = end - gap * self._slope[after]
        return score, self._area[after] - gap * (score + end) / 2

    def change(self, index: Index, doublings: float) -> Flat:
        """Of the score, over the last doublings."""
        return self.score[index] - self._back(index, doublings)[0]

    def changes(self, index: Index, doublings: float = 1.0) -> tuple[Flat, Flat]:
        """Of the score and of the mean, over the last doubling or less."""
        (before, area), (_, earlier_area) = self._back(index, doublings), self._back(index, doublings + 0.5)
        return self.score[index] - before, self.mean[index] - (area - earlier_area) * 2 / self.reach[index]

    def weight(self, recency: float) -> Flat:
        """The total weight of each trend's observations."""
        if not recency and self._weight is None:
            return self.layout.level
        growth = np.exp2(recency * self.doublings)
        return self.layout.accumulate(np.add, growth * (1 if self._weight is None else self._weight)) / growth

    @cached_property
    @np.errstate(all="ignore")
    def plateau(self) -> Bool[np.ndarray, " curve"]:
        """Whether the mean has stayed within half a point, or within its noise, for two doublings."""
        layout, last = self.layout, self.layout.last
        span = pick(self.doublings, last)
        inside = self.doublings >= layout.spread(span) - 2 - 1e-9
        count = layout.sum(inside)
        inside |= layout.level == layout.spread(layout.count - 1)  # sizes more than fourfold apart
        high, low = (
            pick(layout.accumulate(np.maximum, np.where(inside, sign * self.mean, -np.inf)), last)
            for sign in (1, -1)
        )
        bends = np.diff(self.score, 2, prepend=np.zeros(2)) ** 2 / 6
        noise = np.sqrt(layout.sum(np.where(inside & (layout.level > 2), bends, 0.0)) / count)
        allowed = np.maximum(PLATEAU * self.point, np.where(count >= 8, 8 * noise / np.sqrt(count), 0.0))
        return (span >= 2) & (high + low <= allowed)
