"""The runs of a store: the order of their rows, and their columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from postacc_jax.curves import pick
from postacc_jax.patterns import Pattern
from postacc_jax.store.layout import BLOCK_COLUMNS, Block, Scheme
from postacc_jax.traces import Limit, Stop, Traces

SETTING_COLUMNS = ("pattern", *BLOCK_COLUMNS, *Limit._fields)
FORECAST_PARTS = ("forecast", "low", "high")


class Baseline(NamedTuple):
    """What patterns are ranked beside, and the columns of its error and its rank."""

    name: str
    error: str
    rank: str


LAST_VALUE = Baseline(name="last value", error="last_value_error", rank="last_value_rank")
FORECASTER = Baseline(name="forecast", error="forecaster_error", rank="forecaster_rank")


class RunOrder(NamedTuple):
    """Rows go block by block, within a block limit by limit, and within a limit curve by curve."""

    curves: int
    blocks: int
    limits: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.curves * self.blocks * self.limits

    def row(self, block: Any, limit: Any = 0, curve: Any = 0) -> Any:
        return (block * self.limits + limit) * self.curves + curve

    def rows(self, block: int, limit: int = 0) -> slice:
        """Those of all the curves."""
        return slice(self.row(block, limit), self.row(block, limit, self.curves))

    def curve(self, row: Any) -> Any:
        return row % self.curves

    def by_setting(self, column: Any) -> Shaped[np.ndarray, "setting curve"]:
        """A column of the runs, or of those under the first settings. A setting is a block and a limit."""
        return np.asarray(column).reshape(-1, max(self.curves, 1))


def size_column(part: str, size: float) -> str:
    """The column of the trend ("at"), or of one of `FORECAST_PARTS`, at a size."""
    return f"{part}_{np.format_float_positional(float(size), trim='-')}"


def param_columns(pattern: Any) -> list[str]:
    return [f"param_{name}" for name in pattern.names]


def run_variables(
    patterns: Sequence[Pattern], at: Sequence[float], forecast: bool, baselines: Sequence[Baseline]
) -> dict[str, type]:
    """The columns of a sweep's runs in order, with their types. Patterns and statuses are coded from 1."""
    names = ["curve", *SETTING_COLUMNS, "status", "clevel", "asymptote", "mape", "dmr"]
    names += [size_column("at", size) for size in at]
    names += [size_column(part, size) for size in at for part in FORECAST_PARTS if forecast]
    names += ["level", "prediction_level", "rises", "diverged_at", "scored_from", "holdout_error", "rank"]
    names += [name for baseline in baselines for name in (baseline.error, baseline.rank)]
    names += [name for pattern in patterns for name in param_columns(pattern)]
    return dict.fromkeys(names, np.float64) | {"curve": np.int64, "pattern": np.int32, "status": np.int8}


def run_values(
    traces: Traces, scheme: Scheme, limit: Limit, stop: Stop, at: Sequence[float] = ()
) -> dict[str, Any]:
    """The columns that follow from the traces alone. A setting is one value, and the others are arrays."""
    trend = stop.trend
    params = [pick(values[:], trend) for values in traces.trends.params]
    return {
        "pattern": traces.pattern.name,
        **Block(traces.pattern, scheme, traces.settings).columns,
        **{name: np.nan if value is None else value for name, value in limit._asdict().items()},
        **stop.columns,
        "asymptote": traces.estimate_asymptote(trend),
        **dict(zip([size_column("at", size) for size in at], traces.estimate(trend, at).T, strict=True)),
        **dict(zip(param_columns(traces.pattern), params, strict=True)),
    }


def default_runs(traces: Traces) -> pd.DataFrame:
    """The runs of traces that no sweep has stopped, under the default limit and without the curves' names."""
    limit = Limit.checked(None, None)
    return pd.DataFrame(run_values(traces, Scheme(), limit, traces.stop(*limit)))
