"""Runs a plan of minimisations on each of many prefixes, a tile at a time.

A *job* is a record. Its trend is the prefix, and its slot is added to the plan's. Jobs that are still pending can be
run again in further passes, packed into fewer tiles, so a slow problem holds up few others.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from postacc_kernels.backend import compiled, materialize
from postacc_kernels.general import huber
from postacc_kernels.general.contests import Results, Start
from postacc_kernels.general.lanes import TileShape, pack, read, take
from postacc_kernels.general.levenberg import Descent, minimise
from postacc_kernels.general.plans import OWN, Attempt, Plan, Searches
from postacc_kernels.general.solutions import ABSENT, PENDING, Records, Solution, fetch, store
from postacc_kernels.general.tables import Objective, Prefixes, Table, Tile
from postacc_kernels.model import RegressionModel


class _Jobs(NamedTuple):
    """Those of one tile, in one pass."""

    model: RegressionModel
    shape: TileShape
    objective: Objective
    plan: Plan
    searches: Searches
    records: Records
    record: Int[Array, " lane"]
    prefixes: Prefixes
    passed: Int[Array, ""]  # the passes before this one

    def stored(self, first_record: Array, slot: Array, back: Array) -> Solution:
        """Of the jobs' trends or of an earlier search, counting slots from these records'."""
        turn = take(self.searches.turn, self.prefixes.trend).astype(int)
        searched = take(self.searches.level, jnp.maximum(turn - jnp.maximum(back, 0), 0))
        behind = jnp.where(back == OWN, 0, self.prefixes.level - searched)
        index = first_record + slot * len(self.searches.turn) - behind
        return fetch(self.model, self.records, index, turn >= back)

    def from_point(self, number: Array) -> Solution:
        model, points = self.model, read(self.plan.points, number, 1)[0]
        turn = lax.rem(take(self.searches.turn, self.prefixes.trend).astype(int), len(points))
        offsets, shares = take(points, turn).transpose(1, 2, 0)
        low, high = np.reshape([model.bounds[i].box for i in model.nonlinear], (-1, 2, 1)).swapaxes(0, 1)
        span = self.prefixes.last_log_x - self.prefixes.first_log_x
        coordinates = list(jnp.unstack(materialize(jnp.clip(offsets + shares * span[None], low, high))))
        return Solution.absent(model)._replace(coordinates=coordinates, state=jnp.full_like(span, PENDING))

    def run(self, tile: Tile, number: Array, results: Results) -> Results:
        """One attempt."""
        model, repeated = self.model, self.passed > 0

        def attempt() -> Attempt:
            """Read where it is used, which spares a loop for each field."""
            return Attempt._make(jnp.unstack(row[0]))

        def started(start: Solution) -> Start:
            going = (attempt().evaluations > 0) & (start.state != ABSENT)
            damping = jnp.where(repeated, start.damping, attempt().damping)
            start = start._replace(state=jnp.where(going, PENDING, start.state), damping=damping)
            return Start(
                descent=pack(Descent.starting(model, start)), taken=results.taken, least=results.least
            )

        def from_stored() -> Start:
            slot, back = jnp.where(repeated, 0, attempt().slot), jnp.where(repeated, OWN, attempt().back)
            return started(self.stored(self.record, slot.astype(int), back.astype(int)))

        row = read(self.plan.attempts, number, 1)
        results, best = results.rank(model, attempt())
        branches = [
            lambda: started(self.from_point(number)),
            from_stored,
            lambda: results.take_up(model, attempt(), *jnp.unstack(best)),
        ]
        start = lax.switch(attempt().source.astype(int), branches)
        evaluations = attempt().evaluations + self.passed * self.plan.growth
        end = minimise(
            model, self.shape, tile, self.objective, start.descent, evaluations, attempt().tolerance
        )
        return results._replace(taken=start.taken, least=start.least).record(model, number, end)

    def reweigh(self, tile: Tile, memory: huber.Residuals) -> huber.Reweighted:
        weighting = self.plan.weighting
        assert weighting is not None
        reference = self.stored(self.prefixes.trend, weighting.slot, weighting.back)
        rescale = weighting.on & (weighting.delta == 0) & (self.passed < weighting.rescaled_passes)
        delta = jnp.where(weighting.on, weighting.delta, jnp.inf)
        chosen = tile.only_if(weighting.on)
        weighted = huber.reweigh(
            self.model, self.shape, chosen, self.objective, reference, memory, rescale, delta
        )
        return weighted._replace(tile=weighted.tile._replace(rows=tile.rows))


class _Progress(NamedTuple):
    """What the tiles of a pass hand on. The last three are only memory."""

    records: Records
    queue: Int[Array, " job"]
    pending: Int[Array, ""]  # jobs at the queue's start that need another pass
    tile: Tile
    residuals: huber.Residuals | None
    results: Results


@compiled("model", "shape", donate=("records",))
def run_plan(
    model: RegressionModel,
    shape: TileShape,
    table: Table,
    objective: Objective,
    searches: Searches,
    records: Records,
    queue: Int[Array, " job"],
    count: Any,
    plan: Plan,
) -> Records:
    """Runs the first `count` jobs. Neighbouring jobs should have about as many points."""

    def run_tile(record: Array, valid: Array, passed: Array, progress: _Progress) -> _Progress:
        prefixes = Prefixes.of(table, record)
        jobs = _Jobs(
            model=model,
            shape=shape,
            objective=objective,
            plan=plan,
            searches=searches,
            records=progress.records,
            record=record,
            prefixes=prefixes,
            passed=passed,
        )
        tile = progress.tile.load(table, prefixes, objective.recency, shape, plan.reads)
        weighted = None if progress.residuals is None else jobs.reweigh(tile, progress.residuals)
        tile = weighted.tile if weighted else tile
        results = lax.fori_loop(
            0, plan.count, lambda i, results: jobs.run(tile, i, results), progress.results
        )

        def output(i: Array, state: tuple[Records, Array]) -> tuple[Records, Array]:
            attempt, slot = read(plan.outputs, i, 1)[0]
            found = Descent.unpacked(model, read(results.descents, attempt, 1)[0]).solution()
            if weighted and plan.weighting:
                found = weighted.judge(model, found, plan.weighting.tolerance, plan.plain)
            return store(state[0], record + slot * len(table.x), valid, found), valid & (
                found.state == PENDING
            )

        records, again = lax.fori_loop(0, plan.output_count, output, (progress.records, valid))
        place = materialize(progress.pending + jnp.cumsum(again))
        queue = progress.queue.at[jnp.where(again, place - 1, len(progress.queue))]
        return _Progress(
            records=records,
            queue=queue.set(record, mode="drop", wrap_negative_indices=False),
            pending=place[-1],
            tile=tile,
            residuals=weighted.residuals if weighted else None,
            results=results,
        )

    def run_pass(state: tuple[Array, _Progress]) -> tuple[Array, _Progress]:
        passed, progress = state
        count = progress.pending

        def step(first: Array, progress: _Progress) -> _Progress:
            return run_tile(*shape.jobs(progress.queue, count, first), passed, progress)

        return passed + 1, shape.over_tiles(count, step, progress._replace(pending=jnp.zeros((), int)))

    def unfinished(state: tuple[Array, _Progress]) -> Array:
        return (state[0] < plan.passes) & (state[1].pending > 0)

    progress = _Progress(
        records=records,
        queue=queue,
        pending=jnp.asarray(count, int),
        tile=Tile.empty(shape),
        residuals=None if plan.weighting is None else huber.Residuals.empty(shape),
        results=Results.empty(model, len(plan.attempts), shape.lanes),
    )
    return lax.while_loop(unfinished, run_pass, (jnp.zeros((), int), progress))[1].records
