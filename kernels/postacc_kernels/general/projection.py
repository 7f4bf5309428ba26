"""Variable projection: the squared error as a function of the nonlinear parameters alone.

On weighted points, a model is `f = f0(u) + B(u) @ linear`, where u are the nonlinear parameters' coordinates. The
linear parameters are solved exactly, within their bounds. With the residual `r = y - f`, and P the projection onto
the columns of B whose parameters are off their bounds, Kaufman's Jacobian gives

    J = (I - P) df/du at fixed linear parameters,    sse = r . r,    descent = J' r,    hessian = J' J.

All of this follows from the products of a few columns, which one pass over the points adds up: the bases, the
residual of a guess at the linear parameters, and the derivatives of f0 and of the bases. Products lose the digits
that columns share. So the guess is the last solution, whose residual is small, and under an additive constant every
column is measured from its value at the last observation, its *centre*.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from postacc_kernels.backend import in_one_loop, materialize
from postacc_kernels.general import linalg
from postacc_kernels.general.lanes import NODES, TileShape, add_up_each, unpack
from postacc_kernels.general.linalg import Matrix, Vector
from postacc_kernels.general.tables import Objective, Tile
from postacc_kernels.model import Params, RegressionModel
from postacc_kernels.powers import simplified

Function = Callable[[list[Array]], Array]
# A basis that is constant to 9 digits is mostly rounding, and a fit to it would be a fit to noise.
_CONSTANT = 1e-18
_ROUNDING = 1e-15  # of a product of columns, relative to their norms


class QuadraticModel(NamedTuple):
    """The squared error near a point: `sse - 2 * descent . step + step . hessian . step`."""

    sse: Float[Array, " lane"]
    descent: Vector
    hessian: Matrix
    linear: Vector

    @classmethod
    def filled(cls, model: RegressionModel, value: Any) -> "QuadraticModel":
        size = len(model.nonlinear)
        hessian = [[value] * (i + 1) for i in range(size)]
        return cls(sse=value, descent=[value] * size, hessian=hessian, linear=[value] * len(model.linear))


def derivative(fn: Function, i: int) -> Function:
    """Along one argument. The others get no tangent, so what does not depend on it costs nothing."""
    return lambda at: jax.jvp(lambda v: fn([*at[:i], v, *at[i + 1 :]]), (at[i],), (jnp.ones_like(at[i]),))[1]


def limit(model: RegressionModel, target: Array, params: Params) -> Array:
    """The value that the anchor draws to the target."""
    return (target if model.limit is None else model.limit(target, *params)) + jnp.zeros_like(params[0])


def term(model: RegressionModel, value: Callable[[Params], Array], first_x: Array, j: int | None) -> Function:
    """Basis j of a value, or its f0 for None, as a function of the coordinates."""
    size = len(model.nonlinear)

    def whole(unknowns: list[Array]) -> Array:
        return value(model.join(model.decode(unknowns[:size], first_x), unknowns[size:]))

    part = whole if j is None else derivative(whole, size + j)
    return lambda coordinates: part([*coordinates, *[jnp.zeros_like(first_x)] * len(model.linear)])


def _columns(
    model: RegressionModel,
    value: Callable[[Params], Array],
    y: Array,
    first_x: Array,
    coordinates: list[Array],
    guess: Vector,
) -> list[Array]:
    """The bases, the guess's residual, the derivatives, and last the residual without linear parameters."""
    terms = {j: term(model, value, first_x, j) for j in (None, *range(len(guess)))}
    (fixed, *bases), derivatives = simplified(
        lambda: (
            [part(coordinates) for part in terms.values()],
            [derivative(terms[j], i)(coordinates) for j, i in model.varying],
        )
    )
    rest = y - fixed
    return [*bases, rest - linalg.inner(guess, bases), *derivatives, *[rest][: len(bases)]]


