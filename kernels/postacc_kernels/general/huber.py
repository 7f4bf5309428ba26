"""The weights under which squared error has the gradient of Huber's loss: `min(1, threshold / |residual|)`.

The anchor stays quadratic. Without a given threshold, it is 1.345 times the noise that the median residual shows,
which has 95% efficiency under normal noise.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import materialize
from postacc_kernels.general.lanes import NODES, TileShape, add_up, read, write
from postacc_kernels.general.levenberg import SCORE_ROUNDING
from postacc_kernels.general.projection import limit
from postacc_kernels.general.solutions import CONVERGED, PENDING, Solution
from postacc_kernels.general.tables import Objective, Tile
from postacc_kernels.model import RegressionModel
from postacc_kernels.powers import simplified

_EFFICIENT = 1.345 / 0.6745
_COUNTED_ROWS = 16  # that one step of a count takes, at least
_INFINITE = np.float32(np.inf).view(np.int32)


class Residuals(NamedTuple):
    size: Float[Array, "point lane"]
    bits: Int[
        Array, "point lane"
    ]  # of the size in single precision. Positive floats are ordered like their bits

    @classmethod
    def empty(cls, shape: TileShape) -> "Residuals":
        bits = jnp.zeros((NODES * (shape.rows + _COUNTED_ROWS), shape.lanes), jnp.int32)
        return cls(size=jnp.zeros((NODES * shape.rows, shape.lanes)), bits=bits)


class Reweighted(NamedTuple):
    tile: Tile
    residuals: Residuals  # memory for the next tile
    threshold: Float[Array, " lane"]
    plain_sse: Float[Array, " lane"]  # of the reference
    weighted_sse: Float[Array, " lane"]
    mass: Float[Array, " lane"]  # the number of points

    def judge(self, model: RegressionModel, found: Solution, tolerance: Array, plain: Array) -> Solution:
        """A solution under these weights is pending while it is clearly better than the reference."""
        # A large additive constant cancels against the other terms, and leaves its rounding in each residual.
        constant = 0.0 if model.free_constant is None else found.linear[model.free_constant]
        noise = SCORE_ROUNDING * (self.tile.squares + self.mass * constant**2)
        gain = self.weighted_sse - found.sse - noise - jnp.sqrt(noise * found.sse)
        moved = (found.state >= CONVERGED) & (gain > tolerance * found.sse)
        return found._replace(
            sse=jnp.where(plain, self.plain_sse, found.sse),
            threshold=self.threshold,
            state=jnp.where(moved, PENDING, found.state),
        )


def _order_statistics(
    shape: TileShape, rows: Array, bits: Int[Array, "point lane"], ranks: Int[Array, "2 lane"]
) -> Float[Array, "2 lane"]:
    """The values with these ranks, from 0. Each bit, from the highest, is set if too few values lie below."""
    tall = shape._replace(height=min(max(shape.height, _COUNTED_ROWS), shape.rows))

    def settle(step: Array, known: Array) -> Array:
        trial = materialize(known | (1 << (30 - step)).astype(known.dtype))

        def count(first: Any, below: Array) -> Array:
            part = read(bits, NODES * first, NODES * tall.height)
            if tall.height > _COUNTED_ROWS:
                return below + (part[:, None] < trial[None]).sum(axis=0, dtype=below.dtype)
            return sum(((row < trial).astype(below.dtype) for row in jnp.split(part, len(part))), below)

        below = tall.over_rows(rows, count, jnp.zeros_like(known))
        return jnp.where((below <= ranks) & (trial < _INFINITE), trial, known)

    return lax.fori_loop(0, 31, settle, jnp.zeros_like(ranks)).view(jnp.float32).astype(float)


def reweigh(
    model: RegressionModel,
    shape: TileShape,
    tile: Tile,
    objective: Objective,
    reference: Solution,
    memory: Residuals,
    rescale: Array,
    delta: Array,
) -> Reweighted:
    """Weighs the points by the reference's residuals. The threshold is `delta`, a new one, or else the reference's."""
    params = materialize(reference.params(model, tile.first_x))
    height, zero, unit = NODES * shape.height, jnp.zeros(shape.lanes), jnp.sqrt(tile.squares) + 1e-100

    def measure(first: Any, state: tuple[Residuals, Array, Array]) -> tuple[Residuals, Array, Array]:
        residuals, seen, largest = state
        _, y, weight = points = tile.read(NODES * first, height)
        size = y - simplified(partial(points.values, model, objective.target, [p[None] for p in params]))
        size = materialize(jnp.where(weight > 0, jnp.abs(size), jnp.inf))
        bits = materialize((size / unit[None]).astype(jnp.float32).view(jnp.int32))
        residuals = Residuals._make(
            write(old, NODES * first, new) for old, new in zip(residuals, (size, bits), strict=True)
        )
        return (
            residuals,
            seen + add_up(jnp.where(weight > 0, 1.0, 0.0)),
            jnp.maximum(largest, jnp.abs(y).max(axis=0)),
        )

    residuals, seen, largest = shape.over_rows(
        tile.rows, measure, (memory, zero, zero + jnp.abs(objective.target))
    )
    beyond = jnp.full((NODES * _COUNTED_ROWS, shape.lanes), _INFINITE)
    residuals = residuals._replace(bits=write(residuals.bits, NODES * tile.rows, beyond))

    def estimate() -> Array:
        # The median leaves out as many residuals as a fit can make 0, less one.
        middle = (seen.astype(jnp.int32)[None] + len(params) - np.array([[2], [1]], np.int32)) >> 1
        median = add_up(_order_statistics(shape, tile.rows, residuals.bits, middle)) / 2 * unit
        return jnp.maximum(_EFFICIENT * median, 1e-9 * largest + 1e-100)

    threshold = lax.cond(rescale, estimate, lambda: jnp.where(delta > 0, delta, reference.threshold))

    def weigh(first: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        points, plain, weighted = state
        residual, old = (
            read(residuals.size, NODES * first, height),
            tile._replace(points=points).read(NODES * first, height),
        )
        weight = old.weight
        squares = jnp.where(weight > 0, residual * residual, 0.0)
        new = materialize(jnp.where(residual > threshold[None], weight * threshold[None] / residual, weight))
        points = write(points, NODES * first, materialize(jnp.stack(old._replace(weight=new))), axis=1)
        return points, plain + add_up(weight * squares), weighted + add_up(new * squares)

    anchored = objective.anchor * (objective.target - limit(model, objective.target, params)) ** 2
    points, plain, weighted = shape.over_rows(tile.rows, weigh, (tile.points, anchored, anchored))
    return Reweighted(
        tile=tile._replace(points=points),
        residuals=residuals,
        threshold=threshold,
        plain_sse=plain,
        weighted_sse=weighted,
        mass=seen,
    )
