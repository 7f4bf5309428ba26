"""Huber's loss, by iteratively reweighted least squares on the raw observations.

That costs O(level) a trend. So past the early levels it fits only heads that lie a fixed share of their level apart,
and the trends between are tracked. Where tracking doubts them, the heads move closer, down to every level.
"""

import numpy as np

from postacc_jax.curves import Index
from postacc_jax.solvers.descent import REFERENCE, UNWEIGHTED, Program, Solver
from postacc_jax.solvers.general import LATE_TOLERANCE, Schedule, segments
from postacc_jax.solvers.search import SearchStrategy, contest, search
from postacc_kernels.general.plans import OWN, STORED, Attempt, Weighting
from postacc_kernels.general.solutions import ABSENT, LEVEL, PENDING

_ROUNDS = 200
_SEARCHED_AFTER = (2, 4)  # further rounds: an outlier can put the least-squares fit in another basin
_RESCALED_ROUNDS = 12  # then the threshold is held, so that every round lowers one fixed loss
_TOLERANCE = 1e-9  # of the error, which the last round may still gain
_SHARE = 6  # heads lie at most `level / 2**_SHARE` apart
_CLOSER = 2  # and after each doubt `2**_CLOSER` times closer


def _weighting(solver: Solver, slot: int, back: int = OWN, rescaled: int = 0) -> Weighting:
    delta = solver.settings.delta or 0.0
    return UNWEIGHTED._replace(on=True, slot=slot, back=back, delta=delta, rescaled_passes=rescaled)


def _reweight(solver: Solver, trends: Index, rounds: int, rescaled: int, evaluations: int) -> None:
    """Each round weighs by the last one's residuals, and descends from its solution."""
    attempt = Attempt(STORED, evaluations=evaluations, damping=1e-6, tolerance=_TOLERANCE / 10)
    program = Program([attempt], outputs=[(0, REFERENCE), (0, 0)], passes=rounds)
    solver.run(
        program, trends, weighting=_weighting(solver, 0, rescaled=rescaled)._replace(tolerance=_TOLERANCE)
    )


def _give_plain_errors(solver: Solver, trends: Index) -> None:
    """Replaces the weighted error by the plain one."""
    program = Program([Attempt(STORED)], outputs=[(0, 0)], plain=True)
    solver.run(program, trends, weighting=_weighting(solver, 0))


def _search(solver: Solver, strategy: SearchStrategy, trends: Index) -> None:
    search(solver, strategy, trends)
    for rounds in _SEARCHED_AFTER:
        _reweight(solver, trends, rounds, rounds, 8)
        solver.weighting = _weighting(solver, REFERENCE)
        search(solver, strategy, trends, also=[0])
    _reweight(solver, trends, _ROUNDS, _RESCALED_ROUNDS - sum(_SEARCHED_AFTER), 4)


def _follow(solver: Solver, strategy: SearchStrategy, trends: Index) -> None:
    """Starts from the last search's optima, under the weights of its best."""
    entrants = [Attempt(STORED, slot, back=0, evaluations=3, damping=1e-3, tolerance=1e-5) for slot in (0, 1)]
    program = contest(entrants, [], [0])
    solver.run(program, trends, weighting=_weighting(solver, 0, back=0, rescaled=1))
    _reweight(solver, trends, _ROUNDS, _RESCALED_ROUNDS - 1, 2)
    if strategy.starts and len(stuck := trends[solver.states()[trends, 0] == LEVEL]):
        search(solver, strategy._replace(given=[]), stuck, also=[0])
        _reweight(solver, stuck, _ROUNDS, _RESCALED_ROUNDS, 2)


def _is_head(level: Index, share: int) -> np.ndarray:
    return level & ((1 << np.maximum(np.frexp(level)[1] - 1 - share, 0)) - 1) == 0


def fit_robustly(solver: Solver, strategy: SearchStrategy) -> None:
    schedule, share = Schedule.of(solver), _SHARE
    tracked = schedule.trackable & ~_is_head(solver.level, share)
    _search(solver, strategy, np.flatnonzero(schedule.behind == 0))
    _follow(solver, strategy, np.flatnonzero((schedule.behind > 0) & ~tracked))
    _give_plain_errors(solver, np.flatnonzero((schedule.behind >= 0) & ~tracked))
    while tracked.any():
        heads, lengths = segments(tracked)
        found = solver.states()[heads, 0] != ABSENT
        solver.track(heads[found], 0, lengths[found], LATE_TOLERANCE)
        doubted, share = tracked & (solver.states()[:, 0] == PENDING), share + _CLOSER
        tracked = doubted & np.roll(doubted, 1) & ~_is_head(solver.level, share)
        heads = np.flatnonzero(doubted & ~tracked)
        _reweight(solver, heads, _ROUNDS, _RESCALED_ROUNDS, 2)
        _give_plain_errors(solver, heads)
