"""Which solver fits a pattern, and what that costs. A new solver gets a branch in both functions."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Int

from postacc_jax.curves import Curves
from postacc_jax.patterns import Pattern
from postacc_jax.solvers.general import fit_all_levels, in_groups
from postacc_jax.solvers.gridded import fit_on_grid
from postacc_jax.solvers.robust import fit_robustly
from postacc_jax.solvers.search import SearchStrategy
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family, Status, Trends

_GENERAL_COST = 8  # of a trend that the general solver follows, in trends of the grid solver


def solve(
    curves: Curves, pattern: Pattern, settings: Settings, start: Mapping[str, float] | None = None
) -> Trends:
    """Every trend of the curves, on their flat axis. `start` adds a starting point, by parameter name."""
    strategy = SearchStrategy.of(pattern, start)
    if not pattern.applies_to(curves.kind) or not curves.layout.total:
        return Trends.blank(len(pattern.names), (curves.layout.total,), Status.NOT_APPLICABLE)
    family, grid = Family.of(pattern, curves.scale), pattern.structure.grid
    if settings.loss != "squared":
        if len(family.model.nonlinear) > 1:  # each change of the weights brings other local optima
            strategy = strategy._replace(starts=2 * strategy.starts)
        return in_groups(fit_robustly, curves, family, settings, strategy)
    if grid:
        return fit_on_grid(curves, family, grid, settings)
    return in_groups(fit_all_levels, curves, family, settings, strategy)


def estimate_cost(
    count: Int[np.ndarray, " curve"], pattern: Pattern, settings: Settings
) -> Int[np.ndarray, " curve"]:
    """The work of `solve` on curves of these lengths, in trends of the grid solver."""
    # The general solver searches on early levels, and a robust trend costs as much as its level until it is tracked.
    general = count + 10 * np.minimum(count, 40)
    if settings.loss != "squared":
        return _GENERAL_COST * (general + count * np.minimum(count, 256) // 8)
    if pattern.structure.grid:
        return count
    return _GENERAL_COST * general
