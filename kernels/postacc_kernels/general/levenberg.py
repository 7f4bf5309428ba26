"""Bounded Levenberg-Marquardt on the problems of a tile.

With `projection.linearise`'s model of the squared error, `sse - 2 * descent . step + step . hessian . step`, each
iteration solves

    (hessian + damping * diag(hessian)) step = descent

for the coordinates that are not held at a bound. A trial that lowers the error is accepted, and the damping then
falls or rises with the ratio of its gain to the expected one. A problem has converged when the undamped step could
gain no more than `tolerance * sse`, or than rounding.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from postacc_kernels.backend import in_one_loop, materialize
from postacc_kernels.general import linalg
from postacc_kernels.general.lanes import TileShape, pack, unpack
from postacc_kernels.general.linalg import Vector
from postacc_kernels.general.projection import QuadraticModel, linearise
from postacc_kernels.general.solutions import ABSENT, CONVERGED, LEVEL, PENDING, Solution
from postacc_kernels.general.tables import Objective, Tile
from postacc_kernels.model import RegressionModel

_LOG_STEP = 2.0  # the longest step of a logarithmic coordinate
UNDAMPED = 1e-14
SCORE_ROUNDING = 1e-29  # of the scores' squares: residuals are known to about 1e-15 of the scores


class Descent(NamedTuple):
    """Where a minimisation stands."""

    point: Vector  # the best coordinates so far
    local: QuadraticModel  # around them
    trial: Vector  # the coordinates to evaluate next
    expected: Array  # the gain that the trial should bring; infinite before the first evaluation
    damping: Array  # relative to the Hessian's diagonal
    state: Array

    @classmethod
    def starting(cls, model: RegressionModel, start: Solution) -> "Descent":
        return cls(
            point=start.coordinates,
            local=QuadraticModel.filled(model, 0.0)._replace(sse=start.sse, linear=start.linear),
            trial=start.coordinates,
            expected=jnp.inf,  # type: ignore[arg-type]
            damping=start.damping,
            state=start.state,
        )

    @classmethod
    def unpacked(cls, model: RegressionModel, packed: Float[Array, "field lane"]) -> "Descent":
        return unpack(packed, cls.starting(model, Solution.absent(model)))

    def solution(self) -> Solution:
        return Solution(
            coordinates=self.point,
            linear=self.local.linear,
            sse=self.local.sse,
            damping=self.damping,
            threshold=0.0,
            state=self.state,
        )


def direction(model: RegressionModel, point: Vector, local: QuadraticModel, damping: Any) -> Vector:
    """The damped step, with each coordinate held that the gradient or the step would push through a bound."""
    matrix = [[*row[:-1], row[-1] * (1 + damping)] for row in local.hessian]
    boxes = [model.bounds[i].box for i in model.nonlinear]
    bounded = [i for i, box in enumerate(boxes) if any(map(math.isfinite, box))]
    step: Vector = local.descent
    free: list[Any] = [True] * len(point)
    for _ in range(2 if bounded and len(point) > 1 else 1):
        for i in bounded:
            low, high = boxes[i]
            free[i] &= ~((point[i] <= low) & (step[i] < 0) | (point[i] >= high) & (step[i] > 0))
        step = linalg.factor(matrix, free).solve(local.descent)
        if len(point) > 2:  # a loop that is too long is not vectorised
            step = in_one_loop(step)
    return step


def move(model: RegressionModel, point: Vector, step: Vector) -> Vector:
    """Follows the step to its end, to the first bound, or as far as one step may go."""
    bounds = [model.bounds[i] for i in model.nonlinear]
    share: Any = 1.0
    for u, change, bound in zip(point, step, bounds, strict=True):
        low, high = bound.box
        room = jnp.where(change > 0, high - u, u - low) * (1 + 1e-9)  # a little over, to land on the bound
        longest = _LOG_STEP if bound.logarithmic else (high - low) / 2
        share = jnp.minimum(share, jnp.where(room > 0, jnp.minimum(room, longest) / jnp.abs(change), 1.0))
    return [jnp.clip(u + share * change, *b.box) for u, change, b in zip(point, step, bounds, strict=True)]


def _judge(
    model: RegressionModel, packed: Array, local: QuadraticModel, going: Array
) -> tuple[Array, Array, Array]:
    """Moves the going lanes to their trial if its `local` model is better. Also gives those, and the new damping."""
    old = Descent.unpacked(model, packed)
    fresh = old.expected == jnp.inf
    better = going & (fresh | (local.sse < old.local.sse))
    ratio = (old.local.sse - local.sse) / old.expected
    eased = old.damping * jnp.where(ratio > 0.75, 0.1, jnp.where(ratio > 0.3, 0.5, 2.0))
    raised = jnp.maximum(old.damping * 8, jnp.minimum(jnp.sqrt(old.damping) / 10, 1e-2))
    damping = jnp.where(going & ~fresh, jnp.maximum(jnp.where(better, eased, raised), UNDAMPED), old.damping)
    moved = materialize(pack(old._replace(point=old.trial, local=local)))
    return materialize(jnp.where(better[None], moved, packed)), better, damping


def minimise(
    model: RegressionModel,
    shape: TileShape,
    tile: Tile,
    objective: Objective,
    start: Float[Array, "field lane"],
    evaluations: Array,
    tolerance: Array,
) -> Float[Array, "field lane"]:
    """Goes on with the pending lanes of a packed `Descent`, for at most this many evaluations."""

    def iterate(i: Array, packed: Array) -> Array:
        old = Descent.unpacked(model, packed)
        local = linearise(model, shape, tile, objective, list(old.trial), old.local.linear)
        going = (i < evaluations) & (old.state == PENDING)
        packed, better, damping = _judge(model, packed, local, going)
        new = Descent.unpacked(model, packed)
        point, local = new.point, new.local
        wide_point, wide_local = jax.tree.map(lambda v: v[None], (point, local))
        both = direction(model, wide_point, wide_local, pack([damping, UNDAMPED]))
        both = in_one_loop(both) if 0 < len(both) <= 2 else both
        step, undamped = [v[0] for v in both], [v[1] for v in both]
        trial = move(model, point, step)
        # After a failed trial the undamped model is not to be trusted, and the damped step decides.
        decisive = [jnp.where(better, a, b) for a, b in zip(undamped, step, strict=True)]
        possible = linalg.gain(local.hessian, local.descent, decisive)
        state = (
            jnp.where(linalg.total(row[-1] for row in local.hessian) == 0, LEVEL, CONVERGED)
            if point
            else CONVERGED
        )
        state = jnp.where(possible > tolerance * local.sse + SCORE_ROUNDING * tile.squares, PENDING, state)
        state = jnp.where(going, jnp.where(local.sse < jnp.inf, state, ABSENT), new.state)
        expected = linalg.gain(
            local.hessian, local.descent, [a - b for a, b in zip(trial, point, strict=True)]
        )
        trial, expected, state = in_one_loop((trial, expected, state))
        return pack(new._replace(trial=trial, expected=expected, damping=damping, state=state))

    return shape.repeat(lambda i, packed: (i < evaluations) & (packed[-1] == PENDING).any(), iterate, start)
