"""The chance that a curve has the best score of its group.

Each score is its curve's quantile at the normal score `shared * g + sqrt(1 - shared ** 2) * e`. The group has
one g: its learners meet the same data, so they err alike. Each has its own e, which holds the noise of the
measurement. Given g the scores are independent, and the best has the distribution G, the product of all the F.
Each rise of G along a grid is shared out in proportion to the rises of log F, which splits ties evenly.
"""

from functools import cache
from statistics import NormalDist

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Ragged
from postacc_jax.forecasts import PerCurve
from postacc_jax.parallel import in_parallel

_NORMAL = np.linspace(-4, 4, 33)
_SHARES = np.array(list(map(NormalDist().cdf, _NORMAL)))
ODDS = np.log(_SHARES / _SHARES[::-1])  # where the quantiles are wanted
_GRID = 160  # points for each group
_COMMON = np.linspace(-3.5, 3.5, 15)  # values of g
_TABLE = np.linspace(-8, 8, 4001)

Quantiles = Float[np.ndarray, "curve odds"]


@cache
def _log_cdf() -> Float[np.ndarray, " normal"]:
    return np.log(list(map(NormalDist().cdf, _TABLE))).astype(np.float32)


def _grids(quantiles: Quantiles, groups: Ragged) -> Float[np.ndarray, "group point"]:
    """Evenly chosen ones of each group's own quantiles, from where one of its scores is sure to be above."""
    floor = groups.spread(np.maximum.reduceat(quantiles[:, 0], groups.start))
    curve, place = np.nonzero(quantiles >= floor[:, None])
    points, group = quantiles[curve, place], groups.owner[curve]
    layout = Ragged(np.bincount(group))
    chosen = layout.start[:, None] + np.round(np.linspace(0, 1, _GRID) * (layout.count[:, None] - 1)).astype(
        int
    )
    return points[np.lexsort((points, group))][chosen]


def _chances(quantiles: Quantiles, shared: PerCurve, groups: Ragged) -> PerCurve:
    """For curves that are sorted by group."""
    grids = _grids(quantiles, groups)
    rows = zip(groups.owner, quantiles, strict=True)
    normal = np.array([np.interp(grids[group], own, _NORMAL, right=12) for group, own in rows], np.float32)
    normal[:, 0], normal[:, -1] = np.minimum(normal[:, 0], _NORMAL[-1]), 12
    step = (_TABLE[1] - _TABLE[0]) * np.sqrt(1 - shared**2)[:, None]
    places, moves = (
        (normal / step + len(_TABLE) / 2).astype(np.float32),
        (shared[:, None] / step).astype(np.float32),
    )
    chance = np.zeros(len(quantiles))
    for g in _COMMON:
        log_f = _log_cdf().take((places - np.float32(g) * moves).astype(np.intp), mode="clip")
        log_g = np.add.reduceat(log_f, groups.start)
        rate = np.diff(np.exp(log_g)) / (np.diff(log_g) + np.float32(1e-30))
        chance += np.exp(-g * g / 2) * np.einsum("cp,cp->c", np.diff(log_f), groups.spread(rate))
    return chance / groups.spread(groups.sum(chance))


def lead_probabilities(quantiles: Quantiles, shared: PerCurve, group: Int[np.ndarray, " curve"]) -> PerCurve:
    """`quantiles` are of rising scores, at `ODDS`."""
    floor, size = np.full((2, group.max(initial=0) + 1), [[-np.inf], [1e-290]])
    np.maximum.at(floor, group, quantiles[:, 0])
    np.maximum.at(size, group, np.abs(quantiles[:, len(ODDS) // 2]))
    contenders = np.flatnonzero(quantiles[:, -1] >= floor[group])
    contenders = contenders[np.argsort(group[contenders], kind="stable")]
    groups, chance = Ragged(np.unique(group[contenders], return_counts=True)[1]), np.zeros(len(group))

    def fill(part: slice) -> None:
        own = contenders[groups.span(part)]
        rising = quantiles[own] + 1e-12 * size[group[own], None] * _NORMAL  # scores at a bound are tied
        chance[own] = _chances(rising, np.minimum(shared[own], 0.95), Ragged(groups.count[part]))

    in_parallel(fill, groups.groups(len(contenders) >> 9) if len(contenders) else [])
    return chance
