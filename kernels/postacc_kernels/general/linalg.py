"""Linear algebra on a few unknowns, unrolled so that every operation is a vector one over the lanes."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Vector = Sequence[Float[Array, " lane"]]
Matrix = Sequence[Vector]  # symmetric; row i holds columns 0 to i


def entry(matrix: Matrix, i: int, j: int) -> Float[Array, " lane"]:
    return matrix[max(i, j)][min(i, j)]


def total(terms: Iterable[Any]) -> Any:
    """`sum`, without an operation for its first 0."""
    return reduce(add, listed) if (listed := list(terms)) else 0.0


def inner(left: Sequence[Any], right: Sequence[Any]) -> Float[Array, " lane"]:
    return total(a * b for a, b in zip(left, right, strict=True))


def times(matrix: Matrix, vector: Vector) -> Vector:
    size = len(vector)
    return [inner([entry(matrix, i, j) for j in range(size)], vector) for i in range(size)]


def gain(matrix: Matrix, right: Vector, step: Vector) -> Float[Array, " lane"]:
    """`2 * right . step - step . matrix . step`: how far the step lowers the squared error."""
    return total(
        v * (2 * (b - inner(row[:i], step[:i])) - row[i] * v)
        for i, (row, b, v) in enumerate(zip(matrix, right, step, strict=True))
    )


class Factors(NamedTuple):
    """`L D L'` of a matrix, without some unknowns."""

    lower: Matrix  # L, below its diagonal
    inverses: Vector  # of D, and 0 for an unknown that is left out

    def forward(self, right: Vector) -> Vector:
        """Solves `L z = right`."""
        z: list[Array] = []
        for row, value in zip(self.lower, right, strict=True):
            z.append(value - inner(row, z) if z else value)
        return z

    def solve(self, right: Vector) -> Vector:
        """Solves `matrix @ x = right`. Unknowns that are left out are 0."""
        x = [z * inverse for z, inverse in zip(self.forward(right), self.inverses, strict=True)]
        for i in reversed(range(len(x) - 1)):
            x[i] -= inner([row[i] for row in self.lower[i + 1 :]], x[i + 1 :])
        return x


def factor(
    matrix: Matrix, free: Sequence[Bool[Array, " lane"] | bool], floors: Vector | None = None
) -> Factors:
    """Leaves out the unknowns that are not `free`, and those whose pivot is rounding or under its floor."""
    factors = Factors(lower=[], inverses=[])
    for i, (*row, diagonal) in enumerate(matrix):
        reduced = factors.forward(row)
        lower = [v * inverse for v, inverse in zip(reduced, factors.inverses, strict=True)]
        pivot = diagonal - inner(lower, reduced) if i else diagonal
        usable = pivot > (1e-15 * diagonal if floors is None else floors[i])
        inverse = jnp.where(usable if free[i] is True else usable & free[i], 1 / pivot, 0.0)
        factors = Factors(lower=[*factors.lower, lower], inverses=[*factors.inverses, inverse])
    return factors
