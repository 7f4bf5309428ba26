"""Looks for a problem's best optimum: many starts take a few steps, and the most promising go on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from postacc_jax.errors import InputError
from postacc_jax.patterns import Pattern
from postacc_jax.solvers.descent import Descent, Starts
from postacc_kernels.general.levenberg import Effort, Solutions
from postacc_kernels.general.starts import spread
from postacc_kernels.model import RegressionModel

KEPT = 2  # optima that a search hands on
TURNS = 4  # neighbouring levels use different starts, and then try each other's optima
_THOROUGH = 20  # searches of a curve; later ones have so many observations that fewer starts do as well
_NEAR = 0.02  # of a coordinate's range: points this close lead to the same optimum


class SearchStrategy(NamedTuple):
    given: list[dict[int, float]]  # starts, by the parameters' indices
    starts: int  # more of them for each search, spread over the ranges
    tolerance: float

    @classmethod
    def of(cls, pattern: Pattern, start: Mapping[str, float] | None) -> "SearchStrategy":
        """The pattern's own, with one more start if that is given."""
        model = pattern.structure.model
        given = [_by_index(pattern, values) for values in (start, pattern.start) if values is not None]
        if not model.nonlinear:
            return cls(given=[{}], starts=0, tolerance=0.0)
        starts = _default_starts(model) if pattern.starts is None else pattern.starts
        return cls(given=given, starts=starts, tolerance=pattern.tolerance)

    @property
    def finish(self) -> Effort:
        return Effort(300, 1e-6, self.tolerance)


def _by_index(pattern: Pattern, start: Mapping[str, float]) -> dict[int, float]:
    pattern.check_start(start)
    nonlinear = pattern.structure.model.nonlinear
    for name in (pattern.names[i] for i in nonlinear):
        if name not in start:
            raise InputError(f"pattern {pattern.name}: the start has no value for {name}")
    return {i: float(start[pattern.names[i]]) for i in nonlinear}


def _default_starts(model: RegressionModel) -> int:
    """A range that gives no scale needs far more."""
    vague = any(np.diff(model.bounds[i].box) > 30 for i in model.nonlinear)
    return len(model.nonlinear) * (96 if vague else 8)


def _steps(model: RegressionModel, each: float) -> Effort:
    """A rough descent, of `each` evaluations for each nonlinear parameter."""
    size = len(model.nonlinear)
    # With many parameters, cautious first steps reach the best optimum more often.
    return Effort(int(each * max(size, 2)), 0.1 if size > 2 else 1e-3, 1e-5)


def distinct(solutions: Solutions, count: int, within: float = np.inf) -> Starts:
    """Up to `count` of the best points: one for each optimum, and none with `within` times the least error."""
    sse = solutions.sse
    wanted = sse < within * sse[:, :1] + 1e-300
    wanted[:, 1:] &= sse[:, 1:] > sse[:, :-1] * (1 + 1e-4)
    wanted[:, 0] = True
    order = np.argsort(~wanted, axis=1, kind="stable")[:, :count, None]
    return np.take_along_axis(np.where(wanted[..., None], solutions.coordinates, np.nan), order, axis=1)


def explore(solver: Descent, count: int, turn: Int[np.ndarray, " problem"]) -> Starts:
    """Points near the best `KEPT` optima that `count` starts lead to. `turn` numbers a curve's searches."""
    starts = spread(solver.model, TURNS * count).reshape(TURNS, count, -1)[turn % TURNS]
    late, fewer = turn >= _THOROUGH, count if count <= 16 else count // 4
    starts[late, fewer:] = np.nan
    starts = distinct(solver.descend(starts, _steps(solver.model, 1)), max(count // 3, KEPT))
    starts[late, max(fewer // 3, KEPT) :] = np.nan
    return distinct(solver.descend(starts, _steps(solver.model, 3.5)), KEPT)


def converge(solver: Descent, strategy: SearchStrategy, found: Starts) -> Solutions:
    """Converges from the given starts and from the best of the points found. As (problem, optimum)."""
    model, first = solver.model, solver.batch.problems.first_x
    if found.shape[1] > KEPT:
        width = np.array([np.diff(model.bounds[i].box)[0] for i in model.nonlinear])
        near = (np.abs(found[:, :, None] - found[:, None]) <= _NEAR * np.where(width > 30, 0, width)).all(
            axis=3
        )
        found = np.where(np.tril(near, -1).any(axis=2)[..., None], np.nan, found)
        found = distinct(solver.descend(found, _steps(solver.model, 3.5)), KEPT, 1.3)
    for values in strategy.given:
        point = model.encode([np.full_like(first, values[i]) for i in model.nonlinear], first)
        found = np.concatenate([found, np.reshape(point, (len(point), len(first))).T[:, None]], axis=1)
    return solver.descend(found, strategy.finish)
