"""Compresses every prefix of a series to a few weighted points with the same squared error.

The prefix is cut into panels that are short in log x. A panel's points become the four nodes of their own
Gaussian quadrature, and its y values the least-squares cubic's values there. For any cubic f,

    sum(weight * (y - f)**2) = leftover + sum(node weight * (node y - f(node))**2),

and smooth functions are nearly cubic on a panel. The nodes follow from running moments, at O(1) a point.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from postacc_kernels.backend import AnyArray, materialize
from postacc_kernels.running import Points, accumulate

NODES = 4
RAW = 16  # prefixes up to this length are never compressed


class PanelNodes(NamedTuple):
    """The panel that a point ends, as it stands at that point. Unused nodes have weight 0."""

    log_x: Float[AnyArray, "*point node"]
    y: Float[AnyArray, "*point node"]
    weight: Float[AnyArray, "*point node"]  # before the discount for recency
    leftover: Float[AnyArray, "*point"]  # discounted to this point, like `quartic`
    quartic: Float[AnyArray, "*point"]  # the squared error that a cubic leaves of `log(x)**4`
    opens: Bool[AnyArray, "*point"]  # this point is its panel's first


class PanelState(NamedTuple):
    length: Float[Array, "1 lane"]
    opened_at: Float[Array, "1 lane"]  # the count at the panel's first point
    log_x: Float[Array, "1 lane"]
    squares: Float[Array, "1 lane"]  # sum(weight * y**2)
    raw: Float[Array, "1 3 node lane"]  # log x, y and weight of the panel's first points
    moments: Float[Array, "1 power lane"]  # of log x, like y measured from the panel's first point
    y_moments: Float[Array, "1 node lane"]  # sum(weight * y * log(x)**i)


def start(lanes: int) -> PanelState:
    shapes = ((),) * 4 + ((3, NODES), (2 * NODES + 1,), (NODES,))
    return PanelState._make(np.zeros((1, *shape, lanes)) for shape in shapes)


def _recurrence(moments: list[Array]) -> tuple[list[Array], list[Array]]:
    """Chebyshev's algorithm: the centre and the squared norm of each monic orthogonal polynomial."""
    centres, norms = [moments[1] / moments[0]], [moments[0]]
    older, row = None, moments
    while len(row) > 2:
        new = [row[i + 2] - centres[-1] * row[i + 1] for i in range(len(row) - 2)]
        if older is not None:
            new = [v - row[0] / older[0] * older[i + 2] for i, v in enumerate(new)]
        older, row = row, materialize(new)
        norms.append(row[0])
        if len(row) > 1:
            centres.append(materialize(row[1] / row[0] - older[1] / older[0]))
    return centres, norms


def _roots(centres: list[Array], norms: list[Array]) -> Float[Array, "1 node lane"]:
    """The fourth polynomial's roots, rising, by Euler's resolvent cubic."""
    mean = sum(centres[1:], centres[0]) / 4
    a, b, c, d = materialize([centre - mean for centre in centres])
    u, v, w = materialize([norms[i + 1] / norms[i] for i in range(3)])
    p = -(a * a + b * b + c * c + d * d) / 2 - u - v - w
    q = -((a * b - u) * (c + d) + (c * d - w) * (a + b) - v * (a + d))
    r = (a * b - u) * (c * d - w) - v * a * d
    radius = materialize(jnp.sqrt(jnp.maximum(p * p + 12 * r, 1e-200)) / 12)
    cosine = (2 * p**3 - 72 * p * r + 27 * q * q) / (3456 * radius**3)
    angle = materialize(jnp.arccos(jnp.clip(cosine, -1, 1)) / 3)
    cos, sin = materialize((radius * jnp.cos(angle), 3**0.5 * radius * jnp.sin(angle)))
    big, middle = (jnp.sqrt(jnp.maximum(z - p / 6, 1e-200)) for z in (2 * cos, sin - cos))
    big, middle, small = materialize((big, middle, -q / (8 * big * middle)))
    signs = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1.0]])[:, None, :, None]
    return materialize(
        mean[:, None] + sum(s * z[:, None] for s, z in zip(signs, (big, middle, small), strict=True))
    )


