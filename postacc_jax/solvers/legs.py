"""Runs the grid solver along long curves, one in each lane.

The first block of levels is scanned. Each later block is tracked, and then scanned in the lanes where tracking
leaves a doubt. What happens at a level depends only on the curve up to it.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from postacc_jax.curves import Index, Ragged
from postacc_jax.parallel import in_parallel, padded, worker_count
from postacc_jax.solvers.tape import Positions, Tape, step_cost
from postacc_kernels import backend
from postacc_kernels.grid.scanning import State
from postacc_kernels.grid.sums import Loss
from postacc_kernels.grid.tracking import LEG
from postacc_kernels.running import advance


class Kernels(NamedTuple):
    """Steps whose results are trends and the doubt about them."""

    start: Callable[[int], State]
    scan: Hashable
    track: Hashable
    loss: Loss


def _batches(chosen: Index, length: Index, threads: int = 1) -> tuple[int, list[Index]]:
    """The width that finishes these curves soonest, and the curves of each batch. The longest come first."""
    width = min(
        backend.tuning().widths, key=lambda width: step_cost(width) * length[:: width * threads].sum()
    )
    return width, [chosen[i : i + width] for i in range(0, len(chosen), width)]


class _Batch:
    """Curves that advance side by side. Spare lanes repeat some of them, with no levels left to write."""

    def __init__(self, kernels: Kernels, tape: Tape, width: int, at: Positions, left: Index) -> None:
        self.kernels, self.tape, self.out = kernels, tape, tape.block(width)
        self.at, self.left = np.resize(at, width), padded(left, width)

    @property
    def rows(self) -> int:
        return min(int(self.left.max()), self.tape.rows)

    def inside(self) -> Bool[np.ndarray, "row lane"]:
        """The rows of this block that are levels."""
        return np.arange(self.rows)[:, None] < self.left

    def advance(self, step: Hashable, stride: int, state: State) -> State:
        points = self.tape.read(self.at)
        state, self.out = advance(step, stride, state, self.out, points, self.rows, self.kernels.loss)
        return state

    def scan(self, state: State, wanted: Bool[np.ndarray, "row lane"] | bool = True) -> State:
        state = self.advance(self.kernels.scan, backend.tuning().stride, state)
        self.tape.write_where(self.at, self.out, self.inside() & wanted)
        return state

    def track(self, before: State) -> State:
        after, inside = self.advance(self.kernels.track, LEG, before), self.inside()
        trends, doubt = self.out
        self.tape.write_where(self.at, (trends, None), inside)
        doubted = inside & (np.asarray(doubt)[: len(inside)] > 0)
        again = np.flatnonzero(doubted.any(axis=0))
        if not len(again):
            return after
        before, after = jax.tree.map(np.array, (before, after))
        width, parts = _batches(again, np.ones_like(again))
        for part in parts:
            batch = _Batch(self.kernels, self.tape, width, self.at[part], self.left[part])
            pick = partial(np.take, indices=np.resize(part, width), axis=-1)
            since = np.logical_or.accumulate(pick(doubted))[: batch.rows]
            scanned = batch.scan(jax.tree.map(pick, before), since)
            for old, new in zip(jax.tree.leaves(after), jax.tree.leaves(scanned), strict=True):
                old[..., part] = np.asarray(new)[..., : len(part)]
        return after

    def run(self) -> None:
        state, rows = self.scan(self.kernels.start(len(self.at))), self.tape.rows
        while self.left.max() > rows:
            self.at, self.left = np.where(self.left > rows, self.at + rows, self.at), self.left - rows
            state = self.track(state)


def run_in_legs(kernels: Kernels, tape: Tape, layout: Ragged, curves: Index) -> None:
    """Fills the tape for these curves, which are longer than a block."""
    _, doubt = tape.results
    doubt[:] = 0  # only a scan writes it
    curves = curves[np.argsort(-layout.count[curves], kind="stable")]
    width, parts = _batches(curves, layout.count[curves], worker_count())

    def run(part: Index) -> None:
        _Batch(kernels, tape, width, layout.start[part], layout.count[part]).run()

    in_parallel(run, parts, spare=1)
