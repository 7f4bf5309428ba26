"""The stopping rule and its guards. docs/method.md gives the reasons."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from postacc_jax.curves import Curves, Kind
from postacc_jax.curves.ragged import pick
from postacc_jax.errors import InputError
from postacc_jax.traces.recent import Recent
from postacc_jax.traces.settings import Settings
from postacc_jax.traces.trends import Family, Status, Trends
from postacc_jax.traces.workers import in_blocks
from postacc_kernels.backend import compiled, keep

# A store holds a reason as its place in this list, plus one. Add new ones at the end.
REASONS = {
    "stopped": "the forecast has settled",
    "too_few": "there are fewer observations than the pattern has parameters",
    "not_applicable": "the pattern is not defined for these sizes or this kind",
    "plateau": "the observations have been flat for two doublings",
    "not_improving": "the best trend does not improve with size",
    "no_valid_trend": "the trend sits on a limit of its range, or was not found",
    "still_gaining": "the slope is above the limit",
    "beyond_bound": "the asymptote passes the bound",
    "no_prediction_level": "the trends have not begun to settle",
    "too_short": "the sizes span less than 16-fold",
    "too_noisy": "the rise is under 10 times the noise",
    "unsteady": "the last doubling's observations disagree with the trend, or are in a dip",
}
_AHEAD = (
    1,
    2,
    4,
    16,
    256,
    65536,
    math.inf,
)  # multiples of the size, where a trend and its successor are compared


class Limit(NamedTuple):
    threshold: float | None
    min_gain: float | None

    @classmethod
    def checked(cls, threshold: float | None, min_gain: float | None) -> "Limit":
        if threshold is not None and min_gain is not None:
            raise InputError("give a threshold or a min_gain, not both")
        if threshold is not None and not 0 < threshold < 90:
            raise InputError(f"a threshold is an angle above 0 and under 90 degrees, not {threshold:g}")
        if min_gain is not None and not 0 < min_gain < math.inf:
            raise InputError(f"min_gain is a number of points above 0, not {min_gain:g}")
        return cls(threshold, 1.0 if threshold is None and min_gain is None else min_gain)

    def gain(self, size: Float[np.ndarray, " trend"]) -> Float[np.ndarray, " trend"] | float:
        """The points for each doubling that the limit allows."""
        return self.min_gain or math.tan(math.radians(self.threshold or 0)) * math.log(2) * size


@dataclass(frozen=True, repr=False)
class Stop:
    """Where each curve's run stops. Levels count from 1, and what does not exist is NaN."""

    curves: Curves
    level: Float[np.ndarray, " curve"]
    size: Float[np.ndarray, " curve"]  # the CLevel
    prediction_level: Float[np.ndarray, " curve"]
    reason: Int[np.ndarray, " curve"]  # 1 + a place in REASONS
    rises: Float[np.ndarray, " curve"]  # the share of trends past the level of prediction that do not descend

    @property
    def status(self) -> np.ndarray:
        """Either "stopped", or why not: a key of `REASONS`."""
        return np.array(list(REASONS))[self.reason - 1]

    @property
    def trend(self) -> Int[np.ndarray, " curve"]:
        """The run's trend on the flat axis: the one at its stop, or else the last. -1 for an empty curve."""
        layout = self.curves.layout
        return np.where(np.isnan(self.level), layout.last, layout.start + self.level - 1).astype(int)

    def to_frame(self) -> pd.DataFrame:
        columns = {"status": self.status, "level": self.level, "clevel": self.size}
        return self.curves.key_frame(
            columns | {"prediction_level": self.prediction_level, "rises": self.rises}
        )

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.status, return_counts=True), strict=True)
        return f"<Stop: {', '.join(f'{count} {status}' for status, count in counts)}>"


class _Shape(NamedTuple):
    """Of each trend, in the rising curve's units."""

    point: Array
    rise: Array  # from the first size, or from where the observations began if that is higher
    mean_change: Array  # the counterpart of Recent.mean_change
    gap: Array  # from the asymptote up to the bound; from the last value, without an asymptote
    descends: Array  # the successor lies at or below it


