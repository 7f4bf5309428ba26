"""The limit of a run, and where it stops."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from postacc_jax.curves import Result
from postacc_jax.errors import InputError
from postacc_jax.solvers import checked_number
from postacc_jax.traces.text import curve_table
from postacc_jax.wording import SHOWN, amount
from postacc_kernels.backend import AnyArray, namespace

# Each status, what it means and what to do. A store holds its place here, plus one: add new ones at the end.
_STATUSES = {
    "stopped": (
        "the trend's slope has come under the limit",
        "For whether to go on, ask the forecast: judge, or postacc forecast.",
    ),
    "too_few": (
        "there are fewer observations than the pattern has parameters",
        "For a CLevel, measure more sizes.",
    ),
    "not_applicable": ("the pattern is not defined for these sizes or this kind", "Choose another pattern."),
    "plateau": (
        "the observations have been flat for two doublings",
        "Read the score from the observations themselves.",
    ),
    "not_improving": (
        "the best trend does not improve with size",
        "Look for overfitting, and check the kind of the scores.",
    ),
    "no_valid_trend": (
        "the trend sits on a limit of its range, as when the curve has not begun to bend, or was not found",
        "For a CLevel, measure larger sizes, or try another pattern.",
    ),
    "still_gaining": ("the trend's slope is above the limit", "For a CLevel, measure larger sizes."),
    "beyond_bound": (
        "the asymptote passes the bound",
        "For a CLevel, measure larger sizes, or try another pattern.",
    ),
    "no_prediction_level": ("the trends have not begun to settle", "For a CLevel, measure larger sizes."),
    "too_short": (
        "the sizes span less than 16-fold, or less than 256-fold with little rise",
        "For a CLevel, measure smaller or larger sizes.",
    ),
    "too_noisy": (
        "the rise is under 10 times the noise",
        "Average more folds, or measure smaller sizes too.",
    ),
    "unsteady": (
        "the last doubling's observations disagree with the trend, or are in a dip",
        "For a CLevel, measure another doubling.",
    ),
    "levelled_off": (
        "the last doubling's observations are flat, but the trend does not follow them",
        "For a CLevel, measure another doubling, or try an S-shaped pattern such as mmf4.",
    ),
    "diverged": (
        "the scores ended in NaN or infinity",
        "Fix the run; curves.up_to(size) gives its part before that.",
    ),
}
REASONS = {name: meaning for name, (meaning, _) in _STATUSES.items()}
_OTHER_QUESTION = (
    "A CLevel is where a trend's slope came under the limit. Whether to go on is another question,\n"
    "which the forecast decides: see postacc forecast, or judge in Python."
)


def outcome_lines(counts: Mapping[str, int]) -> list[str]:
    """How many runs have each status, and what that means."""
    width = len(f"{max(counts.values(), default=0):,}")
    lines = [f"{counts[name]:>{width},} {name}: {text}" for name, text in REASONS.items() if counts.get(name)]
    return [*lines, "", _OTHER_QUESTION]


class Limit(NamedTuple):
    threshold: float | None
    min_gain: float | None

    @classmethod
    def checked(cls, threshold: float | None, min_gain: float | None) -> "Limit":
        if threshold is not None and min_gain is not None:
            raise InputError("give a threshold or a min_gain, not both")
        threshold = None if threshold is None else checked_number(threshold, "the threshold")
        min_gain = None if min_gain is None else checked_number(min_gain, "min_gain")
        if threshold is not None and not 0 < threshold < 90:
            raise InputError(f"a threshold is an angle above 0 and under 90 degrees, not {threshold:g}")
        if min_gain is not None and not 0 < min_gain < math.inf:
            raise InputError(f"min_gain is a number of points above 0, not {min_gain:g}")
        return cls(threshold=threshold, min_gain=(min_gain or 1.0) if threshold is None else None)

    def gain(self, size: Float[AnyArray, " trend"]) -> Float[AnyArray, " #trend"]:
        """The points for each doubling that the limit allows."""
        if self.threshold is None:
            return self.min_gain
        xp = namespace(size)
        return xp.tan(xp.radians(self.threshold)) * math.log(2) * size


@dataclass(frozen=True, repr=False, eq=False)
class Stop(Result):
    """Where each curve's run stops. Levels count from 1, and what does not exist is NaN.

    A run that diverged has no CLevel, even if its trend had levelled off before.
    """

    ADVICE: ClassVar[Mapping[str, str]] = {
        name: f"{meaning[0].upper()}{meaning[1:]}. {remedy}" for name, (meaning, remedy) in _STATUSES.items()
    }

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

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The arrays, under their names in `to_frame` and in a sweep's runs."""
        return {
            "status": self.status,
            "level": self.level,
            "clevel": self.size,
            "prediction_level": self.prediction_level,
            "rises": self.rises,
            "diverged_at": self.curves.diverged_at,
        }

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(self.columns)

    def __str__(self) -> str:
        shown = self[:SHOWN]
        sizes = {"CLevel": shown.size, "level": shown.level, "last size": shown.curves.last_size}
        numbers = {name: [amount(value) for value in values] for name, values in sizes.items()}
        runs = curve_table(shown.curves.key_frame({"status": shown.status}), numbers, len(self), "run")
        return "\n".join([runs, "", *outcome_lines(Counter(self.status.tolist()))])
