"""Powers and logarithms in the forms that XLA turns into vector loops.

On a CPU, its float64 `pow` is a scalar library call of 14 ns and its `exp` a vector loop of 1.5 ns.
With the logarithm of the first argument at hand, `(x / d) ** b` then costs one `exp` for each point.

`call_with_log` and `simplified` interpret a jaxpr, which is not JAX's stable interface. They rely on
`jax.extend.core.Literal`, on `Primitive.bind` with `get_bind_params`, and on `x ** b`, `jnp.log`, `*` and `/` being
traced to primitives named pow, log, mul and div. Under other names the values would stay right, and the speed would go.
tests/test_jax_internals.py checks all this.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal
from jaxtyping import Array, Float

from postacc_kernels.backend import materialize

T = TypeVar("T")


def log(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The logarithm of positive, normal numbers, in a vector loop. XLA's is a scalar call, and three times slower."""
    # x = m * 2**e with m within a factor of sqrt(2) of 1, and log(m) = 2 * atanh((m - 1) / (m + 1)).
    bits = x.view(jnp.int64)
    upper = (bits - np.sqrt(0.5).view(np.int64) + (1023 << 52)) & (2047 << 52)
    m = (bits - upper + (1023 << 52)).view(float)
    e = (jax.lax.shift_right_logical(upper, 52) | np.float64(2**52).view(np.int64)).view(float) - (
        2**52 + 1023
    )
    z = (m - 1) / (m + 1)
    return e * math.log(2) + z * reduce(lambda total, n: total * (z * z) + 2 / n, range(19, 0, -2), 0.0)


@jax.jit  # traced once
def _any_log(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """`jnp.log`, through `log` for the numbers that it takes."""
    other = jnp.where(x == 0, -jnp.inf, jnp.where(x > 0, x, jnp.nan))
    return jnp.where((x > 0) & (x < jnp.inf), log(x), other)


def whole_powers(values: Float[Array, "row 1 lane"], exponents: np.ndarray) -> Float[Array, "row power lane"]:
    """`values ** exponents` for whole exponents, by squaring, in one loop."""
    bits = range(int(exponents.max()).bit_length())
    factors = (jnp.where(exponents[None, :, None] >> i & 1 == 1, values ** (1 << i), 1.0) for i in bits)
    return reduce(jnp.multiply, factors)


def _apply(step: Any, operands: list[Any]) -> list[Any]:
    result = step.primitive.bind(*operands, **step.primitive.get_bind_params(step.params))
    return result if step.primitive.multiple_results else [result]


def call_with_log(
    fn: Callable[..., Array], x: Float[Array, "..."], log_x: Float[Array, "..."], *args: Array
) -> Float[Array, "..."]:
    """`fn(x, *args)` for positive `x`, with its powers rewritten as exponentials."""
    traced = jax.make_jaxpr(fn)(x, *args)
    program = traced.jaxpr
    values: dict[Any, Any] = dict(zip(program.constvars, traced.consts, strict=True))
    values.update(zip(program.invars, (x, *args), strict=True))
    # Products and quotients with a positive factor. Their logarithm is NaN exactly where the sum's is.
    factors: dict[Any, Any] = {}
    logs: dict[Any, Array] = {program.invars[0]: log_x}

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    def known(atom: Any) -> bool:
        return not isinstance(atom, Literal) and atom in logs

    def log(atom: Any) -> Array:
        if known(atom):
            return logs[atom]
        if isinstance(atom, Literal) or atom not in factors:
            return jnp.log(read(atom))
        left, right = map(log, factors[atom].invars)
        return left + right if factors[atom].primitive.name == "mul" else left - right

    for step in program.eqns:
        name, operands = step.primitive.name, step.invars
        if name == "log":
            results = [log(operands[0])]
        elif name == "pow" and not isinstance(operands[1], Literal):  # a fixed power may have a negative base
            results = [jnp.exp(read(operands[1]) * log(operands[0]))]
        else:
            results = _apply(step, list(map(read, operands)))
            if name in ("mul", "div") and any(map(known, operands)):
                factors[step.outvars[0]] = step
        values.update(zip(step.outvars, results, strict=True))
    return read(program.outvars[0])


def simplified(fn: Callable[[], T]) -> T:
    """`fn()`, with each distinct operation done once, and with logarithms in vector loops. It has no derivative.

    Each derivative of a function repeats the function. XLA would merge the copies, but not once it has moved their
    operands out of a loop.
    """
    traced, shapes = jax.make_jaxpr(fn, return_shape=True)()
    program = traced.jaxpr
    needed, steps = {v for v in program.outvars if not isinstance(v, Literal)}, []
    for step in reversed(program.eqns):
        if needed.intersection(step.outvars):
            needed.update(v for v in step.invars if not isinstance(v, Literal))
            steps.append(step)
    values: dict[Any, Any] = dict(zip(program.constvars, traced.consts, strict=True))
    done: dict[Any, list[Any]] = {}

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for step in reversed(steps):
        operands = tuple(
            (v.aval, repr(v.val)) if isinstance(v, Literal) else id(values[v]) for v in step.invars
        )
        key = (step.primitive, operands, *step.params.items())
        if key not in done:
            result = step.outvars[0].aval
            if step.primitive.name == "log" and result.dtype == np.float64:
                done[key] = [_any_log(read(step.invars[0]))]
                if result.ndim > 1 and result.shape[-2] > 1:  # a loop that is too long is not vectorised
                    done[key] = materialize(done[key])
            else:
                done[key] = _apply(step, list(map(read, step.invars)))
        values.update(zip(step.outvars, done[key], strict=True))
    return jax.tree.unflatten(jax.tree.structure(shapes), list(map(read, program.outvars)))
