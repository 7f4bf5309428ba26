"""Which family? Errors on later observations that a trend did not see, and the ranks that follow."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from postacc_jax.curves import pick
from postacc_jax.forecasts import last_up_to
from postacc_jax.solvers import Status
from postacc_jax.traces import Traces

SEEN = (0.101, 0.201, 0.401)  # shares of the last size
_CHECKS = 8  # later observations for each


@np.errstate(all="ignore")
def holdout_errors(traces: Traces, least_level: int) -> Float[np.ndarray, "2 curve"]:
    """The mean absolute error in points, of the trends and of the last observed value.

    No trend below `least_level` is used, so that all patterns of a sweep face the same cases. A trend that
    failed has an infinite error, and a curve that is too short or to which the pattern does not apply NaN.
    """
    curves, layout = traces.curves, traces.curves.layout
    sizes = pick(curves.size, layout.last)[:, None] * np.array([SEEN])
    level = last_up_to(curves, np.indices(sizes.shape)[0], sizes) + 1 - layout.start[:, None]
    level = np.maximum(level, least_level)[..., None]
    start, count = layout.start[:, None, None], layout.count[:, None, None]
    trend = np.where(level < count, start + level - 1, -1)
    later = np.where(level < count, trend - (level - count) * np.arange(1, _CHECKS + 1) // _CHECKS, -1)
    truth = pick(curves.score, later)
    estimates = np.nan_to_num(
        traces.evaluate(trend, pick(curves.size, later)), nan=np.inf, posinf=np.inf, neginf=-np.inf
    )
    errors = np.abs([estimates - truth, pick(curves.score, trend) - truth]).mean(axis=3)
    last, first = (
        pick(curves.score, np.where(layout.count > 0, index, -1)) for index in (layout.last, layout.start)
    )
    point = np.asarray(curves.scale.point(last, last - first))
    point = np.where(point > 0, point, np.nan)
    errors = np.where(trend[..., 0] >= 0, errors, 0).sum(axis=2) / (trend[..., 0] >= 0).sum(axis=1) / point
    errors[0, pick(traces.trends.status, layout.last, 0) == Status.NOT_APPLICABLE] = np.nan
    return errors


def ranks(errors: Float[np.ndarray, "contender curve"]) -> Float[np.ndarray, "contender curve"]:
    """From 1 for each curve. Errors equal to a millionth of a point share their ranks."""
    return pd.DataFrame(errors.round(6)).rank().to_numpy()
