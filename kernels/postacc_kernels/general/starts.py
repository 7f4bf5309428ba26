"""Starting points spread evenly over a model's ranges."""

import math

import numpy as np
from jaxtyping import Float

from postacc_kernels.model import Bounds, RegressionModel

VAGUE_WIDTH = 30  # a range of a coordinate that is wider than this says little of where the optimum lies
_DECADES = 6  # each way from 1, for a range that gives no scale
_INSIDE = 0.75  # the share of the starts that bend within the series
_MARGIN = 1.0  # or this far outside it, in log x
_SKEW = 0.25  # starts are even in this power of a power


def _place(bounds: Bounds, u: Float[np.ndarray, " start"]) -> Float[np.ndarray, " start"]:
    """Maps the unit interval into a coordinate's range."""
    low, high = bounds.box
    if bounds.logarithmic:
        high = min(high, max(low, 0) + _DECADES * math.log(10)) if math.isinf(high) else high
        return low + u * (high - low)
    if callable(bounds.low) or 0 < high - low <= 20:
        return low + u * (high - low)
    # A wide range that reaches 0 says little of the magnitude, so half the points try all magnitudes.
    even, u = u < 0.5, 2 * u % 1
    side = np.where(u < 0.5, -1.0, 1.0) if low < 0 < high else math.copysign(1, high if high else low)
    u = 2 * u % 1 if low < 0 < high else u
    top = np.minimum(np.where(side > 0, high, -low), 10.0**_DECADES)
    scaled = min(high, 0) + side * top * (10.0**-_DECADES / np.maximum(top, 1)) ** u
    if math.isfinite(high - low):
        return np.clip(np.where(even, low + u * (high - low), scaled), low, high)
    return np.clip(np.where(even, min(high, 0) + side * 10 ** (4 * u - 2), scaled), low, high)


def spread(model: RegressionModel, count: int) -> Float[np.ndarray, "start coordinate"]:
    """The first points of the additive recurrence `u[n, j] = (0.37 + n / ratio**j) % 1`, mapped into the ranges.

    The ratio is the generalised golden one, with `ratio**(size + 1) = ratio + 1`.
    """
    size = len(model.nonlinear)
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (size + 1)) if size else ratio
    points = (0.37 + np.arange(count)[:, None] / ratio ** np.arange(1, size + 1)) % 1
    for column, i in zip(points.T, model.nonlinear, strict=True):
        column[:] = _place(model.bounds[i], column)
    return points


def adapted(model: RegressionModel, count: int) -> Float[np.ndarray, "start 2 coordinate"]:
    """`spread`, moved to where local optima lie densest. As offsets, and as multiples of a series' span in log x.

    A parameter in multiples of the first x is a place where the function bends, so most starts put it within the
    series. Other positive ranges of a few decades are mostly powers, whose small values all give the same shape.
    """
    offsets = spread(model, count)
    shares = np.zeros_like(offsets)
    for offset, share, i in zip(offsets.T, shares.T, model.nonlinear, strict=True):
        bounds = model.bounds[i]
        low, high = bounds.box
        if bounds.logarithmic and bounds.relative and low < -_MARGIN and _MARGIN < high < math.inf:
            knots = low + (high - low) * np.array([0, 1 - _INSIDE, 1 + _INSIDE, 2]) / 2
            share[:] = np.interp(offset, knots, [0, 0, 1, 0])
            offset[:] = np.interp(offset, knots, [low, -_MARGIN, _MARGIN, high])
        elif bounds.logarithmic and not bounds.relative and 2 < (high - low) / math.log(10) < 3.5:
            offset[:] = low + np.log1p((offset - low) / (high - low) * np.expm1(_SKEW * (high - low))) / _SKEW
    return np.stack([offsets, shares], axis=1)
