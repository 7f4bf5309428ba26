"""Fits any pattern, at O(1) a trend.

Each trend is a small problem on compressed observations. Early levels, and later ones at growing intervals,
are searched from many starts. The levels between follow the optima of the last such level. Of the late ones only
the heads of segments do, and the rest of a segment is tracked.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from postacc_jax.curves import Curves, Index
from postacc_jax.parallel import in_parallel, worker_count
from postacc_jax.solvers.descent import Solver, Starts, searched_levels
from postacc_jax.solvers.problems import OCTAVE, table_groups
from postacc_jax.solvers.search import SearchStrategy, conclude, finishing, present, search
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Status, Trends
from postacc_kernels import backend
from postacc_kernels.general import tracking
from postacc_kernels.general.solutions import ABSENT, LEVEL, PENDING, ROUGH

PRECISE_LEVELS = 256  # past these a trend is within `LATE_TOLERANCE` of its least error, and may be tracked
LATE_TOLERANCE = 1e-6
_SEGMENT = 33  # levels from one head to the next
_SHORT_SEGMENT = 5  # and where tracking has doubts
_SPANS = (OCTAVE, OCTAVE / 4, OCTAVE / 32)  # the panels' error falls with the eighth power of their span


class Schedule(NamedTuple):
    """How the levels of some curves are fitted. It depends on a trend's level alone."""

    behind: Int[np.ndarray, " flat"]  # levels since the last search; negative where no trend exists
    late: Bool[np.ndarray, " flat"]
    trackable: Bool[np.ndarray, " flat"]

    @classmethod
    def of(cls, solver: Solver) -> "Schedule":
        searched, levels = searched_levels(len(solver.model.bounds)), np.arange(solver.level.max() + 1)
        behind = (levels - searched[np.searchsorted(searched, levels, "right") - 1])[solver.level]
        late = solver.level > PRECISE_LEVELS
        affordable = tracking.feature_count(solver.model) <= tracking.MAX_FEATURES
        return cls(
            behind=behind,
            late=late,
            trackable=(solver.level > PRECISE_LEVELS + 1) & (behind > 0) & affordable,
        )


def segments(tracked: Bool[np.ndarray, " flat"]) -> tuple[Index, Index]:
    """The trend before each run of tracked ones, and the run's length."""
    edges = np.flatnonzero(np.diff(tracked, append=False))
    return edges[::2], edges[1::2] - edges[::2]


def _settle(solver: Solver, strategy: SearchStrategy, trends: Index, slots: Index, **source: int) -> None:
    """Converges these solutions."""
    late = solver.level[trends] > PRECISE_LEVELS
    for part, tolerance in ((~late, strategy.tolerance), (late, max(strategy.tolerance, LATE_TOLERANCE))):
        solver.run(finishing(tolerance, **source), trends[part], slots[part])


def _narrow(solver: Solver, strategy: SearchStrategy, span: float) -> bool:
    """Fits again, on narrower panels, the trends that bend too sharply for theirs. Says whether there were any."""
    rough = np.flatnonzero(solver.prefixes.compressed and solver.states()[:, 0] == ROUGH)
    if len(rough):
        solver.prefixes.compress(span)
        solver.run(finishing(strategy.tolerance), *present(solver, rough))
        conclude(solver, rough)
    return bool(len(rough))


def _track(solver: Solver, strategy: SearchStrategy, tracked: Bool[np.ndarray, " flat"]) -> None:
    """Tracks these trends from the ones before them. Among those in doubt, closer heads are solved."""
    for segment in (_SHORT_SEGMENT, 1):
        if not tracked.any():
            return
        heads, lengths = segments(tracked)
        which, slots = np.nonzero(solver.states()[heads] != ABSENT)
        solver.track(heads[which], slots, lengths[which], max(strategy.tolerance, LATE_TOLERANCE))
        best, second = solver.states().T
        doubted = tracked & ((best == PENDING) | (second == PENDING))
        again = doubted & np.roll(doubted, 1) & (solver.level % segment > 0)
        solved = np.flatnonzero(doubted & ~again)
        slots, which = np.nonzero(np.stack([best[solved], second[solved]]) == PENDING)
        _settle(solver, strategy, solved[which], slots)
        conclude(solver, np.flatnonzero(tracked & ~again & (doubted | (second != ABSENT))))
        tracked = again


