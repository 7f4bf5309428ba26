"""The predictive distribution of each curve at every size. All answers are read from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

from postacc_jax.curves import Curves, Ragged, pick
from postacc_jax.errors import InputError
from postacc_jax.forecasts.interpolation import ROUNDING, observed, stray
from postacc_jax.parallel import in_parallel
from postacc_jax.traces import score_range
from postacc_kernels import backend
from postacc_kernels.forecast.extrapolants import KNOTS
from postacc_kernels.forecast.network import LEVELS, MEDIAN

REACH = float(KNOTS[-1])  # doublings beyond the last size
# Answers are piecewise linear in log size on this grid, which splits each of the network's steps in three.
AHEAD = np.interp(np.arange(3 * len(KNOTS) - 2) / 3, np.arange(len(KNOTS)), KNOTS)
ODDS = np.log(LEVELS / (1 - LEVELS))
_TO_GRID = np.array([np.interp(AHEAD, KNOTS, row) for row in np.eye(len(KNOTS))])
_STRAY = 0.75  # for each unit of log odds; covers 90% of the observations left out of the training curves

PerCurve = Float[np.ndarray, " curve"]
Bands = Float[np.ndarray, "3 curve ..."]  # the median, the worse end and the better end of an interval


def band_odds(coverage: float) -> tuple[float, float, float]:
    """The log odds of the three `Bands`."""
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise InputError(f"the coverage is a share between 0 and 1, such as 0.9, not {coverage}")
    return 0.0, -2 * math.atanh(coverage), 2 * math.atanh(coverage)


def between(grid: Float[np.ndarray, " node"], x: Any) -> tuple[Any, Any]:
    """The segment of the grid that holds x, and the share of it below x. The outer segments extend."""
    i = np.searchsorted(grid[1:-1], x)
    return i, (x - grid[i]) / (grid[i + 1] - grid[i])


def parts_of(layout: Ragged) -> list[slice]:
    """Runs of curves that bound memory and use every core."""
    count = max(math.ceil(len(layout) / (backend.tuning().block >> 4)), layout.total >> 20)
    return layout.groups(count) if count > 1 else [slice(0, len(layout))]


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """The scores that some curves may have at any size. A `Forecaster` makes it for a whole batch.

    `forecast`, `gain`, `size_for`, `compare` and `judge` take one in place of curves. To ask about some of the
    curves, index the distribution: forecasting them alone may give another answer.
    """

    # It is about `batch[rows]`, as rising scores. A curve without a forecast has NaN throughout.
    batch: Curves
    rows: Int[np.ndarray, " curve"]
    z: Float[np.ndarray, "curve level knot"]
    best_z: Float[np.ndarray, "curve level knot"]  # of the highest later score up to each knot
    shared: Float[
        np.ndarray, "curve knot"
    ]  # the correlation of a curve's error with its group's common error
    origin: PerCurve
    unit: PerCurve
    last_size: PerCurve
    floor: PerCurve
    ceiling: PerCurve

    @classmethod
    def empty(cls, curves: Curves) -> "Distribution":
        """For a forecaster to fill."""
        count, kind = len(curves), curves.scale
        z, best_z = np.full((2, count, len(LEVELS), len(KNOTS)), np.nan, np.float32)
        origin, unit, last_size, ceiling = np.full((4, count), np.nan)
        floor = kind.mirror(score_range(curves)[kind.sign < 0])
        shared = np.full((count, len(KNOTS)), np.nan, np.float32)
        return cls(curves, np.arange(count), z, best_z, shared, origin, unit, last_size, floor, ceiling)

    @cached_property
    def curves(self) -> Curves:
        whole = len(self.rows) == len(self.batch) and (self.rows == np.arange(len(self.rows))).all()
        return self.batch if whole else self.batch[self.rows]

    @cached_property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        """ "ok", or why a curve has no forecast."""
        return np.select(
            [self.batch.diverged[self.rows], np.isnan(self.origin)], ["diverged", "too_few"], "ok"
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> "Distribution":
        """The part for some curves, chosen as in `Curves`. It is still informed by the whole batch."""
        return self.for_curves(self.curves.locate(which)[2])

    def for_curves(self, rows: Any) -> "Distribution":
        """No observation is copied."""
        arrays = (field.name for field in fields(self) if field.name != "batch")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def of_best(self) -> "Distribution":
        """The distribution of the best score up to each size, which is what a user who keeps checkpoints gets."""
        batch, kind = self.batch, self.batch.scale
        records = batch.layout.accumulate(np.maximum, kind.mirror(batch.score))
        curves = Curves.from_flat(
            batch.layout,
            batch.size,
            kind.mirror(records),
            None,
            kind,
            batch.keys,
            batch.diverged_at,
            batch.axis,
        )
        return replace(self.later_best(pick(records, batch.layout.last[self.rows])), batch=curves)

    def later_best(self, best: PerCurve) -> "Distribution":
        """The same from the last size on, given the best rising scores so far."""
        z = np.maximum.accumulate(np.maximum(self.best_z, self.z), axis=2)
        z[..., 0] = np.minimum(self.z[:, MEDIAN, :1], 0)  # nothing new is measured at the last size itself
        return replace(self, z=z, best_z=z, floor=np.minimum(best, self.ceiling))

    def shared_at(self, sizes: PerCurve) -> PerCurve:
        """The correlation of each curve's error with its group's common error. A measured score has none."""
        ahead = np.log2(sizes / self.last_size)
        i, share = between(KNOTS, np.clip(ahead, 0, REACH))
        low, high = (self.shared[np.arange(len(self)), knot] for knot in (i, i + 1))
        return np.where(ahead > 0, low + share * (high - low), 0.0)

    def in_parts(
        self, answer: Callable[["Distribution", slice], np.ndarray]
    ) -> Float[np.ndarray, "any curve ..."]:
        """Joins the answers for runs of the curves. `answer` gets a part, and where it lies in the whole."""
        return np.concatenate(
            in_parallel(
                lambda part: answer(self.for_curves(part), part),
                parts_of(Ragged(self.batch.layout.count[self.rows])),
            ),
            axis=1,
        )

    def paths(self, odds: Sequence[float] | np.ndarray) -> Float[np.ndarray, "odds curve ahead"]:
        """Quantiles at each of `AHEAD`. They are linear in log odds, which makes the tails exponential."""
        i, share = between(ODDS, np.asarray(odds))
        levels = self.z.swapaxes(0, 1).astype(float)
        z = (levels[i] + share[:, None, None] * (levels[i + 1] - levels[i])) @ _TO_GRID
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
            curve = np.nonzero(seen)[0]
            query = self.batch, self.rows[curve], sizes[seen]
            offsets = values[:, seen] - values[0, seen]
            if len(odds) > 1:
                width = _STRAY * np.outer(odds, stray(*query))
                offsets = np.sign(odds)[:, None] * np.hypot(offsets, width)
            line = observed(*query)
            values[:, seen] = np.clip(
                line + offsets, np.minimum(self.floor[curve], line), self.ceiling[curve]
            )
        return values

    def scores(
        self, sizes: Float[np.ndarray, "curve at"], coverage: float
    ) -> Float[np.ndarray, "3 curve at"]:
        """The median and the low and high ends of the interval, in the curves' own units."""
        odds = band_odds(coverage)
        return self.in_users_units(
            self.in_parts(lambda part, own: part.read(part.bands(coverage), odds, sizes[own]))
        )

    def in_users_units(self, bands: Bands) -> Float[np.ndarray, "3 curve ..."]:
        kind = self.batch.scale
        return bands if kind.sign > 0 else kind.mirror(bands)[[0, 2, 1]]

    def __repr__(self) -> str:
        return f"<Distribution: {len(self)} curve{'s' * (len(self) != 1)} of kind {self.batch.kind}>"

    def _within_bounds(
        self, scores: Float[np.ndarray, "*any curve at"]
    ) -> Float[np.ndarray, "*any curve at"]:
        return np.clip(scores, self.floor[:, None], self.ceiling[:, None])
