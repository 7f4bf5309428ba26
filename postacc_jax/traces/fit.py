"""Fitting every trend of a batch of curves."""

from collections.abc import Mapping

import jax

from postacc_jax.curves import Curves, require_curves
from postacc_jax.errors import InputError
from postacc_jax.parallel import in_parallel, worker_count
from postacc_jax.patterns import Pattern, find_pattern
from postacc_jax.solvers import (
    Family,
    GeneralFit,
    Settings,
    Status,
    Strategy,
    Trends,
    check_lengths,
    default_starts,
    fit_on_grid,
    fit_robustly,
)
from postacc_jax.traces.result import Traces

_GROUP = 1 << 16  # trends that the general solver holds at a time


def fit_traces(
    curves: Curves,
    pattern: str | Pattern = "pow3",
    anchor: float | None = None,
    recency: float = 0.0,
    *,
    start: Mapping[str, float] | None = None,
    loss: str = "squared",
    delta: float | None = None,
) -> Traces:
    """Fits a pattern to every prefix of every curve.

    Args:
        anchor: the weight of the extra observation (infinity, bound). By default 1 for the bounded kinds,
            as in the paper, and 0 for a loss or a reward.
        recency: an observation's weight is multiplied by (its size / the trend's last size) ** recency.
        start: values of the nonlinear parameters to try beside those that the solver finds itself.
        loss: "squared", or "huber" for curves with outliers.
        delta: the residual, in the scores' units, past which Huber's loss is linear. By default 1.345 times
            a robust estimate of each trend's noise.

    >>> curves = Curves([100, 400, 1600, 6400], [80, 85, 87.5, 88.75])
    >>> traces = fit_traces(curves, "pow3", anchor=0)
    >>> traces.asymptote.round(3)
    array([[nan, nan, 90., 90.]])
    """
    require_curves(curves)
    pattern = find_pattern(pattern)
    settings = Settings.checked(curves.scale, anchor, recency, loss, delta)
    check_lengths(curves, settings)
    family = Family.of(pattern, curves.scale)
    given = [_by_index(pattern, family, values) for values in (start, pattern.start) if values is not None]
    shape = (curves.layout.total,)
    if not pattern.applies_to(curves.kind) or not curves.layout.total:
        return Traces(
            curves, pattern, settings, Trends.blank(len(pattern.names), shape, Status.NOT_APPLICABLE)
        )
    if pattern.structure.grid and loss == "squared":
        return Traces(
            curves, pattern, settings, fit_on_grid(curves, family, pattern.structure.grid, settings)
        )

    trends = Trends.blank(len(pattern.names), shape, Status.TOO_FEW)
    starts = default_starts(family.model) if pattern.starts is None else pattern.starts
    strategy = (
        Strategy(given, starts, pattern.tolerance) if family.model.nonlinear else Strategy([{}], 0, 0.0)
    )

    def fit_group(group: slice) -> None:
        span = curves.layout.span(group)
        if span.start < span.stop:
            fit = GeneralFit(
                curves[group], family, settings, strategy, jax.tree.map(lambda v: v[span], trends)
            )
            fit.all_levels() if loss == "squared" else fit_robustly(fit)

    threads = worker_count() if shape[0] > 500 else 1
    in_parallel(fit_group, curves.layout.groups(threads * (1 + shape[0] // (threads * _GROUP))))
    return Traces(curves, pattern, settings, trends)


def _by_index(pattern: Pattern, family: Family, start: Mapping[str, float]) -> dict[int, float]:
    pattern.check_names(list(start))
    for name in (pattern.names[i] for i in family.model.nonlinear):
        if name not in start:
            raise InputError(f"pattern {pattern.name}: the start has no value for {name}")
    return {i: float(start[pattern.names[i]]) for i in family.model.nonlinear}
