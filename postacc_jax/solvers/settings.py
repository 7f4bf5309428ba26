"""The settings of a fit."""

import math
from typing import Any, NamedTuple

from postacc_jax.curves import Curves, Kind
from postacc_jax.errors import InputError

METHODS = ("default", "paper")
DEFAULT_RECENCY = 2.0
MAX_RECENCY = 10.0
MAX_LEVELS = {"squared": 2_000_000, "huber": 250_000}  # a robust trend is fitted with all its points at hand


def checked_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be one number, not {value!r:.40}") from None


class Settings(NamedTuple):
    anchor: float
    recency: float
    loss: str = "squared"
    delta: float | None = None  # where Huber's loss turns linear, in the scores' units

    @classmethod
    def checked(
        cls,
        kind: Kind,
        anchor: float | None,
        recency: float | None,
        loss: str = "squared",
        delta: float | None = None,
        method: str = "default",
    ) -> "Settings":
        """The method supplies the anchor and the recency that are not given."""
        if method not in METHODS:
            raise InputError(f"unknown method {method!r:.40}: choose {' or '.join(METHODS)}")
        if recency is None:
            # An anchor's weight is chosen against those of the observations, which recency would shrink.
            recency = DEFAULT_RECENCY if method == "default" and anchor is None else 0.0
        if anchor is None:
            anchor = 1.0 if method == "paper" and kind.top is not None else 0.0
        anchor, recency = checked_number(anchor, "the anchor"), checked_number(recency, "the recency")
        delta = None if delta is None else checked_number(delta, "delta")
        if not 0 <= anchor < math.inf:
            raise InputError(f"the anchor is a weight of 0 or more, not {anchor:g}")
        if anchor and kind.name == "reward":
            raise InputError("a reward has no bound to anchor to: use anchor 0")
        if not 0 <= recency <= MAX_RECENCY:
            raise InputError(f"the recency must be from 0 to {MAX_RECENCY:g}, not {recency:g}")
        if loss not in ("squared", "huber"):
            raise InputError(f"unknown loss {loss!r}: choose squared or huber")
        if delta is not None and not (loss == "huber" and 0 < delta < math.inf):
            raise InputError("delta must be above 0, and goes with the huber loss")
        return cls(anchor=anchor, recency=recency, loss=loss, delta=delta)


def check_lengths(curves: Curves, settings: Settings) -> None:
    count, most = curves.layout.count, MAX_LEVELS[settings.loss]
    if count.max(initial=0) > most:
        raise InputError(
            f"curve {curves.keys[count.argmax()]} has {count.max():,} observations, and the {settings.loss} "
            f"loss takes at most {most:,}; thin it with a scheme's step"
        )
