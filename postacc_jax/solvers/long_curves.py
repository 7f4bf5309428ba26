"""Runs the grid solver along long curves, one in each lane.

The first block of levels is scanned, and the later ones are tracked. A segment that tracking is unsure of waits
until enough such segments fill a block, and is then scanned. Where tracking loses a lane's state, that lane's block
is scanned at once. What happens at a level depends only on the curve up to it.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import numpy as np

from postacc_jax.curves import Curves, Index, Ragged
from postacc_jax.parallel import in_parallel, padded, worker_count
from postacc_jax.solvers.blocks import Buffer, Positions, Rows, buffer_for
from postacc_jax.solvers.trends import Trends
from postacc_kernels import backend
from postacc_kernels.backend import AnyArray
from postacc_kernels.grid.scanning import ScanState
from postacc_kernels.grid.sums import Objective
from postacc_kernels.grid.tracking import SEGMENT, Tracked
from postacc_kernels.running import scan_block

LEAST_TRACKED = 1 << 14  # trends; under that, tracking saves milliseconds and takes seconds to compile


class GridKernels(NamedTuple):
    """A scan's results are trends and their refit codes, and `like` has the type of one."""

    state: Callable[[int], ScanState]  # the shapes of a state of some width
    scan: Hashable
    track: Callable[..., tuple[ScanState, Tracked]]
    like: tuple[Trends, np.ndarray]
    objective: Objective


def _group_lanes(chosen: Index, length: Index, threads: int = 1) -> list[tuple[int, Index]]:
    """The passes that finish these curves soonest: a width and the curves of each. The longest must come first."""
    tuning = backend.tuning()

    def duration(width: int, first: int = 0, stop: int | None = None) -> float:
        return tuning.row_cost(width) * length[first : stop : width * threads].sum()

    def passes(width: int, part: Index) -> list[tuple[int, Index]]:
        return [(width, part[i : i + width]) for i in range(0, len(part), width)]

    width, widest = min(tuning.widths, key=duration), tuning.widths[-1]
    whole = len(chosen) - len(chosen) % (widest * threads)
    narrow = min(tuning.widths, key=lambda width: duration(width, whole))
    # A second width must be compiled too, so it has to save a tenth.
    if duration(widest, 0, whole) + duration(narrow, whole) < 0.9 * duration(width):
        return passes(widest, chosen[:whole]) + passes(narrow, chosen[whole:])
    return passes(width, chosen)


class _Spans(NamedTuple):
    """The rows to keep of blocks that start at some places."""

    at: Positions
    begin: Rows
    end: Rows

    def select(self, chosen: Any) -> "_Spans":
        return _Spans._make(values[chosen] for values in self)


