"""A sweep's unit of work: one block of settings on a run of consecutive curves."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import Curves
from postacc_jax.parallel import once_for_each
from postacc_jax.patterns import Pattern
from postacc_jax.solvers import DeviceArray, ResidentCurves
from postacc_jax.store import LAST_VALUE, RunOrder, Writes, run_values, trend_writes
from postacc_jax.sweep.grid import SweepGrid
from postacc_jax.sweep.holdout import Holdout, trend_error
from postacc_jax.sweep.scoring import scores
from postacc_jax.traces import fit_traces
from postacc_kernels import backend


class Chunk(NamedTuple):
    number: int
    block: int
    curves: Curves  # every observation, for scoring
    seen: Curves  # those of the scheme
    earliest: Float[np.ndarray, " curve"]  # as in `Holdout`
    first_curve: int
    first_trend: int  # on its pattern's axis
    order: RunOrder  # of the whole sweep


@once_for_each
def _holdout(
    curves: Curves, earliest: Float[np.ndarray, " curve"]
) -> tuple[Holdout, Float[np.ndarray, " curve"]]:
    holdout = Holdout.of(curves, earliest)
    return holdout, holdout.last_value_error()


def compute(grid: SweepGrid, chunk: Chunk) -> Writes:
    """Fits a chunk, and gives what the store keeps of it. What needs other curves is left NaN.

    Chunks that are given the same `Curves` share all that depends on the observations alone, and their upload.
    """
    pattern, scheme, settings = grid.block(chunk.block)
    assert isinstance(pattern, Pattern)
    curves, seen = chunk.curves, ResidentCurves.of(chunk.seen) if backend.tuning().resident else chunk.seen
    traces = fit_traces(seen, pattern, **settings._asdict())
    # Runs are stopped and scored where the solver has left their trends.
    if isinstance(traces.trends.status, DeviceArray):
        curves = ResidentCurves.of(curves)
    else:
        traces = dataclasses.replace(traces, curves=chunk.seen)
    holdout, last_value_error = _holdout(chunk.curves, chunk.earliest)
    shared = {
        "curve": chunk.first_curve + np.arange(len(traces)),
        "pattern": grid.patterns.index(pattern) + 1,
        "holdout_error": trend_error(traces, holdout),
        LAST_VALUE.error: last_value_error,
    }
    writes: Writes = []
    for i, limit in enumerate(grid.limits):
        stop = traces.stop(*limit)
        columns = run_values(traces, scheme, limit, stop, grid.at) | shared | {"status": stop.reason}
        columns |= scores(curves, traces, stop, grid.window)
        for name, kind in grid.run_variables.items():
            values: np.ndarray = np.full(len(traces), columns.get(name, np.nan), kind)
            writes.append((f"runs/{name}", chunk.order.row(chunk.block, i, chunk.first_curve), values))
    if grid.keep_traces:
        writes += [
            (name, at, np.asarray(values)) for name, at, values in trend_writes(traces, chunk.first_trend)
        ]
    return writes
