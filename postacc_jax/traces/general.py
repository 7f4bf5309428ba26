"""Fits any pattern, at O(1) a trend.

Each trend is a small problem on compressed observations. Early levels, and later ones at growing intervals,
are searched from many starts. The levels between follow the optima of the last such level.
"""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from postacc_jax.curves import Curves
from postacc_jax.traces.problems import OCTAVE, Compressed, Table
from postacc_jax.traces.search import FINISH, KEPT, Solver, Starts, select
from postacc_jax.traces.settings import Settings
from postacc_jax.traces.trends import Family, Status, Trends
from postacc_jax.traces.workers import in_blocks
from postacc_kernels import panels, projection
from postacc_kernels.backend import compiled
from postacc_kernels.levenberg import Effort, Results
from postacc_kernels.model import Fit

_CHAIN = 16  # levels that follow one another in one job
_PRECISE_LEVELS = 256  # past these a trend is within 1e-7 of its least error, which saves half the steps
_SPANS = (OCTAVE, OCTAVE / 4, OCTAVE / 32)  # the panels' error falls with the eighth power of their span


@cache
def _searched_levels() -> Int[np.ndarray, " level"]:
    levels = [1]
    while levels[-1] < 1 << 40:
        levels.append(
            levels[-1] + max(1, levels[-1] // (10 if levels[-1] < 40 else 6 if levels[-1] < 150 else 2))
        )
    return np.array(levels)


@compiled("family")
def _assess(
    family: Family,
    target: Array,
    problems: projection.Problems,
    quartic: Float[Array, "problem panel"],
    results: Results,
    size: Float[Array, " problem"],
    level: Int[Array, " problem"],
) -> tuple[Trends, Bool[Array, " problem"]]:
    """The trends, and whether their panels were too wide for them."""
    model, first = family.model, problems.first_x
    params = model.join(model.decode(list(results.coordinates.T), first), list(results.linear.T))
    values = projection.values(model, problems.log_x.T, target, params).T
    spread = jnp.square(problems.root_weight * (problems.y - problems.y[:, :1]))[:, :-1].sum(axis=1)
    rough = panels.error(problems.log_x, values, quartic) > 1e-6 * results.sse + 1e-14 * spread
    fit = Fit(params, results.sse, results.at_bound, level, size, jnp.log(size), first, jnp.log(first))
    return family.report(fit, target, results.converged & ~rough), rough


class GeneralFit:
    """Fills `out` with trends of some curves."""

    def __init__(self, curves: Curves, family: Family, settings: Settings, out: Trends) -> None:
        self.curves, self.family, self.settings, self.out = curves, family, settings, out
        self.model, self.target, self.level = family.model, curves.scale.target, curves.layout.level
        self.coordinates = np.zeros((curves.layout.total, len(self.model.nonlinear)))
        self.rough = np.zeros(curves.layout.total, bool)

    def compress(self, span: float) -> Compressed:
        anchor = self.settings.anchor if self.model.limit else 0.0
        return Compressed(self.curves, anchor, self.settings.recency, span)

    def record(self, table: Table, results: Results) -> None:
        results = results._replace(sse=results.sse + table.leftover)
        arrays = (
            table.problems,
            table.quartic,
            results,
            self.curves.size[table.trends],
            self.level[table.trends],
        )
        trends, rough = in_blocks(partial(_assess, self.family, self.target), arrays, table.capacity // 8)
        for flat, values in zip(jax.tree.leaves(self.out), jax.tree.leaves(trends), strict=True):
            flat[table.trends] = values
        self.coordinates[table.trends], self.rough[table.trends] = results.coordinates, rough

    def starts(self, table: Table, given: list[dict[int, float]]) -> Starts:
        first = table.problems.first_x
        starts = np.empty((len(first), len(given), len(self.model.nonlinear)))
        for column, values in enumerate(given):
            point = self.model.encode([np.full_like(first, values[i]) for i in self.model.nonlinear], first)
            starts[:, column] = np.reshape(point, (len(point), len(first))).T
        return starts

    def optimise(self, table: Table, given: list[dict[int, float]], search: bool) -> Results:
        """The best optima of each problem, as (problem, optimum)."""
        solver, rows, starts = (
            Solver(self.model, table, self.target),
            np.arange(len(table.trends)),
            self.starts(table, given),
        )
        return (
            solver.search(rows, starts)
            if search
            else solver.descend(rows, starts, FINISH._replace(damping=1e-3))
        )

    def all_levels(self, given: list[dict[int, float]], search: bool) -> None:
        """Fits every level from the given starts and, with `search`, from starts of its own."""
        levels = np.maximum(_searched_levels(), len(self.model.bounds))
        behind = self.level - levels[np.searchsorted(levels, self.level, "right") - 1]
        exists = self.level >= len(self.model.bounds)
        optima = np.full((len(behind), KEPT, self.coordinates.shape[1]), np.nan)
        followed = np.zeros((len(behind), KEPT), bool)
        compressed = self.compress(_SPANS[0])
        for table in compressed.tables(np.flatnonzero(exists & (behind == 0))):
            results = self.optimise(table, given, search)
            self.record(table, select(results, np.s_[:, 0]))
            # Follow a second optimum if it is another one, and near enough to overtake the first.
            sse = results.sse[:, :KEPT] + table.leftover[:, None]
            optima[table.trends, : sse.shape[1]] = results.coordinates[:, :KEPT]
            followed[table.trends, : sse.shape[1]] = (sse > 1.0001 * sse[:, :1]) & (sse < 2 * sse[:, :1])
            followed[table.trends, 0] = True
        following = np.flatnonzero(exists & (behind > 0))
        precise = self.level[following] <= _PRECISE_LEVELS
        for trends, effort in (
            (following[precise], FINISH),
            (following[~precise], FINISH._replace(tolerance=1e-7)),
        ):
            for table in compressed.tables(trends, (behind[trends] - 1) % _CHAIN == 0):
                source = table.trends - behind[table.trends]
                self.record(table, self._follow(table, source, optima[source], followed[source], effort))
        self.narrow_panels()

    def _follow(
        self, table: Table, source: np.ndarray, optima: Starts, followed: np.ndarray, effort: Effort
    ) -> Results:
        heads = ((table.trends - source - 1) % _CHAIN == 0) | (np.diff(table.trends, prepend=-2) != 1)
        head = np.flatnonzero(heads)
        length = np.diff(head, append=len(heads))
        which, chain = np.nonzero(followed[head].T)
        solver = Solver(self.model, table, self.target)
        results = solver.run(head[chain], optima[head[chain], which], effort, length[chain])
        slots = np.zeros(followed.T.shape, int) + np.arange(len(heads))
        slots[followed.T] = np.arange(followed.sum())
        return select(results, np.choose(results.sse[slots].argmin(axis=0), slots))

    def polish(self, trends: Int[np.ndarray, " trend"], starts: Starts, span: float = _SPANS[0]) -> None:
        """Fits some trends from the given starts."""
        for table in self.compress(span).tables(trends):
            solver = Solver(self.model, table, self.target)
            rows = np.searchsorted(trends, table.trends)
            self.record(
                table, select(solver.descend(np.arange(len(rows)), starts[rows], FINISH), np.s_[:, 0])
            )

    def narrow_panels(self) -> None:
        for span in _SPANS[1:]:
            trends = np.flatnonzero(self.rough & (self.out.status != Status.FAILED))
            if len(trends):
                self.polish(trends, self.coordinates[trends, None], span)
