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


def _track(
    solver: Solver, strategy: SearchStrategy, heads: Index, lengths: Index, states: np.ndarray
) -> None:
    which, slots = np.nonzero(states != ABSENT)
    solver.track(heads[which], slots, lengths[which], max(strategy.tolerance, LATE_TOLERANCE))
    trends = np.repeat(heads + 1 - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    states = solver.states()[trends]
    which, slots = np.nonzero(states == PENDING)
    _settle(solver, strategy, trends[which], slots)
    conclude(solver, trends[(states[:, 0] == PENDING) | (states[:, 1] != ABSENT)])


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
    heads, lengths = segments(tracked)
    for narrower in (*_SPANS[1:], None):
        if len(heads):
            states = solver.states()[heads]
            waits = (states[:, 0] == ROUGH) & (narrower is not None)
            _track(solver, strategy, heads[~waits], lengths[~waits], states[~waits])
            heads, lengths = heads[waits], lengths[waits]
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
            trends = np.flatnonzero(solver.level >= least)
            solver.report(trends, out, trends + layout.start[group.start])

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
                    solver.report(chosen, self.out, trends[part])
                    self._polished.append((solver, chosen, trends[part]))

    def _polish(self, solver: Solver, trends: Index, starts: Starts) -> None:
        solver.prefixes.compress(_SPANS[0])
        which, slots = np.nonzero(~np.isnan(starts).any(axis=2))
        for slot in np.unique(slots):
            solver.put(trends[which[slots == slot]], int(slot), starts[which[slots == slot], slot])
        solver.run(finishing(self.strategy.tolerance), trends[which], slots)
        conclude(solver, trends, starts.shape[1])

    def narrow_panels(self) -> None:
        """Fits again the polished trends that bend too sharply for their panels."""
        with jax.default_device(self._device):
            for solver, chosen, at in self._polished:
                if _narrow(solver, self.strategy, _SPANS[1]):
                    _narrow(solver, self.strategy, _SPANS[2])
                    solver.report(chosen, self.out, at)