def centred(model: RegressionModel, columns: Sequence[Any], centres: Sequence[Any]) -> list[Any]:
    if (constant := model.free_constant) is None:
        return list(columns)
    pairs = enumerate(zip(columns, centres, strict=True))
    return [column if i == constant else column - centre * columns[constant] for i, (column, centre) in pairs]


def _products(columns: list[Array], weight: Array) -> Matrix:
    weighted = [weight * column for column in columns]
    return [[left * right for right in columns[: i + 1]] for i, left in enumerate(weighted)]


def _linear_change(
    model: RegressionModel, gram: Matrix, right: Vector, guess: Vector, floors: Vector
) -> tuple[Vector, Vector]:
    """The best linear parameters within their bounds, as a change of the guess and as values."""
    boxes = [model.bounds[i].ends for i in model.linear]
    # The error is a quadratic, so its least value lies within the box or on one of its faces.
    faces = itertools.product(*([None, *filter(math.isfinite, box)] for box in boxes))
    best: Any = None
    for face in faces:
        moved: Any = [0.0 if end is None else end - v for v, end in zip(guess, face, strict=True)]
        inner = face.count(None) == len(face)
        rest = right if inner else [b - v for b, v in zip(right, linalg.times(gram, moved), strict=True)]
        solved = linalg.factor(gram, [end is None for end in face], floors).solve(rest)
        change: Any = [v if end is None else m for v, m, end in zip(solved, moved, face, strict=True)]
        linear = [v + c if end is None else end for v, c, end in zip(guess, change, face, strict=True)]
        inside = _within(linear, boxes, strictly=False)
        gain = jnp.where(inside, jnp.inf if inner else linalg.gain(gram, right, change), -jnp.inf)
        found = (gain, change, linear)
        best = found if inner else choose(gain > best[0], found, best)
    return best[1], best[2]


def _within(values: Sequence[Any], boxes: Sequence[tuple[float, float]], strictly: bool) -> Any:
    margins = [
        sign * (v - end)
        for v, box in zip(values, boxes, strict=True)
        for sign, end in zip((1, -1), box, strict=True)
        if math.isfinite(end)
    ]
    return reduce(and_, [m > 0 if strictly else m >= 0 for m in margins]) if margins else True


def choose(where: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(where, a, b), new, old)


def project(
    model: RegressionModel, products: Matrix, centres: Vector, guess: Vector
) -> tuple[QuadraticModel, Vector]:
    """From the products of the bases, the guess's residual and the derivatives.

    The error includes a bound on its rounding, so that a rougher value never passes for a better one.
    Also gives the change of the guess, as multiples of the centred bases.
    """
    count, constant = len(guess), model.free_constant
    gram, (*right, squares), others = products[:count], products[count], products[count + 1 :]
    floors = [10 * _ROUNDING * row[-1] for row in gram]
    if constant is not None:
        mass = _CONSTANT * gram[constant][-1]
        floors = [floor + mass * centre * centre for floor, centre in zip(floors, centres, strict=False)]
    change, linear = in_one_loop(_linear_change(model, gram, right, guess, floors)) if count else ([], [])
    rounding = _ROUNDING * linalg.total(
        [squares, *(v * v * row[-1] for v, row in zip(change, gram, strict=True))]
    )
    sse = jnp.maximum(squares - linalg.gain(gram, right, change), 0.0) + rounding

    free = [
        _within([v], [model.bounds[i].ends], strictly=True) for v, i in zip(linear, model.linear, strict=True)
    ]
    factors = linalg.factor(gram, free, floors)
    along = [factors.forward(row[:count]) for row in others]
    scaled = [[z * inverse for z, inverse in zip(row, factors.inverses, strict=True)] for row in along]
    # Column i of the Jacobian is the sum of these multiples of derivatives.
    parts = [
        [(k, 1.0 if j is None else linear[j]) for k, (j, moved) in enumerate(model.varying) if moved == i]
        for i in range(len(model.nonlinear))
    ]

    def curvature(k: int, m: int) -> Array:
        whole = others[max(k, m)][count + 1 + min(k, m)]
        return (whole * (1 + 10 * _ROUNDING) if k == m else whole) - linalg.inner(scaled[k], along[m])

    hessian = [
        [linalg.total(a * b * curvature(k, m) for k, a in left for m, b in part) for part in parts[: i + 1]]
        for i, left in enumerate(parts)
    ]
    descent = [
        linalg.total(a * (others[k][count] - linalg.inner(others[k][:count], change)) for k, a in part)
        for part in parts
    ]
    if constant is not None:
        shifts = [v * centres[j] for j, v in enumerate(change) if j != constant]
        linear = [*linear]
        linear[constant] += centres[count] - linalg.total(shifts)
    return QuadraticModel(sse=sse, descent=descent, hessian=hessian, linear=linear), change


