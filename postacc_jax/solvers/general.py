"""Fits any pattern, at O(1) a trend.

Each trend is a small problem on compressed observations. Early levels, and later ones at growing intervals,
are searched from many starts. The levels between follow the optima of the last such level.
"""

from collections.abc import Callable
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from postacc_jax.curves import Curves
from postacc_jax.parallel import in_blocks, in_parallel, worker_count
from postacc_jax.solvers.descent import Descent, Starts, select
from postacc_jax.solvers.problems import OCTAVE, CompressedPrefixes, ProblemBatch
from postacc_jax.solvers.search import KEPT, TURNS, SearchStrategy, converge, distinct, explore
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Status, Trends
from postacc_kernels.backend import compiled, materialize
from postacc_kernels.general import panels, projection
from postacc_kernels.general.levenberg import Solutions
from postacc_kernels.model import Fit

_GROUP = 1 << 16  # trends that a thread holds at a time
_CHAIN = 16  # levels that follow one another in one job
_PRECISE_LEVELS = 256  # past these a trend is within 1e-6 of its least error, which saves half the steps
_SPANS = (OCTAVE, OCTAVE / 4, OCTAVE / 32)  # the panels' error falls with the eighth power of their span


@cache
def _searched_levels(first: int) -> Int[np.ndarray, " level"]:
    levels = [first]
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
    solutions: Solutions,
    size: Float[Array, " problem"],
    level: Int[Array, " problem"],
) -> tuple[Trends, Bool[Array, " problem"]]:
    """The trends, and whether their panels were too wide for them."""
    model, first = family.model, problems.first_x
    params = model.join(model.decode(list(solutions.coordinates.T), first), list(solutions.linear.T))
    params = materialize(params)
    values = materialize(
        model.value(jnp.exp(problems.log_x), problems.log_x, target, [p[:, None] for p in params])
    )
    spread = jnp.square(problems.root_weight * (problems.y - problems.y[:, :1]))[:, :-1].sum(axis=1)
    # Against the noise, an error E moves the squared error by about sqrt(E * sse / level): allow 2e-4 of it.
    allowed = jnp.minimum(4e-8 * level, 1e-4) * solutions.sse + 1e-14 * spread
    rough = panels.error(problems.log_x, values, quartic) > allowed
    fit = Fit(
        params=params,
        sse=solutions.sse,
        at_bound=solutions.at_bound,
        length=level,
        x=size,
        log_x=jnp.log(size),
        first_x=first,
        first_log_x=jnp.log(first),
    )
    return family.report(fit, target, solutions.converged & ~rough), rough