def fit_all_levels(solver: Solver, strategy: SearchStrategy) -> None:
    schedule = Schedule.of(solver)
    tracked = schedule.trackable & (schedule.behind % _SEGMENT > 0)
    solver.prefixes.compress(_SPANS[0])
    search(solver, strategy, np.flatnonzero(schedule.behind == 0))
    if len(following := np.flatnonzero((schedule.behind > 0) & ~tracked)):
        _settle(solver, strategy, *present(solver, following, following - schedule.behind[following]), back=0)
        conclude(solver, following)
        if strategy.starts and len(stuck := following[solver.states()[following, 0] == LEVEL]):
            search(solver, strategy._replace(given=[]), stuck, also=[0])
    for narrower in (*_SPANS[1:], None):
        waiting = np.zeros_like(tracked)  # for narrower panels, like their head
        if narrower and tracked.any():
            heads, lengths = segments(tracked)
            waiting[tracked] = np.repeat(solver.states()[heads, 0] == ROUGH, lengths)
        _track(solver, strategy, tracked & ~waiting)
        tracked = waiting
        if narrower is None or not _narrow(solver, strategy, narrower):
            break


def in_groups(
    task: Callable[[Solver, SearchStrategy], None],
    curves: Curves,
    family: Family,
    settings: Settings,
    strategy: SearchStrategy,
) -> Trends:
    """Runs `task` on groups of the curves, in threads. Gives the trends that it leaves."""
    layout, least = curves.layout, len(family.model.bounds)
    out = Trends.blank(least, (layout.total,), Status.TOO_FEW)

    def fit_group(group: slice) -> None:
        if layout.count[group].max() >= least:
            solver = Solver(curves[group], family, settings, strategy.attempts)
            task(solver, strategy)
            solver.report(slice(None), jax.tree.map(lambda flat: flat[layout.span(group)], out))

    with jax.default_device(backend.device_for(layout.total >= backend.tuning().general.least_input)):
        in_parallel(fit_group, table_groups(layout, worker_count() if layout.total > 2000 else 1))
    return out


class GeneralFit:
    """Fits chosen trends of some curves from given starts, and writes them to `out`."""

    def __init__(
        self, curves: Curves, family: Family, settings: Settings, strategy: SearchStrategy, out: Trends
    ) -> None:
        self.curves, self.family, self.settings, self.out = curves, family, settings, out
        self.strategy = strategy
        few = curves.layout.total < backend.tuning().general.least_input
        self._device = backend.host() if few else backend.device()
        self._polished: list[tuple[Solver, Index, Index]] = []

    def polish(self, trends: Index, starts: Starts) -> None:
        """The trends rise on the flat axis. Each has at most four starts."""
        with jax.default_device(self._device):
            for group in table_groups(self.curves.layout):
                span = self.curves.layout.span(group)
                part = slice(*np.searchsorted(trends, [span.start, span.stop]))
                if len(chosen := trends[part] - span.start):
                    solver = Solver(self.curves[group], self.family, self.settings, self.strategy.attempts)
                    self._polish(solver, chosen, starts[part])
                    self._report(solver, chosen, trends[part])
                    self._polished.append((solver, chosen, trends[part]))

    def _polish(self, solver: Solver, trends: Index, starts: Starts) -> None:
        solver.prefixes.compress(_SPANS[0])
        which, slots = np.nonzero(~np.isnan(starts).any(axis=2))
        for slot in np.unique(slots):
            solver.put(trends[which[slots == slot]], int(slot), starts[which[slots == slot], slot])
        solver.run(finishing(self.strategy.tolerance), trends[which], slots)
        conclude(solver, trends, starts.shape[1])

    def _report(self, solver: Solver, trends: Index, at: Index) -> None:
        found = jax.tree.map(lambda flat: flat[at], self.out)
        solver.report(trends, found)
        for flat, values in zip(jax.tree.leaves(self.out), jax.tree.leaves(found), strict=True):
            flat[at] = values

    def narrow_panels(self) -> None:
        """Fits again the polished trends that bend too sharply for their panels."""
        with jax.default_device(self._device):
            for solver, chosen, at in self._polished:
                if _narrow(solver, self.strategy, _SPANS[1]):
                    _narrow(solver, self.strategy, _SPANS[2])
                    self._report(solver, chosen, at)
