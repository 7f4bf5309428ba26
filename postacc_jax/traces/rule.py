"""The stopping rule and its guards. docs/method.md gives the reasons.

Most runs stop at one of their first candidate levels, so trends are examined only as they are needed.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from postacc_jax.curves import Curves, Index, Kind, Ragged, pick
from postacc_jax.parallel import in_blocks
from postacc_jax.solvers import Family, Settings, Status, Trends
from postacc_jax.traces.recent import RecentObservations
from postacc_jax.traces.stopping import REASONS, Limit, Stop
from postacc_kernels.backend import AnyArray, compiled, materialize

Mask = Bool[np.ndarray, " chosen"]

_AHEAD = (0, 1, 2, 4, 8, 16, math.inf)  # doublings, where a trend and its successor are compared
_CODES = {name: place + 1 for place, name in enumerate(REASONS)}
_PAIRS = 200  # of a trace, at most, for the share that rises


class _Shape(NamedTuple):
    """Of each trend, in the rising curve's units."""

    point: AnyArray
    value: AnyArray
    start: AnyArray  # the value at the first size
    mean_change: AnyArray  # the counterpart of the observations'
    gap: AnyArray  # from the asymptote up to the bound; from the value, without an asymptote
    within: AnyArray  # the bound
    descends: AnyArray  # the successor lies at or below it


@compiled("family", "kind")
def _shape(
    family: Family, kind: Kind, size: Array, first: Array, reach: Array, now: list[Array], then: list[Array]
) -> _Shape:
    target, log_size = jnp.asarray(kind.target), materialize(jnp.log(size))

    def at(doublings: Array | float, params: list[Array] = now) -> Array:
        return family.rising(size * jnp.exp2(doublings), log_size + doublings * math.log(2), target, params)

    value, start = materialize((at(0.0), family.rising(first, jnp.log(first), target, now)))
    point = jnp.broadcast_to(kind.point(value, value - start), value.shape)
    descends = jnp.ones_like(value, bool)
    for doublings in _AHEAD if family.model.limit else _AHEAD[:4]:
        descends &= at(float(doublings), then) - at(float(doublings)) <= 1e-6 * point
    gap = target - (at(math.inf) if family.model.limit else value)
    within = (gap >= -0.001 * point) | (kind.top is None)
    return _Shape(point, value, start, at(-0.25 * reach) - at(-1.25 * reach), gap, within, descends)


