"""Puts the prefixes of some curves on a device, as small least-squares problems."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from postacc_jax.curves import Curves, Index, Ragged
from postacc_jax.parallel import padded
from postacc_kernels import backend
from postacc_kernels.general import panels, tables
from postacc_kernels.general.lanes import NODES, TileShape

OCTAVE = math.log(2)
_RAW_BLOCKS = 4  # a curve's first blocks are never compressed
RAW_LEVELS = NODES * (_RAW_BLOCKS + 2)  # a panel has two blocks or more, and a prefix's last is in none
_LOOPED_ROWS = 64  # where a loop ends with the longest problem, spare rows cost only memory
_LEAST_LANES = 16


def _rounded_up(count: int, least: int, ratio: int) -> int:
    while least < count:
        least *= ratio
    return least


def _padded_layout(layout: Ragged) -> Ragged:
    return Ragged(-(-layout.count // NODES) * NODES)


def table_groups(layout: Ragged, threads: int = 1) -> list[slice]:
    """Runs of curves that each fit one table, or are one curve. The threads get about as many each."""
    whole, most = _padded_layout(layout), backend.tuning().general.group
    share = whole.total / (threads * -(-max(whole.total, 1) // (threads * most)))
    groups, first = [], 0
    while first < len(whole):
        enough = np.searchsorted(whole.end, whole.start[first] + share) + 1
        fitting = np.searchsorted(whole.end, whole.start[first] + most, "right")
        groups.append(slice(first, first := max(int(min(enough, fitting)), first + 1)))
    return [group for group in groups if layout.count[group].any()]


@partial(jax.jit, static_argnames="length")
def _resized(values: Array, length: int, fill: Any = 0) -> Array:
    missing = [(0, max(length - len(values), 0))] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values[:length], missing, constant_values=fill)


def _transferred(count: int, length: int) -> int:
    """How much of an array crosses to or from the device. Each size is compiled, so there are few."""
    piece = max(length // backend.tuning().general.pieces, 1)
    return min(-(-max(count, 1) // piece) * piece, length)


def upload(values: np.ndarray, length: int, fill: int = 0) -> Array:
    """`values`, filled up to `length` on the device."""
    sent = padded(values, _transferred(len(values), length))
    if fill:
        sent[len(values) :] = fill
    return jax.device_put(sent) if len(sent) == length else _resized(sent, length, np.array(fill, sent.dtype))


def download(values: Array, count: int) -> np.ndarray:
    """The first elements."""
    sent = _transferred(count, len(values))
    return np.asarray(values if sent == len(values) else _resized(values, sent))[:count]


class CompressedPrefixes:
    """A table of all prefixes of some curves. It starts with the observations themselves.

    Methods take trends by their place on the curves' flat axis.
    """

    def __init__(self, curves: Curves, anchor: float, recency: float) -> None:
        layout, self.curves = curves.layout, curves
        whole = _padded_layout(layout)
        self.blocks = Ragged(whole.count // NODES)
        self.capacity = _rounded_up(whole.total, backend.tuning().general.least_capacity, 2)
        self.place = (np.arange(layout.total) + layout.spread(whole.start - layout.start)).astype(np.int32)
        objective = (curves.scale.target, anchor, recency)
        self.objective = tables.Objective._make(np.float64(v) for v in objective)
        self.table = tables.tabulate(
            self.on_device(curves.size),
            self.on_device(curves.scale.mirror(curves.score)),
            None if curves.weight is None else self.on_device(curves.weight),
            self._by_block(self.blocks.spread(self.blocks.start)),
        )
        self.rows = int(self.blocks.count.max())  # of the longest problem
        self.compressed = False
        self._queues: dict[bytes, Array] = {}

    def on_device(self, flat: np.ndarray) -> Array:
        """A value for each trend, in the table's places."""
        placed = np.ones(NODES * self.blocks.total, flat.dtype)
        placed[self.place] = flat
        return upload(placed, self.capacity)

    def _by_block(self, values: Index) -> Array:
        return upload(values.astype(np.int32), self.capacity // NODES)

    def _openings(self, span: float) -> np.ndarray:
        """The blocks that start a panel. Within one, neither the size nor the count grows by over `exp(span)`."""
        layout, blocks = self.curves.layout, self.blocks
        first = blocks.spread(layout.start) + NODES * (blocks.level - 1)
        last = np.minimum(first + NODES, blocks.spread(layout.end)) - 1
        # Whole numbers, so that no rounding depends on a curve's place in the batch.
        starts, ends = (
            (blocks.owner << 32) + np.rint(1024 / span * (np.log(self.curves.size[i]) + 750)).astype(int)
            for i in (first, last)
        )
        by_count = blocks.spread(blocks.start) + ((blocks.level - 0.75) * math.exp(span) + 0.25).astype(int)
        following = np.minimum(np.searchsorted(ends, starts + 1024, "right"), by_count)
        following = np.maximum(following, np.arange(blocks.total) + 1)
        opens = blocks.level <= _RAW_BLOCKS
        at, end = blocks.start + _RAW_BLOCKS, blocks.end
        while (going := at < end).any():
            at, end = at[going], end[going]
            opens[at] = True
            at = following[at]
        return opens

    def compress(self, span: float) -> None:
        """Joins the blocks into panels of at most this span in log size."""
        if self.curves.layout.count.max() <= RAW_LEVELS:
            return
        opens = self._openings(span)
        self.rows = int(self.blocks.keep(opens).count.max()) + 1
        if self.compressed or not opens.all():
            panel, last = np.cumsum(opens) - 1, np.flatnonzero(np.append(opens[1:], True))
            self.table = panels.compress(
                self.table, *map(self._by_block, (panel, last)), self.objective.recency
            )
            self.compressed = True

    def shape(self, highest_level: int) -> TileShape:
        """For problems up to this level."""
        tuning = backend.tuning().general
        least, ratio = (4, 2) if tuning.all_rows else (_LOOPED_ROWS, 4)
        short = -(-highest_level // NODES) <= _LOOPED_ROWS
        rows = _rounded_up(min(self.rows, _LOOPED_ROWS) if short else self.rows, least, ratio)
        lanes = min(tuning.lanes, self.capacity // 8, max(tuning.tile_points // (NODES * rows), _LEAST_LANES))
        height = rows if tuning.all_rows else 1
        return TileShape(lanes=lanes, rows=rows, height=height, unchecked_steps=tuning.unchecked_steps)

    def queue(self, values: Int[np.ndarray, " job"]) -> Array:
        """The values on the device. Most steps of a search take the same jobs, which are sent once."""
        values = values.astype(np.int32, copy=False)
        if (key := values.tobytes()) not in self._queues:
            self._queues[key] = upload(values, self.capacity)
        return self._queues[key]
