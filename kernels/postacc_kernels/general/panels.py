"""Compresses every prefix of a series to a few weighted points with the same squared error.

The prefix is cut into panels that are short in log x. A panel's points become the four nodes of their own
Gaussian quadrature, and its y values the least-squares cubic's values there. For any cubic f,

    sum(weight * (y - f)**2) = leftover + sum(node weight * (node y - f(node))**2),

and smooth functions are nearly cubic on a panel. The nodes follow from running moments, at O(1) a point.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import compiled, in_one_loop, materialize
from postacc_kernels.general.lanes import NODES, TileShape, add_up, add_up_each, take
from postacc_kernels.general.solutions import ROUGH, Records, fetch
from postacc_kernels.general.tables import Objective, Prefixes, Table, read_rows, with_panels
from postacc_kernels.model import RegressionModel
from postacc_kernels.powers import simplified

Blocks = Float[Array, " block"]
_MOMENTS = 2 * NODES + 1


class _Quadrature(NamedTuple):
    """With log x and y measured from the panel's first point."""

    log_x: Float[Array, "node block"]
    y: Float[Array, "node block"]
    weight: Float[Array, "node block"]
    leftover: Blocks
    quartic: Blocks


def _recurrence(moments: list[Blocks]) -> tuple[list[Blocks], list[Blocks]]:
    """Chebyshev's algorithm: the centre and the squared norm of each monic orthogonal polynomial."""
    centres, norms = [moments[1] / moments[0]], [moments[0]]
    older, row = None, moments
    while len(row) > 2:
        new = [row[i + 2] - centres[-1] * row[i + 1] for i in range(len(row) - 2)]
        if older is not None:
            new = [v - row[0] / older[0] * older[i + 2] for i, v in enumerate(new)]
        older, row = row, new
        norms.append(row[0])
        if len(row) > 1:
            centres.append(row[1] / row[0] - older[1] / older[0])
    return in_one_loop((centres, norms))


def _roots(centres: list[Blocks], norms: list[Blocks]) -> Float[Array, "node block"]:
    """The fourth polynomial's roots, rising, by Euler's resolvent cubic."""
    mean = sum(centres[1:], centres[0]) / 4
    a, b, c, d = (centre - mean for centre in centres)
    u, v, w = (norms[i + 1] / norms[i] for i in range(3))
    p = -(a * a + b * b + c * c + d * d) / 2 - u - v - w
    q = -((a * b - u) * (c + d) + (c * d - w) * (a + b) - v * (a + d))
    r = (a * b - u) * (c * d - w) - v * a * d
    radius = jnp.sqrt(jnp.maximum(p * p + 12 * r, 1e-200)) / 12
    cosine = jnp.clip((2 * p**3 - 72 * p * r + 27 * q * q) / (3456 * radius**3), -1, 1)
    mean, p, q, radius, cosine = in_one_loop((mean, p, q, radius, cosine))
    angle = jnp.arccos(cosine) / 3
    cos, sin = radius * jnp.cos(angle), 3**0.5 * radius * jnp.sin(angle)
    big, middle = (jnp.sqrt(jnp.maximum(z - p / 6, 1e-200)) for z in (2 * cos, sin - cos))
    roots = in_one_loop((big, middle, -q / (8 * big * middle)))
    signs = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1], [1, -1, -1, 1.0]])[:, :, None]
    return materialize(mean[None] + sum(s * z[None] for s, z in zip(signs, roots, strict=True)))


def _quadrature(sums: Float[Array, "sum block"], width: Blocks, rise: Blocks) -> _Quadrature:
    """From the moments of log x, those of y, and the sum of y**2."""
    # A trace of uniform weight keeps the problem definite when the points sit in tight clusters.
    # It lies on the chord from the first point to the last, where it adds least to the squared error.
    trace = 1e-10 * sums[0]
    centres, norms = _recurrence([sums[i] / width**i + trace / (i + 1) for i in range(_MOMENTS)])
    nodes = _roots(centres, norms)
    # Both the polynomials' values at the nodes and their products with y obey the three-term recurrence.
    products = [sums[_MOMENTS + i] / width**i + trace * rise / (i + 2) for i in range(NODES)]
    older_products: list[Any] = [0.0] * NODES
    leftover, terms = sums[-1] + trace * rise * rise / 3, []
    for i in range(NODES):
        coefficient, ratio = products[0] / norms[i], norms[i] / norms[i - 1]
        terms.append((coefficient, 1 / norms[i], ratio))
        leftover -= coefficient * products[0]
        shifted = zip(products[1:], products, older_products, strict=False)
        products, older_products = [up - centres[i] * v - ratio * old for up, v, old in shifted], products
    leftover, terms = in_one_loop((leftover, terms))
    value, older_value = jnp.ones_like(nodes), jnp.zeros_like(nodes)
    y = inverse_weight = older_value
    for centre, (coefficient, inverse, ratio) in zip(centres, terms, strict=True):
        y += coefficient[None] * value
        inverse_weight += inverse[None] * value * value
        value, older_value = (nodes - centre[None]) * value - ratio[None] * older_value, value
    return _Quadrature(
        log_x=nodes * width[None],
        y=y,
        weight=1 / inverse_weight,
        leftover=leftover,
        quartic=norms[-1] * width ** (2 * NODES),
    )


