"""Runs Levenberg-Marquardt on a batch of problems, from given points."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from postacc_jax.parallel import padded
from postacc_jax.solvers.problems import ProblemBatch
from postacc_kernels import backend
from postacc_kernels.general import levenberg
from postacc_kernels.general.levenberg import Effort, Jobs, Solutions
from postacc_kernels.model import RegressionModel

Starts = Float[np.ndarray, "problem start coordinate"]  # NaN where a problem has fewer


def select(solutions: Solutions, index: Any) -> Solutions:
    return Solutions._make(v[index] for v in solutions)


class Descent:
    """One batch, held on the device."""

    def __init__(self, model: RegressionModel, batch: ProblemBatch, target: float) -> None:
        self.model, self.batch, self.target, self.slots = model, batch, target, 4 * batch.capacity
        # Residuals are known to about 1e-15 of the scores.
        self.rounding = 1e-29 * np.square(batch.problems.y * batch.problems.root_weight).sum(axis=1)
        self.problems = jax.device_put(jax.tree.map(lambda v: padded(v, batch.capacity), batch.problems))

    def run(
        self,
        problem: Int[np.ndarray, " job"],
        length: Int[np.ndarray, " job"],
        start: Float[np.ndarray, "job coordinate"],
        effort: Effort,
    ) -> Solutions:
        """The solutions of the jobs, one after the other. Their errors include the batch's leftover."""
        slot = np.cumsum(length) - length
        slack = padded(effort.tolerance * self.batch.leftover + self.rounding, self.batch.capacity)
        fixed = (self.model, backend.tuning().general.lanes, self.slots, self.problems, slack, self.target)
        parts: list[Solutions] = []
        first = 0
        while first < len(problem):
            stop = int(np.searchsorted(slot + length, slot[first] + self.slots, "right"))
            jobs = Jobs._make(v[first:stop] for v in (problem, length, slot - slot[first], start))
            solutions = levenberg.solve(
                *fixed, Jobs._make(padded(v, self.slots) for v in jobs), stop - first, effort
            )
            parts.append(Solutions._make(np.asarray(v)[: jobs.length.sum()] for v in solutions))
            first = stop
        solutions = Solutions._make(map(np.concatenate, zip(*parts, strict=True)))
        solved = np.arange(length.sum()) + np.repeat(problem - slot, length)
        return solutions._replace(sse=solutions.sse + self.batch.leftover[solved])

    def descend(
        self, starts: Starts, effort: Effort, heads: Int[np.ndarray, " chain"] | None = None
    ) -> Solutions:
        """Solutions as (problem, start), the best first. Those of absent starts have an infinite error.

        With `heads`, only those problems use their starts. Each of the others goes on from the one before.
        """
        heads = np.arange(len(starts)) if heads is None else heads
        length = np.diff(heads, append=len(starts))
        present = ~np.isnan(starts[heads]).any(axis=2)
        present[:, 0] = True
        which, chain = np.nonzero(present.T)
        solutions = self.run(heads[chain], length[chain], starts[heads[chain], which], effort)
        present = np.repeat(present, length, axis=0)
        slots = np.zeros(present.shape, int)
        slots.T[present.T] = np.arange(present.sum())
        sse = np.where(present, solutions.sse[slots], np.inf)
        order = np.argsort(sse, axis=1, kind="stable")
        return select(solutions, np.take_along_axis(slots, order, 1))._replace(
            sse=np.take_along_axis(sse, order, 1)
        )
