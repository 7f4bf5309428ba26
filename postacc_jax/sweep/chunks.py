"""A sweep's unit of work: one block of settings on a run of consecutive curves."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import Curves, pick
from postacc_jax.patterns import Pattern
from postacc_jax.store import LAST_VALUE, RunOrder, Writes, run_values, trend_writes
from postacc_jax.sweep.grid import SweepGrid
from postacc_jax.sweep.holdout import Holdout
from postacc_jax.sweep.scoring import control_levels, mape
from postacc_jax.traces import PlausibleScores, Stop, Traces, fit_traces, scores_at


class Chunk(NamedTuple):
    number: int
    block: int
    curves: Curves  # every observation, for scoring
    seen: Curves  # those of the scheme
    earliest: Float[np.ndarray, " curve"]  # as in `Holdout`
    first_curve: int
    first_trend: int  # on its pattern's axis
    order: RunOrder  # of the whole sweep


def compute(grid: SweepGrid, chunk: Chunk) -> Writes:
    """Fits a chunk, and gives what the store keeps of it. What needs other curves is left NaN."""
    pattern, scheme, settings = grid.block(chunk.block)
    assert isinstance(pattern, Pattern)
    traces = fit_traces(chunk.seen, pattern, **settings._asdict())
    writes = trend_writes(traces, chunk.first_trend) if grid.keep_traces else []
    holdout = Holdout(chunk.curves, chunk.earliest)
    shared = {
        "curve": chunk.first_curve + np.arange(len(traces)),
        "pattern": grid.patterns.index(pattern) + 1,
        "holdout_error": holdout.trend_error(traces),
        LAST_VALUE.error: holdout.last_value_error(),
    }
    for i, limit in enumerate(grid.limits):
        stop = traces.stop(*limit)
        columns = run_values(traces, scheme, limit, stop, grid.at) | shared | {"status": stop.reason}
        columns |= _scores(grid, chunk.curves, traces, stop)
        for name, kind in grid.run_variables.items():
            values: np.ndarray = np.full(len(traces), columns.get(name, np.nan), kind)
            writes.append((f"runs/{name}", chunk.order.row(chunk.block, i, chunk.first_curve), values))
    return writes


def _scores(grid: SweepGrid, curves: Curves, traces: Traces, stop: Stop) -> dict[str, Any]:
    """Of the trend at each stop, on the control levels."""
    layout, index = control_levels(curves, stop.size, grid.window)
    trend, plausible = stop.trend, PlausibleScores.of(traces.curves)
    params = [layout.spread(pick(values, trend)) for values in traces.trends.params]
    scores = scores_at(traces.family, curves.scale, params, curves.size[index])
    np.clip(scores, layout.spread(plausible.low), layout.spread(plausible.high), out=scores)
    return {
        "mape": mape(layout, scores, curves.score[index]),
        "scored_from": pick(curves.size, pick(index, np.where(layout.count > 0, layout.start, -1), -1)),
    }
