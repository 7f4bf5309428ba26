"""Forecasts with intervals, the decisions that follow from them, and the monitor."""

from postacc_jax.forecasts.answers import (
    Forecast,
    Gain,
    Result,
    SizeFor,
    checked_numbers,
    first_crossing,
    forecast,
    gain,
    in_users_units,
    size_for,
    size_table,
    statuses,
)
from postacc_jax.forecasts.distribution import (
    AHEAD,
    REACH,
    Distribution,
    PerCurve,
    band_odds,
    between,
    long_enough,
)
from postacc_jax.forecasts.lines import last_up_to, observed, scatter

__all__ = [
    "AHEAD",
    "REACH",
    "Distribution",
    "Forecast",
    "Gain",
    "PerCurve",
    "Result",
    "SizeFor",
    "band_odds",
    "between",
    "checked_numbers",
    "first_crossing",
    "forecast",
    "gain",
    "in_users_units",
    "last_up_to",
    "long_enough",
    "observed",
    "scatter",
    "size_for",
    "size_table",
    "statuses",
]
