"""What a size costs, and the size that a budget buys."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from postacc_jax.errors import InputError


def _positive(value: Any, name: str) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"`{name}` must be a number above 0, not {value!r:.40}")
    return None if value is None else float(value)


class Prices(NamedTuple):
    """Only sizes beyond what the user has are paid for: the largest measured, or `have` if that is more."""

    unit_cost: float | None
    have: float | None
    budget: float | None

    @classmethod
    def checked(cls, unit_cost: Any, have: Any, budget: Any = None) -> "Prices":
        prices = cls(_positive(unit_cost, "unit_cost"), _positive(have, "have"), _positive(budget, "budget"))
        if prices.budget and not prices.unit_cost:
            raise InputError("a budget needs --unit-cost (unit_cost), the price of one unit of size")
        return prices

    def owned(self, measured: np.ndarray) -> np.ndarray:
        return np.fmax(measured, self.have or 0.0)

    def cost(self, size: np.ndarray, measured: np.ndarray) -> np.ndarray | None:
        """None without a unit cost."""
        return None if self.unit_cost is None else np.maximum(size - self.owned(measured), 0) * self.unit_cost

    def bought(self, measured: np.ndarray) -> np.ndarray:
        """The size that the budget reaches."""
        assert self.budget and self.unit_cost
        return self.owned(measured) + self.budget / self.unit_cost
