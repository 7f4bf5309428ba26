"""Fitting trends in batches, and the stopping rule."""

from postacc_jax.traces.fit import fit_traces
from postacc_jax.traces.result import Traces
from postacc_jax.traces.stopping import Stop
from postacc_jax.traces.trends import Status

__all__ = ["Status", "Stop", "Traces", "fit_traces"]
