"""Runs a kernel along every curve of a batch, in blocks of (row, lane).

The flat axis is cut, between curves, into as many parts as the kernel has lanes. Each call gathers the next rows of
every part into a block, and scatters its results back. So curves of any lengths fill blocks of one shape, and the
kernel compiles once for each width.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int, Shaped
from numpy.lib.stride_tricks import sliding_window_view

from postacc_jax.curves import Curves, Ragged
from postacc_jax.parallel import in_parallel, padded, worker_count
from postacc_kernels import backend
from postacc_kernels.running import Points, scan_block

Positions = Int[np.ndarray, " lane"]  # on the flat axis
Edges = Int[np.ndarray, " lane+1"]  # of the lanes' parts of the flat axis

_STEP_COST = 30  # the fixed cost of a kernel step, in lanes
_WORTH_A_THREAD = 10_000  # observations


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


class BlockBuffer:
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


def _duration(edges: Edges) -> int:
    return int(np.diff(edges).max()) * step_cost(len(edges))


def _passes(count: Int[np.ndarray, " curve"], start: int) -> list[Edges]:
    """The flat edges of the lanes' parts, for the passes that finish these curves soonest."""
    layout, widths = Ragged(count), backend.tuning().widths
    edges = start + np.append(layout.start, layout.total)
    plans = [[edges[layout.cuts(width)]] for width in widths]
    # Curves of one length fill all lanes only in multiples of the width. The rest may do better apart.
    if 0 < (whole := len(count) // widths[-1] * widths[-1]) < len(count):
        plans.append(_passes(count[:whole], start) + _passes(count[whole:], edges[whole]))
    return min(plans, key=lambda plan: sum(map(_duration, plan)))


def run_kernel(
    curves: Curves,
    step: Hashable,
    start: Callable[[int], Any],
    stride: int,
    like: Any,
    args: tuple[Any, ...],
) -> Any:
    """The results of `step` at every observation of the rising curves, on the flat axis.

    `start(lanes)` is the kernel's first state, and `like` has the type and shape of one observation's result.
    """
    buffer, total = BlockBuffer(curves, like), curves.layout.total

    def run(edges: Edges) -> None:
        lanes, longest = len(edges) - 1, int(np.diff(edges).max())
        state, out = start(lanes), buffer.block(lanes)
        for done in range(0, longest, buffer.rows):
            count = min(buffer.rows, longest - done)
            # A lane that runs past its part meets the next one's curves from their start,
            # so what it writes there is right too.
            active = edges[:-1] + done < edges[1:]
            at = np.where(active, edges[:-1] + done, 0)
            state, out = scan_block(step, stride, state, out, buffer.read(at), count, *args)
            buffer.write(at, out, active, count)

    layout = curves.layout
    groups = layout.groups(min(worker_count(), total // _WORTH_A_THREAD))
    passes = [edges for group in groups for edges in _passes(layout.count[group], layout.start[group.start])]
    in_parallel(run, sorted(passes, key=_duration, reverse=True))
    return buffer.results
