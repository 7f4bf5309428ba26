"""Loops and memory for problems that are worked on side by side, with the lanes on the last axis."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from postacc_kernels.backend import materialize

T = TypeVar("T")
NODES = 4  # points in a row
_SUMS_IN_A_LOOP = 21
_UNROLLED = 24


class TileShape(NamedTuple):
    """The problems that are worked on at a time. Each shape is compiled."""

    lanes: int
    rows: int  # of the longest problem, at most
    height: int  # rows that one step of a loop takes
    unchecked_steps: int

    def over_rows(self, rows: Any, step: Callable[[Any, T], T], state: T) -> T:
        """`step(first row, state)`, until the first `rows` have been taken."""
        if self.height == self.rows:
            return step(0, state)
        return _strided(rows, self.height, step, state)

    def over_tiles(self, jobs: Any, step: Callable[[Any, T], T], state: T) -> T:
        """`step(first job, state)`, until this many have been taken."""
        return _strided(jobs, self.lanes, step, state)

    def repeat(self, going: Callable[[Array, T], Any], step: Callable[[Array, T], T], state: T) -> T:
        """`step(i, state)` while `going(i, state)`. Steps past that point must change nothing."""

        def several(carried: tuple[Array, T]) -> tuple[Array, T]:
            i, state = carried
            if self.unchecked_steps == 1:
                return i + 1, step(i, state)
            state = lax.fori_loop(0, self.unchecked_steps, lambda j, s: step(i + j, s), state)
            return i + self.unchecked_steps, state

        return lax.while_loop(lambda carried: going(*carried), several, (jnp.zeros((), int), state))[1]

    def jobs(self, queue: Int[Array, " job"], count: Any, first: Array) -> tuple[Array, Bool[Array, " lane"]]:
        """A tile's part of the first `count` jobs, and which lanes have one. The others repeat the last."""
        place = first + jnp.arange(self.lanes)
        return materialize((take(queue, jnp.minimum(place, count - 1)), place < count))


def _strided(stop: Any, stride: int, step: Callable[[Any, T], T], state: T) -> T:
    def advance(carried: tuple[Array, T]) -> tuple[Array, T]:
        return carried[0] + stride, step(*carried)

    return lax.while_loop(lambda carried: carried[0] < stop, advance, (jnp.zeros_like(stop), state))[1]


def take(values: Any, index: Any) -> Array:
    """`values[index]`, for indices that are known to be in range."""
    numbers = lax.GatherDimensionNumbers(tuple(range(index.ndim, index.ndim + values.ndim - 1)), (0,), (0,))
    index = lax.expand_dims(index, [index.ndim])
    return lax.gather(values, index, numbers, (1, *values.shape[1:]), mode="promise_in_bounds")


def read(values: Array, first: Any, count: int, axis: int = 0) -> Array:
    """`values[first : first + count]`, as a copy: a loop that finds its own way into an array is not vectorised."""
    return materialize(lax.dynamic_slice_in_dim(values, first, count, axis, allow_negative_indices=False))


def write(values: Array, first: Any, part: Array, axis: int = 0) -> Array:
    return lax.dynamic_update_slice_in_dim(values, part, first, axis, allow_negative_indices=False)


def pack(fields: Any) -> Float[Array, "field lane"]:
    """The leaves of a tree as one array. A loop copies each array that it carries, at a fixed cost for each."""
    return jnp.stack(jnp.broadcast_arrays(*jax.tree.leaves(fields)), dtype=float)


def unpack(packed: Float[Array, "field lane"], like: Any) -> Any:
    return jax.tree.unflatten(jax.tree.structure(like), jnp.unstack(packed))


def add_up_each(arrays: Sequence[Float[Array, "point lane"]]) -> Float[Array, "array lane"]:
    """Their sums over the points. Several share a loop, and so their common work, but too many are not vectorised."""
    loops, sums = -(-len(arrays) // _SUMS_IN_A_LOOP), []
    for i in range(loops):
        part = list(arrays[i * len(arrays) // loops : (i + 1) * len(arrays) // loops])
        sums += lax.reduce(part, [0.0] * len(part), lambda a, b: list(map(lax.add, a, b)), [0])
    return materialize(jnp.stack(materialize(sums)))


def add_up(*factors: Any, axis: int = 0) -> Array:
    """The sum of a product over a short axis. Unrolled it is one vector loop, which a reduction is not."""
    if factors[0].shape[axis] > _UNROLLED:
        return reduce(mul, factors).sum(axis=axis)
    return reduce(
        add, (reduce(mul, parts) for parts in zip(*(jnp.unstack(v, axis=axis) for v in factors), strict=True))
    )