def _first(
    layout: Ragged, candidate: Bool[np.ndarray, " trend"], test: Callable[[Index], Mask]
) -> Int[np.ndarray, " curve"]:
    """Each curve's first candidate that passes, or -1. They are tested in waves of growing size."""
    candidates, index = layout.keep(candidate), np.flatnonzero(candidate)
    found, tested, wave = np.full(len(layout), -1), 0, max(2, 2048 // max(len(layout), 1))
    while len(curves := np.flatnonzero((found < 0) & (candidates.count > tested))):
        part, at = candidates.select(curves, np.minimum(candidates.count[curves] - tested, wave))
        chosen = index[at + tested]
        found[curves] = pick(chosen, part.first(test(chosen)), -1)
        tested, wave = tested + wave, 4 * wave
    return found


class StoppingRule:
    """The rule on some traces. What does not depend on the limit is worked out once."""

    @np.errstate(all="ignore")
    def __init__(self, curves: Curves, family: Family, settings: Settings, trends: Trends) -> None:
        self.curves, self.family, self.settings, self.trends = curves, family, settings, trends
        self.recent, self.valid = RecentObservations.of(curves), trends.status == Status.OK
        self.weight = self.recent.weight(settings.recency)
        layout, kind = curves.layout, curves.scale
        point = kind.point(1, 1) if kind.top else self._shape(np.arange(layout.total)).point
        self.gain = trends.slope * curves.size * (family.sign * math.log(2) / point)

        def settles(index: Index) -> Mask:
            shape = self._shape(index)
            return shape.within & shape.descends

        has_successor = np.roll(layout.level > 1, -1)
        self.prediction = _first(layout, self.valid & has_successor, settles)
        self.prediction_level = pick(layout.level, self.prediction)
        self.known = layout.level > layout.spread(self.prediction_level)

        pairs = Ragged(np.where(self.prediction < 0, 0, layout.last - self.prediction - 1))
        sample, kept = pairs.thin(_PAIRS)
        index = kept + sample.spread(self.prediction + 1 - pairs.start)
        self.rises = sample.sum(~self._shape(index).descends) / sample.count

    def _shape(self, index: Index) -> _Shape:
        size, params = self.curves.size, self.trends.params
        now, then = ([p.take(index + ahead, mode="clip") for p in params] for ahead in (0, 1))
        arrays = (size[index], size[self.recent.first[index]], self.recent.reach[index], now, then)
        return in_blocks(partial(_shape, self.family, self.curves.scale), arrays)

    def _guards(self, index: Index, limit: Limit) -> dict[str, Mask]:
        """Which trends pass each test, under the reason for failing it."""
        shape, recent, level = self._shape(index), self.recent, self.curves.layout.level[index]
        anchor = self.family.anchor(self.settings)
        squares = self.trends.sse[index] - anchor * shape.gap**2
        variance = squares / self.weight[index] * level / (level - len(self.trends.params))
        rise = shape.value - np.maximum(shape.start, recent.origin[self.curves.layout.owner[index]])

        allowed = limit.gain(self.curves.size[index]) * shape.point
        change, mean_change = recent.changes(index)
        surplus = (mean_change - shape.mean_change) / allowed
        agrees = (surplus <= 0.15) & (surplus >= -0.7)
        # A loose fit may bend too sharply, so then the observations must be near the limit themselves.
        # Recency discounts the early residuals that show it, so less deviation counts as loose.
        tight = allowed / 2 ** (1 + self.settings.recency)
        agrees &= (variance <= tight**2) | (mean_change <= 1.25 * allowed)
        agrees &= recent.fall[index] <= 0.05 * allowed
        # After two calm doublings, the observations need not agree with the trend in detail.
        span = recent.doublings[index] + 1e-9
        calm = ~agrees & (span >= 4) & (recent.fall[index] <= 0.5 * allowed)
        calm &= np.abs(mean_change) <= 1.5 * allowed
        calm[calm] = np.abs(recent.change(index[calm], 2.0)) <= 1.5 * allowed[calm]

        # A curve that has hardly risen and is far from its bound may be in a slow start.
        kind = self.curves.scale
        risen = (kind.top is None) | (4 * rise >= kind.target - recent.score[index])
        long_enough = (span >= 8) | ((span >= 4) & (risen | (rise**2 >= 100**2 * variance)))
        return {
            "beyond_bound": shape.within,
            "too_short": long_enough | (limit.min_gain is None),
            "too_noisy": (rise > 0) & (rise**2 >= 100 * variance),
            "unsteady": (np.abs(change) <= 2 * allowed) & (agrees | calm),
        }

    @np.errstate(all="ignore")
    def stop(self, limit: Limit) -> Stop:
        layout, size = self.curves.layout, self.curves.size
        slow = self.gain <= limit.gain(size)
        at = _first(
            layout, self.valid & self.known & slow, lambda i: np.all(list(self._guards(i, limit).values()), 0)
        )
        at[self.curves.diverged] = -1

        reason = np.where(at < 0, _CODES["too_few"], _CODES["stopped"]).astype(np.int8)
        others = np.flatnonzero((at < 0) & (layout.count > 0))
        causes = self._causes(others, limit, slow[layout.last[others]])
        reason[others] = np.select(
            list(causes.values()), [_CODES[name] for name in causes], _CODES["unsteady"]
        )
        reason[self.curves.diverged] = _CODES["diverged"]
        return Stop(
            curves=self.curves,
            level=pick(layout.level, at),
            size=pick(size, at),
            prediction_level=self.prediction_level,
            reason=reason,
            rises=self.rises,
        )

    def _causes(self, curves: Index, limit: Limit, slow: Mask) -> dict[str, Mask]:
        """What keeps these curves' last trends from stopping. The first that applies is the status."""
        recent, last = self.recent, self.curves.layout.last[curves]
        status, passed = self.trends.status[last], self._guards(last, limit)
        # The observations overrule a trend that is steeper than they are.
        allowed = limit.gain(self.curves.size[last]) * recent.point[curves] * recent.reach[last]
        change = recent.change(last, 1.0)
        moved = np.maximum(np.abs(change), np.abs(recent.change(last, 0.5)))
        return {
            "too_few": status == Status.TOO_FEW,
            "not_applicable": status == Status.NOT_APPLICABLE,
            "plateau": recent.plateau[curves],
            "not_improving": status == Status.FLAT,
            "levelled_off": (moved <= 0.75 * allowed) & (recent.reach[last] == 1) & ~slow,
            "no_valid_trend": status != Status.OK,
            "still_gaining": ~slow & (change > 0.75 * allowed),
            "unsteady": ~slow,
            "beyond_bound": ~passed["beyond_bound"],
            "no_prediction_level": self.prediction[curves] < 0,
            "too_short": ~passed["too_short"],
            "too_noisy": ~passed["too_noisy"],
        }
