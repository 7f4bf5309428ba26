"""What going to a larger size, or spending a budget, buys."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves, Within
from postacc_jax.decisions.prices import Prices
from postacc_jax.errors import InputError
from postacc_jax.forecasts import (
    Distribution,
    Forecast,
    Forecaster,
    Table,
    band_odds,
    distribution_of,
    forecast,
    sizes_or_default,
)
from postacc_jax.wording import NO_FORECAST, amount, cell, span


@dataclass(frozen=True, repr=False, eq=False)
class Gain(Forecast):
    """Improvements on the present score, in the curves' units. A falling loss or error is a positive gain.

    `cost` is the price of reaching each size, or None without a unit cost.
    """

    cost: Table | None  # None without a unit cost
    budget: float | None  # if it set the sizes

    @cached_property
    def forecast(self) -> Forecast:
        """The scores themselves, at the same sizes."""
        return forecast(self.distribution, self.at, self.coverage)

    def columns(self) -> dict[str, Shaped[np.ndarray, "curve at"]]:
        return super().columns() | ({} if self.cost is None else {"cost": self.cost})

    def cells(self, curve: int) -> dict[str, list[str]]:
        scores = self[curve].forecast
        spec = "+" + scores.score_format(0)
        ends = zip(self.low[curve], self.high[curve], strict=True)
        cells = scores.cells(0) | {"gain": [cell(value, spec) for value in self.value[curve]]}
        cells["gain's interval"] = [span(low, high, spec) for low, high in ends]
        return cells if self.cost is None else cells | {"cost": list(map(amount, self.cost[curve]))}

    def lines(self, curve: int) -> list[str]:
        if self.budget is None:
            return super().lines(curve)
        size, score, _, gained, interval, _ = (column[0] for column in self.cells(curve).values())
        worth = f"{score}, a gain of {gained} ({self.interval_name}: {interval})"
        worth = NO_FORECAST["out_of_range"] if np.isnan(self.value[curve, 0]) else worth
        return [f"A budget of {amount(self.budget)} takes the size to {size}: {worth}."]


def gain(
    curves: Curves | Distribution,
    to: ArrayLike | None = None,
    coverage: float = 0.9,
    *,
    budget: float | None = None,
    unit_cost: float | None = None,
    have: float | None = None,
    within: Within = "auto",
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> Gain:
    """What going to some sizes buys: the forecast there, less the last score with its noise taken out.

    Args:
        to: sizes, in the forms of `forecast`'s `at`.
        budget: money to spend on each curve, in place of `to`.
        unit_cost: the price of one unit of size. With it the result has a `cost`.
        have: the size that is already paid for, if the curves end short of it.
        within, history, context, forecaster: as for `forecast`.

    >>> curves = Curves([1000, 2000, 4000, 8000, 16000], [80, 84, 87, 89.2, 90.8])
    >>> gain(curves, budget=500, unit_cost=0.05, have=20_000).at
    array([[30000.]])
    """
    prices, odds = Prices.checked(unit_cost, have, budget), band_odds(coverage)
    if to is not None and prices.budget:
        raise InputError("give sizes or a budget, not both: a budget sets the size")
    distribution = distribution_of(curves, within, history, context, forecaster)
    measured = distribution.curves.last_size[:, None]
    sizes = prices.bought(measured) if prices.budget else sizes_or_default(distribution, to, "to")

    def gains(part: Distribution, own: slice) -> np.ndarray:
        bands = part.bands(coverage)
        return part.read(bands, odds, sizes[own]) - bands[:1, :, :1]

    value, low, high = distribution.in_parts(gains)
    return Gain(
        distribution.curves,
        at=sizes,
        value=value,
        low=low,
        high=high,
        cost=prices.cost(sizes, measured),
        budget=prices.budget,
        distribution=distribution,
        coverage=coverage,
    )
