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
from postacc_jax.traces.recent import Recent
from postacc_jax.traces.stopping import REASONS, Limit, Stop
from postacc_kernels.backend import Either, compiled, keep

Mask = Bool[np.ndarray, " chosen"]

_AHEAD = (0, 1, 2, 4, 8, 16, math.inf)  # doublings, where a trend and its successor are compared
_PAIRS = 200  # of a trace, at most, for the share that rises


class _Shape(NamedTuple):
    """Of each trend, in the rising curve's units."""

    point: Either
    value: Either
    start: Either  # the value at the first size
    mean_change: Either  # the counterpart of the observations'
    gap: Either  # from the asymptote up to the bound; from the value, without an asymptote
    within: Either  # the bound
    descends: Either  # the successor lies at or below it


@compiled("family", "kind")
def _shape(
    family: Family, kind: Kind, size: Array, first: Array, reach: Array, now: list[Array], then: list[Array]
) -> _Shape:
    target, log_size = jnp.asarray(kind.target), keep(jnp.log(size))

    def at(doublings: Array | float, params: list[Array] = now) -> Array:
        return family.rising(size * jnp.exp2(doublings), log_size + doublings * math.log(2), target, params)

    value, start = keep((at(0.0), family.rising(first, jnp.log(first), target, now)))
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


class Rule:
    """The rule on some traces. What does not depend on the limit is worked out once."""

    @np.errstate(all="ignore")
    def __init__(self, curves: Curves, family: Family, settings: Settings, trends: Trends) -> None:
        self.curves, self.family, self.settings, self.trends = curves, family, settings, trends
        self.recent, self.valid = Recent.of(curves), trends.status == Status.OK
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
        agrees = (np.abs(change) <= 2 * allowed) & (surplus <= 0.15) & (surplus >= -0.7)
        # A loose fit may bend too sharply, so then the observations must be near the limit themselves.
        agrees &= (variance <= (allowed / 2) ** 2) | (mean_change <= 1.25 * allowed)
        return {
            "beyond_bound": shape.within,
            "too_short": (recent.doublings[index] >= 4 - 1e-9) | (limit.min_gain is None),
            "too_noisy": (rise > 0) & (rise**2 >= 100 * variance),
            "unsteady": agrees & (recent.fall[index] <= 0.05 * allowed),
        }

    @np.errstate(all="ignore")
    def stop(self, limit: Limit) -> Stop:
        layout, size = self.curves.layout, self.curves.size
        slow = self.gain <= limit.gain(size)
        at = _first(
            layout, self.valid & self.known & slow, lambda i: np.all(list(self._guards(i, limit).values()), 0)
        )

        # The others get the first reason that applies to their last trend.
        others = np.flatnonzero((at < 0) & (layout.count > 0))
        last = layout.last[others]
        status = self.trends.status[last]
        causes = {name: ~passed for name, passed in self._guards(last, limit).items()} | {
            "too_few": status == Status.TOO_FEW,
            "not_applicable": status == Status.NOT_APPLICABLE,
            "plateau": self.recent.plateau[others],
            "not_improving": status == Status.FLAT,
            "no_valid_trend": status != Status.OK,
            "still_gaining": ~slow[last],
            "no_prediction_level": self.prediction[others] < 0,
        }
        codes = {name: i + 1 for i, name in enumerate(REASONS)}
        reason = np.where(at < 0, codes["too_few"], codes["stopped"]).astype(np.int8)
        applies = [name for name in REASONS if name in causes]
        reason[others] = np.select(
            [causes[name] for name in applies], [codes[name] for name in applies], codes["unsteady"]
        )
        return Stop(
            self.curves, pick(layout.level, at), pick(size, at), self.prediction_level, reason, self.rises
        )