@compiled("family", "kind")
def _shape(
    family: Family,
    kind: Kind,
    size: Array,
    first: Array,
    reach: Array,
    origin: Array,
    now: list[Array],
    then: list[Array],
) -> _Shape:
    target, log_size = jnp.asarray(kind.target), keep(jnp.log(size))

    def at(doublings: Array | float, params: list[Array] = now) -> Array:
        return family.rising(size * jnp.exp2(doublings), log_size + doublings * math.log(2), target, params)

    value, start = keep((at(0.0), family.rising(first, jnp.log(first), target, now)))
    point = jnp.broadcast_to(kind.point(value, value - start), value.shape)
    descends = jnp.ones_like(value, bool)
    for multiple in _AHEAD if family.model.limit else _AHEAD[:4]:
        descends &= at(math.log2(multiple), then) - at(math.log2(multiple)) <= 1e-6 * point
    gap = target - (at(math.inf) if family.model.limit else value)
    return _Shape(
        point, value - jnp.maximum(start, origin), at(-0.25 * reach) - at(-1.25 * reach), gap, descends
    )


class Evidence:
    """All that the rule needs and that does not depend on the limit."""

    @np.errstate(all="ignore")
    def __init__(
        self, curves: Curves, family: Family, settings: Settings, trends: Trends, recent: Recent
    ) -> None:
        self.curves, self.recent, self.status = curves, recent, trends.status
        layout, first = curves.layout, curves.size[recent.first]
        successors = [np.roll(p, -1) for p in trends.params]
        arrays = (curves.size, first, recent.reach, recent.origin, trends.params, successors)
        self.shape = shape = in_blocks(partial(_shape, family, curves.scale), arrays)
        self.gain = family.sign * trends.slope * curves.size * math.log(2) / shape.point
        self.within = (shape.gap >= -0.001 * shape.point) | (curves.scale.top is None)
        self.sound = (trends.status == Status.OK) & self.within

        weight: np.ndarray = layout.level
        if settings.recency or curves.weight is not None:
            growth = np.exp2(settings.recency * recent.doublings)
            weight = (
                layout.accumulate(np.add, growth * (1 if curves.weight is None else curves.weight)) / growth
            )
        squares = trends.sse - (settings.anchor if family.model.limit else 0) * shape.gap**2
        variance = squares / weight * layout.level / (layout.level - len(trends.params))
        self.clear = (shape.rise > 0) & (shape.rise**2 >= 100 * variance)

        has_successor = layout.level < layout.spread(layout.count)
        self.prediction = layout.first(self.sound & shape.descends & has_successor)
        self.prediction_level = pick(layout.level, self.prediction)
        self.known = layout.level > layout.spread(self.prediction_level)
        pairs = self.known & has_successor
        self.rises = layout.sum(pairs & ~shape.descends) / layout.sum(pairs)

    @np.errstate(all="ignore")
    def stop(self, limit: Limit) -> Stop:
        layout, recent, size = self.curves.layout, self.recent, self.curves.size
        allowed = limit.gain(size)
        slow = self.gain <= allowed
        allowed = allowed * self.shape.point
        surplus = recent.mean_change - self.shape.mean_change
        steady = (np.abs(recent.change) <= 2 * allowed) & (recent.fall <= 0.05 * allowed)
        steady &= (surplus <= 0.15 * allowed) & (surplus >= -0.7 * allowed)
        long = (recent.doublings >= 4 - 1e-9) | (limit.min_gain is None)
        at = layout.first(self.sound & self.known & slow & long & self.clear & steady)

        def last(flat: np.ndarray) -> np.ndarray:
            return pick(flat, layout.last, 0)

        status = last(self.status)
        causes = {
            "stopped": at >= 0,
            "too_few": (status == Status.TOO_FEW) | (status == Status.NONE),
            "not_applicable": status == Status.NOT_APPLICABLE,
            "plateau": recent.plateau,
            "not_improving": status == Status.FLAT,
            "no_valid_trend": status != Status.OK,
            "still_gaining": last(slow) == 0,
            "beyond_bound": last(self.within) == 0,
            "no_prediction_level": self.prediction < 0,
            "too_short": last(long) == 0,
            "too_noisy": last(self.clear) == 0,
            "unsteady": at < 0,
        }
        reason = (np.argmax([causes[name] for name in REASONS], axis=0) + 1).astype(np.int8)
        return Stop(
            self.curves, pick(layout.level, at), pick(size, at), self.prediction_level, reason, self.rises
        )
