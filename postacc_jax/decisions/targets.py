"""The size at which a curve reaches a score."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves, Within, pick
from postacc_jax.decisions.prices import Prices
from postacc_jax.errors import InputError
from postacc_jax.forecasts import (
    AHEAD,
    Answer,
    Distribution,
    Forecaster,
    PerCurve,
    distribution_of,
    last_up_to,
    one_for_each,
)
from postacc_jax.wording import NO_FORECAST, amount, rough


@dataclass(frozen=True, repr=False, eq=False)
class SizeFor(Answer):
    """The size at which each curve reaches its target, with a central interval. Infinity means never.

    `status` is "reached" (an observation did, at that size), "expected", "probably_never", "too_few" or
    "diverged". The costs are None without a unit cost.
    """

    ADVICE: ClassVar = {
        "reached": "an observation has reached the target, so nothing more is needed",
        "expected": "plan for the high end of the interval if the target must be met",
        "probably_never": "more of the same is unlikely to reach the target: change the learner, or the target",
        **NO_FORECAST,
    }

    target: PerCurve
    value: PerCurve
    low: PerCurve
    high: PerCurve
    cost: PerCurve | None
    cost_low: PerCurve | None
    cost_high: PerCurve | None

    @cached_property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        cases = [np.isnan(self.value), np.isinf(self.value), self.high <= self.curves.last_size]
        return np.select(cases, [self.distribution.status, "probably_never", "reached"], "expected")

    def columns(self) -> dict[str, Shaped[np.ndarray, " curve"]]:
        names = ("target", "value", "low", "high", "status", "cost", "cost_low", "cost_high")
        return {name: values for name in names if (values := getattr(self, name)) is not None}

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(self.columns())

    def lines(self, curve: int) -> list[str]:
        own = {name: values[curve] for name, values in self.columns().items()}
        start = f"A score of {own['target']:.10g}"
        if own["status"] == "reached":
            holds = self.curves.scale.sign * (self.curves[curve].last_score[0] - own["target"]) >= 0
            lost = "" if holds else ", but the last score falls short of it"
            return [f"{start} was reached at size {amount(own['value'])}{lost}."]
        if own["status"] == "probably_never":
            luck = f" With luck, at size {rough(own['low'])} or more." if own["low"] < own["value"] else ""
            return [f"{start}: probably never.{luck}"]
        text = f"{start} takes a size of about {rough(own['value'])} "
        text += f"({self.interval_name}: {rough(own['low'])} to {rough(own['high'])})"
        if "cost" in own:
            text += f", which costs about {rough(own['cost'])} more "
            text += f"({rough(own['cost_low'])} to {rough(own['cost_high'])})"
        return [text + "."]


def first_crossing(
    ahead: Float[np.ndarray, "*any node"], margin: Float[np.ndarray, "*any node"]
) -> np.ndarray:
    """Where a piecewise linear margin is first at or above 0, or infinity."""
    met = margin >= 0
    i = met.argmax(axis=-1)[..., None]
    (a, b), (under, over) = (
        [np.take_along_axis(np.broadcast_to(v, met.shape), j, -1)[..., 0] for j in (np.maximum(i - 1, 0), i)]
        for v in (ahead, margin)
    )
    share = np.divide(over, over - under, out=np.zeros_like(over), where=over > under)
    return np.where(met.any(axis=-1), b - share * (b - a), np.inf)


def _first_reaching(curves: Curves, goal: PerCurve) -> Int[np.ndarray, " curve"]:
    """The first score that reaches a rising goal, or -1. So must the mean within 5% of its size: noise alone may."""
    layout = curves.layout
    over = curves.scale.mirror(curves.score) - layout.spread(goal)
    total, reaches = layout.accumulate(np.add, over), over >= 0
    at = np.flatnonzero(reaches)
    before, last = (last_up_to(curves, layout.owner[at], curves.size[at] * share) for share in (0.95, 1.05))
    earlier = np.where(before >= layout.start[layout.owner[at]], total[before], 0.0)
    reaches[at] = total[last] >= earlier
    return layout.first(reaches)


def size_for(
    curves: Curves | Distribution,
    target: ArrayLike,
    coverage: float = 0.9,
    *,
    unit_cost: float | None = None,
    have: float | None = None,
    within: Within = "auto",
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> SizeFor:
    """The size at which each curve reaches a score: where its forecast does, and both ends of the interval.

    A score that is not reached within 20 doublings has the size infinity.

    Args:
        target: one score, or one for each curve.
        unit_cost, have: as for `gain`. They add the costs of the three sizes.
    """
    prices, distribution = (
        Prices.checked(unit_cost, have),
        distribution_of(curves, within, history, context, forecaster),
    )
    curves, kind = distribution.curves, distribution.curves.scale
    targets = one_for_each(target, len(curves), "target")
    for score in targets[kind.beyond(targets)][:1]:
        raise InputError(f"the target {score:g} is beyond {kind.bound:g}, the bound of the kind {kind.name}")
    goal = kind.mirror(targets)
    ahead = distribution.in_parts(
        lambda part, own: first_crossing(AHEAD, part.bands(coverage) - goal[own, None])
    )
    past = np.where(curves.diverged, np.nan, pick(curves.size, _first_reaching(curves, goal)))
    value, high, low = np.where(np.isnan(past), distribution.last_size * np.exp2(ahead), past)
    cost, cost_low, cost_high = (prices.cost(size, curves.last_size) for size in (value, low, high))
    return SizeFor(
        curves,
        target=targets,
        value=value,
        low=low,
        high=high,
        cost=cost,
        cost_low=cost_low,
        cost_high=cost_high,
        distribution=distribution,
        coverage=coverage,
    )
