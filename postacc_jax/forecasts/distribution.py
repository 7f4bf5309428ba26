"""The predictive distribution of each curve at every size. All answers are read from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import Curves, require_curves
from postacc_jax.errors import InputError
from postacc_jax.forecasts.lines import ROUNDING, observed, stray
from postacc_jax.forecasts.summary import MIN_OBSERVATIONS, summarise
from postacc_jax.parallel import in_blocks, in_parallel
from postacc_kernels import backend
from postacc_kernels.forecast.combiner import LEVELS, MEDIAN, Network, predict
from postacc_kernels.forecast.extrapolants import KNOTS

WEIGHTS = Path(__file__).with_name("weights.npz")
REACH = float(KNOTS[-1])  # doublings beyond the last size
# Answers are piecewise linear in log size on this grid, which splits each of the network's steps in three.
AHEAD = np.interp(np.arange(3 * len(KNOTS) - 2) / 3, np.arange(len(KNOTS)), KNOTS)
ODDS = np.log(LEVELS / (1 - LEVELS))
_TO_GRID = np.array([np.interp(AHEAD, KNOTS, row) for row in np.eye(len(KNOTS))])
_WIDEN = 1.1  # brings the 90% interval from 87% to 90% on datasets that a network has not seen
_STRAY = 0.75  # for each unit of log odds; covers 90% of the observations left out of the training curves

PerCurve = Float[np.ndarray, " curve"]
Bands = Float[np.ndarray, "3 curve ..."]  # the median, the worse end and the better end of an interval


@cache
def shipped_network() -> Network:
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        return Network(*(jax.device_put(arrays[name].astype(np.float32)) for name in Network._fields))


def band_odds(coverage: float) -> tuple[float, float, float]:
    """The log odds of the three `Bands`."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise InputError(f"the coverage is a share between 0 and 1, such as 0.9, not {coverage}")
    return 0.0, -2 * math.atanh(coverage), 2 * math.atanh(coverage)


def between(grid: Float[np.ndarray, " node"], x: Any) -> tuple[Any, Any]:
    """The segment of the grid that holds x, and the share of it below x. The outer segments extend."""
    i = np.searchsorted(grid[1:-1], x)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


def long_enough(curves: Curves) -> Bool[np.ndarray, " curve"]:
    return curves.layout.count >= MIN_OBSERVATIONS


def _parts(curves: Curves) -> list[slice]:
    """Runs of curves that bound memory and use every core."""
    count = max(math.ceil(len(curves) / (backend.tuning().block >> 4)), curves.layout.total >> 20)
    return curves.layout.groups(count) if count > 1 else [slice(0, len(curves))]


