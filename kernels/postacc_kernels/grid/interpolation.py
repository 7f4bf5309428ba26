"""The maximum of a smooth function that is known on a regular grid, for many lanes at once.

The best node and its neighbours, the stencil, define an interpolating polynomial p. Three steps of Newton's method,
`u <- u - p'(u) / p''(u)`, find its maximum. Other functions on the same grid are interpolated there by Lagrange's
weights.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import materialize

STENCIL = 8
MAX_NODES = _TAG = 255

Nodes = Float[Array, "row node lane"]
Lanes = Float[Array, "row 1 lane"]


def two_best_maxima(values: Nodes) -> tuple[Int[Array, "row 1 lane"], Int[Array, "row 1 lane"], Lanes]:
    """The nodes of the two most promising local maxima, and the most that the second could reach.

    A parabola peaks at most an eighth of its second difference above its best node; twice that is allowed.
    Node numbers ride in the lowest bits, so that all this is one loop over the lanes with one output.
    """
    count = values.shape[1]
    nodes = [jax.lax.slice_in_dim(values, i, i + 1, axis=1) for i in range(count)]
    best, second = (jnp.full_like(nodes[0], -1e300) for _ in range(2))
    beside = zip([nodes[1], *nodes[:-1]], nodes, [*nodes[1:], nodes[-2]], strict=True)
    for i, (left, middle, right) in enumerate(beside):
        height = _tagged_height(left, middle, right, np.int64(i))
        higher = jax.lax.gt(height, best)
        best, lower = jax.lax.select(higher, height, best), jax.lax.select(higher, best, height)
        second = jax.lax.select(jax.lax.gt(lower, second), lower, second)
    both = materialize(second.view(jnp.int64) & ~(_TAG << 8) | (best.view(jnp.int64) & _TAG) << 8)
    tags = both.astype(jnp.int32)
    return materialize(jnp.minimum(tags >> 8 & _TAG, count - 1)), tags & _TAG, both.view(float)


@partial(jax.jit, inline=True)  # traced once
def _tagged_height(left: Lanes, middle: Lanes, right: Lanes, node: Array) -> Lanes:
    """The most that a local maximum at `middle` could reach, with `node` in its lowest bits."""
    height = jnp.where((middle >= left) & (middle >= right), 1.5 * middle - 0.25 * (left + right), -1e300)
    return (height.view(jnp.int64) & ~_TAG | node).view(float)


class Window(NamedTuple):
    """The stencil around each lane's best node."""

    start: Int[Array, "row 1 lane"]
    places: Int[Array, "row stencil lane"]  # into a flattened array of nodes

    @classmethod
    def around(cls, best: Int[Array, "row 1 lane"], nodes: int) -> "Window":
        start = jnp.clip(best - STENCIL // 2, 0, nodes - STENCIL)
        lanes = best.shape[2]
        row, lane = (jax.lax.broadcasted_iota(best.dtype, best.shape, i) for i in (0, 2))
        corner = materialize(((row * nodes + start) * lanes + lane).astype(jnp.uint32))
        return cls(start, corner + lanes * np.arange(STENCIL, dtype=np.uint32)[None, :, None])

    @property
    def centre(self) -> Lanes:
        return self.start.astype(float) + (STENCIL - 1) / 2

    def take(self, values: Nodes) -> Nodes:
        return values.ravel().at[self.places].get(mode="promise_in_bounds")


def dot(weights: Nodes | np.ndarray, values: Nodes) -> Lanes:
    # Unrolled, so that it fuses into one loop over the lanes.
    terms = (
        weights[:, i : i + 1] * lax.slice_in_dim(values, i, i + 1, axis=1) for i in range(values.shape[1])
    )
    return reduce(lax.add, terms)


class Stencil:
    """Polynomials through values at a few places. A place counts nodes from the stencil's middle."""

    def __init__(self, places: Float[np.ndarray, " node"]) -> None:
        self.places = places
        self.to_powers = np.linalg.inv(np.vander(places, increasing=True))

    def weights(self, place: Lanes) -> Nodes:
        """Lagrange's weights: the polynomial at `place` is `dot(weights, values)`."""
        return reduce(lambda total, row: total * place + row, self.to_powers[::-1, None, :, None], 0 * place)

    def error(self, values: Nodes, place: Lanes, skip: int = 0) -> Lanes:
        """Estimates the interpolation's error, `abs(next coefficient * prod(place - nodes))`.

        The product is taken no smaller than between the middle two nodes. Differences shrink about fourfold with
        each order, which gives the next coefficient from the last, or from the one `skip` orders before it.
        """
        size = len(self.places)
        least = abs(np.prod(self.places - self.places[size // 2 - 1 : size // 2 + 1].mean()))
        spread = jnp.maximum(jnp.abs(math.prod(place - node for node in self.places)), least)
        shrinkage = math.prod(4 * (size - i) for i in range(skip + 1))
        return spread / shrinkage * jnp.abs(dot(self.to_powers[-1 - skip][None, :, None], values))

    def maximize(self, values: Nodes, start: Lanes, low: Lanes, high: Lanes) -> "Maximum":
        """Newton's method on the polynomial through `values`, from `start` and between `low` and `high`."""
        size = len(self.places)
        powers = materialize(dot(self.to_powers[None, :, :, None].swapaxes(1, 2), values[:, :, None])[:, 0])
        u = start
        for turn in range(3):
            slope = curvature = jnp.zeros_like(u)
            for i in range(size - 1, 0, -1):
                curvature = curvature * u + slope
                slope = slope * u + i * lax.slice_in_dim(powers, i, i + 1, axis=1)
            before = u
            u = jnp.clip(u + slope / jnp.maximum(-curvature, 1e-300), low, high)
            u = materialize(u) if turn else u
        return Maximum(self, u, curvature, u - before, materialize(self.weights(u)))


class Maximum(NamedTuple):
    """Where a polynomial peaks. It interpolates other values on the same stencil there."""

    stencil: Stencil
    place: Lanes
    curvature: Lanes  # the second derivative there
    last_step: Lanes  # of Newton's method
    weights: Nodes

    def value(self, values: Nodes) -> Lanes:
        return dot(self.weights, values)

    def error(self, values: Nodes, skip: int = 0) -> Lanes:
        return self.stencil.error(values, self.place, skip)


EVEN = Stencil(np.arange(STENCIL) - (STENCIL - 1) / 2)  # of a window
