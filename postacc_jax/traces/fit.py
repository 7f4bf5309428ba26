"""Fitting every trend of a batch of curves."""

from collections.abc import Mapping

import jax

from postacc_jax.curves import Curves, require_curves
from postacc_jax.errors import InputError
from postacc_jax.patterns import Pattern, find_pattern
from postacc_jax.solvers import Settings, check_lengths, solve
from postacc_jax.traces.result import Traces
from postacc_kernels import backend


def fit_traces(
    curves: Curves,
    pattern: str | Pattern = "pow3",
    anchor: float | None = None,
    recency: float | None = None,
    *,
    method: str = "default",
    start: Mapping[str, float] | None = None,
    loss: str = "squared",
    delta: float | None = None,
) -> Traces:
    """Fits a pattern to every prefix of every curve.

    Args:
        anchor: the weight of the extra observation (infinity, bound).
        recency: an observation's weight is multiplied by (its size / the trend's last size) ** recency.
            With an anchor and no recency, it is 0.
        method: supplies those two. "default" has anchor 0 and recency 2. "paper" has recency 0, and anchor 1
            for the bounded kinds, which suits only curves that end near the bound.
        start: values of the nonlinear parameters to try beside those that the solver finds itself.
        loss: "squared", or "huber" for curves with outliers.
        delta: the residual, in the scores' units, past which Huber's loss is linear. By default 1.345 times
            a robust estimate of each trend's noise.

    >>> curves = Curves([100, 400, 1600, 6400], [80, 85, 87.5, 88.75])
    >>> traces = fit_traces(curves, "pow3")
    >>> traces.asymptote.round(3)
    array([[nan, nan, 90., 90.]])
    """
    require_curves(curves)
    if not isinstance(pattern, str | Pattern):
        raise InputError(f"a pattern is a name or a Pattern, not {pattern!r:.40}; run_sweep takes several")
    pattern = find_pattern(pattern)
    settings = Settings.checked(curves.scale, anchor, recency, loss, delta, method)
    check_lengths(curves, settings)
    # The grid solver's trends take longer to fetch from a GPU than to fit on the CPU.
    on_grid = pattern.structure.grid and settings.loss == "squared"
    with jax.default_device(backend.device_for(worth_a_gpu=not on_grid)):
        return Traces(curves, pattern, settings, solve(curves, pattern, settings, start))
