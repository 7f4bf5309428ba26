"""Forecasts with intervals, the decisions that follow from them, and the monitor."""

from postacc_jax.forecasts.answers import Forecast, Gain, SizeFor, forecast, gain, size_for
from postacc_jax.forecasts.comparison import Comparison, compare
from postacc_jax.forecasts.monitor import Monitor
from postacc_jax.forecasts.verdicts import Verdicts, judge

__all__ = [
    "Comparison",
    "Forecast",
    "Gain",
    "Monitor",
    "SizeFor",
    "Verdicts",
    "compare",
    "forecast",
    "gain",
    "judge",
    "size_for",
]
