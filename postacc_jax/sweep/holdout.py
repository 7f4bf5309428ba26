"""Which pattern and settings? Errors on later observations that were not seen, and the ranks that follow."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, pick
from postacc_jax.forecasts import last_up_to
from postacc_jax.parallel import once_for_each
from postacc_jax.solvers import Family, Status, Trends
from postacc_jax.store import MAX_ERROR
from postacc_jax.traces import (
    AnyCurves,
    PlausibleScores,
    Traces,
    beside_curves,
    fetch,
    flat_axis,
    scores_at,
    send,
)
from postacc_kernels.backend import AnyArray, namespace

SEEN = (0.101, 0.201, 0.401)  # shares of the last size
_CHECKS = 8  # later observations for each

PerCurve = Float[np.ndarray, " curve"]


def _last_seen(curves: Curves, size: Float[np.ndarray, "curve cut"]) -> Int[np.ndarray, "curve cut"]:
    """The flat index of each curve's last observation up to a size, or -1."""
    found = last_up_to(curves, np.indices(size.shape)[0], size)
    return np.where(np.isnan(size) | (found < curves.layout.start[:, None]), -1, found)


class Holdout(NamedTuple):
    """The cases that every contender faces: each curve is cut three times, and its later scores are predicted."""

    cut: Float[AnyArray, "curve cut"]  # the last size seen, or NaN without a case
    last_value: Float[AnyArray, "curve cut"]
    sizes: Float[AnyArray, "curve cut check"]
    truth: Float[AnyArray, "curve cut check"]
    point: Float[AnyArray, " curve"]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, curves: Curves, earliest: PerCurve) -> "Holdout":
        """No cut comes before `earliest`, the size from which all patterns have a trend under all schemes."""
        last = curves.layout.last[:, None]
        seen = _last_seen(curves, np.maximum(curves.last_size[:, None] * np.array([SEEN]), earliest[:, None]))
        seen = np.where(seen < last, seen, -1)
        later = seen[..., None] - (seen - last)[..., None] * np.arange(1, _CHECKS + 1) // _CHECKS
        later[seen < 0] = -1
        first = pick(curves.score, np.minimum(curves.layout.start, curves.layout.last))
        point = np.broadcast_to(curves.scale.point(curves.last_score, curves.last_score - first), len(curves))
        return cls(
            cut=pick(curves.size, seen),
            last_value=pick(curves.score, seen),
            sizes=pick(curves.size, later),
            truth=pick(curves.score, later),
            point=np.where(point > 0, point, np.nan),
        )

    @np.errstate(all="ignore")
    def error(self, estimates: Float[AnyArray, "curve cut check"]) -> Float[AnyArray, " curve"]:
        """The mean absolute error in points. NaN for a curve without a case."""
        xp = namespace(estimates)
        # einsum adds up a short last axis several times as fast as `sum`.
        errors = xp.einsum("ijk->ij", xp.abs(estimates - self.truth)) / _CHECKS
        errors = xp.where(xp.isnan(errors), np.inf, errors) / self.point[:, None]
        counted = ~xp.isnan(self.cut)
        return xp.where(counted, xp.minimum(errors, MAX_ERROR), 0).sum(axis=1) / counted.sum(axis=1)

    def last_value_error(self) -> PerCurve:
        return self.error(self.last_value[..., None])


class _Trial(NamedTuple):
    """A holdout as the traces of one scheme face it. It lies where their curves do."""

    holdout: Holdout
    trend: Int[AnyArray, "curve cut"]  # at each cut, on the flat axis
    low: Float[AnyArray, " curve"]
    high: Float[AnyArray, " curve"]


@once_for_each
def _trial(seen: Curves, holdout: Holdout) -> _Trial:
    plausible, trend = PlausibleScores.of(seen), _last_seen(seen, holdout.cut)
    return send(seen, _Trial(holdout=holdout, trend=trend, low=plausible.low, high=plausible.high))


@beside_curves("family")
def _trend_error(seen: AnyCurves, family: Family, trends: Trends, trial: _Trial) -> Float[AnyArray, " curve"]:
    axis = flat_axis(seen)
    params = [axis.pick(values, trial.trend)[..., None] for values in trends.params]
    estimates = scores_at(family, seen.scale, params, trial.holdout.sizes)
    error = trial.holdout.error(axis.xp.clip(estimates, trial.low[:, None, None], trial.high[:, None, None]))
    status = axis.pick(trends.status, axis.last, Status.TOO_FEW.value)
    return axis.xp.where(
        (status == Status.TOO_FEW.value) | (status == Status.NOT_APPLICABLE.value), np.nan, error
    )


def trend_error(traces: Traces, holdout: Holdout) -> PerCurve:
    """Of traces of the holdout's curves, under any scheme. NaN where the pattern or the scheme gives no trend.

    All the traces of one `Curves` must face the same holdout.
    """
    seen = traces.curves
    return fetch(
        seen, _trend_error(seen, family=traces.family, trends=traces.trends, trial=_trial(seen, holdout))
    )


def ranks(errors: Float[np.ndarray, "contender curve"]) -> Float[np.ndarray, "contender curve"]:
    """From 1 for each curve, and NaN without an error. Errors equal to a millionth of a point share their ranks."""
    errors = errors.round(6).T
    order, place = np.argsort(errors, axis=1), np.arange(errors.shape[1])
    rising = np.take_along_axis(errors, order, axis=1)
    opens = np.diff(rising, axis=1, prepend=np.nan, append=np.nan) != 0  # a run of equal errors, or ends one
    first = np.maximum.accumulate(np.where(opens[:, :-1], place, 0), axis=1)
    last = np.minimum.accumulate(np.where(opens[:, 1:], place, len(place))[:, ::-1], axis=1)[:, ::-1]
    out = np.empty_like(errors)
    np.put_along_axis(out, order, np.where(np.isnan(rising), np.nan, (first + last) / 2 + 1), axis=1)
    return out.T