def _add_products(
    model: RegressionModel,
    shape: TileShape,
    tile: Tile,
    target: Array,
    coordinates: list[Array],
    guess: Vector,
) -> tuple[Matrix, Vector]:
    """The products of the centred columns over the points, and the centres."""
    size = len(guess) + 1 + len(model.varying) + bool(guess)
    like = [[0.0] * (i + 1) for i in range(size)]
    first_x, coordinates, guess = jax.tree.map(lambda v: v[None], (tile.first_x, coordinates, guess))
    constant = model.free_constant

    def step(first: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
        sums, centres = state
        _, y, weight = points = tile.read(NODES * first, NODES * shape.height)
        columns = _columns(model, partial(points.values, model, target), y, first_x, coordinates, guess)
        columns = in_one_loop([column for i, column in enumerate(columns) if i != constant])
        if constant is not None:
            columns.insert(constant, jnp.ones_like(y))
            centres = materialize(jnp.where(first == 0, jnp.concatenate([v[:1] for v in columns]), centres))
        terms = jax.tree.leaves(_products(centred(model, columns, jnp.split(centres, size)), weight))
        return sums + add_up_each(terms), centres

    sums, centres = (jnp.zeros((rows, shape.lanes)) for rows in (size * (size + 1) // 2, size))
    sums, centres = shape.over_rows(tile.rows, step, (sums, centres))
    return unpack(sums, like), jnp.unstack(centres)


def linearise(
    model: RegressionModel,
    shape: TileShape,
    tile: Tile,
    objective: Objective,
    coordinates: list[Array],
    guess: Vector,
) -> QuadraticModel:
    """The Gauss-Newton model at the coordinates. Its error is infinite where the model is not finite."""
    target, count = objective.target, len(guess)
    products, centres = _add_products(model, shape, tile, target, coordinates, guess)
    if model.limit is not None:
        columns = _columns(model, lambda p: limit(model, target, p), target, tile.first_x, coordinates, guess)
        anchored = _products(centred(model, columns, centres), objective.anchor)
        products = jax.tree.map(jnp.add, products, anchored)
    if count:
        # After a long step the guess can be worse than none.
        *products, (*unguessed, squares) = products
        worse = ~(products[count][-1] < squares)
        products[count] = choose(worse, [*unguessed[:count], squares], products[count])
        for k in range(count + 1, len(products)):
            row = products[k]
            products[k] = [*row[:count], jnp.where(worse, unguessed[k], row[count]), *row[count + 1 :]]
        centres = [*centres[:count], jnp.where(worse, centres[-1], centres[count])]
        guess = choose(worse, [0.0] * count, list(guess))
    products, centres, guess = in_one_loop((products, centres, guess))
    local, _ = project(model, products, centres, guess)
    finite = jnp.isfinite(linalg.total([local.sse, *(row[-1] for row in local.hessian)]))
    return in_one_loop(local._replace(sse=jnp.where(finite, local.sse + tile.leftover, jnp.inf)))
