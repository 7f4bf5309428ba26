"""Fitting trends in batches, and the stopping rule."""

from postacc_jax.traces.fit import fit_traces
from postacc_jax.traces.result import Traces, Unloaded, checked_sizes, scores_at
from postacc_jax.traces.stopping import REASONS, Limit, Stop

__all__ = ["REASONS", "Limit", "Stop", "Traces", "Unloaded", "checked_sizes", "fit_traces", "scores_at"]
