"""Runs the grid solver along long curves, one in each lane.

The first block of levels is scanned. Each later block is tracked, and then scanned in the lanes where tracking
asks for it. What happens at a level depends only on the curve up to it.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from postacc_jax.curves import Index, Ragged
from postacc_jax.parallel import in_parallel, padded, worker_count
from postacc_jax.solvers.blocks import BlockBuffer, Positions, step_cost
from postacc_kernels import backend
from postacc_kernels.grid.scanning import ScanState
from postacc_kernels.grid.sums import Objective
from postacc_kernels.grid.tracking import SEGMENT
from postacc_kernels.running import scan_block


class GridKernels(NamedTuple):
    """Steps whose results are trends and their refit codes."""

    start: Callable[[int], ScanState]
    scan: Hashable
    track: Hashable
    objective: Objective


def _group_lanes(chosen: Index, length: Index, threads: int = 1) -> tuple[int, list[Index]]:
    """The width that finishes these curves soonest, and the curves of each pass. The longest come first."""
    width = min(
        backend.tuning().widths, key=lambda width: step_cost(width) * length[:: width * threads].sum()
    )
    return width, [chosen[i : i + width] for i in range(0, len(chosen), width)]


class _Lanes:
    """Curves that advance side by side. Spare lanes repeat some of them, with no levels left to write."""

    def __init__(
        self, kernels: GridKernels, buffer: BlockBuffer, width: int, at: Positions, left: Index
    ) -> None:
        self.kernels, self.buffer, self.out = kernels, buffer, buffer.block(width)
        self.at, self.left = np.resize(at, width), padded(left, width)

    @property
    def rows(self) -> int:
        return min(int(self.left.max()), self.buffer.rows)

    def inside(self) -> Bool[np.ndarray, "row lane"]:
        """The rows of this block that are levels."""
        return np.arange(self.rows)[:, None] < self.left

    def run_block(self, step: Hashable, stride: int, state: ScanState) -> ScanState:
        points = self.buffer.read(self.at)
        state, self.out = scan_block(step, stride, state, self.out, points, self.rows, self.kernels.objective)
        return state

    def scan(self, state: ScanState, wanted: Bool[np.ndarray, "row lane"] | bool = True) -> ScanState:
        state = self.run_block(self.kernels.scan, backend.tuning().stride, state)
        self.buffer.write_where(self.at, self.out, self.inside() & wanted)
        return state

    def track(self, before: ScanState) -> ScanState:
        """Tracks a block. Lanes with a refit code are scanned, and keep the scan's trends from that row on."""
        after, inside = self.run_block(self.kernels.track, SEGMENT, before), self.inside()
        trends, refit = self.out
        self.buffer.write_where(self.at, (trends, None), inside)
        flagged = inside & (np.asarray(refit)[: len(inside)] > 0)
        again = np.flatnonzero(flagged.any(axis=0))
        if not len(again):
            return after
        before, after = jax.tree.map(np.array, (before, after))
        width, parts = _group_lanes(again, np.ones_like(again))
        for part in parts:
            lanes = _Lanes(self.kernels, self.buffer, width, self.at[part], self.left[part])
            pick = partial(np.take, indices=np.resize(part, width), axis=-1)
            since = np.logical_or.accumulate(pick(flagged))[: lanes.rows]
            scanned = lanes.scan(jax.tree.map(pick, before), since)
            for old, new in zip(jax.tree.leaves(after), jax.tree.leaves(scanned), strict=True):
                old[..., part] = np.asarray(new)[..., : len(part)]
        return after

    def run(self) -> None:
        state, rows = self.scan(self.kernels.start(len(self.at))), self.buffer.rows
        while self.left.max() > rows:
            self.at, self.left = np.where(self.left > rows, self.at + rows, self.at), self.left - rows
            state = self.track(state)


def fit_long_curves(kernels: GridKernels, buffer: BlockBuffer, layout: Ragged, curves: Index) -> None:
    """Fills the buffer for these curves, which are longer than a block."""
    _, refit = buffer.results
    refit[:] = 0  # only a scan writes it
    curves = curves[np.argsort(-layout.count[curves], kind="stable")]
    width, parts = _group_lanes(curves, layout.count[curves], worker_count())

    def run(part: Index) -> None:
        _Lanes(kernels, buffer, width, layout.start[part], layout.count[part]).run()

    in_parallel(run, parts, spare=1)
