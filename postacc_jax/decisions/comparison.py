"""Which curve leads at a size, how surely, and where the others cross it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from postacc_jax.curves import Curves, Within, find_groups, pick
from postacc_jax.errors import InputError
from postacc_jax.forecasts import (
    Distribution,
    PerCurve,
    Result,
    band_odds,
    between,
    checked_numbers,
    first_crossing,
    in_users_units,
    long_enough,
    size_table,
    statuses,
)

# Learners on the same data err alike. This share of a forecast's spread is its own, and decides the lead.
OWN_SPREAD = 0.6
LOOK_AHEAD = 10  # doublings beyond `at` in which a crossing is sought
HORIZON = 4  # where the user names no size, curves are compared at this many times their group's largest
_ODDS = np.linspace(-7, 7, 15)
_STEPS = np.linspace(0, 1, 129) ** 2  # of the search for a crossing
_FINE = np.linspace(-12, 12, 97)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """One entry for each curve, against the other curves of its group."""

    COLUMNS = ("at", "value", "low", "high", "leads", "probability", "overtaken_at", "overtakes_at", "status")

    at: PerCurve
    value: PerCurve
    low: PerCurve
    high: PerCurve
    probability: PerCurve  # of having the best score at `at`
    leader: Int[np.ndarray, " curve"]  # the position of the group's best forecast, or -1
    overtaken_at: PerCurve  # the last size up to `at` where the leader passes this curve, or NaN
    overtakes_at: PerCurve  # the first size beyond `at` where this curve passes the leader, or NaN
    coverage: float = field(kw_only=True)

    @property
    def leads(self) -> Bool[np.ndarray, " curve"]:
        return self.leader == np.arange(len(self))

    @property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        return statuses(long_enough(self.curves), self.value)

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame({name: getattr(self, name) for name in self.COLUMNS})


def largest_sizes(curves: Curves, group: Int[np.ndarray, " curve"]) -> Float[np.ndarray, " group"]:
    """1 stands in for a group without observations, which gets no answer at any size."""
    largest = np.zeros(group.max(initial=0) + 1)
    np.maximum.at(largest, group, pick(curves.size, curves.layout.last, 0.0))
    return np.where(largest > 0, largest, 1.0)


def lead_probabilities(
    quantiles: Float[np.ndarray, "curve odds"], group: Int[np.ndarray, " curve"]
) -> PerCurve:
    """The chance that each of some independent scores is its group's highest. Quantiles are at `_ODDS`.

    The highest has the distribution G, the product of all the F. Each rise of G along a grid is shared out
    in proportion to the rises of log F, which is exact for a fine grid and splits ties evenly.
    """
    count = group.max(initial=0) + 1
    i, share = between(_ODDS, _FINE)
    grid = np.full((count, len(_FINE)), -np.inf)
    np.maximum.at(grid, group, quantiles[:, i] + share * np.diff(quantiles)[:, i])
    odds = np.full((len(group), len(_FINE)), _ODDS[0])
    for low, high, step in zip(quantiles.T, quantiles.T[1:], np.diff(_ODDS), strict=False):
        with np.errstate(over="ignore"):
            odds += step * np.clip((grid[group] - high[:, None]) / (high - low + 1e-300)[:, None] + 1, 0, 1)
    log_f = np.where(odds < _ODDS[-1], -np.logaddexp(0, -odds), 0)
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


def _crossings(own: Distribution, leaders: Distribution, at: PerCurve) -> Float[np.ndarray, "2 curve"]:
    """Where each curve's median meets its leader's, searching back from `at` and on from it."""
    curves = own.curves
    first = np.maximum(*(curves.size[curves.layout.start[side.rows]] for side in (own, leaders)))
    reach = np.stack([np.log2(first / at), np.full(len(at), LOOK_AHEAD)], axis=1)
    ahead = reach[..., None] * _STEPS
    sizes = at[:, None] * np.exp2(ahead).reshape(len(at), 2 * len(_STEPS))
    mine, theirs = (side.read(side.paths([0]), [0], sizes).reshape(ahead.shape) for side in (own, leaders))
    found = first_crossing(ahead, np.where(mine == theirs, -1e-300, mine - theirs)).T
    return np.where(np.isinf(found), np.nan, at * np.exp2(found))


def compare(
    curves: Curves | Distribution,
    at: float | PerCurve,
    coverage: float = 0.9,
    within: Within = "auto",
    *,
    crossings: bool = True,
) -> Comparison:
    """Who leads at a size, with what probability, and where the other curves cross the leader.

    Args:
        at: one size, or one for each curve.
        within: the keys in which rivals agree. "auto" is corpus, dataset, task or benchmark; None pools all.
        crossings: False leaves the crossings NaN, which saves about a third of the time.

    >>> sizes = [1000, 2000, 4000, 8000]
    >>> pair = Curves(sizes, [[85, 86, 86.5, 86.7], [70, 77, 82, 86]], keys=["simple", "hungry"])
    >>> compare(pair, at=64000).leads
    array([False,  True])
    """
    outlook, sizes = Distribution.of(curves), checked_numbers(at, "at").reshape(-1, 1)
    curves, count = outlook.curves, len(outlook)
    if len(sizes) not in (1, count):
        raise InputError(f"`at` has {len(sizes)} sizes: give one, or one for each of {count} curves")
    sizes, group = size_table(sizes, count, "at"), find_groups(curves.keys, within).index

    def read(part: Distribution) -> np.ndarray:
        paths = np.concatenate([part.bands(coverage), part.paths(_ODDS)])
        return part.read(paths, [*band_odds(coverage), *_ODDS], sizes[part.rows])[..., 0]

    table = outlook.in_parts(read)
    median, known = table[0], np.flatnonzero(np.isfinite(table[0]))
    probability = np.full(count, np.nan)
    probability[known] = lead_probabilities(
        (median + OWN_SPREAD * (table[3:] - median)).T[known], group[known]
    )
    best = np.full(count, -1)
    ranked = known[np.argsort(-median[known], kind="stable")]
    found, place = np.unique(group[ranked], return_index=True)
    best[found] = ranked[place]
    leader = best[group]

    def cross(part: Distribution) -> np.ndarray:
        found = np.full((2, len(part)), np.nan)
        trails = np.isfinite(median[part.rows]) & (leader[part.rows] != part.rows)
        rivals = part.rows[trails]
        found[:, trails] = _crossings(outlook[rivals], outlook[leader[rivals]], sizes[rivals, 0])
        return found

    crossed = outlook.in_parts(cross) if crossings else np.full((2, count), np.nan)
    value, low, high = in_users_units(table[:3], curves)
    return Comparison(curves, sizes[:, 0], value, low, high, probability, leader, *crossed, coverage=coverage)
