"""Forecasts with intervals, the decisions that follow from them, and the monitor."""

from postacc_jax.forecasts.answers import Forecast, Gain, SizeFor, forecast, gain, size_for
from postacc_jax.forecasts.comparison import Comparison, compare

__all__ = ["Comparison", "Forecast", "Gain", "SizeFor", "compare", "forecast", "gain", "size_for"]
