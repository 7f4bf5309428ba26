"""Runs a kernel along every curve of a batch, in blocks of (row, lane).

The flat axis is cut, between curves, into as many parts as the kernel has lanes. Each call gathers the next rows of
every part into a block, and scatters its results back. So curves of any lengths fill blocks of one shape, and the
kernel compiles once for each width.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Shaped
from numpy.lib.stride_tricks import sliding_window_view

from postacc_jax.curves import Curves, Index, Ragged
from postacc_jax.parallel import in_parallel, padded, worker_count
from postacc_jax.solvers.resident import DeviceBuffer, ResidentCurves
from postacc_kernels import backend
from postacc_kernels.running import Points, scan_block

Positions = Int[np.ndarray, " lane"]  # on the flat axis
Rows = Int[np.ndarray, " lane"]  # of a block
Edges = Int[np.ndarray, " lane+1"]  # of the lanes' parts of the flat axis

_WORTH_A_THREAD = 10_000  # observations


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


class HostBuffer:
    """The observations, mirrored so that they rise, and a result for each. `like` has the type of one result.

    Its last part is 0 until it is written.
    """

    def __init__(self, curves: Curves, like: Any) -> None:
        self.rows, self._mirror, total = backend.tuning().rows, curves.scale.mirror, curves.layout.total
        first = np.zeros(total + 1, bool)
        first[curves.layout.start] = True
        columns = Points(curves.size, curves.score, curves.weight, first)
        self._readers = [None if flat is None else _reader(flat, self.rows) for flat in columns]
        flat = _side_by_side(like, total + self.rows)
        self._targets = [
            (part, np.moveaxis(sliding_window_view(part, self.rows, 0, writeable=True), -1, 1))
            for part in jax.tree.leaves(flat)
        ]
        jax.tree.leaves(flat)[-1][:] = 0
        self.results = jax.tree.map(lambda v: v[:total], flat)

    @staticmethod
    def zeros(like: Any, *shape: int) -> Any:
        """An array of these leading axes for each of `like`."""
        return jax.tree.map(lambda leaf: np.zeros((*shape, *leaf.shape), leaf.dtype), like)

    @staticmethod
    def fetch(values: Any) -> np.ndarray:
        return np.asarray(values)

    def read(self, position: Positions) -> Points:
        x, y, weight, first = (None if read is None else read(position) for read in self._readers)
        return Points(x, self._mirror(y), weight, first)

    def write(self, position: Positions, block: Any, begin: Rows, end: Rows) -> None:
        """Keeps these rows of each lane. Parts of the block that are None are not written."""
        rows = end.max()
        whole = (begin == 0) & (end == rows)
        parts = zip(jax.tree.leaves(block, is_leaf=lambda part: part is None), self._targets, strict=True)
        given = [(np.asarray(part), *target) for part, target in parts if part is not None]
        if count := np.count_nonzero(whole):
            chosen = slice(count) if whole[:count].all() else whole  # a slice copies nothing
            for values, _, windows in given:
                windows[position[chosen], :rows] = values[:rows].swapaxes(0, 1)[chosen]
        if len(partial := np.flatnonzero(~whole & (begin < end))):
            lengths = Ragged((end - begin)[partial])
            lane = lengths.spread(partial)
            row = begin[lane] + lengths.level - 1
            source, place = row * len(position) + lane, position[lane] + row
            for values, flat, _ in given:
                flat[place] = values.reshape(-1, *values.shape[2:])[source]

    @staticmethod
    def copy_lanes(target: Any, slots: Index, source: Any, row: Index | int, lane: Index) -> Any:
        """`target` with `source[row, :, lane]` in these of its lanes. The one that is given may be changed."""

        def copy(into: Any, values: Any) -> np.ndarray:
            into = into if isinstance(into, np.ndarray) else np.array(into)
            into[0, :, slots] = np.asarray(values)[row, :, lane]
            return into

        return jax.tree.map(copy, target, source)


Buffer = HostBuffer | DeviceBuffer


def buffer_for(curves: Curves, like: Any) -> Buffer:
    return DeviceBuffer(curves, like) if isinstance(curves, ResidentCurves) else HostBuffer(curves, like)


def _side_by_side(like: Any, length: int) -> Any:
    """Arrays in one piece of memory, for which the system hands out large pages: a tenth of the time of a fit."""
    leaves, tree = jax.tree.flatten(like)
    room = length + -length % 64
    ends = np.cumsum([room * leaf.nbytes for leaf in leaves])
    pieces = zip(np.split(np.empty(ends[-1], np.uint8), ends[:-1]), leaves, strict=True)
    return jax.tree.unflatten(
        tree, [piece.view(leaf.dtype).reshape(room, *leaf.shape)[:length] for piece, leaf in pieces]
    )


def _duration(edges: Edges) -> float:
    return int(np.diff(edges).max()) * backend.tuning().row_cost(len(edges) - 1)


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
    stride: int | None,
    like: Any,
    args: tuple[Any, ...],
) -> Any:
    """The results of `step` at every observation of the rising curves, on the flat axis.

    `start(lanes)` is the kernel's first state, in which a `jax.ShapeDtypeStruct` stands for zeros. `like` has the
    type and shape of one observation's result. A step takes `stride` rows, or with None as many as suit the device.
    """
    buffer, layout = buffer_for(curves, like), curves.layout

    def run(edges: Edges) -> None:
        lanes, longest = len(edges) - 1, int(np.diff(edges).max())
        state = jax.tree.map(
            lambda v: buffer.zeros(v) if isinstance(v, jax.ShapeDtypeStruct) else v, start(lanes)
        )
        out = buffer.zeros(like, buffer.rows, lanes)
        rows_at_once = stride or backend.tuning().stride(lanes)
        for done in range(0, longest, buffer.rows):
            count, left = min(buffer.rows, longest - done), np.diff(edges) - done
            at = np.where(left > 0, edges[:-1] + done, 0)
            state, out = scan_block(step, rows_at_once, state, out, buffer.read(at), count, *args)
            # A lane that runs past its part meets the next one's curves from their start. Row by row it finds the
            # very same results there, and whole lanes are quicker to write.
            end = np.where(left > 0, count, 0) if rows_at_once == 1 else np.clip(left, 0, count)
            buffer.write(at, out, np.zeros_like(end), end)

    groups = layout.groups(min(worker_count(), layout.total // _WORTH_A_THREAD))
    passes = [edges for group in groups for edges in _passes(layout.count[group], layout.start[group.start])]
    in_parallel(run, sorted(passes, key=_duration, reverse=True))
    return buffer.results
