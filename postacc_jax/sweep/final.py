"""The pass over the stored runs for what needs all the curves or all the settings: ranks, DMR and forecasts.

A forecast may use a curve's whole group, so none is made in a chunk.
"""

from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import Curves
from postacc_jax.forecasts import Forecast, forecast
from postacc_jax.solvers import Family
from postacc_jax.store import FORECAST_PARTS, FORECASTER, LAST_VALUE, Writer, param_columns, size_column
from postacc_jax.sweep.holdout import Holdout, ranks
from postacc_jax.sweep.plan import ChunkedSweep
from postacc_jax.sweep.scoring import Rivals
from postacc_jax.traces import scores_at

_BATCH = 1 << 22  # errors that are ranked at a time


def finish_runs(writer: Writer, sweep: ChunkedSweep, rivals: Rivals) -> None:
    _rank(writer, sweep)
    if rivals.compared.any():
        _add_dmr(writer, sweep, rivals)
    if sweep.grid.forecast:
        _add_forecasts(writer, sweep)


def _read(writer: Writer, name: str, rows: slice) -> np.ndarray:
    return writer.variable(f"runs/{name}")[rows]


def _forecast(curves: Curves, cut: Float[np.ndarray, " curve"], at: Any, within: str | None) -> Forecast:
    """Of all the curves, from their observations up to `cut`, or from all where that is NaN."""
    return forecast(curves.up_to(np.nan_to_num(cut, nan=np.inf)), at, within=within)


def _forecaster_error(sweep: ChunkedSweep) -> Float[np.ndarray, " curve"]:
    holdout = Holdout.of(sweep.curves, sweep.earliest)
    # A curve without a case is hidden, so that its end cannot inform the forecasts of its group.
    cuts, sizes = np.nan_to_num(holdout.cut, nan=0.0), np.nan_to_num(holdout.sizes, nan=1.0)
    values = [
        _forecast(sweep.curves, cuts[:, i], sizes[:, i], sweep.grid.within).value
        for i in range(cuts.shape[1])
    ]
    return holdout.error(np.stack(values, axis=1))


def _rank(writer: Writer, sweep: ChunkedSweep) -> None:
    """Ranks all blocks and the baselines together, for each curve."""
    order, baselines = sweep.order, sweep.grid.baselines
    known = {LAST_VALUE: _read(writer, LAST_VALUE.error, order.rows(0))}
    if FORECASTER in baselines:
        known[FORECASTER] = _forecaster_error(sweep)
    width = max(_BATCH // order.blocks, 1)
    for first in range(0, order.curves, width):
        end = min(first + width, order.curves)
        errors = [
            _read(writer, "holdout_error", slice(order.row(block, 0, first), order.row(block, 0, end)))
            for block in range(order.blocks)
        ]
        rank = ranks(np.array([*errors, *(error[first:end] for error in known.values())]))
        shared = {one.rank: values for one, values in zip(known, rank[order.blocks :], strict=True)}
        if FORECASTER in baselines:
            shared[FORECASTER.error] = known[FORECASTER][first:end]
        for block, limit in np.ndindex(order.blocks, order.limits):
            row, columns = order.row(block, limit, first), shared | {"rank": rank[block]}
            writer.write([(f"runs/{name}", row, values) for name, values in columns.items()])


def _add_dmr(writer: Writer, sweep: ChunkedSweep, rivals: Rivals) -> None:
    order, grid, kind = sweep.order, sweep.grid, sweep.curves.scale

    def estimate(family: Family, params: list[np.ndarray], runs: np.ndarray, size: np.ndarray) -> np.ndarray:
        return scores_at(family, kind, [p[runs, None] for p in params], size)

    for block, limit in np.ndindex(order.blocks, order.limits):
        rows, pattern = order.rows(block, limit), grid.pattern(block)
        params = [_read(writer, name, rows) for name in param_columns(pattern)]
        trend = partial(estimate, Family.of(pattern, kind), params)
        writer.write(
            [("runs/dmr", rows.start, rivals.dmr(_read(writer, "clevel", rows), grid.window, trend))]
        )


def _add_forecasts(writer: Writer, sweep: ChunkedSweep) -> None:
    """From the same observations as each run's trend."""
    order, grid = sweep.order, sweep.grid
    for block, limit in np.ndindex(order.blocks, order.limits):
        rows, seen = order.rows(block, limit), sweep.curves.scheme(*grid.block(block).scheme)
        found = _forecast(seen, _read(writer, "clevel", rows), grid.at, grid.within)
        for part, table in zip(FORECAST_PARTS, (found.value, found.low, found.high), strict=True):
            columns = zip(grid.at, np.where(seen.diverged, np.nan, table.T), strict=True)
            writer.write(
                [(f"runs/{size_column(part, size)}", rows.start, values) for size, values in columns]
            )
