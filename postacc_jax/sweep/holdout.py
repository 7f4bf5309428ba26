"""Which pattern and settings? Errors on later observations that were not seen, and the ranks that follow."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, pick
from postacc_jax.forecasts import last_up_to
from postacc_jax.solvers import Status
from postacc_jax.store import MAX_ERROR
from postacc_jax.traces import PlausibleScores, Traces

SEEN = (0.101, 0.201, 0.401)  # shares of the last size
_CHECKS = 8  # later observations for each

PerCurve = Float[np.ndarray, " curve"]


def _last_seen(curves: Curves, size: Float[np.ndarray, "curve cut"]) -> Int[np.ndarray, "curve cut"]:
    """The flat index of each curve's last observation up to a size, or -1."""
    found = last_up_to(curves, np.indices(size.shape)[0], size)
    return np.where(np.isnan(size) | (found < curves.layout.start[:, None]), -1, found)


class Holdout:
    """The cases that every contender faces: each curve is cut three times, and its later scores are predicted.

    No cut comes before `earliest`, the size from which all patterns have a trend under all schemes.
    """

    @np.errstate(all="ignore")
    def __init__(self, curves: Curves, earliest: PerCurve) -> None:
        self.curves, last = curves, curves.layout.last[:, None]
        seen = _last_seen(curves, np.maximum(curves.last_size[:, None] * np.array([SEEN]), earliest[:, None]))
        self.seen = seen = np.where(seen < last, seen, -1)
        self.cut = pick(curves.size, seen)
        later = seen[..., None] - (seen - last)[..., None] * np.arange(1, _CHECKS + 1) // _CHECKS
        later[seen < 0] = -1
        self.sizes, self.truth = pick(curves.size, later), pick(curves.score, later)
        first = pick(curves.score, np.minimum(curves.layout.start, curves.layout.last))
        point = np.asarray(curves.scale.point(curves.last_score, curves.last_score - first))
        self.point = np.where(point > 0, point, np.nan)

    @np.errstate(all="ignore")
    def error(self, estimates: Float[np.ndarray, "curve cut check"]) -> PerCurve:
        """The mean absolute error in points. NaN for a curve without a case."""
        errors = np.abs(estimates - self.truth).mean(axis=2)
        errors = np.where(np.isnan(errors), np.inf, errors) / self.point[..., None]
        counted = self.seen >= 0
        return np.where(counted, np.minimum(errors, MAX_ERROR), 0).sum(axis=1) / counted.sum(axis=1)

    def last_value_error(self) -> PerCurve:
        return self.error(pick(self.curves.score, self.seen)[..., None])

    def trend_error(self, traces: Traces) -> PerCurve:
        """Of traces of these curves, under any scheme. NaN where the pattern or the scheme gives no trend."""
        trend = self.seen if traces.curves is self.curves else _last_seen(traces.curves, self.cut)
        rows = np.arange(len(traces))[:, None, None]
        estimates = PlausibleScores.of(traces.curves).clip(
            rows, traces.evaluate(trend[..., None], self.sizes)
        )
        status = pick(traces.trends.status, traces.curves.layout.last, Status.TOO_FEW.value)
        return np.where(
            np.isin(status, [Status.TOO_FEW, Status.NOT_APPLICABLE]), np.nan, self.error(estimates)
        )


def ranks(errors: Float[np.ndarray, "contender curve"]) -> Float[np.ndarray, "contender curve"]:
    """From 1 for each curve. Errors equal to a millionth of a point share their ranks."""
    return pd.DataFrame(errors.round(6)).rank().to_numpy()
