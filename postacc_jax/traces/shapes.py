"""What a family's formula says of some trends. It takes NumPy's arrays, or JAX's inside a compiled function."""

import math
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from postacc_jax.curves import Kind
from postacc_jax.solvers import Family
from postacc_jax.traces.axes import elementwise
from postacc_kernels.backend import AnyArray, materialize, namespace
from postacc_kernels.powers import log

_AHEAD = (0, 1, 2, 4, 8, 16, math.inf)  # doublings, where a trend and its successor are compared


@elementwise("family")
def _scores(family: Family, target: Array, arrays: list[Array]) -> Array:
    size, *params = arrays
    log_size = jnp.where(size > 0, log(size), jnp.nan)
    return family.mirror(family.rising(size, log_size, jnp.asarray(target), params), target)


def scores_at(family: Family, kind: Kind, params: list[AnyArray], size: ArrayLike) -> Float[AnyArray, "..."]:
    """Trends with these parameters at these sizes, all broadcast together."""
    xp = namespace(params[0])
    size = xp.asarray(size, float)
    shape = np.broadcast_shapes(size.shape, *(p.shape for p in params))
    # Many sizes for each trend are worth a program of their own, which needs no copies of the parameters.
    in_rows = (
        all(p.shape[-1:] == (1,) for p in params) and shape[-1] in (8, 64) and math.prod(shape) > 1 << 16
    )
    row = shape[-1:] if in_rows else ()
    arrays = [xp.broadcast_to(size, shape).reshape(-1, *row)]
    arrays += [
        xp.broadcast_to(p, (*shape[:-1], 1) if row else shape).reshape(-1, *(1,) * len(row)) for p in params
    ]
    return _scores(family, kind.target, arrays).reshape(shape)


class Pairs(NamedTuple):
    """Trends and their successors."""

    size: AnyArray
    first_size: AnyArray
    reach: AnyArray  # in doublings, as in `recent`
    params: list[AnyArray]
    next_params: list[AnyArray]


class Shape(NamedTuple):
    """Of each trend, in the rising curve's units."""

    point: AnyArray
    value: AnyArray
    start: AnyArray  # the value at the first size
    mean_change: AnyArray  # the counterpart of the observations'
    gap: AnyArray  # from the asymptote up to the bound; from the value, without an asymptote
    within: AnyArray  # the bound
    descends: AnyArray  # the successor lies at or below it


@elementwise("family", "kind")
def shape_of(family: Family, kind: Kind, trends: Pairs) -> Shape:
    size, first, reach, now, then = trends
    target, (log_size, log_first) = jnp.asarray(kind.target), materialize((log(size), log(first)))

    def at(doublings: AnyArray, params: list[Array] = now) -> Array:
        factor = np.exp2(doublings) if isinstance(doublings, float | np.ndarray) else jnp.exp2(doublings)
        return family.rising(size * factor, log_size + doublings * math.log(2), target, params)

    value, start = materialize((at(0.0), family.rising(first, log_first, target, now)))
    point = jnp.broadcast_to(kind.point(value, value - start), value.shape)
    # One evaluation on a further axis, since each is traced and compiled.
    ahead = np.array(_AHEAD if family.model.limit else _AHEAD[:4], float)[:, None]
    excess = materialize(at(ahead, [p[None] for p in then]) - at(ahead, [p[None] for p in now]))
    descends = reduce(jnp.logical_and, [row <= 1e-6 * point for row in excess])
    gap = target - (at(math.inf) if family.model.limit else value)
    return Shape(
        point=point,
        value=value,
        start=start,
        mean_change=at(-0.25 * reach) - at(-1.25 * reach),
        gap=gap,
        within=(gap >= -0.001 * point) | (kind.top is None),
        descends=descends,
    )
