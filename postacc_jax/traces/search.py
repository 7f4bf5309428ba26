"""Drives Levenberg-Marquardt on a table of problems: from given points, or from many to find the best."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from postacc_jax.traces.problems import Table
from postacc_jax.traces.workers import padded
from postacc_kernels import backend, levenberg
from postacc_kernels.levenberg import Effort, Jobs, Results
from postacc_kernels.model import Model
from postacc_kernels.starts import spread

Starts = Float[np.ndarray, "problem start coordinate"]
FINISH = Effort(300, 1e-6, 1e-14)
KEPT = 2  # optima that a search hands on


class Round(NamedTuple):
    starts: int
    effort: Effort


def _rounds(model: Model) -> list[Round]:
    """Many starts take a few steps, and the best of them go on. A range without a scale needs far more."""
    size = len(model.nonlinear)
    vague = any(np.diff(model.bounds[i].box) > 30 for i in model.nonlinear)
    count = 16 * size * (4 if vague or size > 2 else 1)
    return [Round(count, Effort(3, 1e-3, 1e-6)), Round(count // 4, Effort(12, 1e-3, 1e-6))]


class Solver:
    """One table, held on the device."""

    def __init__(self, model: Model, table: Table, target: float) -> None:
        self.model, self.target, self.count = model, target, len(table.trends)
        self.slots = 4 * table.capacity
        self.leftover = table.leftover
        problems = table.problems
        # Residuals are known to about 1e-15 of the scores.
        self.rounding = 1e-29 * np.square(problems.y * problems.root_weight).sum(axis=1)
        self.problems = jax.device_put(jax.tree.map(lambda v: padded(v, table.capacity), problems))

    def run(
        self,
        problem: Int[np.ndarray, " job"],
        start: Float[np.ndarray, "job coordinate"],
        effort: Effort,
        length: Int[np.ndarray, " job"] | None = None,
    ) -> Results:
        """The results of the jobs, one after the other."""
        length = np.ones_like(problem) if length is None else length
        slot = np.cumsum(length) - length
        slack = padded(effort.tolerance * self.leftover + self.rounding, len(self.problems.y))
        parts: list[Results] = []
        first = 0
        while first < len(problem):
            stop = max(int(np.searchsorted(slot + length, slot[first] + self.slots, "right")), first + 1)
            jobs = Jobs(
                problem[first:stop], length[first:stop], slot[first:stop] - slot[first], start[first:stop]
            )
            jobs_padded = Jobs._make(padded(v, self.slots) for v in jobs)
            pool = backend.tuning().pool
            results = levenberg.solve(
                self.model,
                pool,
                self.slots,
                self.problems,
                slack,
                self.target,
                jobs_padded,
                stop - first,
                effort,
            )
            parts.append(Results._make(np.asarray(v)[: jobs.length.sum()] for v in results))
            first = stop
        return Results._make(map(np.concatenate, zip(*parts, strict=True)))

    def descend(self, problem: Int[np.ndarray, " problem"], starts: Starts, effort: Effort) -> Results:
        """Results as (problem, start), the best first."""
        shape = starts.shape[:2]
        results = self.run(np.repeat(problem, shape[1]), starts.reshape(np.prod(shape), -1), effort)
        order = np.argsort(results.sse.reshape(shape), axis=1, kind="stable")
        return select(results, order + np.arange(shape[0])[:, None] * shape[1])

    def search(self, problem: Int[np.ndarray, " problem"], given: Starts) -> Results:
        """The best `KEPT` optima found from the given starts and from starts all over the ranges."""
        rounds = _rounds(self.model)
        points = spread(self.model, rounds[0].starts)
        starts = np.broadcast_to(points, (len(problem), *points.shape))
        for count, effort in rounds:
            results = self.descend(problem, starts[:, :count], effort)
            starts = _distinct_first(results)
        results = self.descend(problem, np.concatenate([starts[:, :KEPT], given], axis=1), FINISH)
        return select(results, np.s_[:, :KEPT])


def select(results: Results, index: Any) -> Results:
    return Results._make(v[index] for v in results)


def _distinct_first(results: Results) -> Starts:
    """The sorted points, with those that have reached the same optimum as the one before moved to the end."""
    repeat = np.zeros(results.sse.shape, bool)
    repeat[:, 1:] = np.diff(results.sse, axis=1) <= 1e-5 * results.sse[:, 1:]
    return np.take_along_axis(
        results.coordinates, np.argsort(repeat, axis=1, kind="stable")[..., None], axis=1
    )
