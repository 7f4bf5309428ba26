"""Bounded Levenberg-Marquardt on many small problems.

With `projection.linearise`'s model of the squared error, `sse - 2 * descent . step + step . hessian . step`, each
iteration solves

    (hessian + damping * diag(hessian)) step = descent

for the coordinates that are not held at a bound. A trial that lowers the error is accepted, and the damping then
falls or rises with the ratio of its gain to the expected one. A problem has converged when the undamped step could
gain no more than `tolerance * sse + slack`.

A fixed pool of lanes iterates side by side. A lane that finishes takes the next job at once, so a slow
problem holds up nothing but itself.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from postacc_kernels.backend import AnyArray, compiled, materialize
from postacc_kernels.general import linalg
from postacc_kernels.general.projection import Problems, QuadraticModel, linearise
from postacc_kernels.model import RegressionModel

_LOG_STEP = 2.0  # the longest step of a logarithmic coordinate


class Jobs(NamedTuple):
    """Each job solves `length` consecutive problems, starting each from the optimum of the one before."""

    problem: Int[AnyArray, " job"]
    length: Int[AnyArray, " job"]
    slot: Int[AnyArray, " job"]  # where its first result goes
    start: Float[AnyArray, "job coordinate"]


class Effort(NamedTuple):
    evaluations: int  # at most, for each problem
    damping: AnyArray  # at a job's start, relative to the Hessian's diagonal
    tolerance: float  # done when a step could gain less than this share of the error


class Solutions(NamedTuple):
    coordinates: Float[AnyArray, "slot coordinate"]
    linear: Float[AnyArray, "slot linear"]
    sse: Float[AnyArray, " slot"]  # infinite where the model is not finite
    at_bound: Bool[AnyArray, " slot"]
    converged: Bool[AnyArray, " slot"]
    evaluations: Int[AnyArray, " slot"]


class _Pool(NamedTuple):
    problem: Array
    left: Array  # problems of the job, this one included; 0 for an idle lane
    slot: Array
    evaluations: Array
    point: linalg.Vector  # the best coordinates so far
    local: QuadraticModel  # around them
    trial: linalg.Vector  # the coordinates to evaluate next
    expected: Array  # the gain that the trial should bring
    damping: Array


def _choose(where: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(where, a, b), new, old)


def _gain(local: QuadraticModel, step: linalg.Vector) -> Array:
    return 2 * linalg.inner(local.descent, step) - linalg.inner(step, linalg.times(local.hessian, step))


def _direction(
    model: RegressionModel, point: linalg.Vector, local: QuadraticModel, damping: Array | float
) -> linalg.Vector:
    """The damped step, with each coordinate held that the gradient or the step would push through a bound."""
    matrix = [[*row[:-1], row[-1] * (1 + damping)] for row in local.hessian]
    boxes = [model.bounds[i].box for i in model.nonlinear]
    step, free = local.descent, [jnp.ones_like(u, bool) for u in point]
    for _ in range(min(len(point), 2)):
        for i, (u, (low, high)) in enumerate(zip(point, boxes, strict=True)):
            free[i] &= ~((u <= low) & (step[i] < 0) | (u >= high) & (step[i] > 0))
        step = materialize(linalg.solve(matrix, local.descent, free))
    return step


def _move(model: RegressionModel, point: linalg.Vector, step: linalg.Vector) -> linalg.Vector:
    """Follows the step to its end, to the first bound, or as far as one step may go."""
    bounds = [model.bounds[i] for i in model.nonlinear]
    share = jnp.ones(())
    for u, change, bound in zip(point, step, bounds, strict=True):
        low, high = bound.box
        room = jnp.where(change > 0, high - u, u - low) * (1 + 1e-9)  # a little over, to land on the bound
        longest = _LOG_STEP if bound.logarithmic else (high - low) / 2
        share = jnp.minimum(share, jnp.where(room > 0, jnp.minimum(room, longest) / jnp.abs(change), 1.0))
    return materialize(
        [jnp.clip(u + share * change, *b.box) for u, change, b in zip(point, step, bounds, strict=True)]
    )


def _iterate(
    model: RegressionModel, lanes: _Pool, local: QuadraticModel, slack: Array, effort: Effort
) -> tuple[_Pool, Array]:
    """Judges the trial by its `local` model and proposes the next. Also says which lanes have converged."""
    finite = jnp.isfinite(local.sse + sum(row[-1] for row in local.hessian))
    local = local._replace(sse=jnp.where(finite, local.sse, jnp.inf))
    fresh = lanes.evaluations == 0
    better = materialize(fresh | (local.sse < lanes.local.sse))
    ratio = (lanes.local.sse - local.sse) / lanes.expected
    eased = lanes.damping * jnp.where(ratio > 0.75, 0.1, jnp.where(ratio > 0.3, 0.5, 2.0))
    raised = jnp.maximum(lanes.damping * 8, jnp.minimum(jnp.sqrt(lanes.damping) / 10, 1e-2))
    damping = materialize(
        jnp.where(fresh, lanes.damping, jnp.maximum(jnp.where(better, eased, raised), 1e-14))
    )
    point, local = materialize(_choose(better, (lanes.trial, local), (lanes.point, lanes.local)))

    step = _direction(model, point, local, damping)
    trial = _move(model, point, step)
    # After a failed trial the undamped model is not to be trusted, and the damped step decides.
    possible = jnp.where(better, _gain(local, _direction(model, point, local, 1e-14)), _gain(local, step))
    converged = materialize(~(possible > effort.tolerance * local.sse + slack))
    expected = _gain(local, [new - old for new, old in zip(trial, point, strict=True)])
    lanes = lanes._replace(
        evaluations=lanes.evaluations + 1,
        point=point,
        local=local,
        trial=trial,
        expected=jnp.broadcast_to(expected, damping.shape),
        damping=damping,
    )
    return lanes, converged


@compiled("model", "pool", "slots")
def solve(
    model: RegressionModel,
    pool: int,
    slots: int,
    problems: Problems,
    slack: Float[Array, " problem"],
    target: Array,
    jobs: Jobs,
    count: int,
    effort: Effort,
) -> Solutions:
    """Runs the first `count` jobs on problems given as (problem, point). Gains under `slack` do not count."""
    size, linear = len(model.nonlinear), len(model.linear)

    def take(values: Array, index: Array) -> Array:
        return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def body(state: tuple[_Pool, Array, Array]) -> tuple[_Pool, Array, Array]:
        lanes, taken, out = state
        queue = materialize(taken + jnp.cumsum(lanes.left == 0))
        job = jax.tree.map(lambda v: take(v, jnp.clip(queue - 1, 0, count - 1)), jobs)
        started = lanes._replace(problem=job.problem, left=job.length, slot=job.slot, trial=list(job.start.T))
        lanes = materialize(
            _choose((lanes.left == 0) & (queue <= count), started._replace(damping=effort.damping), lanes)
        )

        # Flattening makes XLA carry out the transposition once, instead of in every consumer.
        here = materialize(jax.tree.map(lambda v: take(v, lanes.problem).T.ravel(), problems))
        here = Problems._make([*(v.reshape(-1, pool) for v in here[:3]), here.first_x])
        local = linearise(model, here, target, list(lanes.trial))
        lanes, converged = _iterate(model, lanes, local, take(slack, lanes.problem), effort)

        done = (lanes.left > 0) & (converged | (lanes.evaluations >= effort.evaluations))
        at_bound = lanes.local.pinned
        for u, i in zip(lanes.point, model.nonlinear, strict=True):
            for end in filter(math.isfinite, model.bounds[i].box):
                at_bound |= jnp.abs(u - end) <= 1e-6 * abs(end)
        row = [*lanes.point, *lanes.local.linear, lanes.local.sse, at_bound, converged, lanes.evaluations]
        out = out.at[jnp.where(done, lanes.slot, slots)].set(
            jnp.stack([v.astype(float) for v in row], 1), mode="drop"
        )
        lanes = lanes._replace(
            problem=lanes.problem + (done & (lanes.left > 1)),
            left=lanes.left - done,
            slot=lanes.slot + done,
            evaluations=jnp.where(done | (lanes.left == 0), 0, lanes.evaluations),
            trial=_choose(done, lanes.point, lanes.trial),
            damping=jnp.where(done, jnp.minimum(lanes.damping, effort.damping), lanes.damping),
        )
        return lanes, queue[-1], out

    zero, none = jnp.zeros(pool), jnp.zeros(pool, int)
    local = QuadraticModel(
        sse=zero,
        descent=[zero] * size,
        hessian=[[zero] * (i + 1) for i in range(size)],
        linear=[zero] * linear,
        pinned=zero > 0,
    )
    idle = _Pool(
        problem=none,
        left=none,
        slot=none,
        evaluations=none,
        point=[zero] * size,
        local=local,
        trial=[zero] * size,
        expected=zero,
        damping=zero,
    )
    state = (idle, none[0], jnp.zeros((slots, size + linear + 4)))
    out = jax.lax.while_loop(lambda s: (s[1] < count) | (s[0].left > 0).any(), body, state)[2]
    sse, at_bound, converged, evaluations = out[:, -4:].T
    return Solutions(
        coordinates=out[:, :size],
        linear=out[:, size:-4],
        sse=sse,
        at_bound=at_bound > 0,
        converged=converged > 0,
        evaluations=evaluations.astype(int),
    )
