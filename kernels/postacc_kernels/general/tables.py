"""Every prefix of some series, as rows of four weighted points.

The series lie end to end, each padded to whole *blocks* of four observations. A *trend* is the place of a prefix's
last observation. Consecutive blocks form *panels*, and each block has four nodes that stand for its panel up to
that block (see `panels`). A prefix is then its last block's observations, and one row of nodes for each panel
before that block. In a new table each block is a panel, and its nodes are its observations.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import AnyArray, compiled, materialize
from postacc_kernels.general.lanes import NODES, TileShape, add_up, pack, read, take, write
from postacc_kernels.model import Params, RegressionModel


class Objective(NamedTuple):
    """`sum(weight * (x / last x)**recency * loss(y - f(x))) + anchor * (target - limit)**2`"""

    target: AnyArray
    anchor: AnyArray
    recency: AnyArray


class Table(NamedTuple):
    x: Float[Array, " observation"]
    log_x: Float[Array, " point"]  # the observations, then the blocks' nodes
    y: Float[Array, " point"]
    weight: Float[Array, " point"]  # before the discount for recency
    leftover: Float[Array, " block"]  # the squared error that no smooth fit removes, as of the first node
    quartic: Float[Array, " block"]  # the squared error that a cubic leaves of `log(x)**4`, likewise
    last_block: Int[Array, " panel"]
    facts: Float[Array, "block 5"]  # what the prefixes that end in a block share


class _Facts(NamedTuple):
    first_block: Array  # of the series
    first_x: Array
    first_log_x: Array
    first_panel: Array
    rows: Array


def with_panels(table: Table, panel: Int[Array, " block"], last_block: Int[Array, " panel"]) -> Table:
    """From the panel of each block, and the last block of each panel."""
    facts, block = _Facts._make(table.facts.T), jnp.arange(len(panel))
    first = facts.first_block.astype(int)
    first_panel = take(panel, first)
    panels = take(panel, jnp.maximum(block - 1, first)) - first_panel + (block > first)
    facts = facts._replace(first_panel=first_panel, rows=panels + 1)
    return table._replace(last_block=last_block, facts=materialize(pack(facts)).T)


@compiled()
def tabulate(
    x: Float[Array, " observation"], y: Array, weight: Array | None, first_block: Int[Array, " block"]
) -> Table:
    weight = jnp.ones_like(x) if weight is None else weight
    log_x, y, weight = (jnp.concatenate([v, v]) for v in (materialize(jnp.log(x)), y, weight))
    none, blocks = jnp.zeros(len(first_block)), jnp.arange(len(first_block), dtype=first_block.dtype)
    facts = _Facts(
        first_block=first_block,
        first_x=take(x, NODES * first_block),
        first_log_x=take(log_x, NODES * first_block),
        first_panel=first_block,
        rows=jnp.maximum(blocks - first_block, 0) + 1,
    )
    return Table(
        x=x,
        log_x=log_x,
        y=y,
        weight=weight,
        leftover=none,
        quartic=none,
        last_block=blocks,
        facts=materialize(pack(facts)).T,
    )


class Prefixes(NamedTuple):
    trend: Int[Array, " lane"]
    level: Int[Array, " lane"]  # the number of observations
    first_panel: Int[Array, " lane"]
    rows: Int[Array, " lane"]
    first_x: Float[Array, " lane"]
    first_log_x: Float[Array, " lane"]
    last_log_x: Float[Array, " lane"]

    @classmethod
    def of(cls, table: Table, record: Int[Array, " lane"]) -> "Prefixes":
        """Of trends, to which a multiple of the table's length may be added. That is a power of 2."""
        trend = record & (len(table.x) - 1)
        facts = _Facts._make(jnp.unstack(materialize(take(table.facts, trend >> 2).T)))
        return cls(
            trend=trend,
            level=trend - NODES * facts.first_block.astype(trend.dtype) + 1,
            first_panel=facts.first_panel.astype(trend.dtype),
            rows=facts.rows.astype(trend.dtype),
            first_x=facts.first_x,
            first_log_x=facts.first_log_x,
            last_log_x=take(table.log_x, trend),
        )


