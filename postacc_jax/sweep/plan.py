"""Cuts a sweep into chunks, and says where each lies in the store."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from postacc_jax.curves import Curves, Ragged, require_curves
from postacc_jax.errors import InputError
from postacc_jax.patterns import Pattern
from postacc_jax.solvers import check_lengths
from postacc_jax.store import Block, Layout, Scheme, Writes
from postacc_jax.sweep.chunks import Chunk
from postacc_jax.sweep.grid import Grid

CHUNK_SIZE = {"cpu": 1_080_000, "gpu": 1 << 23}  # trends; a chunk takes about 300 bytes for each
_GENERAL_COST = 8  # the general solver's chunks are this much smaller


class Plan:
    """A checked sweep. Its chunks depend on its curves, its grid and `chunk_size`, and not on the machine."""

    def __init__(self, curves: Curves, chunk_size: int = CHUNK_SIZE["cpu"], **settings: Any) -> None:
        require_curves(curves)
        if chunk_size < 1:
            raise InputError(f"the chunk size must be 1 or more, not {chunk_size}")
        self.curves, self.chunk_size = curves, int(chunk_size)
        self.grid = grid = Grid.checked(curves, **settings)
        blocks, self._per_scheme = grid.blocks, len(grid.patterns) * len(grid.settings)
        self._stages: list[
            tuple[list[slice], list[int]]
        ] = []  # groups of curves, and the blocks to fit on each
        totals, longest = {}, 0
        for i, scheme in enumerate(grid.schemes):
            seen = curves.scheme(*scheme)  # not kept, so that memory does not grow with the grid
            check_lengths(seen, grid.settings[0])
            count, own = seen.layout.count, range(i * self._per_scheme, (i + 1) * self._per_scheme)
            totals[scheme], longest = seen.layout.total, max(longest, count.max(initial=0))
            # The general solver searches on early levels, and a robust trend costs as much as its level.
            robust = grid.settings[0].loss != "squared"
            general = _GENERAL_COST * (count + 10 * np.minimum(count, 40) + robust * count**2 // 4)
            for on_grid, cost in ((True, count), (False, general)):
                if chosen := [j for j in own if _on_grid(blocks[j]) == on_grid]:
                    costs = Ragged(cost + 1)
                    self._stages.append((costs.groups(-(-costs.total // self.chunk_size)), chosen))
        _check_longest(curves, longest, min(len(pattern.names) for pattern in grid.patterns))
        runs = len(curves) * len(blocks) * len(grid.limits)
        self.layout = Layout(curves, blocks, totals, grid.keep_traces, grid.run_variables, runs)
        self.trends = sum(self.layout.trends.values())
        self.count = sum(len(groups) * len(chosen) for groups, chosen in self._stages)

    def chunks(self) -> Iterator[Chunk]:
        """Those on the same curves come together, and share what the stopping rule reads from them."""
        number, total = 0, len(self.curves)
        for groups, blocks in self._stages:
            start = 0
            for group in groups:
                curves = self.curves[group]
                seen = curves.scheme(*self.layout.blocks[blocks[0]].scheme)
                for i in blocks:
                    first_run = i * len(self.grid.limits) * total + group.start
                    first_trend = self.layout.offsets[i] + start
                    yield Chunk(number, i, curves, seen, group.start, first_trend, first_run, total)
                    number += 1
                start += seen.layout.total

    def known_writes(self, chunk: Chunk) -> Writes:
        """A chunk's share of what needs no fit. It goes to the disk while other chunks are fitted."""
        layout, first = self.layout, chunk.first_curve
        scheme, start = layout.blocks[chunk.block].scheme, chunk.first_trend - layout.offsets[chunk.block]
        writes = layout.trace_writes(chunk.block, chunk.seen, first, start)
        if chunk.block % self._per_scheme == 0:
            writes += layout.observation_writes(scheme, chunk.seen, first, start)
        if chunk.block == 0 and Scheme() not in self.grid.schemes:
            writes += layout.observation_writes(
                Scheme(), chunk.curves, first, self.curves.layout.start[first]
            )
        return writes


def _on_grid(block: Block) -> bool:
    assert isinstance(block.pattern, Pattern)
    return block.pattern.structure.grid is not None and block.settings.loss == "squared"


def _check_longest(curves: Curves, longest: int, least: int) -> None:
    if longest < least:
        count = curves.layout.count
        where = f"the longest curve, {curves.keys[count.argmax()]}," if len(curves) > 1 else "the curve"
        scheme = " under the scheme" if longest < count.max(initial=0) else ""
        raise InputError(f"too few observations: {where} has {longest}{scheme}, and a trend needs {least}")
