"""Fits the patterns with one exponential shape parameter, or none, on the grid solver."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_jax.curves import Curves
from postacc_jax.traces.general import GeneralFit
from postacc_jax.traces.search import Strategy
from postacc_jax.traces.settings import Settings
from postacc_jax.traces.streams import run_along
from postacc_jax.traces.trends import Family, Status, Trends
from postacc_jax.traces.workers import in_parallel
from postacc_kernels import backend, grid
from postacc_kernels.peak import MAX_NODES
from postacc_kernels.running import Points


class _Step(NamedTuple):
    plan: grid.Grid
    family: Family

    def __call__(
        self, sums: grid.Sums, points: Points, target: Array, anchor: Array, recency: Array
    ) -> tuple[grid.Sums, tuple[Trends, Array]]:
        sums, fit, doubt = grid.step(self.plan, sums, points, target, anchor, recency)
        trends = self.family.report(fit, target)
        absent = (trends.status == Status.TOO_FEW.value) | (trends.status == Status.NOT_APPLICABLE.value)
        return sums, (trends, jnp.where(absent, np.uint8(0), doubt))


def fit_on_grid(curves: Curves, family: Family, plan: grid.Grid, settings: Settings) -> Trends:
    finer = plan._replace(per_octave=6)
    if (settings.recency or plan.offset is None) and plan.squares and finer.nodes <= MAX_NODES:
        plan = finer  # recency, or a fixed asymptote, makes the error change faster with the shape
    like = (Trends.blank(len(family.model.bounds), (), Status.NONE), np.zeros((), np.uint8))
    args = (curves.scale.target, family.anchor(settings), settings.recency)
    trends, doubt = run_along(
        curves, _Step(plan, family), partial(grid.start, plan), backend.tuning().stride, like, args
    )

    def settle(doubted: np.ndarray) -> None:
        """Refits doubted trends with the general solver, on just the observations that they see."""
        owner = np.searchsorted(curves.layout.end, doubted, "right")
        last = np.flatnonzero(np.diff(owner, append=-1))
        layout, index = curves.layout.select(
            owner[last], doubted[last] + 1 - curves.layout.start[owner[last]]
        )
        out = Trends.blank(len(trends.params), (layout.total,), Status.NONE)
        fit = GeneralFit(
            curves.subset(layout, index, curves.keys[owner[last]]),
            family,
            settings,
            Strategy([], 0, 1e-14),
            out,
        )
        rival = plan.coordinates(np.minimum(doubt[doubted] - 1.0, plan.end))[0]
        shape = trends.params[family.model.nonlinear[0]][doubted]
        found = family.model.encode([shape], curves.size[curves.layout.start[owner]])[0]
        local = np.searchsorted(index, doubted)
        fit.polish(local, np.stack([np.where(np.isnan(found), rival, found), rival], axis=1)[..., None])
        fit.narrow_panels()
        for flat, values in zip(jax.tree.leaves(trends), jax.tree.leaves(out), strict=True):
            flat[doubted] = values[local]

    doubted = np.flatnonzero(doubt)
    if len(doubted):
        edges = curves.layout.start[[group.start for group in curves.layout.groups(len(doubt) >> 17)][1:]]
        in_parallel(settle, filter(len, np.split(doubted, np.searchsorted(doubted, edges))))
    return trends