class _Lanes:
    """Curves that advance side by side. Spare lanes have no levels to write."""

    def __init__(self, kernels: GridKernels, buffer: Buffer, width: int) -> None:
        self.kernels, self.buffer, self.width = kernels, buffer, width
        self.waiting = _Spans._make(np.zeros((3, 0), int))  # unsure segments
        self.waiting_states: ScanState | None = None
        self.spare: dict[
            int, Any
        ] = {}  # the last scanned block of each width, whose memory the next one takes

    def start(self, width: int) -> ScanState:
        return self.buffer.zeros(self.kernels.state(width))

    def scan(self, state: ScanState, spans: _Spans) -> ScanState:
        kernels, buffer, width = self.kernels, self.buffer, state.length.shape[-1]
        at, begin, end = (padded(values, width) for values in spans)
        out = self.spare.pop(width, None) or buffer.zeros(kernels.like, buffer.rows, width)
        points, rows, stride = buffer.read(at), int(end.max()), backend.tuning().stride(width)
        state, out = scan_block(kernels.scan, stride, state, out, points, rows, kernels.objective)
        buffer.write(at, out, begin, end)
        self.spare[width] = out
        return state

    def scan_some(self, states: ScanState, lanes: Index, spans: _Spans) -> list[tuple[Index, ScanState]]:
        """Scans these lanes, in blocks as narrow as pays. Gives the lanes of each, and their states after it."""
        scanned = []
        for width, part in _group_lanes(np.arange(len(lanes)), np.ones(len(lanes))):
            state = self.buffer.copy_lanes(self.start(width), np.arange(len(part)), states, 0, lanes[part])
            scanned.append((lanes[part], self.scan(state, spans.select(part))))
        return scanned

    def postpone(self, states: ScanState, segment: Index, lane: Index, spans: _Spans) -> None:
        """Adds segments to those that wait, and scans them whenever they fill the lanes."""
        done = 0
        while done < len(lane):
            held = len(self.waiting.at)
            part = slice(done, min(done + self.width - held, len(lane)))
            slots, done = held + np.arange(part.stop - part.start), part.stop
            kept = self.waiting_states or self.start(self.width)
            self.waiting_states = self.buffer.copy_lanes(kept, slots, states, segment[part], lane[part])
            self.waiting = _Spans._make(map(np.append, self.waiting, spans.select(part)))
            if len(self.waiting.at) == self.width:
                self.scan(self.waiting_states, self.waiting)
                self.waiting = self.waiting.select(slice(0))

    def mend(
        self, before: ScanState, after: ScanState, block: Tracked, at: Positions, end: Rows
    ) -> ScanState:
        """Has the rows scanned that tracking could not vouch for. Gives the true state after the block."""
        first_row = np.arange(0, end.max(), SEGMENT)[:, None]
        unsure, void = (
            self.buffer.fetch(rows)[: len(first_row)].astype(int) for rows in (block.unsure, block.void)
        )
        lost = np.minimum(np.where(void < SEGMENT, first_row + void, end).min(axis=0), end)
        sound = np.minimum(lost - first_row, SEGMENT)
        segment, lane = which = np.nonzero(unsure < sound)
        spans = _Spans(at=at[lane] + segment * SEGMENT, begin=unsure[which], end=sound[which])
        self.postpone(block.states, segment, lane, spans)
        if len(lanes := np.flatnonzero(lost < end)):
            for part, state in self.scan_some(before, lanes, _Spans(at, lost, end).select(lanes)):
                after = self.buffer.copy_lanes(after, part, state, 0, np.arange(len(part)))
        return after

    def run(self, at: Positions, left: Index) -> None:
        """Fits the curves that start at these places, and have these lengths."""
        kernels, buffer, rows = self.kernels, self.buffer, self.buffer.rows
        at, left, begin = padded(at, self.width), padded(left, self.width), np.zeros(self.width, int)
        state = self.scan(self.start(self.width), _Spans(at, begin, np.minimum(left, rows)))
        block = self.empty_block() if left.max() > rows else None
        while block and left.max() > rows:
            at, left = np.where(left > rows, at + rows, at), np.maximum(left - rows, 0)
            end = np.minimum(left, rows)
            after, block = kernels.track(state, block, buffer.read(at), int(end.max()), kernels.objective)
            buffer.write(at, (block.results, None), begin, end)
            state = self.mend(state, after, block, at, end)
        if self.waiting_states and len(self.waiting.at):
            self.scan_some(self.waiting_states, np.arange(len(self.waiting.at)), self.waiting)

    def empty_block(self) -> Tracked:
        buffer, (trend, _), segments = self.buffer, self.kernels.like, self.buffer.rows // SEGMENT
        state = jax.tree.map(
            lambda part: jax.ShapeDtypeStruct(part.shape[1:], part.dtype), self.kernels.state(self.width)
        )
        return Tracked(
            results=buffer.zeros(trend, buffer.rows, self.width),
            unsure=buffer.zeros(np.zeros(()), segments, self.width),
            void=buffer.zeros(np.zeros(()), segments, self.width),
            states=buffer.zeros(state, segments),
        )


def is_worth_tracking(layout: Ragged) -> bool:
    return np.maximum(layout.count - backend.tuning().rows, 0).sum() >= LEAST_TRACKED


def fit_long_curves(curves: Curves, kernels: GridKernels) -> tuple[Trends, AnyArray]:
    """Every trend and its refit code, on the flat axis. Some of the curves may be short."""
    layout, buffer = curves.layout, buffer_for(curves, kernels.like)
    order = np.argsort(-layout.count, kind="stable")
    long = layout.count[order] > buffer.rows
    passes = [
        one
        for chosen in (order[long], order[~long & (layout.count[order] > 0)])
        for one in _group_lanes(chosen, layout.count[chosen], worker_count())
    ]

    def run(one: tuple[int, Index]) -> None:
        width, part = one
        _Lanes(kernels, buffer, width).run(layout.start[part], layout.count[part])

    in_parallel(run, passes, spare=2)
    return buffer.results
