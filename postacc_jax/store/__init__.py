"""Observations, traces and runs in one HDF5 file. docs/store.md gives the format."""

from postacc_jax.store.layout import VERSION, Block, Scheme, StoreLayout, Writes, trend_writes
from postacc_jax.store.ranking import MAX_ERROR
from postacc_jax.store.reader import Store, load
from postacc_jax.store.runs import (
    FORECAST_PARTS,
    FORECASTER,
    LAST_VALUE,
    SETTING_COLUMNS,
    Baseline,
    RunOrder,
    default_runs,
    param_columns,
    run_values,
    run_variables,
    size_column,
)
from postacc_jax.store.saving import save
from postacc_jax.store.selection import SelectedRuns
from postacc_jax.store.writer import Writer, open_writer, progress

__all__ = [
    "FORECASTER",
    "FORECAST_PARTS",
    "LAST_VALUE",
    "MAX_ERROR",
    "SETTING_COLUMNS",
    "VERSION",
    "Baseline",
    "Block",
    "RunOrder",
    "Scheme",
    "SelectedRuns",
    "Store",
    "StoreLayout",
    "Writer",
    "Writes",
    "default_runs",
    "load",
    "open_writer",
    "param_columns",
    "progress",
    "run_values",
    "run_variables",
    "save",
    "size_column",
    "trend_writes",
]
