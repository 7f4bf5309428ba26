"""Fits the patterns with one exponential shape parameter, or none, on the grid solver."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_jax.curves import Curves, Index
from postacc_jax.parallel import in_parallel
from postacc_jax.solvers.general import GeneralFit
from postacc_jax.solvers.legs import Kernels, run_in_legs
from postacc_jax.solvers.residuals import squared_errors
from postacc_jax.solvers.search import Strategy
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.streams import run_along
from postacc_jax.solvers.tape import Tape
from postacc_jax.solvers.trends import Family, Status, Trends
from postacc_kernels import backend
from postacc_kernels.grid import scanning, tracking
from postacc_kernels.grid.basis import Grid
from postacc_kernels.grid.peak import MAX_NODES
from postacc_kernels.grid.sums import SSE_PRECISION, Loss
from postacc_kernels.model import Fit
from postacc_kernels.running import Points

_POLISH = Strategy([], 0, 1e-14)
_SUMMED_LEVELS = 256  # past these, a refit on compressed observations costs less than summing residuals


class _Step(NamedTuple):
    kernel: Callable[..., tuple[scanning.State, Fit, Array]]
    plan: Grid
    family: Family

    def __call__(
        self, state: scanning.State, points: Points, loss: Loss
    ) -> tuple[scanning.State, tuple[Trends, Array]]:
        state, fit, doubt = self.kernel(self.plan, loss, state, points)
        trends = self.family.report(fit, loss.target)
        absent = (trends.status == Status.TOO_FEW.value) | (trends.status == Status.NOT_APPLICABLE.value)
        return state, (trends, jnp.where(absent, np.uint8(0), doubt))


def _on_nodes(curves: Curves, family: Family, plan: Grid, settings: Settings) -> tuple[Trends, np.ndarray]:
    """Every trend, and the kernels' doubt about it."""
    like = (Trends.blank(len(family.model.bounds), (), Status.NONE), np.zeros((), np.uint8))
    loss = Loss(curves.scale.target, family.anchor(settings), settings.recency or None)
    scan, track = (_Step(kernel.step, plan, family) for kernel in (scanning, tracking))
    kernels, tuning = Kernels(partial(scanning.start, plan), scan, track, loss), backend.tuning()

    def scanned(short: Curves) -> tuple[Trends, np.ndarray]:
        return run_along(short, kernels.scan, kernels.start, tuning.stride, like, (loss,))

    long = curves.layout.count > tuning.rows
    if not (plan.squares and long.any()):
        return scanned(curves)
    tape = Tape(curves, like)
    run_in_legs(kernels, tape, curves.layout, np.flatnonzero(long))
    layout, index, rows = curves.locate(~long)
    if layout.total:
        short = scanned(curves.subset(layout, index, rows))
        for flat, values in zip(jax.tree.leaves(tape.results), jax.tree.leaves(short), strict=True):
            flat[index] = values
    return tape.results


def _settle(
    curves: Curves,
    family: Family,
    plan: Grid,
    settings: Settings,
    trends: Trends,
    doubt: np.ndarray,
    doubted: Index,
) -> None:
    """Refits some trends with the general solver, from their own shape and from the one that their doubt names."""
    owner = np.searchsorted(curves.layout.end, doubted, "right")
    start, last = curves.layout.start[owner], np.flatnonzero(np.diff(owner, append=-1))
    layout, seen = curves.layout.select(owner[last], (doubted + 1 - start)[last])
    out = Trends.blank(len(trends.params), (layout.total,), Status.NONE)
    fit = GeneralFit(curves.subset(layout, seen, owner[last]), family, settings, _POLISH, out)
    found, local = trends.params[family.model.nonlinear[0]][doubted], np.searchsorted(seen, doubted)
    first = curves.size[start]
    (rival,) = plan.shape(plan.rate(doubt[doubted] - 1.0, np), first)
    # Where the sizes are close together, the flatter bases are constant to rounding, and no search leaves them.
    (steepest,) = plan.shape(np.full(len(first), plan.top_rate), first)
    shapes = np.stack([np.where(np.isnan(found), rival, found), rival, steepest], axis=1)
    shapes[doubt[doubted] == scanning.INEXACT_SSE, 1:] = np.nan
    fit.polish(local, np.stack(family.model.encode([shapes], first[:, None]), axis=2))
    fit.narrow_panels()
    for flat, values in zip(jax.tree.leaves(trends), jax.tree.leaves(out), strict=True):
        flat[doubted] = values[local]


def _recompute_sse(
    curves: Curves, family: Family, settings: Settings, trends: Trends, doubt: np.ndarray, inexact: Index
) -> None:
    """Sums the residuals of short trends, and clears their code if the fit is near enough to the optimum."""
    owner = np.searchsorted(curves.layout.end, inexact, "right")
    short = inexact - curves.layout.start[owner] < _SUMMED_LEVELS
    if short.any():
        chosen = inexact[short]
        excess = trends.sse[chosen]
        sse = squared_errors(curves, family, settings, trends, chosen, owner[short])
        trends.sse[chosen] = sse
        doubt[chosen[excess <= SSE_PRECISION * sse]] = 0


def fit_on_grid(curves: Curves, family: Family, plan: Grid, settings: Settings) -> Trends:
    finer = plan._replace(per_octave=6)
    if (settings.recency or plan.offset is None) and plan.squares and finer.nodes <= MAX_NODES:
        plan = finer  # recency, or a fixed asymptote, makes the error change faster with the shape
    trends, doubt = _on_nodes(curves, family, plan, settings)
    layout, doubted = curves.layout, np.flatnonzero(doubt > 0)
    _recompute_sse(curves, family, settings, trends, doubt, doubted[doubt[doubted] == scanning.INEXACT_SSE])
    doubted = doubted[doubt[doubted] > 0]
    if len(doubted):
        edges = layout.start[[group.start for group in layout.groups(len(doubt) >> 17)][1:]]
        settle = partial(_settle, curves, family, plan, settings, trends, doubt)
        in_parallel(settle, filter(len, np.split(doubted, np.searchsorted(doubted, edges))))
    return trends
