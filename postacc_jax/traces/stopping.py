"""The limit of a run, and where it stops."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.errors import InputError

# A store holds a reason as its place in this list, plus one. Add new ones at the end.
REASONS = {
    "stopped": "the forecast has settled",
    "too_few": "there are fewer observations than the pattern has parameters",
    "not_applicable": "the pattern is not defined for these sizes or this kind",
    "plateau": "the observations have been flat for two doublings",
    "not_improving": "the best trend does not improve with size",
    "no_valid_trend": "the trend sits on a limit of its range, or was not found",
    "still_gaining": "the slope is above the limit",
    "beyond_bound": "the asymptote passes the bound",
    "no_prediction_level": "the trends have not begun to settle",
    "too_short": "the sizes span less than 16-fold",
    "too_noisy": "the rise is under 10 times the noise",
    "unsteady": "the last doubling's observations disagree with the trend, or are in a dip",
}


class Limit(NamedTuple):
    threshold: float | None
    min_gain: float | None

    @classmethod
    def checked(cls, threshold: float | None, min_gain: float | None) -> "Limit":
        if threshold is not None and min_gain is not None:
            raise InputError("give a threshold or a min_gain, not both")
        if threshold is not None and not 0 < threshold < 90:
            raise InputError(f"a threshold is an angle above 0 and under 90 degrees, not {threshold:g}")
        if min_gain is not None and not 0 < min_gain < math.inf:
            raise InputError(f"min_gain is a number of points above 0, not {min_gain:g}")
        return cls(None, float(min_gain or 1)) if threshold is None else cls(float(threshold), None)

    def gain(self, size: Float[np.ndarray, " trend"]) -> Float[np.ndarray, " trend"] | float:
        """The points for each doubling that the limit allows."""
        return self.min_gain or math.tan(math.radians(self.threshold or 0)) * math.log(2) * size


@dataclass(frozen=True, repr=False)
class Stop:
    """Where each curve's run stops. Levels count from 1, and what does not exist is NaN."""

    curves: Curves
    level: Float[np.ndarray, " curve"]
    size: Float[np.ndarray, " curve"]  # the CLevel
    prediction_level: Float[np.ndarray, " curve"]
    reason: Int[np.ndarray, " curve"]  # 1 + a place in REASONS
    rises: Float[np.ndarray, " curve"]  # the share of trends past the level of prediction that do not descend

    @property
    def status(self) -> np.ndarray:
        """Either "stopped", or why not: a key of `REASONS`."""
        return np.array(list(REASONS))[self.reason - 1]

    @property
    def trend(self) -> Int[np.ndarray, " curve"]:
        """The run's trend on the flat axis: the one at its stop, or else the last. -1 for an empty curve."""
        layout = self.curves.layout
        return np.where(np.isnan(self.level), layout.last, layout.start + self.level - 1).astype(int)

    def to_frame(self) -> pd.DataFrame:
        columns = {"status": self.status, "level": self.level, "clevel": self.size}
        return self.curves.key_frame(
            columns | {"prediction_level": self.prediction_level, "rises": self.rises}
        )

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.status, return_counts=True), strict=True)
        return f"<Stop: {', '.join(f'{count} {status}' for status, count in counts)}>"
