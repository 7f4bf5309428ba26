"""Three weighted points that stand for many in a least-squares fit, from the many's moments.

They are the nodes of Radau's quadrature with one node at t = 0, which is exact up to the fourth power. So for
any quadratic f,

    sum(weight * (y - f(t))**2) = leftover + sum(node weight * (node y - f(node))**2).
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import materialize
from postacc_kernels.grid.interpolation import Lanes
from postacc_kernels.powers import whole_powers

Moments = Float[Array, "row moment lane"]
_OF_T, _OF_Y = np.array([[0, 1, 2, 3, 4, 0, 1, 2, 0], [0, 0, 0, 0, 0, 1, 1, 1, 2]])


class RadauNodes(NamedTuple):
    """Three rows, rising from t = 0. A weight is not positive where the moments have too few distinct t."""

    t: Lanes
    y: Lanes
    weight: Lanes
    leftover: Lanes


def start(lanes: int) -> Moments:
    return jnp.zeros((1, len(_OF_T), lanes))


def terms(t: Lanes, y: Lanes, weight: Lanes) -> Moments:
    """What each point adds to the moments: `weight * t**i * y**j`. No t may be under 0."""
    return weight * whole_powers(t, _OF_T) * whole_powers(y, _OF_Y)


def totals(moments: Moments) -> tuple[Lanes, Lanes, Lanes]:
    """Of the weight, of y and of its square."""
    weight, _, _, _, _, y, _, _, yy = jnp.split(moments, len(_OF_T), axis=1)
    return weight, y, yy


def scatter(moments: Moments) -> Lanes:
    """The squared error of the best straight line."""
    weight, t, tt, _, _, y, ty, _, yy = jnp.split(moments, len(_OF_T), axis=1)
    var, cov = weight * tt - t * t, weight * ty - t * y
    error = (var * (weight * yy - y * y) - cov * cov) / (var * weight)
    return jnp.where(var > 1e-6 * weight * tt, error, 0.0)


def nodes(moments: Moments) -> RadauNodes:
    """The three points with these moments."""
    *m, squares = jnp.split(moments, len(_OF_T), axis=1)
    # The free nodes are the roots of the quadratic that is orthogonal to t and to t**2.
    det = m[2] * m[2] - m[1] * m[3]
    middle, product = materialize(
        ((m[2] * m[3] - m[1] * m[4]) / (2 * det), (m[3] * m[3] - m[2] * m[4]) / det)
    )
    side = np.array([0.0, -1.0, 1.0])[:, None, None]
    t = materialize(abs(side) * middle + side * jnp.sqrt(middle * middle - product))
    # A node's weight is the sum of its Lagrange polynomial, which has its roots at the other two.
    u, v = jnp.roll(t, 1, 0), jnp.roll(t, 2, 0)
    weight, mass = materialize(
        [(s[2] - (u + v) * s[1] + u * v * s[0]) / ((t - u) * (t - v)) for s in (m, m[5:])]
    )
    return RadauNodes(t, mass / weight, weight, squares - sum(jnp.split(mass * mass / weight, len(side))))
