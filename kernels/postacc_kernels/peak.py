"""The highest point of a smooth function that is known on a regular grid, for many lanes at once."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import keep

STENCIL = 8
_CENTRE = (STENCIL - 1) / 2
# Turns the values at the stencil's nodes into the coefficients of their polynomial about its centre.
_TO_POWERS = np.linalg.inv(np.vander(np.arange(STENCIL) - _CENTRE, increasing=True))
MAX_NODES = _TAG = 255

Nodes = Float[Array, "row node lane"]
Lanes = Float[Array, "row 1 lane"]


def two_highest(values: Nodes) -> tuple[Int[Array, "row 1 lane"], Int[Array, "row 1 lane"], Lanes]:
    """The nodes of the two most promising local maxima, and the most that the second could reach.

    A parabola peaks at most an eighth of its second difference above its best node; twice that is allowed.
    Node numbers ride in the lowest bits, so that all this is one loop over the lanes with one output.
    """
    count = values.shape[1]
    nodes = [jax.lax.slice_in_dim(values, i, i + 1, axis=1) for i in range(count)]
    best, second = (jnp.full_like(nodes[0], -1e300) for _ in range(2))
    beside = zip([nodes[1], *nodes[:-1]], nodes, [*nodes[1:], nodes[-2]], strict=True)
    for i, (left, middle, right) in enumerate(beside):
        reach = _tagged_reach(left, middle, right, np.int64(i))
        higher = jax.lax.gt(reach, best)
        best, lower = jax.lax.select(higher, reach, best), jax.lax.select(higher, best, reach)
        second = jax.lax.select(jax.lax.gt(lower, second), lower, second)
    both = keep(second.view(jnp.int64) & ~(_TAG << 8) | (best.view(jnp.int64) & _TAG) << 8)
    tags = both.astype(jnp.int32)
    return keep(jnp.minimum(tags >> 8 & _TAG, count - 1)), tags & _TAG, both.view(float)


@partial(jax.jit, inline=True)  # traced once
def _tagged_reach(left: Lanes, middle: Lanes, right: Lanes, node: Array) -> Lanes:
    reach = jnp.where((middle >= left) & (middle >= right), 1.5 * middle - 0.25 * (left + right), -1e300)
    return (reach.view(jnp.int64) & ~_TAG | node).view(float)


class Window(NamedTuple):
    """The stencil around each lane's best node."""

    start: Int[Array, "row 1 lane"]
    places: Int[Array, "row stencil lane"]  # into a flattened array of nodes

    @classmethod
    def around(cls, best: Int[Array, "row 1 lane"], nodes: int) -> "Window":
        start = jnp.clip(best - STENCIL // 2, 0, nodes - STENCIL)
        lanes = best.shape[2]
        row, lane = (jax.lax.broadcasted_iota(best.dtype, best.shape, i) for i in (0, 2))
        corner = keep(((row * nodes + start) * lanes + lane).astype(jnp.uint32))
        return cls(start, corner + lanes * np.arange(STENCIL, dtype=np.uint32)[None, :, None])

    def take(self, values: Nodes) -> Nodes:
        return values.ravel().at[self.places].get(mode="promise_in_bounds")


def _dot(weights: Nodes | np.ndarray, values: Nodes) -> Lanes:
    # Unrolled, so that it fuses into one loop over the lanes.
    total = weights[:, :1] * values[:, :1]
    for i in range(1, STENCIL):
        total += weights[:, i : i + 1] * values[:, i : i + 1]
    return jnp.asarray(total)


class Peak(NamedTuple):
    position: Lanes  # in nodes from the grid's start
    curvature: Lanes  # the second derivative there
    last_step: Lanes  # of Newton's method
    weights: Nodes  # interpolate a window's values at the position
    spread: Lanes  # turns a window's highest difference into an estimate of the interpolation's error

    def value(self, values: Nodes) -> Lanes:
        return _dot(self.weights, values)

    def error(self, values: Nodes) -> Lanes:
        return self.spread * jnp.abs(_dot(_TO_POWERS[-1][None, :, None], values))


def climb(values: Nodes, window: Window, best: Int[Array, "row 1 lane"], end: float) -> Peak:
    """Newton's method on the window's polynomial, within a node of `best` and between 0 and `end`."""
    powers = keep(jnp.asarray(sum(_TO_POWERS[None, :, i, None] * values[:, i, None] for i in range(STENCIL))))
    origin, node = window.start.astype(float) + _CENTRE, best.astype(float)
    low, high = jnp.maximum(node - 1, 0) - origin, jnp.minimum(node + 1, end) - origin
    u, low, high = keep((jnp.minimum(node - origin, high), low, high))
    for _ in range(3):
        slope = curvature = jnp.zeros_like(u)
        for i in range(STENCIL - 1, 0, -1):
            curvature = curvature * u + slope
            slope = slope * u + i * powers[:, i, None]
        before = u
        u = keep(jnp.clip(u + slope / jnp.maximum(-curvature, 1e-300), low, high))
    weights = jnp.zeros_like(values)
    for row in _TO_POWERS[::-1]:
        weights = weights * u + row[None, :, None]
    # The error is the product of the distances to the nodes, taken no smaller than at the centre, times
    # the next coefficient. Differences shrink about fourfold with each order, which gives that coefficient.
    halves = np.arange(STENCIL // 2) + 0.5
    distances = math.prod(u * u - half * half for half in halves)
    spread = jnp.maximum(jnp.abs(distances), np.prod(halves**2)) / (4 * STENCIL)
    return Peak(u + origin, curvature, u - before, keep(weights), spread)
