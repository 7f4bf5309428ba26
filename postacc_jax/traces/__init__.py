"""Fitting trends in batches, the stopping rule, and which of a trend's values may be reported."""

from postacc_jax.traces.axes import AnyCurves, beside_curves, fetch, flat_axis, send
from postacc_jax.traces.fit import fit_traces
from postacc_jax.traces.plausible import PlausibleScores, dictates_asymptote, score_range
from postacc_jax.traces.result import Traces, Unloaded, checked_sizes
from postacc_jax.traces.shapes import scores_at
from postacc_jax.traces.stopping import REASONS, Limit, Stop, outcome_lines
from postacc_jax.traces.text import curve_table

__all__ = [
    "REASONS",
    "AnyCurves",
    "Limit",
    "PlausibleScores",
    "Stop",
    "Traces",
    "Unloaded",
    "beside_curves",
    "checked_sizes",
    "curve_table",
    "dictates_asymptote",
    "fetch",
    "fit_traces",
    "flat_axis",
    "outcome_lines",
    "score_range",
    "scores_at",
    "send",
]
