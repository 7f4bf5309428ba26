"""Variable projection: the squared error as a function of the nonlinear parameters alone.

On weighted points, a model is `f = f0(u) + B(u) @ linear`, where u are the nonlinear parameters' coordinates. The
linear parameters are solved exactly, within their bounds, by Gram-Schmidt on the columns of B. With the residual
`r = y - f`, and P the projection onto the columns whose parameters are off their bounds, Kaufman's Jacobian gives

    J = (I - P) df/du at fixed linear parameters,    sse = r . r,    descent = J' r,    hessian = J' J.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from postacc_kernels.backend import AnyArray, materialize
from postacc_kernels.general import linalg
from postacc_kernels.model import Params, RegressionModel

Column = Float[Array, "point lane"]
# A basis that the others explain to 9 digits is mostly rounding, and a fit to it would be a fit to noise.
_DEPENDENT = 1e-18


class Problems(NamedTuple):
    """Weighted points, along the first or the last axis. The last point stands at infinite x."""

    log_x: Float[AnyArray, "a b"]
    y: Float[AnyArray, "a b"]
    root_weight: Float[AnyArray, "a b"]
    first_x: Float[AnyArray, " problem"]


class QuadraticModel(NamedTuple):
    """The squared error near a point: `sse - 2 * descent . step + step . hessian . step`."""

    sse: Float[Array, " lane"]
    descent: linalg.Vector
    hessian: linalg.Matrix
    linear: linalg.Vector
    pinned: Bool[Array, " lane"]  # a linear parameter sits on a bound


def values(model: RegressionModel, log_x: Column, target: Array, params: Params) -> Column:
    """The model at the points, and its limit at the last."""
    params = [p[None] for p in params]
    limit = 0.0 if model.limit is None else model.limit(target, *params)
    last = (np.arange(len(log_x)) == len(log_x) - 1)[:, None]
    return jnp.where(last, limit, model.value(jnp.exp(log_x), log_x, target, params))


def derivative(fn: Callable[[list[Array]], Column], at: list[Array], i: int) -> Column:
    """Along one argument. The others get no tangent, so what does not depend on it costs nothing."""
    return jax.jvp(lambda v: fn([*at[:i], v, *at[i + 1 :]]), (at[i],), (jnp.ones_like(at[i]),))[1]


@partial(jax.jit, inline=True)  # traced once
def _products(left: Column, right: Column) -> Float[Array, "part lane"]:
    """Folds all points but the last onto a few rows. Unrolled, this is one loop; a reduction is two."""
    height = (len(left) - 1) // min(12, len(left) // 4)
    return jnp.asarray(
        sum(left[i : i + height] * right[i : i + height] for i in range(0, len(left) - 1, height))
    )


def dot(left: Column, right: Column) -> Float[Array, " lane"]:
    parts = materialize(_products(left, right))
    return materialize(
        left[-1] * right[-1] + (sum(parts[1:], parts[0]) if len(parts) <= 8 else parts.sum(axis=0))
    )


class _Orthogonal(NamedTuple):
    """Bases by modified Gram-Schmidt."""

    columns: list[Column]
    norms: list[Array]  # squared
    inverses: list[Array]  # of the norms, or 0 for a basis that is left out
    multiples: list[list[Array]]  # for each basis, of the columns before it

    def remove(self, column: Column) -> tuple[Column, list[Array]]:
        """The column without its parts along the bases, and those parts' multiples."""
        multiples = []
        for basis, inverse in zip(self.columns, self.inverses, strict=True):
            multiples.append(materialize(dot(basis, column) * inverse))
            column = materialize(column - multiples[-1][None] * basis)
        return column, multiples

    def extend(self, bases: list[Column], free: Sequence[Array | bool]) -> "_Orthogonal":
        if not bases:
            return self
        column, multiples = self.remove(bases[0])
        norm = dot(column, column)
        removed = linalg.inner([m * m for m in multiples], self.norms)
        inverse = jnp.where(free[0] & (norm > _DEPENDENT * removed), 1 / norm, 0.0)
        added: Any = zip(self, (column, norm, inverse, multiples), strict=True)
        return _Orthogonal._make([*old, new] for old, new in added).extend(bases[1:], free[1:])


