"""The stopping rule and its guards. docs/method.md gives the reasons.

It runs where the curves and their trends lie. Most runs stop at one of their first candidate levels, so the host
examines trends only as they are needed.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from postacc_jax.curves import Curves, pick
from postacc_jax.solvers import Family, Settings, Status, Trends
from postacc_jax.traces.axes import AnyCurves, CurveArray, FlatArray, Places, beside_curves, fetch, flat_axis
from postacc_jax.traces.recent import RecentObservations, reach, recent_observations
from postacc_jax.traces.shapes import Pairs, Shape, scores_at, shape_of
from postacc_jax.traces.stopping import REASONS, Limit, Stop
from postacc_kernels.backend import AnyArray

Mask = Bool[AnyArray, " place"]

_CODES = {name: place + 1 for place, name in enumerate(REASONS)}
_PAIRS = 200  # of a trace, at most, for the share that rises


class Fitted(NamedTuple):
    """Trends, and what they were fitted to."""

    trends: Trends
    recent: RecentObservations
    anchor: float
    recency: float


class Trace(NamedTuple):
    """What does not depend on the limit."""

    gain: FlatArray  # the slope, in points for each doubling
    weight: FlatArray  # of each trend's observations together, where the first size's counts once
    prediction: CurveArray  # the trend at the level of prediction, on the flat axis, or -1
    rises: CurveArray


class _Examiner:
    def __init__(self, curves: AnyCurves, family: Family, fitted: Fitted) -> None:
        self.curves, self.family, self.kind, self.axis = curves, family, curves.scale, flat_axis(curves)
        self.trends, self.recent, self.anchor, self.recency = fitted
        self.xp, self.valid = self.axis.xp, self.trends.status == Status.OK.value
        self.first_size = self.axis.pick(curves.size, self.xp.minimum(self.axis.start, self.axis.last))

    def shape(self, places: Places) -> Shape:
        successor = places.at + 1
        pairs = Pairs(
            size=self.curves.size[places.at],
            first_size=self.first_size[places.curve],
            reach=reach(self.recent.doublings[places.at]),
            params=[values[places.at] for values in self.trends.params],
            next_params=[values.take(successor, mode="clip") for values in self.trends.params],
        )
        return shape_of(self.family, self.kind, pairs)

    def point(self) -> AnyArray:
        """Of every trend."""
        if self.kind.top:
            return self.kind.point(1, 1)

        def rising(size: FlatArray) -> FlatArray:
            return self.kind.mirror(scores_at(self.family, self.kind, self.trends.params, size))

        value = rising(self.curves.size)
        # A loss's point does not depend on the rise.
        rise = value - rising(self.axis.spread(self.first_size)) if self.kind.sign > 0 else None
        return self.kind.point(value, rise)

    def growth(self, doublings: AnyArray) -> AnyArray:
        return self.xp.exp2(self.recency * doublings)

    def trace(self) -> Trace:
        xp, axis, curves = self.xp, self.axis, self.curves

        def settles(places: Places) -> Mask:
            shape = self.shape(places)
            return shape.within & shape.descends

        prediction = axis.first(axis.start, axis.last, self.valid, settles)
        later = axis.stretches(prediction + 1, xp.where(prediction < 0, 0, axis.last), _PAIRS)
        growth = self.growth(self.recent.doublings)
        return Trace(
            gain=self.trends.slope * curves.size * (self.family.sign * math.log(2) / self.point()),
            weight=axis.running_sum(growth if curves.weight is None else growth * curves.weight),
            prediction=prediction,
            rises=later.reduce("add", ~self.shape(later.places).descends) / later.count,
        )


class _Guards:
    """The tests of some trends under one limit."""

    def __init__(self, examiner: _Examiner, trace: Trace, limit: Limit, places: Places) -> None:
        self.examiner, self.places, self.shape = examiner, places, examiner.shape(places)
        shape, (at, curve), trends, kind = self.shape, places, examiner.trends, examiner.kind
        level = at + 1 - examiner.axis.start[curve]
        squares = trends.sse[at] - examiner.anchor * shape.gap**2
        weight = trace.weight[at] / examiner.growth(examiner.recent.doublings[at])
        self.variance = variance = squares / weight * level / (level - len(trends.params))
        self.allowed = limit.gain(examiner.curves.size[at]) * shape.point
        self.span = span = examiner.recent.doublings[at] + 1e-9
        rise = shape.value - examiner.xp.maximum(shape.start, examiner.recent.ends.origin[curve])

        # A curve that has hardly risen and is far from its bound may be in a slow start.
        risen = (kind.top is None) | (4 * rise >= kind.target - kind.mirror(examiner.curves.score[at]))
        long_enough = (span >= 8) | ((span >= 4) & (risen | (rise**2 >= 100**2 * variance)))
        self.within_bound = shape.within
        self.long_enough = long_enough | (limit.min_gain is None)
        self.above_noise = (rise > 0) & (rise**2 >= 100 * variance)

    def steady(self, chosen: AnyArray) -> Mask:
        """Whether the last observations bear these of the trends out."""
        observed = self.examiner.recent.history(Places._make(part[chosen] for part in self.places))
        allowed, variance, span = self.allowed[chosen], self.variance[chosen], self.span[chosen]
        surplus = (observed.mean_change - self.shape.mean_change[chosen]) / allowed
        agrees = (surplus <= 0.15) & (surplus >= -0.7)
        # A loose fit may bend too sharply, so then the observations must be near the limit themselves.
        # Recency discounts the early residuals that show it, so less deviation counts as loose.
        tight = allowed / 2 ** (1 + self.examiner.recency)
        agrees &= (variance <= tight**2) | (observed.mean_change <= 1.25 * allowed)
        agrees &= observed.fall <= 0.05 * allowed
        # After two calm doublings, the observations need not agree with the trend in detail.
        calm = (span >= 4) & (observed.fall <= 0.5 * allowed)
        calm &= (abs(observed.mean_change) <= 1.5 * allowed) & (abs(observed.long_change) <= 1.5 * allowed)
        return (abs(observed.change) <= 2 * allowed) & (agrees | calm)

    def passed(self) -> Mask:
        return self.examiner.axis.only(
            self.within_bound & self.long_enough & self.above_noise, self.steady, False
        )


def _causes(examiner: _Examiner, trace: Trace, limit: Limit, curve: AnyArray) -> dict[str, Mask]:
    """What keeps these curves' last trends from stopping. The first that applies is the status."""
    last, ends = examiner.axis.last[curve], examiner.recent.ends
    status, guards = examiner.trends.status[last], _Guards(examiner, trace, limit, Places(last, curve))
    most = limit.gain(examiner.curves.size[last])
    slow, change = trace.gain[last] <= most, ends.change[curve]
    # The observations overrule a trend that is steeper than they are.
    allowed = most * ends.point[curve] * ends.reach[curve]
    moved = examiner.xp.maximum(abs(change), abs(ends.half_change[curve]))
    return {
        "too_few": status == Status.TOO_FEW.value,
        "not_applicable": status == Status.NOT_APPLICABLE.value,
        "plateau": examiner.recent.plateau[curve],
        "not_improving": status == Status.FLAT.value,
        "levelled_off": (moved <= 0.75 * allowed) & (ends.reach[curve] == 1) & ~slow,
        "no_valid_trend": status != Status.OK.value,
        "still_gaining": ~slow & (change > 0.75 * allowed),
        "unsteady": ~slow,
        "beyond_bound": ~guards.within_bound,
        "no_prediction_level": trace.prediction[curve] < 0,
        "too_short": ~guards.long_enough,
        "too_noisy": ~guards.above_noise,
    }


