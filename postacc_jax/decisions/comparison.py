"""Which curve leads at a size, how surely, and where the others cross it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike

from postacc_jax import wording
from postacc_jax.curves import Curves, Groups, Ragged, Within, find_groups
from postacc_jax.decisions.chances import ODDS, lead_probabilities
from postacc_jax.decisions.prices import Prices
from postacc_jax.decisions.targets import first_crossing
from postacc_jax.errors import InputError
from postacc_jax.forecasts import (
    Answer,
    Distribution,
    Forecaster,
    PerCurve,
    band_odds,
    distribution_of,
    one_for_each,
    size_table,
)
from postacc_jax.wording import CLEAR, NO_FORECAST, SHOWN, amount, cell, chance, rough, span

LOOK_AHEAD = 10  # doublings beyond `at` in which a crossing is sought
HORIZON = 4  # where the user names no size, curves are compared at this many times their group's largest
_STEPS = np.linspace(0, 1, 129) ** 2  # of the search for a crossing


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Answer):
    """One entry for each curve, against the other curves of its group. A selection keeps those entries.

    `value`, `low` and `high` are the forecast at the size `at`, and `probability` the chance of the group's best
    score there. `leader` is the position of the group's best forecast, or -1, and `rivals` counts the others that
    have one. The leader passes this curve at `overtaken_at`, and is passed by it at `overtakes_at`.
    """

    groups: Groups
    objective: str  # with "best", `curves` hold the best score so far at each size
    at: PerCurve
    value: PerCurve
    low: PerCurve
    high: PerCurve
    probability: PerCurve  # of having the best score at `at`; 0 for a run that diverged
    leader: Int[np.ndarray, " curve"]  # the position of the group's best forecast, or -1
    rivals: Int[np.ndarray, " curve"]  # how many other curves of the group have a forecast
    overtaken_at: PerCurve  # the last size up to `at` where the leader passes this curve, or NaN
    overtakes_at: PerCurve  # the first size beyond `at` where this curve passes the leader, or NaN
    cost: PerCurve | None  # of taking the group to `at`; None without a unit cost

    def __getitem__(self, which: Any) -> Self:
        part, place = super().__getitem__(which), np.full(len(self) + 1, -1)
        place[:-1][self.curves.locate(which)[2]] = np.arange(len(part))
        return replace(part, leader=place[part.leader])

    @property
    def leads(self) -> Bool[np.ndarray, " curve"]:
        """Whether each curve has its group's best forecast."""
        return self.leader == np.arange(len(self))

    @cached_property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        return self._status(self.value)

    @cached_property
    def order(self) -> Int[np.ndarray, " curve"]:
        """The curves' positions group by group, each from its leader and then its best forecast down."""
        return np.lexsort((-self.curves.scale.sign * self.value, ~self.leads, self.groups.index))

    def members(self) -> list[Int[np.ndarray, " member"]]:
        """`order`, cut into groups."""
        return np.split(self.order, Ragged(np.bincount(self.groups.index)).end)[:-1]

    def columns(self) -> dict[str, Shaped[np.ndarray, " curve"]]:
        names = (
            "at",
            "value",
            "low",
            "high",
            "leads",
            "probability",
            "overtaken_at",
            "overtakes_at",
            "status",
        )
        return {name: values for name in (*names, "cost") if (values := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(self.columns())

    def _names(self, curves: Int[np.ndarray, " member"]) -> list[str]:
        """Without what the group shares, unless that is all."""
        keys = self.keys[curves].to_frame(index=False)
        own = keys.drop(columns=list(self.groups.columns))
        return [
            wording.curve_name(tuple(key)) for key in (own if own.shape[1] else keys).itertuples(index=False)
        ]

    def _remark(self, curve: int) -> str:
        events = {
            "passed by the leader": self.overtaken_at[curve],
            "passes the leader": self.overtakes_at[curve],
        }
        found = [f"{text} near {rough(size)}" for text, size in events.items() if not np.isnan(size)]
        return NO_FORECAST.get(self.status[curve], "; ".join(found))

    def _headline(self, best: int) -> str:
        group, (name,) = (
            wording.printable(self.groups.name(self.groups.index[best])),
            self._names(np.array([best])),
        )
        place = f"{f'{group}, at' if group else 'At'} size {amount(self.at[best])}"
        place += ", by the best score up to there" * (self.objective == "best")
        place += "" if self.cost is None else f", which costs {amount(self.cost[best])} more"
        if not self.leads[best]:
            return f"{place}: {'the leader is not among these' if self.rivals[best] else self._remark(best)}."
        if not self.rivals[best]:
            return f"{place}: {name} has no rival with a forecast."
        verdict = "leads" if self.probability[best] >= CLEAR else "is ahead, but the lead is open"
        return f"{place}: {name} {verdict} ({chance(self.probability[best])})."

    def lines(self, curve: int) -> list[str]:
        """The table of that curve's group."""
        members = self.order[self.groups.index[self.order] == self.groups.index[curve]]
        shown = members[:SHOWN]
        spec = wording.common_places(self.curves.kind, self.value[shown], self.low[shown], self.high[shown])
        columns = {
            "curve": self._names(shown),
            f"{self.objective} score": [cell(score, spec) for score in self.curves[shown].last_score],
            "forecast": [cell(self.value[i], spec) for i in shown],
            self.interval_name: [span(self.low[i], self.high[i], spec) for i in shown],
            "chance to lead": [chance(self.probability[i]) if self.rivals[i] else "-" for i in shown],
        }
        rows = zip(wording.table(columns, 1).splitlines(), ["", *map(self._remark, shown)], strict=True)
        more = [f"  ... and {len(members) - SHOWN:,} more"] if len(members) > SHOWN else []
        return [self._headline(shown[0]), *(f"  {row}  {remark}".rstrip() for row, remark in rows), *more]

    def __str__(self) -> str:
        groups = self.members()
        paragraphs = ["\n".join(self.lines(members[0])) for members in groups[:SHOWN]]
        if len(groups) > SHOWN:
            paragraphs.append(f"... and {len(groups) - SHOWN:,} more groups: --json or to_frame() gives all")
        return "\n\n".join(paragraphs) or "no curves"


def _largest_sizes(curves: Curves, group: Int[np.ndarray, " curve"]) -> Float[np.ndarray, " group"]:
    """1 stands in for a group without observations, which gets no answer at any size."""
    largest = np.zeros(group.max(initial=0) + 1)
    np.fmax.at(largest, group, curves.last_size)
    return np.where(largest > 0, largest, 1.0)


def _crossings(own: Distribution, leaders: Distribution, at: PerCurve) -> Float[np.ndarray, "2 curve"]:
    """Where each curve's median meets its leader's, searching back from `at` and on from it."""
    curves = own.batch
    first = np.maximum(*(curves.size[curves.layout.start[side.rows]] for side in (own, leaders)))
    reach = np.stack([np.log2(first / at), np.full(len(at), LOOK_AHEAD)], axis=1)
    ahead = reach[..., None] * _STEPS
    sizes = at[:, None] * np.exp2(ahead).reshape(len(at), 2 * len(_STEPS))
    mine, theirs = (side.read(side.paths([0]), [0], sizes).reshape(ahead.shape) for side in (own, leaders))
    found = first_crossing(ahead, np.where(mine == theirs, -1e-300, mine - theirs)).T
    return np.where(np.isinf(found), np.nan, at * np.exp2(found))


def compare(
    curves: Curves | Distribution,
    at: ArrayLike | None = None,
    coverage: float = 0.9,
    within: Within = "auto",
    *,
    objective: str = "last",
    crossings: bool = True,
    budget: float | None = None,
    unit_cost: float | None = None,
    have: float | None = None,
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> Comparison:
    """Who leads at a size, with what probability, and where the other curves cross the leader.

    Args:
        at: one size, or one for each curve. By default 4 times the largest size of each group.
        within: the keys in which rivals agree. "auto" is corpus, dataset, task or benchmark; None pools all.
        objective: "best" compares the best scores reached up to the size, in place of the scores at it.
        crossings: False leaves the crossings NaN, which saves about a third of the time.
        budget, unit_cost, have: as for `gain`. The data of a group serves all its curves.

    >>> sizes = [1000, 2000, 4000, 8000]
    >>> pair = Curves(sizes, [[85, 86, 86.5, 86.7], [70, 77, 82, 86]], keys=["simple", "hungry"])
    >>> compare(pair, at=64000).leads
    array([False,  True])
    """
    prices, odds = Prices.checked(unit_cost, have, budget), band_odds(coverage)
    if at is not None and prices.budget:
        raise InputError("give a size or a budget, not both: a budget sets the size")
    if objective not in ("last", "best"):
        raise InputError(f'the objective is "last" or "best", not {objective!r:.40}')
    distribution = distribution_of(curves, within, history, context, forecaster)
    distribution = distribution.of_best() if objective == "best" else distribution
    curves, count = distribution.curves, len(distribution)
    groups = find_groups(curves.keys, within)
    group = groups.index
    largest = _largest_sizes(curves, group)[group]
    if at is None:
        at = prices.bought(largest) if prices.budget else HORIZON * largest
    sizes = size_table(one_for_each(at, count, "at")[:, None], count, "at")

    def read(part: Distribution, own: slice) -> np.ndarray:
        paths = np.concatenate([part.bands(coverage), part.paths(ODDS)])
        return part.read(paths, [*odds, *ODDS], sizes[own])[..., 0]

    table = distribution.in_parts(read)
    median, known = table[0], np.isfinite(table[0])
    probability = np.where(curves.diverged, 0.0, np.nan)
    shared = distribution.shared_at(sizes[:, 0])
    probability[known] = lead_probabilities(table[3:].T[known], shared[known], group[known])
    best = np.full(len(groups), -1)
    ranked = np.flatnonzero(known)[np.argsort(-median[known], kind="stable")]
    found, place = np.unique(group[ranked], return_index=True)
    best[found] = ranked[place]
    leader = best[group]

    def cross(part: Distribution, own: slice) -> np.ndarray:
        found, rows = np.full((2, len(part)), np.nan), np.arange(count)[own]
        trails = known[own] & (leader[own] != rows)
        found[:, trails] = _crossings(
            part.for_curves(trails), distribution.for_curves(leader[own][trails]), sizes[own][trails, 0]
        )
        return found

    overtaken_at, overtakes_at = distribution.in_parts(cross) if crossings else np.full((2, count), np.nan)
    value, low, high = distribution.in_users_units(table[:3])
    return Comparison(
        curves,
        groups=groups,
        objective=objective,
        at=sizes[:, 0],
        value=value,
        low=low,
        high=high,
        probability=probability,
        leader=leader,
        rivals=np.bincount(group[known], minlength=len(groups))[group] - known,
        overtaken_at=overtaken_at,
        overtakes_at=overtakes_at,
        cost=prices.cost(sizes[:, 0], largest),
        distribution=distribution,
        coverage=coverage,
    )
