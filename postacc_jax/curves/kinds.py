"""The six kinds of score, and how each maps to a rising curve."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from postacc_jax.errors import InputError


class Kind(NamedTuple):
    name: str
    sign: int  # +1 if higher is better
    top: float | None  # the perfect accuracy of a bounded kind

    @property
    def bound(self) -> float | None:
        """The best score possible."""
        return self.top if self.sign > 0 or self.top is None else 0.0

    @property
    def target(self) -> float:
        """Where an anchor draws the rising curve to: the bound, or 0 for a loss."""
        return self.top or 0.0

    def mirror(self, values: Any) -> Any:
        """Turns scores into a rising curve, and back: an error is its accuracy, and a loss is negated."""
        return values if self.sign > 0 else self.target - values

    def point(self, value: Any, rise: Any) -> Any:
        """The size of one point, given a trend's current value and its rise so far."""
        return abs(rise if self.sign > 0 else value) / 100 if self.top is None else self.top / 100

    def beyond(self, scores: Any) -> Any:
        """Which finite scores pass the bound by more than single-precision rounding."""
        over = self.mirror(scores) - (math.inf if self.top is None else self.top * (1 + 1e-7))
        return (over > 0) & (over < math.inf)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("percent", 1, 100.0),
        Kind("fraction", 1, 1.0),
        Kind("percent_error", -1, 100.0),
        Kind("error", -1, 1.0),
        Kind("loss", -1, None),
        Kind("reward", 1, None),
    )
}


def find_kind(name: str) -> Kind:
    if not isinstance(name, str) or name not in KINDS:
        raise InputError(f"unknown kind {name!r:.40}: choose from {', '.join(KINDS)}")
    return KINDS[name]


def accuracy_kind(scores: Float[np.ndarray, " observation"]) -> Kind:
    """The unit of an accuracy, from its range."""
    fraction = KINDS["fraction"]
    # The first few scores settle most cases, without a pass over them all.
    return (
        KINDS["percent"] if any(fraction.beyond(part).any() for part in (scores[:64], scores)) else fraction
    )