@beside_curves("family")
def _trace(curves: AnyCurves, family: Family, fitted: Fitted) -> Trace:
    return _Examiner(curves, family, fitted).trace()


@beside_curves("family")
def _stop(
    curves: AnyCurves, family: Family, fitted: Fitted, trace: Trace, limit: Limit
) -> tuple[CurveArray, CurveArray]:
    """The trend at each run's stop or -1, and the code of its status."""
    examiner = _Examiner(curves, family, fitted)
    xp, axis = examiner.xp, examiner.axis
    at = axis.first(
        trace.prediction + 1,
        xp.where(trace.prediction < 0, 0, axis.end),
        examiner.valid & (trace.gain <= limit.gain(curves.size)),
        lambda places: _Guards(examiner, trace, limit, places).passed(),
    )

    def why_not(curve: AnyArray) -> AnyArray:
        causes = _causes(examiner, trace, limit, curve)
        return xp.select(list(causes.values()), [_CODES[name] for name in causes], _CODES["unsteady"])

    otherwise = xp.where(at < 0, _CODES["too_few"], _CODES["stopped"])
    return at, axis.only((at < 0) & (axis.count > 0), why_not, otherwise).astype(np.int8)


class StoppingRule:
    """The rule on some traces. What does not depend on the limit is worked out once."""

    def __init__(self, curves: Curves, family: Family, settings: Settings, trends: Trends) -> None:
        self.curves, self.family, recent = curves, family, recent_observations(curves)
        self.fitted = Fitted(
            trends=trends, recent=recent, anchor=family.anchor(settings), recency=settings.recency
        )
        self.trace = _trace(curves, family=family, fitted=self.fitted)
        prediction, self.rises = fetch(curves, (self.trace.prediction, self.trace.rises))
        self.prediction_level = self._level(prediction)

    def _level(self, at: np.ndarray) -> np.ndarray:
        return np.where(at < 0, np.nan, at + 1 - self.curves.layout.start)

    def stop(self, limit: Limit) -> Stop:
        curves = self.curves
        at, reason = fetch(
            curves, _stop(curves, family=self.family, fitted=self.fitted, trace=self.trace, limit=limit)
        )
        at[curves.diverged], reason[curves.diverged] = -1, _CODES["diverged"]
        return Stop(
            curves=curves,
            level=self._level(at),
            size=pick(curves.size, at),
            prediction_level=self.prediction_level,
            reason=reason,
            rises=self.rises,
        )