@dataclass(frozen=True, eq=False)
class Distribution:
    """What to expect of `curves[rows]`, as rising scores. A curve that is too short has NaN throughout."""

    curves: Curves
    rows: Int[np.ndarray, " curve"]
    z: Float[np.ndarray, "curve level knot"]
    origin: PerCurve
    unit: PerCurve
    last_size: PerCurve
    floor: PerCurve
    ceiling: PerCurve

    @classmethod
    def of(cls, curves: "Curves | Distribution", network: Network | None = None) -> "Distribution":
        """Runs the network, unless that is done. It is most of any answer's work."""
        if isinstance(curves, Distribution):
            return curves
        require_curves(curves)
        rows, kind, facts = np.arange(len(curves)), curves.scale, np.full((5, len(curves)), np.nan)
        z = np.full((len(curves), len(LEVELS), len(KNOTS)), np.nan, np.float32)
        usable, run = long_enough(curves), partial(predict, shipped_network() if network is None else network)
        # Wide blocks take a quarter less time, but are compiled apart.
        block = backend.tuning().block >> (7 if len(curves) >= 5000 else 10)

        def fill(part: slice) -> None:
            if not len(chosen := rows[part][usable[part]]):
                return
            kept = curves if len(chosen) == len(curves) else curves[chosen]
            summary = summarise(kept)
            z[chosen] = in_blocks(run, [summary.series], block)
            # No accuracy is under 0. A word error rate may pass 100, which a curve that has done so shows.
            lowest = np.minimum.reduceat(kind.mirror(kept.score), kept.layout.start)
            floor = np.where((kind.top is not None) & (lowest >= 0), 0, -np.inf)
            ceiling = np.where(summary.bounded, kind.target, np.inf)
            facts[:, chosen] = summary.origin, summary.unit, kept.size[kept.layout.last], floor, ceiling

        in_parallel(fill, _parts(curves))
        return cls(curves, rows, z, *facts)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | np.ndarray) -> "Distribution":
        """No observation is copied."""
        return Distribution(self.curves, *(v[which] for v in vars(self).values() if v is not self.curves))

    def in_parts(self, answer: Callable[["Distribution"], np.ndarray]) -> Float[np.ndarray, "any curve ..."]:
        """Joins the answers for runs of all the curves."""
        return np.concatenate(in_parallel(lambda part: answer(self[part]), _parts(self.curves)), axis=1)

    def paths(self, odds: Sequence[float] | np.ndarray) -> Float[np.ndarray, "odds curve ahead"]:
        """Quantiles at each of `AHEAD`. They are linear in log odds, which makes the tails exponential."""
        i, share = between(ODDS, np.asarray(odds))
        levels = self.z.swapaxes(0, 1).astype(float)
        z = levels[i] + share[:, None, None] * (levels[i + 1] - levels[i])
        z = (levels[MEDIAN] + _WIDEN * (z - levels[MEDIAN])) @ _TO_GRID
        u = np.where(np.isfinite(self.ceiling)[:, None], -np.expm1(-np.maximum(z, -30)), z)
        return self._within_bounds(self.origin[:, None] + self.unit[:, None] * u)

    def bands(self, coverage: float) -> Bands:
        """The central interval at each of `AHEAD`. Where a bound would narrow it, it keeps its width."""
        median, worse, better = self.paths(band_odds(coverage))
        width = np.maximum.accumulate(better - worse, axis=1)
        worse = np.maximum(np.minimum(better - width, worse), self.floor[:, None])
        return np.stack([median, worse, np.clip(worse + width, better, self.ceiling[:, None])])

    def read(
        self,
        paths: Float[np.ndarray, "odds curve ahead"],
        odds: Sequence[float] | np.ndarray,
        sizes: Float[np.ndarray, "curve at"],
    ) -> Float[np.ndarray, "odds curve at"]:
        """The paths of some log odds at sizes, NaN out of range. The first path must be the median.

        Before the last size, that is the line between two observations. The others keep their distance from
        it, and add what a score strays from such a line.
        """
        ahead = np.log2(sizes) - np.log2(self.last_size)[:, None]
        i, share = between(AHEAD, np.clip(ahead, 0, REACH))
        row = np.arange(len(sizes))[:, None]
        values = paths[:, row, i]
        values += share * (paths[:, row, i + 1] - values)
        values[:, ahead > REACH + ROUNDING] = np.nan
        seen = ahead < -ROUNDING
        if seen.any():
            query = self.curves, self.rows[np.nonzero(seen)[0]], sizes[seen]
            offsets = values[:, seen] - values[0, seen]
            if len(odds) > 1:
                width = _STRAY * np.outer(odds, stray(*query))
                offsets = np.sign(odds)[:, None] * np.hypot(offsets, width)
            values[:, seen] = observed(*query) + offsets
        return self._within_bounds(values)

    def bands_at(self, sizes: Float[np.ndarray, "curve at"], coverage: float) -> Bands:
        return self.read(self.bands(coverage), band_odds(coverage), sizes)

    def _within_bounds(
        self, scores: Float[np.ndarray, "*any curve at"]
    ) -> Float[np.ndarray, "*any curve at"]:
        return np.clip(scores, self.floor[:, None], self.ceiling[:, None])
