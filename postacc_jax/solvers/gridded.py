"""Fits the patterns with one exponential shape parameter, or none, on the grid solver.

The kernels fit every trend, and give the few that need more work a refit code (see `scanning`). An inexact squared
error is summed from the residuals. What that does not settle goes to the general solver.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_jax.curves import Curves, Index, Ragged
from postacc_jax.parallel import in_parallel
from postacc_jax.solvers.blocks import BlockBuffer, run_kernel
from postacc_jax.solvers.general import GeneralFit
from postacc_jax.solvers.long_curves import GridKernels, fit_long_curves
from postacc_jax.solvers.residuals import squared_errors
from postacc_jax.solvers.search import SearchStrategy
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Status, Trends
from postacc_kernels import backend
from postacc_kernels.grid import scanning, tracking
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import MAX_NODES
from postacc_kernels.grid.sums import SSE_PRECISION, Objective
from postacc_kernels.model import Fit
from postacc_kernels.running import Points

_POLISH = SearchStrategy(given=[], starts=0, tolerance=1e-14)
_REFIT_GROUP = 1 << 16  # observations that a thread refits at a time
_SUMMED_LEVELS = 256  # past these, a refit on compressed observations costs less than summing residuals


class _Step(NamedTuple):
    """A kernel's step that gives trends. Unlike a closure it is hashed by value, so it compiles once."""

    kernel: Callable[..., tuple[scanning.ScanState, Fit, Array]]
    grid: ShapeGrid
    family: Family

    def __call__(
        self, state: scanning.ScanState, points: Points, objective: Objective
    ) -> tuple[scanning.ScanState, tuple[Trends, Array]]:
        state, fit, refit = self.kernel(self.grid, objective, state, points)
        trends = self.family.report(fit, objective.target)
        absent = (trends.status == Status.TOO_FEW.value) | (trends.status == Status.NOT_APPLICABLE.value)
        return state, (trends, jnp.where(absent, np.uint8(0), refit))


def _run_kernels(
    curves: Curves, family: Family, grid: ShapeGrid, settings: Settings
) -> tuple[Trends, np.ndarray]:
    """Every trend, and its refit code."""
    like = (Trends.blank(len(family.model.bounds), (), Status.NONE), np.zeros((), np.uint8))
    objective = Objective(
        target=curves.scale.target, anchor=family.anchor(settings), recency=settings.recency or None
    )
    scan, track = (_Step(kernel.step, grid, family) for kernel in (scanning, tracking))
    kernels = GridKernels(start=partial(scanning.start, grid), scan=scan, track=track, objective=objective)
    tuning = backend.tuning()

    def scanned(short: Curves) -> tuple[Trends, np.ndarray]:
        return run_kernel(short, kernels.scan, kernels.start, tuning.stride, like, (objective,))

    long = curves.layout.count > tuning.rows
    if not (grid.squares and long.any()):
        return scanned(curves)
    buffer = BlockBuffer(curves, like)
    fit_long_curves(kernels, buffer, curves.layout, np.flatnonzero(long))
    layout, index, rows = curves.locate(~long)
    if layout.total:
        short = scanned(curves.subset(layout, index, rows))
        for flat, values in zip(jax.tree.leaves(buffer.results), jax.tree.leaves(short), strict=True):
            flat[index] = values
    return buffer.results


def _prefixes(layout: Ragged, flagged: Index) -> tuple[Index, Index, Index]:
    """The curve of each of these trends. And for each such curve, its last place among them and that one's level."""
    owner = np.searchsorted(layout.end, flagged, "right")
    last = np.flatnonzero(np.diff(owner, append=-1))
    return owner, last, flagged[last] + 1 - layout.start[owner[last]]


def _split(layout: Ragged, flagged: Index) -> list[Index]:
    """Cuts the trends, between curves, into parts that read about `_REFIT_GROUP` observations each."""
    _, last, level = _prefixes(layout, flagged)
    groups = Ragged(level).groups(level.sum() // _REFIT_GROUP)
    return np.split(flagged, [last[group.stop - 1] + 1 for group in groups[:-1]])


def _refit(
    curves: Curves,
    family: Family,
    grid: ShapeGrid,
    settings: Settings,
    trends: Trends,
    refit: np.ndarray,
    flagged: Index,
) -> None:
    """Refits some trends with the general solver, from their own shape and from the one that their code names."""
    owner, last, level = _prefixes(curves.layout, flagged)
    layout, seen = curves.layout.select(owner[last], level)
    out = Trends.blank(len(trends.params), (layout.total,), Status.NONE)
    fit = GeneralFit(curves.subset(layout, seen, owner[last]), family, settings, _POLISH, out)
    found, local = trends.params[family.model.nonlinear[0]][flagged], np.searchsorted(seen, flagged)
    first = curves.size[curves.layout.start[owner]]
    (other,) = grid.shape(grid.rate(refit[flagged] - 1.0, np), first)
    # Where the sizes are close together, the flatter bases are constant to rounding, and no search leaves them.
    (steepest,) = grid.shape(np.full(len(first), grid.top_rate), first)
    shapes = np.stack([np.where(np.isnan(found), other, found), other, steepest], axis=1)
    shapes[refit[flagged] == scanning.INEXACT_SSE, 1:] = np.nan
    fit.polish(local, np.stack(family.model.encode([shapes], first[:, None]), axis=2))
    fit.narrow_panels()
    for flat, values in zip(jax.tree.leaves(trends), jax.tree.leaves(out), strict=True):
        flat[flagged] = values[local]


def _recompute_sse(
    curves: Curves, family: Family, settings: Settings, trends: Trends, refit: np.ndarray, inexact: Index
) -> None:
    """Sums the residuals of short trends, and clears their code if the fit is near enough to the optimum."""
    owner = np.searchsorted(curves.layout.end, inexact, "right")
    short = inexact - curves.layout.start[owner] < _SUMMED_LEVELS
    if short.any():
        chosen = inexact[short]
        excess = trends.sse[chosen]  # what the kernel left in the place of an inexact error
        sse = squared_errors(curves, family, settings, trends, chosen, owner[short])
        trends.sse[chosen] = sse
        refit[chosen[excess <= SSE_PRECISION * sse]] = 0


def fit_on_grid(curves: Curves, family: Family, grid: ShapeGrid, settings: Settings) -> Trends:
    finer = grid._replace(per_octave=6)
    if (settings.recency or grid.offset is None) and grid.squares and finer.nodes <= MAX_NODES:
        grid = finer  # recency, or a fixed asymptote, makes the error change faster with the shape
    trends, refit = _run_kernels(curves, family, grid, settings)
    flagged = np.flatnonzero(refit > 0)
    _recompute_sse(curves, family, settings, trends, refit, flagged[refit[flagged] == scanning.INEXACT_SSE])
    flagged = flagged[refit[flagged] > 0]
    if len(flagged):
        in_parallel(
            partial(_refit, curves, family, grid, settings, trends, refit), _split(curves.layout, flagged)
        )
    return trends
