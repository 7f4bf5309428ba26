"""Looks for a trend's best optimum: many starts take a few steps, and the most promising go on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from postacc_jax.curves import Index
from postacc_jax.errors import InputError
from postacc_jax.patterns import Pattern
from postacc_jax.solvers.descent import SLOTS, TURNS, Program, Solver, searched_levels
from postacc_kernels.general.plans import BEST, NEXT_BEST, OWN, POINT, STORED, Attempt
from postacc_kernels.general.solutions import ABSENT
from postacc_kernels.general.starts import VAGUE_WIDTH, adapted
from postacc_kernels.model import RegressionModel

_FOUND = 2  # the first of the two slots for candidates
_THOROUGH = 20  # searches of a curve; later ones have so many observations that fewer starts do as well
_STARTS_AT_ONCE = 96  # in one plan
_NEAR = 1.5  # a second optimum within this multiple of the least error may overtake the best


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
    def attempts(self) -> int:
        """That a plan must have room for."""
        return max(min(self.starts, _STARTS_AT_ONCE) * 4 // 3 + 6, 32)


def _by_index(pattern: Pattern, start: Mapping[str, float]) -> dict[int, float]:
    pattern.check_start(start)
    nonlinear = pattern.structure.model.nonlinear
    for name in (pattern.names[i] for i in nonlinear):
        if name not in start:
            raise InputError(f"pattern {pattern.name}: the start has no value for {name}")
    return {i: float(start[pattern.names[i]]) for i in nonlinear}


def _default_starts(model: RegressionModel) -> int:
    """A range that gives no scale needs far more."""
    vague = any(np.diff(model.bounds[i].box) > VAGUE_WIDTH for i in model.nonlinear)
    return len(model.nonlinear) * (96 if vague else 8)


def _descent(model: RegressionModel, few: int, each: float) -> Attempt:
    """A rough one: `few` evaluations for up to two nonlinear parameters, and for more this many for `each`."""
    size = len(model.nonlinear)
    # Cautious first steps reach the best optimum more often.
    evaluations, damping = (few, 0.3) if size <= 2 else (int(each * size), 0.1)
    return Attempt(POINT, evaluations=evaluations, damping=damping, tolerance=1e-5)


def contest(
    entrants: Sequence[Attempt],
    rounds: Sequence[tuple[int, Attempt]],
    slots: Sequence[int],
    within: float = np.inf,
) -> Program:
    """In each round, this many of the best distinct results of the round before go on. The last best are stored."""
    attempts, first = list(entrants), 0
    for count, effort in [*rounds, (len(slots), Attempt(BEST, within=within))]:
        first, chosen = len(attempts), effort._replace(first=first, stop=len(attempts))
        attempts += [chosen._replace(source=NEXT_BEST if i else BEST) for i in range(count)]
    return Program(attempts, outputs=list(enumerate(slots, first)))


def finishing(tolerance: float, back: int = OWN) -> Program:
    """Converges from a stored solution, in about 300 evaluations at most."""
    attempt = Attempt(STORED, back=back, evaluations=4, damping=1e-6, tolerance=tolerance)
    return Program([attempt], outputs=[(0, 0)], passes=14, growth=3)


def conclude(solver: Solver, trends: Index, slots: int = 2) -> None:
    """Puts the best solution of the first slots first, and then a second optimum if that is near."""
    contested = (
        trends if slots > 2 else trends[solver.states()[trends, 1] != ABSENT] if slots == 2 else trends[:0]
    )
    solver.run(contest([Attempt(STORED, slot) for slot in range(slots)], [], (0, 1), _NEAR), contested)
    solver.mark_rough(trends)


def _exploring(model: RegressionModel, count: int, used: int) -> Iterator[Program]:
    """Finds the two best optima that the first of `count` starts lead to."""
    points = adapted(model, TURNS * count).reshape(TURNS, count, 2, -1).swapaxes(0, 1)[:used]
    for i, part in enumerate(np.array_split(points, -(-used // _STARTS_AT_ONCE))):
        found = [Attempt(STORED, _FOUND + k) for k in range(2 if i else 0)]
        entrants, going_on = [_descent(model, 2, 1)] * len(part) + found, max(len(part) // 3, 2) + len(found)
        program = contest(entrants, [(going_on, _descent(model, 4, 3.5))], (_FOUND, _FOUND + 1))
        yield program._replace(points=part)


def comparing(model: RegressionModel, stored: Sequence[tuple[int, int]]) -> Program:
    """Keeps the best two optima that stored solutions lead to. Each is given as a slot and the searches back."""
    first = _descent(model, 1, 1)._replace(source=STORED)
    entrants = [first._replace(slot=slot, back=back) for slot, back in stored]
    return contest(entrants, [(min(len(stored), 3), _descent(model, 4, 3))], (0, 1), 1.3)


def present(solver: Solver, trends: Index, sources: Index | None = None) -> tuple[Index, Index]:
    """A trend and a slot for each solution that the trends, or their sources, have in the first two."""
    which, slots = np.nonzero(solver.states()[trends if sources is None else sources] != ABSENT)
    return trends[which], slots


def search(solver: Solver, strategy: SearchStrategy, trends: Index, also: Sequence[int] = ()) -> None:
    """Fits some trends, also from their solutions in these slots. The earlier searched levels lend their optima."""
    model, jobs, used = solver.model, [], 0
    if count := strategy.starts:
        late = solver.level[trends] >= searched_levels(len(model.bounds))[_THOROUGH]
        late &= count > 16
        for part, starts in ((trends[~late], count), (trends[late], count // 2)):
            for program in _exploring(model, count, starts):
                solver.run(program, part)
        found = [(_FOUND + k, back or OWN) for back in range(TURNS) for k in range(2 if back < 2 else 1)]
        solver.run(comparing(model, [*found, *((slot, OWN) for slot in also)]), trends)
        jobs, used = [present(solver, trends)], 2
    elif also:
        jobs, used = [(trends, np.zeros_like(trends))], 1
    first = solver.curves.size[trends + 1 - solver.level[trends]]
    for slot, values in zip(range(used, SLOTS), strategy.given, strict=False):
        point = model.encode([np.full_like(first, values[i]) for i in model.nonlinear], first)
        solver.put(trends, slot, np.reshape(point, (len(point), len(first))).T)
        jobs.append((trends, np.full_like(trends, slot)))
    pending, slots = map(np.concatenate, zip(*jobs, strict=True))
    solver.run(finishing(strategy.tolerance), pending, slots)
    conclude(solver, trends, used + len(strategy.given))
