"""The predictive distribution of each curve at every size. All answers are read from it."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from postacc_jax.curves import Curves
from postacc_jax.errors import InputError
from postacc_jax.forecasts.summary import MIN_OBSERVATIONS, summarise
from postacc_jax.traces.workers import in_blocks, in_parallel
from postacc_kernels import backend
from postacc_kernels.combiner import LEVELS, MEDIAN, Network, predict
from postacc_kernels.extrapolants import KNOTS

WEIGHTS = Path(__file__).with_name("weights.npz")
REACH = float(KNOTS[-1])  # doublings beyond the last size
# Answers are piecewise linear in log size on this grid, which splits each of the network's steps in three.
AHEAD = np.interp(np.arange(3 * len(KNOTS) - 2) / 3, np.arange(len(KNOTS)), KNOTS)
ODDS = np.log(LEVELS / (1 - LEVELS))
_TO_GRID = np.array([np.interp(AHEAD, KNOTS, row) for row in np.eye(len(KNOTS))])
_ROUNDING = 1e-12
_WIDEN = 1.1  # brings the 90% interval from 87% to 90% on datasets that a network has not seen

Bands = Float[np.ndarray, "3 curve ..."]  # the median, the worse end and the better end of an interval


@cache
def shipped_network() -> Network:
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        return Network(*(jax.device_put(arrays[name].astype(np.float32)) for name in Network._fields))


def checked_coverage(coverage: float) -> float:
    if not 0 < coverage < 1:
        raise InputError(f"the coverage is a share between 0 and 1, such as 0.9, not {coverage:g}")
    return float(coverage)


def between(grid: Float[np.ndarray, " node"], x: Any) -> tuple[Any, Any]:
    """The segment of the grid that holds x, and the share of it below x. The outer segments extend."""
    i = np.clip(np.searchsorted(grid, x) - 1, 0, len(grid) - 2)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


class Outlook:
    """What to expect of some curves, as rising scores. A curve that is too short has NaN throughout."""

    def __init__(self, curves: Curves, network: Network | None = None) -> None:
        self.curves = curves
        self.usable = usable = self.accepts(curves)
        self.z = np.full((len(curves), len(LEVELS), len(KNOTS)), np.nan, np.float32)
        self.origin, self.unit, self.floor, self.last_size = np.full((4, len(curves)), np.nan)
        self.ceiling = np.full(len(curves), np.inf)
        if not usable.any():
            return
        kept, kind = curves if usable.all() else curves[usable], curves.scale
        summary = summarise(kept)
        run = partial(predict, shipped_network() if network is None else network)
        self.z[usable] = in_blocks(run, [summary.series], backend.tuning().block >> 10)
        self.origin[usable], self.unit[usable] = summary.origin, summary.unit
        self.last_size[usable] = kept.size[kept.layout.last]
        self.ceiling[usable] = np.where(summary.bounded, kind.target, np.inf)
        # No accuracy is under 0. A word error rate may pass 100, which a curve that has done so shows.
        lowest = np.minimum.reduceat(kind.mirror(kept.score), kept.layout.start)
        self.floor[usable] = np.where((kind.top is not None) & (lowest >= 0), 0, -np.inf)

    @staticmethod
    def accepts(curves: Curves) -> Bool[np.ndarray, " curve"]:
        return curves.layout.count >= MIN_OBSERVATIONS

    @staticmethod
    def count(curves: Curves) -> int:
        """How many curves there are, if they are curves."""
        if not isinstance(curves, Curves):
            raise InputError(
                f"a forecast takes Curves, not {type(curves).__name__}: see Curves and read_curves"
            )
        return len(curves)

    def _scores(self, z: Float[np.ndarray, "curve node"]) -> Float[np.ndarray, "curve node"]:
        u = np.where(np.isfinite(self.ceiling)[:, None], -np.expm1(-np.maximum(z, -30)), z)
        return np.clip(
            self.origin[:, None] + self.unit[:, None] * u, self.floor[:, None], self.ceiling[:, None]
        )

    def path(self, probability: float) -> Float[np.ndarray, "curve ahead"]:
        """A quantile at each of `AHEAD`. Quantiles are linear in log odds, which makes the tails exponential."""
        i, share = between(ODDS, math.log(probability) - math.log1p(-probability))
        z = self.z[:, i].astype(float)
        z, median = z + share * (self.z[:, i + 1] - z), self.z[:, MEDIAN]
        return self._scores((median + _WIDEN * (z - median)) @ _TO_GRID)

    def bands(self, coverage: float) -> Bands:
        """The central interval at each of `AHEAD`. Where a bound would narrow it, it keeps its width."""
        tail = max((1 - checked_coverage(coverage)) / 2, 1e-15)
        median, worse, better = self.path(0.5), self.path(tail), self.path(1 - tail)
        width = np.maximum.accumulate(better - worse, axis=1)
        worse = np.maximum(np.minimum(better - width, worse), self.floor[:, None])
        return np.stack([median, worse, np.clip(worse + width, better, self.ceiling[:, None])])

    def read(
        self, paths: Float[np.ndarray, "path curve ahead"], sizes: Float[np.ndarray, "curve at"]
    ) -> Float[np.ndarray, "path curve at"]:
        """Paths at sizes, NaN out of range. The first path must be the median.

        Before the last size, that is the line between two observations, and the others keep their distance.
        """
        ahead = np.log2(sizes) - np.log2(self.last_size)[:, None]
        i, share = between(AHEAD, np.clip(ahead, 0, REACH))
        row = np.arange(len(sizes))[:, None]
        values = paths[:, row, i]
        values += share * (paths[:, row, i + 1] - values)
        values[:, ahead > REACH + _ROUNDING] = np.nan
        seen = ahead < -_ROUNDING
        if seen.any():
            values[:, seen] -= values[0, seen]
            values[:, seen] += observed(self.curves, np.nonzero(seen)[0], sizes[seen])
        return np.clip(values, self.floor[:, None], self.ceiling[:, None])


def in_parts(
    curves: Curves, answer: Callable[[Outlook, slice], np.ndarray]
) -> Float[np.ndarray, "any curve ..."]:
    """Joins the answers for runs of curves. That bounds memory and uses every core."""
    parts = max(math.ceil(len(curves) / (backend.tuning().block >> 3)), curves.layout.total >> 20)
    runs = curves.layout.groups(parts) or [slice(0, 0)]
    return np.concatenate(in_parallel(lambda rows: answer(Outlook(curves[rows]), rows), runs), axis=1)


def observed(
    curves: Curves, which: np.ndarray, size: Float[np.ndarray, " query"]
) -> Float[np.ndarray, " query"]:
    """Rising scores on the lines between observations. NaN before the first."""
    low, high = curves.layout.start[which], curves.layout.last[which]
    for _ in range(int(np.max(high - low, initial=1) - 1).bit_length()):
        middle = (low + high) // 2
        below = (curves.size[middle] <= size) | (middle == low)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    share = np.log(size / curves.size[low]) / np.log(curves.size[high] / curves.size[low])
    score = curves.score[low] + share * (curves.score[high] - curves.score[low])
    return np.where(share < -_ROUNDING, np.nan, curves.scale.mirror(score))
