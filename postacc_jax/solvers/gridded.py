"""Fits the patterns with one exponential shape parameter, or none, on the grid solver.

The kernels fit every trend, and give the few that need more work a refit code (see `scanning`). An inexact squared
error is summed from the residuals. What that does not settle goes to the general solver.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_jax.curves import Curves, Flat, Index, Ragged
from postacc_jax.parallel import in_parallel
from postacc_jax.solvers.blocks import run_kernel
from postacc_jax.solvers.general import GeneralFit
from postacc_jax.solvers.long_curves import GridKernels, fit_long_curves, is_worth_tracking
from postacc_jax.solvers.resident import DeviceArray
from postacc_jax.solvers.residuals import squared_errors
from postacc_jax.solvers.search import SearchStrategy
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Status, Trends
from postacc_kernels import backend
from postacc_kernels.backend import AnyArray
from postacc_kernels.grid import scanning, tracking
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import MAX_NODES
from postacc_kernels.grid.sums import SSE_PRECISION, Objective
from postacc_kernels.model import Fit
from postacc_kernels.running import Points

_POLISH = SearchStrategy(given=[], starts=0, tolerance=1e-14)
_REFIT_GROUP = 1 << 16  # observations that a thread refits at a time
_SUMMED_LEVELS = 256  # past these, a refit on compressed observations costs less than summing residuals


class _Report(NamedTuple):
    """Turns a kernel's fits into trends. Unlike a closure it is hashed by value, so a kernel compiles once."""

    family: Family

    def __call__(self, fit: Fit, code: Array, objective: Objective) -> tuple[Trends, Array]:
        trends = self.family.report(fit, objective.target)
        absent = (trends.status == Status.TOO_FEW.value) | (trends.status == Status.NOT_APPLICABLE.value)
        return trends, jnp.where(absent, 0, code)


class _Scan(NamedTuple):
    grid: ShapeGrid
    report: _Report

    def __call__(
        self, state: scanning.ScanState, points: Points, objective: Objective
    ) -> tuple[scanning.ScanState, tuple[Trends, Array]]:
        state, fit, code = scanning.step(self.grid, objective, state, points)
        trends, code = self.report(fit, code, objective)
        return state, (trends, code.astype(np.uint8))


def _run_kernels(
    curves: Curves, family: Family, grid: ShapeGrid, settings: Settings
) -> tuple[Trends, AnyArray]:
    """Every trend, and its refit code."""
    like = (Trends.blank(len(family.model.bounds), (), Status.NONE), np.zeros((), np.uint8))
    objective = Objective(
        target=curves.scale.target, anchor=family.anchor(settings), recency=settings.recency or None
    )
    scan, track = _Scan(grid, _Report(family)), partial(tracking.track_block, grid, _Report(family))
    state = partial(scanning.state_shapes, grid)
    if grid.squares and is_worth_tracking(curves.layout):
        kernels = GridKernels(state=state, scan=scan, track=track, like=like, objective=objective)
        return fit_long_curves(curves, kernels)
    return run_kernel(curves, scan, state, None, like, (objective,))


def _prefixes(layout: Ragged, flagged: Index) -> tuple[Index, Index, Index]:
    """The curve of each of these trends. And for each such curve, its last place among them and that one's level."""
    owner = np.searchsorted(layout.end, flagged, "right")
    last = np.flatnonzero(np.diff(owner, append=-1))
    return owner, last, flagged[last] + 1 - layout.start[owner[last]]


def _split(layout: Ragged, flagged: Index) -> list[Index]:
    """Places among the trends, cut between curves into parts that read about `_REFIT_GROUP` observations each."""
    _, last, level = _prefixes(layout, flagged)
    groups = Ragged(level).groups(level.sum() // _REFIT_GROUP)
    return np.split(np.arange(len(flagged)), [last[group.stop - 1] + 1 for group in groups[:-1]])


def _refit(
    curves: Curves,
    family: Family,
    grid: ShapeGrid,
    settings: Settings,
    flagged: Index,
    found: Flat,
    code: Index,
) -> Trends:
    """Refits some trends with the general solver, from the shape found and from the one that their code names."""
    owner, last, level = _prefixes(curves.layout, flagged)
    layout, seen = curves.layout.select(owner[last], level)
    out = Trends.blank(len(family.model.bounds), (layout.total,), Status.NONE)
    fit = GeneralFit(curves.subset(layout, seen, owner[last]), family, settings, _POLISH, out)
    local, first = np.searchsorted(seen, flagged), curves.size[curves.layout.start[owner]]
    (other,) = grid.shape(grid.rate(code - 1.0, np), first)
    # Where the sizes are close together, the flatter bases are constant to rounding, and no search leaves them.
    (steepest,) = grid.shape(np.full(len(first), grid.top_rate), first)
    shapes = np.stack([np.where(np.isnan(found), other, found), other, steepest], axis=1)
    shapes[code == scanning.INEXACT_SSE, 1:] = np.nan
    fit.polish(local, np.stack(family.model.encode([shapes], first[:, None]), axis=2))
    fit.narrow_panels()
    return jax.tree.map(lambda values: values[local], out)


def _settle(
    curves: Curves,
    family: Family,
    grid: ShapeGrid,
    settings: Settings,
    flagged: Index,
    trends: Trends,
    code: Index,
) -> None:
    """Mends the trends that have a refit code. They lie at `flagged` on the flat axis."""
    owner = np.searchsorted(curves.layout.end, flagged, "right")
    level = flagged + 1 - curves.layout.start[owner]
    unsettled = np.ones(len(flagged), bool)
    if len(summed := np.flatnonzero((code == scanning.INEXACT_SSE) & (level <= _SUMMED_LEVELS))):
        excess = trends.sse[summed]  # what the kernel left in the place of an inexact error
        params = [values[summed] for values in trends.params]
        trends.sse[summed] = sse = squared_errors(
            curves, family, settings, params, flagged[summed], owner[summed]
        )
        unsettled[summed] = ~(excess <= SSE_PRECISION * sse)

    def refit(part: Index) -> None:
        shape = trends.params[family.model.nonlinear[0]][part]
        better = _refit(curves, family, grid, settings, flagged[part], shape, code[part])
        for kept, values in zip(jax.tree.leaves(trends), jax.tree.leaves(better), strict=True):
            kept[part] = values

    if len(rest := np.flatnonzero(unsettled)):
        with jax.default_device(backend.host()):  # they are too few for a GPU
            in_parallel(refit, [rest[part] for part in _split(curves.layout, flagged[rest])])


def fit_on_grid(curves: Curves, family: Family, grid: ShapeGrid, settings: Settings) -> Trends:
    """The trends of `ResidentCurves` stay on their device."""
    finer = grid._replace(per_octave=6)
    if (settings.recency or grid.offset is None) and grid.squares and finer.nodes <= MAX_NODES:
        grid = finer  # recency, or a fixed asymptote, makes the error change faster with the shape
    trends, code = _run_kernels(curves, family, grid, settings)
    (flagged,) = code.nonzero() if isinstance(code, DeviceArray) else (code > 0).nonzero()
    if len(flagged):
        doubtful = jax.tree.map(lambda flat: flat.take(flagged), trends)
        _settle(curves, family, grid, settings, flagged, doubtful, code.take(flagged))
        for flat, values in zip(jax.tree.leaves(trends), jax.tree.leaves(doubtful), strict=True):
            flat.put(flagged, values)
    return trends
