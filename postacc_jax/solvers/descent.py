"""The solutions of some curves on their device, and the calls that improve them."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from postacc_jax.curves import Curves, Index
from postacc_jax.solvers.problems import RAW_LEVELS, CompressedPrefixes, download, upload
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Trends
from postacc_kernels import backend
from postacc_kernels.backend import compiled, materialize
from postacc_kernels.general import attempts, panels, solutions, tracking
from postacc_kernels.general.plans import OWN, Attempt, Plan, Searches, Weighting
from postacc_kernels.general.solutions import CONVERGED, Records, Solution
from postacc_kernels.general.tables import Prefixes, Table
from postacc_kernels.model import Fit

Starts = Float[np.ndarray, "trend start coordinate"]  # NaN where a trend has fewer
TURNS = 4  # neighbouring searches use different starts, and then try each other's optima
SLOTS = 4  # the best solution, the second best, and two for candidates
REFERENCE = SLOTS  # one more under Huber's loss, for the solution that sets a search's weights
UNWEIGHTED = Weighting(on=False, slot=0, back=OWN, delta=0.0, rescaled_passes=0, tolerance=np.inf)


@cache
def searched_levels(first: int) -> Int[np.ndarray, " search"]:
    """Every level up to 20, and later ones at growing intervals."""
    levels = [first]
    while levels[-1] < 1 << 24:
        levels.append(
            levels[-1] + max(1, levels[-1] // (10 if levels[-1] < 40 else 6 if levels[-1] < 150 else 2))
        )
    return np.array(levels)


class Program(NamedTuple):
    """An `attempts.Plan`, as lists."""

    attempts: Sequence[Attempt]
    outputs: Sequence[tuple[int, int]]  # an attempt and its slot
    points: Float[np.ndarray, "attempt turn 2 coordinate"] | None = None  # of the first attempts
    passes: int = 1
    growth: int = 0
    plain: bool = False


@compiled("family")
def _report(
    family: Family, table: Table, target: Array, records: Records, trend: Int[Array, " trend"]
) -> Trends:
    model, prefixes = family.model, Prefixes.of(table, trend)
    found = solutions.fetch(model, records, trend)
    at_bound: Any = found.sse < 0
    for value, i in zip([*found.coordinates, *found.linear], model.nonlinear + model.linear, strict=True):
        ends, margin = (model.bounds[i].ends, 0) if i in model.linear else (model.bounds[i].box, 1e-6)
        for end in filter(np.isfinite, ends):
            at_bound |= abs(value - end) <= margin * abs(end)
    fit = Fit(
        params=materialize(found.params(model, prefixes.first_x)),
        sse=found.sse,
        at_bound=at_bound,
        length=prefixes.level,
        x=table.x[trend],
        log_x=prefixes.last_log_x,
        first_x=prefixes.first_x,
        first_log_x=prefixes.first_log_x,
    )
    return family.report(materialize(fit), target, found.state == CONVERGED)


class Solver:
    """For curves that fit one table. Methods take trends by their place on the curves' flat axis."""

    def __init__(self, curves: Curves, family: Family, settings: Settings, attempts: int) -> None:
        self.attempts = attempts  # in one plan, at most
        self.curves, self.family, self.settings = curves, family, settings
        self.model, self.level = family.model, curves.layout.level
        self.prefixes = CompressedPrefixes(curves, family.anchor(settings), settings.recency)
        self.capacity, self.robust = self.prefixes.capacity, settings.loss != "squared"
        self.weighting = UNWEIGHTED if self.robust else None  # of the calls that name no other
        levels = searched_levels(len(self.model.bounds))
        turns = np.maximum(np.searchsorted(levels, np.arange(self.level.max() + 1), "right") - 1, 0)
        self.searches = Searches(
            level=levels, turn=self.prefixes.on_device(turns.astype(np.uint8)[self.level])
        )
        self._no_points: Any = jax.device_put(np.zeros((attempts, TURNS, 2, len(self.model.nonlinear))))
        fields = len(jax.tree.leaves(Solution.absent(self.model)))
        self.records = solutions.blank((SLOTS + self.robust) * self.capacity, fields)

    def _plan(self, program: Program, weighting: Weighting | None) -> Plan:
        table = np.zeros((self.attempts, len(Attempt._fields)))
        table[: len(program.attempts)] = program.attempts
        points = self._no_points
        if program.points is not None:
            points = np.zeros(points.shape)
            points[: len(program.points)] = program.points
        return Plan(
            attempts=table,
            count=len(program.attempts),
            points=points,
            outputs=np.array([*program.outputs, (0, 0)][:2]),
            output_count=len(program.outputs),
            passes=program.passes,
            growth=program.growth,
            reads=program.plain or any(attempt.evaluations for attempt in program.attempts),
            plain=program.plain,
            weighting=weighting,
        )

    def _in_order(self, trends: Index, slots: Any) -> list[tuple[Index, Index]]:
        """Parts that fit a queue, as places in `trends` and as records. Like levels come together."""
        order = np.argsort(np.minimum(self.level[trends], 0xFFFF).astype(np.uint16), kind="stable")
        records = (self.prefixes.place[trends] + slots * self.capacity)[order]
        starts = range(0, len(order), self.capacity)
        return [(order[i : i + self.capacity], records[i : i + self.capacity]) for i in starts]

    def run(
        self, program: Program, trends: Index, slots: Any = 0, weighting: Weighting | None = None
    ) -> None:
        """Runs a job for each trend. Its slot is added to those of the program."""
        prefixes, plan = self.prefixes, self._plan(program, weighting or self.weighting)
        for part, jobs in self._in_order(trends, slots):
            shape = prefixes.shape(self.level[trends[part]].max())
            self.records = attempts.run_plan(
                self.model,
                shape,
                prefixes.table,
                prefixes.objective,
                self.searches,
                self.records,
                prefixes.queue(jobs),
                len(jobs),
                plan,
            )

    def mark_rough(self, trends: Index) -> None:
        """Looks whether the trends' best solutions bend too sharply for their panels."""
        prefixes = self.prefixes
        if prefixes.compressed:
            for _, jobs in self._in_order(trends[self.level[trends] > RAW_LEVELS], 0):
                fixed = (self.model, prefixes.shape(self.level.max()), prefixes.table, prefixes.objective)
                self.records = panels.mark_rough(*fixed, self.records, prefixes.queue(jobs), len(jobs))

    def track(self, heads: Index, slots: Any, lengths: Index, tolerance: float) -> None:
        """Carries these solutions on through the next levels."""
        prefixes = self.prefixes
        for part, jobs in self._in_order(heads, slots):
            fixed = (
                self.model,
                prefixes.shape(self.level.max()),
                self.robust,
                prefixes.table,
                prefixes.objective,
            )
            queues = map(prefixes.queue, (jobs, lengths[part]))
            self.records = tracking.track(*fixed, self.records, *queues, len(jobs), tolerance)

    def put(self, trends: Index, slot: int, starts: Float[np.ndarray, "trend coordinate"]) -> None:
        index = upload(self.prefixes.place[trends] + slot * self.capacity, self.capacity, len(self.records))
        self.records = solutions.put_starts(self.records, index, upload(starts, self.capacity))

    def states(self) -> Int[np.ndarray, "flat 2"]:
        """Of each trend's best and second solution."""
        place = self.prefixes.place
        both = download(solutions.states(self.records, self.capacity), place[-1] + 1).take(place)
        return np.stack([both & 15, both >> 4]).T

    def report(self, trends: Index | slice, out: Trends) -> None:
        """Writes the trends' best solutions to `out`, which is as long."""
        prefixes, block = self.prefixes, min(backend.tuning().block, self.capacity)
        fixed, place = (
            (self.family, prefixes.table, prefixes.objective.target, self.records),
            prefixes.place[trends],
        )
        parts = [slice(i, i + block) for i in range(0, len(place), block)]
        reports = [_report(*fixed, upload(place[part], block)) for part in parts]
        for part, report in zip(parts, reports, strict=True):
            for flat, values in zip(jax.tree.leaves(out), jax.tree.leaves(report), strict=True):
                flat[part] = download(values, len(flat[part]))
