"""The forecaster, its distribution of later scores, and its training."""

from postacc_jax.forecasts.arguments import Table, one_for_each, size_table
from postacc_jax.forecasts.distribution import AHEAD, REACH, Distribution, PerCurve, band_odds, between
from postacc_jax.forecasts.forecaster import Forecaster, distribution_of
from postacc_jax.forecasts.interpolation import last_up_to, observed
from postacc_jax.forecasts.scores import Answer, Forecast, describe, forecast, sizes_or_default

__all__ = [
    "AHEAD",
    "REACH",
    "Answer",
    "Distribution",
    "Forecast",
    "Forecaster",
    "PerCurve",
    "Table",
    "band_odds",
    "between",
    "describe",
    "distribution_of",
    "forecast",
    "last_up_to",
    "observed",
    "one_for_each",
    "size_table",
    "sizes_or_default",
]