def _quadrature(state: PanelState, width: Array, rise: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Nodes, their y and their weights, the leftover and the quartic's error."""
    # A trace of uniform weight keeps the problem definite when the points sit in tight clusters.
    # It lies on the chord from the first point to the last, where it adds least to the squared error.
    trace = 1e-10 * state.moments[:, 0]
    moments = materialize([state.moments[:, i] / width**i + trace / (i + 1) for i in range(2 * NODES + 1)])
    centres, norms = _recurrence(moments)
    nodes = _roots(centres, norms)
    # Both the polynomials' values at the nodes and their products with y obey the three-term recurrence.
    value = jnp.ones_like(nodes)
    products = [state.y_moments[:, i] / width**i + trace * rise / (i + 2) for i in range(NODES)]
    older_value, older_products = jnp.zeros_like(nodes), [0.0 * v for v in products]
    y = inverse_weight = jnp.zeros_like(nodes)
    leftover = state.squares + trace * rise * rise / 3
    for i in range(NODES):
        coefficient, inverse, ratio = materialize(
            (products[0] / norms[i], 1 / norms[i], norms[i] / norms[i - 1])
        )
        y += coefficient[:, None] * value
        inverse_weight += inverse[:, None] * value * value
        leftover -= coefficient * products[0]
        value, older_value = (nodes - centres[i][:, None]) * value - ratio[:, None] * older_value, value
        terms = zip(products[1:], products, older_products, strict=False)
        products, older_products = [up - centres[i] * v - ratio * old for up, v, old in terms], products
    return materialize(
        (nodes * width[:, None], y, 1 / inverse_weight, leftover, norms[-1] * width ** (2 * NODES))
    )


def step(state: PanelState, points: Points, recency: Array, span: Array) -> tuple[PanelState, PanelNodes]:
    """Adds one row of points. Neither x nor the count grows by more than `exp(span)` within a panel."""
    x, y, weight, first = points
    log_x = materialize(jnp.log(x))
    count = jnp.where(first, 1.0, state.length + 1)
    wide = (log_x - state.raw[:, 0, 0] > span) | (count >= state.opened_at * jnp.exp(span))
    opens = materialize(first | (count - state.opened_at >= NODES) & (wide | (count <= RAW + 1)))
    opened_at = materialize(jnp.where(opens, count, state.opened_at))
    place = (count - opened_at)[:, None] - np.arange(NODES)[None, :, None]
    point = jnp.stack([log_x, y, weight], axis=1)[:, :, None]
    unused = point * np.array([1, 1, 0.0])[None, :, None, None]
    raw = materialize(jnp.where(place[:, None] == 0, point, jnp.where(place[:, None] < 0, unused, state.raw)))

    discount = materialize(jnp.where(opens, 0.0, jnp.exp(recency * (state.log_x - log_x))))
    s, rise = materialize((log_x - raw[:, 0, 0], y - raw[:, 1, 0]))
    powers = materialize(jnp.stack([weight * s**i for i in range(2 * NODES + 1)], axis=1))
    moments = accumulate(state.moments, discount[:, None], powers)
    y_moments = accumulate(state.y_moments, discount[:, None], powers[:, :NODES] * rise[:, None])
    squares = accumulate(state.squares, discount, weight * rise * rise)
    state = materialize(
        PanelState(
            length=count,
            opened_at=opened_at,
            log_x=log_x,
            squares=squares,
            raw=raw,
            moments=moments,
            y_moments=y_moments,
        )
    )

    nodes, node_y, node_weight, leftover, quartic = _quadrature(state, s, rise)
    compressed = (
        nodes + raw[:, 0, :1],
        node_y + raw[:, 1, :1],
        node_weight * jnp.exp(recency * (s[:, None] - nodes)),
    )
    merged = count - opened_at >= NODES
    at, value, mass = (jnp.where(merged[:, None], v, raw[:, i]).mT for i, v in enumerate(compressed))
    leftover, quartic = (jnp.where(merged, jnp.maximum(v, 0.0), 0.0) for v in (leftover, quartic))
    return state, PanelNodes(log_x=at, y=value, weight=mass, leftover=leftover, quartic=quartic, opens=opens)


def error(
    log_x: Float[Array, "problem point"],
    values: Float[Array, "problem point"],
    quartic: Float[Array, "problem panel"],
) -> Float[Array, " problem"]:
    """Estimates the squared error of a function's cubics on the panels, from its values at their nodes.

    Each panel's quartic coefficient is the divided difference on its nodes and the one before them.
    """
    first = RAW // NODES
    stop = quartic.shape[1] * NODES
    at, differences = (
        [v[:, RAW - 1 + i : stop - NODES + i : NODES] for i in range(NODES + 1)] for v in (log_x, values)
    )
    for order in range(1, NODES + 1):
        differences = [
            (differences[i + 1] - differences[i]) / (at[i + order] - at[i]) for i in range(NODES + 1 - order)
        ]
    return jnp.where(quartic[:, first:] > 0, quartic[:, first:] * differences[0] ** 2, 0.0).sum(axis=1)