def _solve_linear(
    model: RegressionModel, bases: _Orthogonal, right: Column
) -> tuple[list[Array], list[Array]]:
    """The best linear parameters within their bounds, and which are off them."""
    size, norms = len(bases.columns), bases.norms
    upper: list[list[Any]] = [
        [0.0] * i + [1.0] + [m[i] for m in bases.multiples[i + 1 :]] for i in range(size)
    ]
    best = bases.remove(right)[1]
    for i in reversed(range(size)):
        best[i] -= linalg.inner(upper[i][i + 1 :], best[i + 1 :])
    boxes = [model.bounds[i].ends for i in model.linear]
    sides = [list(filter(math.isfinite, box)) for box in boxes]

    def inside(linear: linalg.Vector) -> Array:
        return reduce(and_, [(low <= v) & (v <= high) for v, (low, high) in zip(linear, boxes, strict=True)])

    # The error is a quadratic about the unbounded optimum, so the bounded one lies on a face of the box.
    gram: Any = [
        [sum(n * r[i] * r[j] for n, r in zip(norms, upper, strict=True)) for j in range(i + 1)]
        for i in range(size)
    ]
    linear, cost = best, jnp.where(inside(best), -1.0, jnp.inf)
    for face in list(itertools.product(*([None, *ends] for ends in sides)))[1:]:
        moved = [jnp.zeros_like(v) if end is None else end - v for v, end in zip(best, face, strict=True)]
        answer = linalg.solve(gram, linalg.times(gram, moved), [end is None for end in face])
        moved = [m - a for m, a in zip(moved, answer, strict=True)]
        point = [
            v + m if end is None else jnp.full_like(v, end)
            for v, m, end in zip(best, moved, face, strict=True)
        ]
        rise = linalg.inner(norms, [linalg.inner(row, moved) ** 2 for row in upper])
        better = inside(point) & (rise < cost)
        linear = [jnp.where(better, new, old) for new, old in zip(point, linear, strict=True)]
        cost = jnp.where(better, rise, cost)
    linear = materialize(linear)
    return linear, [(low < v) & (v < high) for v, (low, high) in zip(linear, boxes, strict=True)]


def linearise(
    model: RegressionModel, problems: Problems, target: Array, coordinates: list[Array]
) -> QuadraticModel:
    """The Gauss-Newton model at the coordinates, for problems given as (point, lane)."""

    def weighted(unknowns: list[Array]) -> Column:
        nonlinear = model.decode(unknowns[: len(coordinates)], problems.first_x)
        params = model.join(nonlinear, unknowns[len(coordinates) :])
        return problems.root_weight * values(model, problems.log_x, target, params)

    origin = coordinates + [jnp.zeros_like(problems.first_x)] * len(model.linear)
    residual = problems.root_weight * problems.y - weighted(origin)
    bases = materialize([derivative(weighted, origin, i) for i in range(len(coordinates), len(origin))])
    orthogonal = _Orthogonal([], [], [], []).extend(bases, [True] * len(bases))
    linear, free = _solve_linear(model, orthogonal, materialize(residual)) if bases else ([], [])
    residual = materialize(residual - sum(v[None] * basis for v, basis in zip(linear, bases, strict=True)))
    # A parameter on its bound cannot absorb anything. That changes the columns after it, if there are any.
    same = min(sum(model.bounds[i].free for i in model.linear) + 1, len(bases))
    inverses = [jnp.where(f, inverse, 0.0) for f, inverse in zip(free, orthogonal.inverses, strict=True)]
    orthogonal = _Orthogonal._make(v[:same] for v in orthogonal._replace(inverses=inverses))
    orthogonal = orthogonal.extend(bases[same:], free[same:])
    jacobian = materialize([derivative(weighted, coordinates + linear, i) for i in range(len(coordinates))])
    jacobian = [orthogonal.remove(column)[0] for column in jacobian]
    hessian = [[dot(a, b) for b in jacobian[: i + 1]] for i, a in enumerate(jacobian)]
    pinned = ~reduce(and_, free, jnp.ones_like(problems.first_x, bool))
    return QuadraticModel(
        sse=dot(residual, residual),
        descent=[dot(a, residual) for a in jacobian],
        hessian=hessian,
        linear=linear,
        pinned=pinned,
    )