class Points(NamedTuple):
    """Of some prefixes. A prefix's first point is its last observation, and unused ones have weight 0."""

    log_x: Float[Array, "point lane"]
    y: Float[Array, "point lane"]
    weight: Float[Array, "point lane"]

    def values(self, model: RegressionModel, target: Array, params: Params) -> Float[Array, "point lane"]:
        """For parameters given as (1, lane)."""
        return model.value(jnp.exp(self.log_x), self.log_x, target, params)


def read_rows(
    table: Table, prefixes: Prefixes, recency: Array, first: Any, height: int
) -> tuple[Points, Float[Array, " lane"], Float[Array, "row lane"]]:
    """`height` rows from row `first` on, their leftover and each one's quartic."""
    trend = prefixes.trend[None]
    row = (first + jnp.arange(height)[:, None]).astype(trend.dtype)
    panel = prefixes.first_panel[None] + jnp.clip(row, 1, jnp.maximum(prefixes.rows - 1, 1)[None]) - 1
    block = jnp.minimum(take(table.last_block, panel), (trend >> 2) - 1)
    block = materialize(jnp.where((row > 0) & (row < prefixes.rows[None]), block, -1))
    node = np.arange(NODES, dtype=trend.dtype)[None, :, None]
    observed = jnp.where((row[:, None] == 0) & (node <= (trend[None] & 3)), trend[None] - node, -1)
    index = jnp.where(block[:, None] < 0, observed, len(table.x) + NODES * block[:, None] + node)
    index = materialize(index.reshape(height * NODES, -1))
    source = materialize(jnp.where(index < 0, trend, index))
    log_x, y, weight = materialize([take(v, source) for v in (table.log_x, table.y, table.weight)])
    discount = materialize(jnp.exp(recency * (log_x - prefixes.last_log_x[None])))
    leftover, quartic = (
        jnp.where(block < 0, 0.0, take(v, jnp.maximum(block, 0)) * discount[::NODES])
        for v in (table.leftover, table.quartic)
    )
    weight = jnp.where(index < 0, 0.0, weight * discount)
    return Points(log_x=log_x, y=y, weight=materialize(weight)), add_up(leftover), quartic


class Tile(NamedTuple):
    """The problems in the lanes, copied out of the table. Rows past the longest problem's hold anything."""

    points: Float[Array, "3 point lane"]
    rows: Int[Array, ""]
    first_x: Float[Array, " lane"]
    leftover: Float[Array, " lane"]
    squares: Float[Array, " lane"]  # sum(weight * y**2)

    @classmethod
    def empty(cls, shape: TileShape) -> "Tile":
        points, zero = (
            jnp.zeros((len(Points._fields), shape.rows * NODES, shape.lanes)),
            jnp.zeros(shape.lanes),
        )
        rows = jnp.zeros((), jnp.int32)
        return cls(points=points, rows=rows, first_x=zero, leftover=zero, squares=zero)

    def read(self, first: Any, count: int) -> Points:
        return Points._make(jnp.unstack(read(self.points, first, count, axis=1)))

    def only_if(self, wanted: Any) -> "Tile":
        """Unless wanted, with no rows for a loop to take."""
        return self._replace(rows=jnp.where(wanted, self.rows, 0))

    def load(self, table: Table, prefixes: Prefixes, recency: Array, shape: TileShape, wanted: Any) -> "Tile":
        """Other problems, in the same memory."""

        def step(first: Any, tile: Tile) -> Tile:
            points, leftover, _ = read_rows(table, prefixes, recency, first, shape.height)
            return tile._replace(
                points=write(tile.points, NODES * first, materialize(jnp.stack(points)), axis=1),
                leftover=tile.leftover + leftover,
                squares=tile.squares + add_up(points.weight * points.y * points.y),
            )

        zero = jnp.zeros(shape.lanes)
        tile = self._replace(rows=prefixes.rows.max(), first_x=prefixes.first_x, leftover=zero, squares=zero)
        tile = tile.only_if(wanted)
        return shape.over_rows(tile.rows, step, tile)
