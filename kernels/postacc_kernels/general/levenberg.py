"""Bounded Levenberg-Marquardt on many small problems.

A fixed pool of lanes iterates side by side. A lane that finishes takes the next job at once, so a slow
problem holds up nothing but itself.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from postacc_kernels.backend import Either, compiled, keep
from postacc_kernels.general import small
from postacc_kernels.general.projection import Local, Problems, linearise
from postacc_kernels.model import Model

_LOG_STEP = 2.0  # the longest step of a logarithmic coordinate


class Jobs(NamedTuple):
    """Each job solves `length` consecutive problems, starting each from the optimum of the one before."""

    problem: Int[Either, " job"]
    length: Int[Either, " job"]
    slot: Int[Either, " job"]  # where its first result goes
    start: Float[Either, "job coordinate"]


class Effort(NamedTuple):
    evaluations: int  # at most, for each problem
    damping: Either  # at a job's start, relative to the Hessian's diagonal
    tolerance: float  # done when a step could gain less than this share of the error


class Results(NamedTuple):
    coordinates: Float[Either, "slot coordinate"]
    linear: Float[Either, "slot linear"]
    sse: Float[Either, " slot"]  # infinite where the model is not finite
    at_bound: Bool[Either, " slot"]
    converged: Bool[Either, " slot"]
    evaluations: Int[Either, " slot"]


class _Lanes(NamedTuple):
    problem: Array
    left: Array  # problems of the job, this one included; 0 for an idle lane
    slot: Array
    evaluations: Array
    point: small.Vector
    local: Local
    trial: small.Vector
    expected: Array  # the gain that the trial should bring
    damping: Array


def _choose(where: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(where, a, b), new, old)


def _gain(local: Local, step: small.Vector) -> Array:
    return 2 * small.inner(local.descent, step) - small.inner(step, small.times(local.hessian, step))


def _direction(model: Model, point: small.Vector, local: Local, damping: Array | float) -> small.Vector:
    """The damped step, with each coordinate held that the gradient or the step would push through a bound."""
    matrix = [[*row[:-1], row[-1] * (1 + damping)] for row in local.hessian]
    boxes = [model.bounds[i].box for i in model.nonlinear]
    step, free = local.descent, [jnp.ones_like(u, bool) for u in point]
    for _ in range(min(len(point), 2)):
        for i, (u, (low, high)) in enumerate(zip(point, boxes, strict=True)):
            free[i] &= ~((u <= low) & (step[i] < 0) | (u >= high) & (step[i] > 0))
        step = keep(small.solve(matrix, local.descent, free))
    return step


def _move(model: Model, point: small.Vector, step: small.Vector) -> small.Vector:
    """Follows the step to its end, to the first bound, or as far as one step may go."""
    bounds = [model.bounds[i] for i in model.nonlinear]
    share = jnp.ones(())
    for u, change, bound in zip(point, step, bounds, strict=True):
        low, high = bound.box
        room = jnp.where(change > 0, high - u, u - low) * (1 + 1e-9)  # a little over, to land on the bound
        longest = _LOG_STEP if bound.logarithmic else (high - low) / 2
        share = jnp.minimum(share, jnp.where(room > 0, jnp.minimum(room, longest) / jnp.abs(change), 1.0))
    return keep(
        [jnp.clip(u + share * change, *b.box) for u, change, b in zip(point, step, bounds, strict=True)]
    )


def _iterate(model: Model, lanes: _Lanes, local: Local, slack: Array, effort: Effort) -> tuple[_Lanes, Array]:
    """Judges the trial by its `local` model and proposes the next. Also says which lanes have converged."""
    finite = jnp.isfinite(local.sse + sum(row[-1] for row in local.hessian))
    local = local._replace(sse=jnp.where(finite, local.sse, jnp.inf))
    fresh = lanes.evaluations == 0
    better = keep(fresh | (local.sse < lanes.local.sse))
    ratio = (lanes.local.sse - local.sse) / lanes.expected
    eased = lanes.damping * jnp.where(ratio > 0.75, 0.1, jnp.where(ratio > 0.3, 0.5, 2.0))
    raised = jnp.maximum(lanes.damping * 8, jnp.minimum(jnp.sqrt(lanes.damping) / 10, 1e-2))
    damping = keep(jnp.where(fresh, lanes.damping, jnp.maximum(jnp.where(better, eased, raised), 1e-14)))
    point, local = keep(_choose(better, (lanes.trial, local), (lanes.point, lanes.local)))

    step = _direction(model, point, local, damping)
    trial = _move(model, point, step)
    # After a failed trial the undamped model is not to be trusted, and the damped step decides.
    possible = jnp.where(better, _gain(local, _direction(model, point, local, 1e-14)), _gain(local, step))
    converged = keep(~(possible > effort.tolerance * local.sse + slack))
    expected = _gain(local, [new - old for new, old in zip(trial, point, strict=True)])
    lanes = _Lanes(
        *lanes[:3],
        lanes.evaluations + 1,
        point,
        local,
        trial,
        jnp.broadcast_to(expected, damping.shape),
        damping,
    )
    return lanes, converged


@compiled("model", "pool", "slots")
def solve(
    model: Model,
    pool: int,
    slots: int,
    problems: Problems,
    slack: Float[Array, " problem"],
    target: Array,
    jobs: Jobs,
    count: int,
    effort: Effort,
) -> Results:
    """Runs the first `count` jobs on problems given as (problem, point). Gains under `slack` do not count."""
    size, linear = len(model.nonlinear), len(model.linear)

    def take(values: Array, index: Array) -> Array:
        return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def body(state: tuple[_Lanes, Array, Array]) -> tuple[_Lanes, Array, Array]:
        lanes, taken, out = state
        queue = keep(taken + jnp.cumsum(lanes.left == 0))
        job = jax.tree.map(lambda v: take(v, jnp.clip(queue - 1, 0, count - 1)), jobs)
        hired = lanes._replace(problem=job.problem, left=job.length, slot=job.slot, trial=list(job.start.T))
        lanes = keep(
            _choose((lanes.left == 0) & (queue <= count), hired._replace(damping=effort.damping), lanes)
        )

        # Flattening makes XLA carry out the transposition once, instead of in every consumer.
        here = keep(jax.tree.map(lambda v: take(v, lanes.problem).T.ravel(), problems))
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
    local = Local(zero, [zero] * size, [[zero] * (i + 1) for i in range(size)], [zero] * linear, zero > 0)
    idle = _Lanes(none, none, none, none, [zero] * size, local, [zero] * size, zero, zero)
    state = (idle, none[0], jnp.zeros((slots, size + linear + 4)))
    out = jax.lax.while_loop(lambda s: (s[1] < count) | (s[0].left > 0).any(), body, state)[2]
    sse, at_bound, converged, evaluations = out[:, -4:].T
    return Results(out[:, :size], out[:, size:-4], sse, at_bound > 0, converged > 0, evaluations.astype(int))
