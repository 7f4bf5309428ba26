"""A sweep's unit of work: one block of settings on a run of consecutive curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.curves.ragged import Ragged, pick
from postacc_jax.forecasts import forecast
from postacc_jax.patterns import Pattern
from postacc_jax.store.layout import Block, Layout, Writes, trend_writes
from postacc_jax.sweep.grid import Grid
from postacc_jax.sweep.holdout import holdout_errors
from postacc_jax.sweep.scoring import control_levels, mape
from postacc_jax.traces import Stop, Traces, fit_traces
from postacc_jax.traces.result import scores_at
from postacc_jax.traces.settings import check_lengths
from postacc_jax.traces.stopping import Limit

_GENERAL_COST = 8  # the general solver's chunks are this much smaller


class Chunk(NamedTuple):
    number: int
    block: int
    curves: Curves  # every observation, for scoring
    seen: Curves  # those of the scheme
    first_curve: int
    first_trend: int  # on its pattern's axis
    first_run: int
    all_curves: int


class Plan:
    """The chunks of a sweep. They depend on its curves, its grid and `chunk_size`, and not on the machine."""

    def __init__(self, curves: Curves, grid: Grid, chunk_size: int) -> None:
        self.curves, self.grid, self.blocks, self.chunk_size = curves, grid, grid.blocks, chunk_size
        runs = len(curves) * len(self.blocks) * len(grid.limits)
        self.layout = Layout(curves, self.blocks, grid.keep_traces, grid.run_variables, runs)
        self.trends = sum(self.layout.trends.values())
        self.count = sum(len(groups) * len(blocks) for _, groups, blocks in self._stages())

    def _stages(self) -> Iterator[tuple[Curves, list[slice], list[int]]]:
        """For each scheme and solver: the observations, their groups, and the blocks to fit on each."""
        size = len(self.blocks) // len(self.grid.schemes)
        robust = self.grid.settings[0].loss != "squared"
        for first in range(0, len(self.blocks), size):
            seen = self.curves.scheme(*self.blocks[first].scheme)
            check_lengths(seen, self.grid.settings[0])
            count = seen.layout.count
            # The general solver searches on early levels, and a robust trend costs as much as its level.
            general = _GENERAL_COST * (count + 10 * np.minimum(count, 40) + robust * count**2 // 4)
            for on_grid, cost in ((True, count), (False, general)):
                blocks = [i for i in range(first, first + size) if _on_grid(self.blocks[i]) == on_grid]
                costs = Ragged(cost + 1)
                if blocks:
                    yield seen, costs.groups(-(-costs.total // self.chunk_size)), blocks

    def chunks(self) -> Iterator[Chunk]:
        """Those on the same curves come together, and share what the stopping rule reads from them."""
        number, total = 0, len(self.curves)
        for seen, groups, blocks in self._stages():
            for group in groups:
                curves, start = self.curves[group], int(seen.layout.start[group.start])
                part = curves if seen is self.curves else seen[group]
                for i in blocks:
                    first_run = i * len(self.grid.limits) * total + group.start
                    yield Chunk(
                        number, i, curves, part, group.start, self.layout.offsets[i] + start, first_run, total
                    )
                    number += 1


def _on_grid(block: Block) -> bool:
    assert isinstance(block.pattern, Pattern)
    return block.pattern.structure.grid is not None and block.settings.loss == "squared"


def compute(grid: Grid, chunk: Chunk) -> Writes:
    """Fits a chunk, and gives what the store keeps of it."""
    pattern, _, settings = block = grid.block(chunk.block)
    assert isinstance(pattern, Pattern)
    traces = fit_traces(chunk.seen, pattern, **settings._asdict())
    writes = trend_writes(traces, chunk.first_trend) if grid.keep_traces else []
    errors = holdout_errors(traces, max(3, *(len(p.names) for p in grid.patterns)))
    shared: dict[str, Any] = {"pattern": grid.patterns.index(pattern) + 1, **block.columns}
    shared |= {
        "curve": chunk.first_curve + np.arange(len(traces)),
        "holdout_error": errors[0],
        "last_value_error": errors[1],
    }
    for i, limit in enumerate(grid.limits):
        columns = shared | _run(grid, chunk.curves, traces, limit)
        for name, kind in grid.run_variables.items():
            values: np.ndarray = np.full(len(traces), columns.get(name, np.nan), kind)
            writes.append((f"runs/{name}", chunk.first_run + i * chunk.all_curves, values))
    return writes


def _run(grid: Grid, curves: Curves, traces: Traces, limit: Limit) -> dict[str, Any]:
    stop = traces.stop(*limit)
    trend = stop.trend
    estimates = traces.evaluate(trend[:, None], [np.inf, *grid.at])
    layout, index = control_levels(curves, stop.size, grid.window)
    params = [pick(p, trend) for p in traces.trends.params]
    scores = scores_at(traces.family, curves.scale, [layout.spread(p) for p in params], curves.size[index])
    errors = mape(layout, scores, curves.score[index])
    return {
        **{name: np.nan if value is None else value for name, value in limit._asdict().items()},
        **dict(zip(["asymptote", *grid.at_columns], estimates.T, strict=True)),
        **{f"param_{name}": p for name, p in zip(traces.pattern.names, params, strict=True)},
        **(_forecast(grid, traces.curves, stop) if grid.forecast else {}),
        "status": stop.reason,
        "clevel": stop.size,
        "level": stop.level,
        "prediction_level": stop.prediction_level,
        "rises": stop.rises,
        "mape": errors,
        "scored_from": pick(curves.size, pick(index, np.where(layout.count > 0, layout.start, -1), -1)),
    }


def _forecast(grid: Grid, curves: Curves, stop: Stop) -> dict[str, Any]:
    """From the same observations as the run's trend."""
    found = forecast(curves.up_to(np.nan_to_num(stop.size, nan=np.inf)), grid.at)
    table = np.stack([found.value, found.low, found.high], axis=2).reshape(len(curves), -1)
    return dict(zip(grid.forecast_columns, table.T, strict=True))
