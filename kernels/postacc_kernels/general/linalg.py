"""Linear algebra on a few unknowns, unrolled so that every operation is a vector one over the lanes."""

from collections.abc import Sequence

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Vector = Sequence[Float[Array, " lane"]]
Matrix = Sequence[Vector]  # symmetric; row i holds columns 0 to i


def entry(matrix: Matrix, i: int, j: int) -> Float[Array, " lane"]:
    return matrix[max(i, j)][min(i, j)]


def inner(left: Vector, right: Vector) -> Float[Array, " lane"]:
    return sum((a * b for a, b in zip(left, right, strict=True)), jnp.zeros(()))


def times(matrix: Matrix, vector: Vector) -> Vector:
    size = len(vector)
    return [inner([entry(matrix, i, j) for j in range(size)], vector) for i in range(size)]


def solve(matrix: Matrix, right: Vector, free: Sequence[Bool[Array, " lane"] | bool]) -> Vector:
    """Solves `matrix @ x = right` for the `free` unknowns, by L D L'. The others, and undetermined ones, are 0."""
    size = len(right)
    rows, right = [list(row) for row in matrix], list(right)
    inverses = []
    for i in range(size):
        inverses.append(jnp.where(free[i] & (rows[i][i] > 1e-15 * matrix[i][i]), 1 / rows[i][i], 0.0))
        for j in range(i + 1, size):
            factor = rows[j][i] * inverses[i]
            right[j] -= factor * right[i]
            for k in range(i + 1, j + 1):
                rows[j][k] -= factor * rows[k][i]
    for i in reversed(range(size)):
        right[i] = (right[i] - sum(rows[j][i] * right[j] for j in range(i + 1, size))) * inverses[i]
    return right
