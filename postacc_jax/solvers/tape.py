"""Carries blocks of rows between the flat axis and a kernel's lanes."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int, Shaped
from numpy.lib.stride_tricks import sliding_window_view

from postacc_jax.curves import Curves
from postacc_jax.parallel import padded
from postacc_kernels import backend
from postacc_kernels.running import Points

Positions = Int[np.ndarray, " lane"]  # on the flat axis

_STEP_COST = 30  # the fixed cost of a kernel step, in lanes


def step_cost(lanes: int) -> int:
    return lanes + _STEP_COST


def _reader(
    flat: Shaped[np.ndarray, " flat"], rows: int
) -> Callable[[Positions], Shaped[np.ndarray, "lane row"]]:
    """Reads `rows` elements from each position. Past the end it repeats the last."""
    windows = sliding_window_view(padded(flat, max(len(flat), rows)), rows)

    def read(position: Positions) -> np.ndarray:
        if position.max() < len(windows):
            return windows[position]
        block, over = windows[np.minimum(position, len(windows) - 1)], position >= len(windows)
        block[over] = flat.take(position[over, None] + np.arange(rows), mode="clip")
        return block

    return read


class Tape:
    """The observations, mirrored so that they rise, and a result for each.

    `like` has the types and shapes of one result. Parts of a block that are None are not written.
    """

    def __init__(self, curves: Curves, like: Any) -> None:
        self.rows, self._like, self._mirror = backend.tuning().rows, like, curves.scale.mirror
        total = curves.layout.total
        first = np.zeros(total + 1, bool)
        first[curves.layout.start] = True
        columns = Points(curves.size, curves.score, curves.weight, first)
        self._readers = [None if flat is None else _reader(flat, self.rows) for flat in columns]
        flat = self._empty(total + self.rows)
        self._windows = jax.tree.map(
            lambda v: np.moveaxis(sliding_window_view(v, self.rows, 0, writeable=True), -1, 1), flat
        )
        self.results = jax.tree.map(lambda v: v[:total], flat)

    def _empty(self, *shape: int) -> Any:
        return jax.tree.map(lambda leaf: np.empty((*shape, *leaf.shape), leaf.dtype), self._like)

    def block(self, lanes: int) -> Any:
        """Room for a kernel's results, as (row, lane)."""
        return self._empty(self.rows, lanes)

    def read(self, position: Positions) -> Points:
        x, y, weight, first = (None if read is None else read(position) for read in self._readers)
        return Points(x, self._mirror(y), weight, first)

    def write(self, position: Positions, block: Any, lanes: Bool[np.ndarray, " lane"], rows: int) -> None:
        """Keeps the first rows of some lanes."""
        count = np.count_nonzero(lanes)
        chosen = slice(count) if lanes[:count].all() else lanes  # a slice copies nothing
        for values, window in _pairs(block, self._windows):
            window[position[chosen], :rows] = values[:rows].swapaxes(0, 1)[chosen]

    def write_where(self, position: Positions, block: Any, chosen: Bool[np.ndarray, "row lane"]) -> None:
        whole = np.logical_and.reduce(chosen)
        self.write(position, block, whole, len(chosen))
        if len(source := np.flatnonzero(chosen & ~whole)):
            place = (position + np.arange(len(chosen))[:, None]).ravel()[source]
            for values, flat in _pairs(block, self.results):
                flat[place] = values.ravel()[source]


def _pairs(block: Any, targets: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    leaves = jax.tree.leaves(block, is_leaf=lambda v: v is None)
    pairs = zip(leaves, jax.tree.leaves(targets), strict=True)
    return ((np.asarray(values), target) for values, target in pairs if values is not None)
