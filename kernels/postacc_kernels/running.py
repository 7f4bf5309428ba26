"""Running quantities along the rows of a block. Each column, or lane, holds series laid end to end."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Shaped

from postacc_kernels.backend import AnyArray, compiled, materialize

T = TypeVar("T")
Carry = TypeVar("Carry")


class Points(NamedTuple):
    x: Float[AnyArray, "row lane"]
    y: Float[AnyArray, "row lane"]
    weight: Float[AnyArray, "row lane"]
    first: Bool[AnyArray, "row lane"]  # a new series starts here


def accumulate(
    carried: Float[Array, "1 ..."], factor: Float[Array, "row ..."], term: Float[Array, "row ..."]
) -> Float[Array, "row ..."]:
    """`v[i] = factor[i] * v[i - 1] + term[i]`. A factor of 0 forgets the past, even an infinite one."""

    def chain(past: Array, factor: Array, term: Array) -> Array:
        return jnp.where(factor == 0, 0.0, factor * past) + term

    if len(term) > 1:
        factor, term = lax.associative_scan(lambda a, b: (a[0] * b[0], chain(a[1], *b)), (factor, term))
    return chain(carried, factor, term)


def running_sum(carried: Float[Array, "1 ..."], term: Float[Array, "row ..."]) -> Float[Array, "row ..."]:
    return carried + (term if len(term) == 1 else jnp.cumsum(term, axis=0))


def accumulate_series(
    combine: Callable[[Array, Array], Array],
    values: Shaped[Array, " flat"],
    level: Int[Array, " flat"],
    longest: Int[Array, ""],
) -> Shaped[Array, " flat"]:
    """The running sum, maximum or minimum within each of many series that lie end to end. Levels count from 1.

    It is Hillis and Steele's scan with a radix of 8: a few passes, no atomic operation, and one small loop to compile.
    """
    place = jnp.arange(len(values), dtype=level.dtype)

    def widen(carried: tuple[Array, Array]) -> tuple[Array, Array]:
        covered, partial = carried
        total = partial
        for back in (covered * i for i in range(1, 8)):
            earlier = partial.at[jnp.maximum(place - back, 0)].get(mode="promise_in_bounds")
            total = jnp.where(level > back, combine(earlier, total), total)
        return covered * 8, total

    return lax.while_loop(lambda carried: carried[0] < longest, widen, (jnp.ones_like(longest), values))[1]


def forward_fill(
    carried: Float[Array, "1 ..."], take: Bool[Array, "row ..."], values: Float[Array, "row ..."]
) -> Float[Array, "row ..."]:
    """The value of the latest row where `take` is set."""
    return accumulate(carried, jnp.where(take, 0.0, 1.0), jnp.where(take, values, 0.0))


def previous(carried: Float[Array, "1 ..."], values: Float[Array, "row ..."]) -> Float[Array, "row ..."]:
    """`values[i - 1]`, with `carried` before the first row."""
    return carried if len(values) == 1 else jnp.concatenate([carried, values[:-1]])


def running_mean(
    carried: Float[Array, "1 ..."], first: Array, old: Array, new: Array, values: Float[Array, "row ..."]
) -> tuple[Float[Array, "row ..."], Float[Array, "row ..."]]:
    """`mean[i] = old[i] * mean[i - 1] + new[i] * values[i]` with `old + new = 1`, and `values[i] - mean[i - 1]`."""
    if len(values) > 1:
        mean = accumulate(carried, old, new * values)
        return mean, jnp.where(first, 0.0, values - previous(carried, mean))
    # One pass less through memory, and an update in place.
    step = materialize(values - jnp.where(first, 0.0, carried))
    return jnp.where(first, step, carried + new * step), step


def take_rows(arrays: T, first: Array, count: int, axis: int = 0) -> T:
    return jax.tree.map(
        lambda v: lax.dynamic_slice_in_dim(v, first, count, axis, allow_negative_indices=False), arrays
    )


def put_rows(arrays: T, rows: T, first: Array) -> T:
    def put(kept: Array, new: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(kept, new, first, 0, allow_negative_indices=False)

    return jax.tree.map(put, arrays, rows)


def scan_rows(
    step: Callable[[Carry, Any], tuple[Carry, Any]],
    stride: int,
    state: Carry,
    out: Any,
    inputs: Any,
    rows: int,
    axis: int = 0,
) -> tuple[Carry, Any]:
    """Feeds the first `rows` of the inputs to `step`, `stride` at a time, and writes its results to `out`.

    `step` returns the state after each of its rows.
    """

    def body(turn: Array, carried: tuple[Carry, Any]) -> tuple[Carry, Any]:
        state, out = carried
        states, results = step(state, take_rows(inputs, turn * stride, stride, axis))
        return jax.tree.map(lambda v: v[-1:], states), put_rows(out, results, turn * stride)

    return lax.fori_loop(0, -(-rows // stride), body, (state, out))


@compiled("step", "stride", donate=("out",))
def scan_block(
    step: Callable[..., tuple[Carry, Any]],
    stride: int,
    state: Carry,
    out: Any,
    points: Points,
    rows: int,
    *args: Any,
) -> tuple[Carry, Any]:
    """`scan_rows` on points that are given as (lane, row)."""

    def feed(state: Carry, block: Points) -> tuple[Carry, Any]:
        x, y, weight, first = materialize(jax.tree.map(jnp.transpose, block))
        return step(state, Points(x, y, jnp.ones_like(x) if weight is None else weight, first), *args)

    return scan_rows(feed, stride, state, out, points, rows, 1)
