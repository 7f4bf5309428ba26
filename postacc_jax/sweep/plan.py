"""Cuts a sweep into chunks, and says where each lies in the store."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from postacc_jax.curves import Curves, Ragged, pick
from postacc_jax.errors import InputError
from postacc_jax.solvers import check_lengths, estimate_cost
from postacc_jax.store import RunOrder, Scheme, StoreLayout, Writes
from postacc_jax.sweep.chunks import Chunk
from postacc_jax.sweep.grid import SweepGrid
from postacc_kernels import backend


class SweepSize(NamedTuple):
    """What a sweep would fit and store."""

    trends: int
    runs: int
    disk_bytes: int

    def __str__(self) -> str:
        return f"{self.trends:,} trends and {self.runs:,} runs: about {self.disk_bytes / 1e6:,.1f} MB on disk"


class _Stage(NamedTuple):
    """Blocks of one scheme and one cost, and the groups of curves that each is fitted on."""

    groups: list[slice]
    blocks: list[int]


class ChunkedSweep:
    """A checked sweep. Its chunks depend on its curves, its grid and `chunk_size`, and not on the machine."""

    def __init__(self, curves: Curves, grid: SweepGrid, chunk_size: int) -> None:
        if not (isinstance(chunk_size, int | float | np.number) and 1 <= chunk_size < np.inf):
            raise InputError(f"the chunk size must be a number from 1, not {chunk_size!r:.40}")
        self.curves, self.grid, self.chunk_size = curves, grid, int(chunk_size)
        self.order = RunOrder(curves=len(curves), blocks=grid.block_count, limits=len(grid.limits))
        self.earliest = np.full(len(curves), np.nan)  # as in `Holdout`
        self._per_scheme = len(grid.patterns) * len(grid.settings)
        self._stages: list[_Stage] = []
        totals, longest = {}, 0
        needed = max(3, *(len(pattern.names) for pattern in grid.patterns))
        for i, scheme in enumerate(grid.schemes):
            seen = curves.scheme(*scheme)  # not kept, so that memory does not grow with the grid
            check_lengths(seen, grid.settings[0])
            count = seen.layout.count
            totals[scheme], longest = seen.layout.total, max(longest, count.max(initial=0))
            first_trend = np.where(count >= needed, seen.layout.start + needed - 1, -1)
            self.earliest = np.fmax(self.earliest, pick(seen.size, first_trend))
            self._stages += self._split(count, range(i * self._per_scheme, (i + 1) * self._per_scheme))
        _check_longest(curves, longest, min(len(pattern.names) for pattern in grid.patterns))
        blocks = [grid.block(i) for i in range(grid.block_count)]
        self.layout = StoreLayout(
            curves, blocks, totals, grid.keep_traces, grid.run_variables, self.order.count
        )
        self.count = sum(len(stage.groups) * len(stage.blocks) for stage in self._stages)

    def _split(self, count: np.ndarray, blocks: range) -> list[_Stage]:
        """Patterns that cost alike get the same groups. The cost depends on no anchor or recency."""
        stages: dict[tuple[int, ...], _Stage] = {}
        for i, pattern in enumerate(self.grid.patterns):
            costs = Ragged(estimate_cost(count, pattern, self.grid.settings[0]) + 1)
            groups = _groups(costs, self.chunk_size, long=count.mean() > backend.CPU.rows)
            stage = stages.setdefault(tuple(group.start for group in groups), _Stage(groups, []))
            stage.blocks.extend(blocks[i :: len(self.grid.patterns)])
        return list(stages.values())

    @property
    def size(self) -> SweepSize:
        trends = sum(self.layout.trends.values())
        return SweepSize(trends=trends, runs=self.order.count, disk_bytes=self.layout.size)

    def chunks(self) -> Iterator[Chunk]:
        """Those on the same curves come together, and share what the stopping rule reads from them."""
        number = 0
        for groups, blocks in self._stages:
            start = 0
            for group in groups:
                curves = self.curves[group]
                seen = curves.scheme(*self.layout.blocks[blocks[0]].scheme)
                for block in blocks:
                    yield Chunk(
                        number=number,
                        block=block,
                        curves=curves,
                        seen=seen,
                        earliest=self.earliest[group],
                        first_curve=group.start,
                        first_trend=self.layout.offsets[block] + start,
                        order=self.order,
                    )
                    number += 1
                start += seen.layout.total

    def known_writes(self, chunk: Chunk) -> Writes:
        """A chunk's share of what needs no fit. It goes to the disk while other chunks are fitted."""
        layout, first = self.layout, chunk.first_curve
        scheme, start = layout.blocks[chunk.block].scheme, chunk.first_trend - layout.offsets[chunk.block]
        writes = layout.trace_writes(chunk.block, chunk.seen, first, start)
        if chunk.block % self._per_scheme == 0 and scheme != Scheme():
            writes += layout.observation_writes(scheme, chunk.seen, first, start)
        return writes

    def observation_writes(self, chunk: Chunk) -> Writes:
        """All the observations of its curves. They must be stored no later than the chunk."""
        start = self.curves.layout.start[chunk.first_curve]
        return self.layout.observation_writes(Scheme(), chunk.curves, chunk.first_curve, start)

    def inputs(self, done: np.ndarray) -> Iterator[Writes]:
        """The observations behind the finished chunks."""
        last = None
        for chunk in self.chunks():
            if done[chunk.number] and chunk.curves is not last:
                last = chunk.curves
                yield self.observation_writes(chunk)


def _groups(costs: Ragged, chunk_size: int, long: bool) -> list[slice]:
    """Consecutive curves of about `chunk_size`. Long ones take a lane each, so they come in whole blocks of lanes."""
    parts = -(-costs.total // chunk_size)
    fit = len(costs) * chunk_size // costs.total
    lanes = max((width for width in (backend.CPU.widths[-1], *backend.GPU.widths) if width <= fit), default=0)
    if not (long and lanes and parts > 1):
        return costs.groups(parts)
    groups, first = [], 0
    while first < len(costs):
        count = max(int(np.searchsorted(costs.end, costs.start[first] + chunk_size, "right")) - first, 1)
        if lanes <= count < len(costs) - first:
            count -= count % lanes
        groups.append(slice(first, first + count))
        first += count
    return groups


def _check_longest(curves: Curves, longest: int, least: int) -> None:
    if longest < least:
        count = curves.layout.count
        where = f"the longest curve, {curves.keys[count.argmax()]}," if len(curves) > 1 else "the curve"
        scheme = " under the scheme" if longest < count.max(initial=0) else ""
        raise InputError(f"too few observations: {where} has {longest}{scheme}, and a trend needs {least}")
