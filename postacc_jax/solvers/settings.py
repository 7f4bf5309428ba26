"""The settings of a fit."""

import math
from typing import NamedTuple

from postacc_jax.curves import Curves, Kind
from postacc_jax.errors import InputError

MAX_RECENCY = 10.0
MAX_LEVELS = {"squared": 2_000_000, "huber": 5_000}  # a robust trend costs time in proportion to its level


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
        recency: float,
        loss: str = "squared",
        delta: float | None = None,
    ) -> "Settings":
        anchor = kind.default_anchor if anchor is None else float(anchor)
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
        return cls(anchor, float(recency), loss, None if delta is None else float(delta))


def check_lengths(curves: Curves, settings: Settings) -> None:
    count, most = curves.layout.count, MAX_LEVELS[settings.loss]
    if count.max(initial=0) > most:
        raise InputError(
            f"curve {curves.keys[count.argmax()]} has {count.max():,} observations, and the {settings.loss} "
            f"loss takes at most {most:,}; thin it with a scheme's step"
        )
