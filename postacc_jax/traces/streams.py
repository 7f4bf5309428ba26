"""Runs a kernel along every curve of a batch.

The flat axis is cut, between curves, into as many stretches as the kernel has lanes. So curves of any
lengths fill blocks of one shape, and the kernel compiles once for each width.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Shaped
from numpy.lib.stride_tricks import sliding_window_view

from postacc_jax.curves import Curves
from postacc_jax.curves.ragged import Ragged
from postacc_jax.traces.workers import in_parallel, padded, worker_count
from postacc_kernels import backend
from postacc_kernels.running import Points, advance

Edges = Int[np.ndarray, " lane+1"]

_STEP_COST = 30  # the fixed cost of a kernel step, in lanes
_WORTH_A_THREAD = 10_000  # observations


def _duration(edges: Edges) -> int:
    return int(np.diff(edges).max()) * (len(edges) + _STEP_COST)


def _passes(count: Int[np.ndarray, " curve"], start: int) -> list[Edges]:
    """The flat edges of the lanes' stretches, for the passes that finish these curves soonest."""
    layout, widths = Ragged(count), backend.tuning().widths
    edges = start + np.append(layout.start, layout.total)
    plans = [[edges[layout.cuts(width)]] for width in widths]
    # Curves of one length fill all lanes only in multiples of the width. The rest may do better apart.
    if 0 < (whole := len(count) // widths[-1] * widths[-1]) < len(count):
        plans.append(_passes(count[:whole], start) + _passes(count[whole:], edges[whole]))
    return min(plans, key=lambda plan: sum(map(_duration, plan)))


def _reader(
    flat: Shaped[np.ndarray, " flat"], rows: int
) -> Callable[[np.ndarray], Shaped[np.ndarray, "lane row"]]:
    """Reads `rows` elements from each position. Past the end it repeats the last."""
    windows = sliding_window_view(padded(flat, max(len(flat), rows)), rows)

    def read(position: Int[np.ndarray, " lane"]) -> np.ndarray:
        block = windows[np.minimum(position, len(windows) - 1)]
        over = np.flatnonzero(position >= len(windows))
        if len(over):
            block[over] = flat.take(position[over, None] + np.arange(rows), mode="clip")
        return block

    return read


def run_along(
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
    rows, total = backend.tuning().rows, curves.layout.total
    leaves, tree = jax.tree.flatten(like)
    outputs = [np.empty((total + rows, *leaf.shape), leaf.dtype) for leaf in leaves]
    windows = [np.moveaxis(sliding_window_view(flat, rows, 0, writeable=True), -1, 1) for flat in outputs]
    first = np.zeros(total + 1, bool)
    first[curves.layout.start] = True
    sizes, scores, firsts = (_reader(flat, rows) for flat in (curves.size, curves.score, first))
    weights = None if curves.weight is None else _reader(curves.weight, rows)

    def run(edges: Edges) -> None:
        lanes, longest = len(edges) - 1, int(np.diff(edges).max())
        state, ones = start(lanes), jax.device_put(np.ones((lanes, rows)))
        out = jax.tree.unflatten(tree, [np.empty((rows, lanes, *leaf.shape), leaf.dtype) for leaf in leaves])
        for done in range(0, longest, rows):
            count = min(rows, longest - done)
            position = edges[:-1] + done
            # A lane that runs past its stretch meets the next one's curves from their start,
            # so what it writes there is right too.
            active = np.flatnonzero(position < edges[1:])
            at = np.where(position < edges[1:], position, 0)
            points = Points(
                sizes(at), curves.scale.mirror(scores(at)), weights(at) if weights else ones, firsts(at)
            )
            state, out = advance(step, stride, state, out, points, count, *args)
            for window, block in zip(windows, jax.tree.leaves(out), strict=True):
                lanes_first = np.asarray(block)[:count].swapaxes(0, 1)
                window[at[active], :count] = lanes_first if len(active) == lanes else lanes_first[active]
            del lanes_first  # a live view would keep the kernel from reusing its buffer

    layout = curves.layout
    groups = layout.groups(min(worker_count(), total // _WORTH_A_THREAD))
    passes = [edges for group in groups for edges in _passes(layout.count[group], layout.start[group.start])]
    in_parallel(run, sorted(passes, key=_duration, reverse=True))
    return jax.tree.unflatten(tree, [flat[:total] for flat in outputs])
