"""The straight lines between a curve's observations, over log size, and how far a score strays from them."""

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves

Index = Int[np.ndarray, "*query"]
Values = Float[np.ndarray, "*query"]
ROUNDING = 1e-12  # of a logarithm of sizes


def last_up_to(curves: Curves, which: Index, size: Values) -> Index:
    """The flat index of those curves' last observation up to a size: 1 before their start if there is none."""
    if len(curves) == 1:
        return np.searchsorted(curves.size, size, "right") - 1
    low, high = curves.layout.start[which] - 1, curves.layout.end[which]
    for _ in range(int(np.max(high - low, initial=1) - 1).bit_length()):
        middle = (low + high) // 2
        below = (curves.size[middle] <= size) | (middle == low)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low


def scatter(
    t: Float[np.ndarray, "flat ..."], y: Float[np.ndarray, "flat ..."]
) -> Float[np.ndarray, "flat-2 ..."]:
    """Each inner point's distance from the line through its neighbours, scaled to the noise of one point."""
    share = (t[1:-1] - t[:-2]) / np.maximum(np.abs(t[2:] - t[:-2]), 1e-300)
    return np.abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2])) / np.sqrt(2 * (1 - share + share * share))


def _segment(curves: Curves, which: Index, size: Values) -> tuple[Index, Values]:
    """The observation that starts the line at each size, and the share of the line below that size."""
    first, last = curves.layout.start[which], curves.layout.end[which] - 1
    low = np.maximum(np.minimum(last_up_to(curves, which, size), last - 1), first)
    return low, np.log(size / curves.size[low]) / np.log(
        curves.size[np.minimum(low + 1, last)] / curves.size[low]
    )


def observed(curves: Curves, which: Index, size: Values) -> Values:
    """Rising scores on the lines. NaN before the first observation."""
    low, share = _segment(curves, which, size)
    score = curves.score[low] + share * (curves.score.take(low + 1, mode="clip") - curves.score[low])
    return np.where(share < -ROUNDING, np.nan, curves.scale.mirror(score))


def stray(curves: Curves, which: Int[np.ndarray, " query"], size: Float[np.ndarray, " query"]) -> Values:
    """The mean scatter of the four observations around each size. Like a Brownian bridge, it is 0 at them."""
    low, share = _segment(curves, which, size)
    inner = np.clip(
        low + np.arange(-1, 3)[:, None], curves.layout.start[which] + 1, curves.layout.end[which] - 2
    )
    triples = inner + np.arange(-1, 2)[:, None, None]
    rough = scatter(np.log(curves.size[triples]), curves.score[triples])[0].mean(axis=0)
    return rough * np.sqrt(np.maximum(4 * share * (1 - share), 0))
