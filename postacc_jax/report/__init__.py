"""Plots of the results, and the HTML report."""

from postacc_jax.report.forecast_plots import (
    plot_comparison,
    plot_forecast,
    plot_gain,
    plot_measurement,
    plot_monitor,
    plot_size_for,
)
from postacc_jax.report.page import write_report
from postacc_jax.report.ranking_plot import plot_ranking
from postacc_jax.report.trace_plots import plot_curves, plot_slope, plot_stop, plot_trace, plot_trend

__all__ = [
    "plot_comparison",
    "plot_curves",
    "plot_forecast",
    "plot_gain",
    "plot_measurement",
    "plot_monitor",
    "plot_ranking",
    "plot_size_for",
    "plot_slope",
    "plot_stop",
    "plot_trace",
    "plot_trend",
    "write_report",
]
