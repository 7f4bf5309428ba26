"""A sweep's unit of work: one block of settings on a run of consecutive curves."""

from typing import Any, NamedTuple

import numpy as np

from postacc_jax.curves import Curves, pick
from postacc_jax.forecasts import forecast
from postacc_jax.patterns import Pattern
from postacc_jax.store import Writes, trend_writes
from postacc_jax.sweep.grid import Grid
from postacc_jax.sweep.holdout import holdout_errors
from postacc_jax.sweep.scoring import control_levels, mape
from postacc_jax.traces import Limit, Stop, Traces, fit_traces, scores_at


class Chunk(NamedTuple):
    number: int
    block: int
    curves: Curves  # every observation, for scoring
    seen: Curves  # those of the scheme
    first_curve: int
    first_trend: int  # on its pattern's axis
    first_run: int
    all_curves: int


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