class GeneralFit:
    """Fills `out` with trends of some curves."""

    def __init__(
        self, curves: Curves, family: Family, settings: Settings, strategy: SearchStrategy, out: Trends
    ) -> None:
        self.curves, self.family, self.settings, self.out = curves, family, settings, out
        self.strategy = strategy
        self.model, self.target, self.level = family.model, curves.scale.target, curves.layout.level
        self.coordinates = np.zeros((curves.layout.total, len(self.model.nonlinear)))
        self.rough = np.zeros(curves.layout.total, bool)

    def compress(self, span: float) -> CompressedPrefixes:
        anchor = self.family.anchor(self.settings)
        return CompressedPrefixes(self.curves, anchor, self.settings.recency, span)

    def record(self, batch: ProblemBatch, solutions: Solutions) -> None:
        """Keeps the first of each problem's solutions."""
        solutions = select(solutions, np.s_[:, 0])
        arrays = (
            batch.problems,
            batch.quartic,
            solutions,
            self.curves.size[batch.trends],
            self.level[batch.trends],
        )
        trends, rough = in_blocks(partial(_assess, self.family, self.target), arrays, batch.capacity // 8)
        for flat, values in zip(jax.tree.leaves(self.out), jax.tree.leaves(trends), strict=True):
            flat[batch.trends] = values
        self.coordinates[batch.trends], self.rough[batch.trends] = solutions.coordinates, rough

    def solver(self, batch: ProblemBatch) -> Descent:
        return Descent(self.model, batch, self.target)

    def all_levels(self) -> None:
        """Searches some levels, and follows their optima through the levels between."""
        levels = _searched_levels(len(self.model.bounds))
        turn = np.searchsorted(levels, self.level, "right") - 1
        behind = np.where(turn < 0, -1, self.level - levels[turn])  # levels since the last search
        compressed = self.compress(_SPANS[0])
        optima = self._search(compressed, np.flatnonzero(behind == 0), turn)
        row = np.cumsum(behind == 0) - 1  # of `optima`
        finish, precise = self.strategy.finish, self.level <= _PRECISE_LEVELS
        for part, effort in (
            (precise, finish),
            (~precise, finish._replace(tolerance=max(finish.tolerance, 1e-6))),
        ):
            trends = np.flatnonzero(part & (behind > 0))
            for batch in compressed.batches(trends, (behind[trends] - 1) % _CHAIN == 0):
                heads = ((behind[batch.trends] - 1) % _CHAIN == 0) | (np.diff(batch.trends, prepend=-2) != 1)
                self.record(
                    batch,
                    self.solver(batch).descend(optima[row[batch.trends]], effort, np.flatnonzero(heads)),
                )
        self.narrow_panels()

    def _search(
        self,
        compressed: CompressedPrefixes,
        trends: Int[np.ndarray, " trend"],
        turn: Int[np.ndarray, " flat"],
    ) -> Starts:
        """Fits these trends. Gives their optima: the best, and any that is near enough to overtake it."""
        solvers = [
            (self.solver(batch), np.searchsorted(trends, batch.trends))
            for batch in compressed.batches(trends)
        ]
        optima = np.full((len(trends), KEPT, len(self.model.nonlinear)), np.nan)
        found = optima[:, :0]
        if self.strategy.starts:
            for solver, rows in solvers:
                optima[rows] = explore(solver, self.strategy.starts, turn[solver.batch.trends])
            earlier = [
                np.where(turn[trends, None, None] >= n, np.roll(optima, n, 0), np.nan) for n in range(TURNS)
            ]
            found = np.concatenate([*earlier[:2], *(points[:, :1] for points in earlier[2:])], axis=1)
        for solver, rows in solvers:
            solutions = converge(solver, self.strategy, found[rows])
            self.record(solver.batch, solutions)
            best = distinct(solutions, KEPT, 1.5)
            optima[rows, : best.shape[1]] = best
        return optima if self.model.nonlinear else optima[:, :1]

    def polish(self, trends: Int[np.ndarray, " trend"], starts: Starts, span: float = _SPANS[0]) -> None:
        """Fits some trends from the given starts."""
        for batch in self.compress(span).batches(trends):
            rows = np.searchsorted(trends, batch.trends)
            self.record(batch, self.solver(batch).descend(starts[rows], self.strategy.finish))

    def narrow_panels(self) -> None:
        """Fits again, on narrower panels, the trends that bend too sharply for theirs."""
        for span in _SPANS[1:]:
            trends = np.flatnonzero(self.rough & (self.out.status != Status.FAILED))
            if len(trends):
                self.polish(trends, self.coordinates[trends, None], span)


def in_groups(
    task: Callable[[GeneralFit], None],
    curves: Curves,
    family: Family,
    settings: Settings,
    strategy: SearchStrategy,
) -> Trends:
    """Runs `task` on groups of the curves, in threads. Gives the trends that it records."""
    layout = curves.layout
    trends = Trends.blank(len(family.model.bounds), (layout.total,), Status.TOO_FEW)

    def fit_group(group: slice) -> None:
        span = layout.span(group)
        if span.start < span.stop:
            out = jax.tree.map(lambda flat: flat[span], trends)
            task(GeneralFit(curves[group], family, settings, strategy, out))

    threads = worker_count() if layout.total > 500 else 1
    in_parallel(fit_group, layout.groups(threads * (1 + layout.total // (threads * _GROUP))))
    return trends