def _running_sums(
    terms: Float[Array, "sum block"], before: Int[Array, " block"]
) -> Float[Array, "sum block"]:
    """Each block's terms and those of the blocks `before` it. Each step doubles the reach of a sum."""
    blocks = terms.shape[1]

    def double(step: Array, sums: Array) -> Array:
        earlier = lax.dynamic_slice_in_dim(
            jnp.pad(sums, [(0, 0), (blocks, 0)]), blocks - (1 << step), blocks, 1
        )
        return jnp.where(before[None] >= 1 << step, sums + earlier, sums)

    return lax.fori_loop(0, 32 - lax.clz(before.max()), double, terms)


@compiled()
def compress(
    table: Table, panel: Int[Array, " block"], last_block: Int[Array, " panel"], recency: Array
) -> Table:
    """The table with other panels. Blocks past the last series belong to panel 0, which is one block."""
    opening = jnp.where(panel > 0, take(last_block, jnp.maximum(panel - 1, 0)) + 1, 0)
    before = materialize(jnp.where(panel > 0, jnp.arange(len(panel), dtype=panel.dtype) - opening, 0))
    observed = [v[: len(table.x)] for v in (table.log_x, table.y, table.weight)]
    log_x, y, weight = materialize([v.reshape(-1, NODES).T for v in observed])
    first_log_x, first_y = materialize([take(v, NODES * opening)[None] for v in (table.log_x, table.y)])
    s, rise = log_x - first_log_x, y - first_y
    weight = materialize(weight * jnp.exp(recency * s))
    powers = [weight * s**i for i in range(_MOMENTS)]
    terms = [*powers, *(v * rise for v in powers[:NODES]), weight * rise * rise]
    found = _quadrature(_running_sums(add_up_each(terms), before), *materialize((s[-1], rise[-1])))
    undone = jnp.exp(-recency * found.log_x)
    nodes = in_one_loop((found.log_x + first_log_x, found.y + first_y, found.weight * undone))
    log_x, y, weight = (
        jnp.concatenate([old, jnp.where(before[:, None] > 0, new.T, old.reshape(-1, NODES)).ravel()])
        for old, new in zip(observed, nodes, strict=True)
    )
    leftover, quartic = (
        jnp.where(before > 0, jnp.maximum(v, 0.0) * undone[0], 0.0) for v in (found.leftover, found.quartic)
    )
    table = table._replace(log_x=log_x, y=y, weight=weight, leftover=leftover, quartic=quartic)
    return with_panels(table, panel, last_block)


@compiled("model", "shape", donate=("records",))
def mark_rough(
    model: RegressionModel,
    shape: TileShape,
    table: Table,
    objective: Objective,
    records: Records,
    queue: Int[Array, " job"],
    count: Any,
) -> Records:
    """Marks those of the first `count` solutions that their cubics on the panels miss by too much.

    A panel's quartic coefficient is the divided difference on its nodes and the point before them.
    """

    def judge_tile(first: Array, records: Records) -> Records:
        record, valid = shape.jobs(queue, count, first)
        prefixes, found = Prefixes.of(table, record), fetch(model, records, record)
        params = [p[None] for p in found.params(model, prefixes.first_x)]
        last_y = take(table.y, prefixes.trend)[None]

        def add_error(row: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
            excess, before = state
            points, _, quartic = read_rows(table, prefixes, objective.recency, row, shape.height)
            values = simplified(partial(points.values, model, objective.target, params))
            both = materialize(
                jnp.concatenate([before, materialize(jnp.stack([points.log_x, values]))], axis=1)
            )
            at, differences = ([v[i::NODES][: shape.height] for i in range(NODES + 1)] for v in both)
            for order in range(1, NODES + 1):
                differences = [
                    (differences[i + 1] - differences[i]) / (at[i + order] - at[i])
                    for i in range(NODES + 1 - order)
                ]
            error = add_up(jnp.where(quartic > 0, quartic * differences[0] ** 2, 0.0))
            spread = add_up(points.weight, (points.y - last_y) ** 2)
            return in_one_loop(excess + error - 1e-14 * spread), both[:, -1:]

        # Against the noise, an error E moves the squared error by about sqrt(E * sse / level): allow 2e-4 of it.
        allowed = jnp.minimum(4e-8 * prefixes.level, 1e-4) * found.sse
        excess, _ = shape.over_rows(
            prefixes.rows.max(), add_error, (-allowed, jnp.zeros((2, 1, shape.lanes)))
        )
        return records.at[jnp.where(valid & (excess > 0), record, len(records)), -1].set(ROUGH, mode="drop")

    return shape.over_tiles(count, judge_tile, records)
