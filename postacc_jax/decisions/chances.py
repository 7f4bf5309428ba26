"""The chance that a curve has the best score of its group."""

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.forecasts import PerCurve, between

ODDS = np.linspace(-7, 7, 15)
_FINE = np.linspace(-12, 12, 385)


def lead_probabilities(
    quantiles: Float[np.ndarray, "curve odds"], group: Int[np.ndarray, " curve"]
) -> PerCurve:
    """The chance that each of some independent scores is its group's highest. Quantiles are at `ODDS`.

    The highest has the distribution G, the product of all the F. Each rise of G along a grid is shared out
    in proportion to the rises of log F, which is exact for a fine grid and splits ties evenly.
    """
    count = group.max(initial=0) + 1
    i, share = between(ODDS, _FINE)
    grid = np.full((count, len(_FINE)), -np.inf)
    np.maximum.at(grid, group, quantiles[:, i] + share * np.diff(quantiles)[:, i])
    odds = np.full((len(group), len(_FINE)), ODDS[0])
    for low, high, step in zip(quantiles.T, quantiles.T[1:], np.diff(ODDS), strict=False):
        with np.errstate(over="ignore"):
            odds += step * np.clip((grid[group] - high[:, None]) / (high - low + 1e-300)[:, None] + 1, 0, 1)
    log_f = np.where(odds < ODDS[-1], -np.logaddexp(0, -odds), 0)
    log_g = np.zeros_like(grid)
    np.add.at(log_g, group, log_f)
    # Below the grid lies a mass too small to matter, unless scores are certain: then it is all there is.
    certain = quantiles[:, -1] >= grid[group, 0]
    rise, total = np.diff(log_f), np.diff(log_g)[group]
    chance = (
        np.diff(np.exp(log_g))[group] * np.divide(rise, total, out=np.zeros_like(rise), where=total > 0)
    ).sum(1)
    chance += certain * np.exp(log_g[group, 0]) / np.maximum(np.bincount(group, certain), 1)[group]
    return chance / np.bincount(group, chance)[group]
