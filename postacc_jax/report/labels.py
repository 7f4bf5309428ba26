"""The words on plots and pages: settings, sizes, scores and units."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from postacc_jax.curves import KINDS
from postacc_jax.wording import cell, interval, places, score, span

_RESOLUTION = 1e-5  # of a score: the forecaster works in single precision

SCORES = {
    "percent": "score (%)",
    "fraction": "score",
    "percent_error": "error (%)",
    "error": "error",
    "loss": "loss",
    "reward": "reward",
}


def estimate(value: float, low: float, high: float, kind: str) -> str:
    return "-" if math.isnan(value) else f"{score(value, kind)} ({interval(low, high, kind)})"


def _rounding(kind: str, scores: Any) -> Any:
    return _RESOLUTION * (KINDS[kind].bound or np.where(scores == 0, 1, np.abs(scores)))


def without_rounding(gains: Float[np.ndarray, "..."], kind: str, scores: Any) -> Float[np.ndarray, "..."]:
    """Gains on these scores, with 0 for those that are mere rounding."""
    return np.where(np.abs(gains) < _rounding(kind, scores), 0.0, gains)


def gain_format(kind: str, base: float, width: float = math.nan) -> str:
    """The decimal places of the score that a gain is added to, or those that show its interval's width."""
    return "+z" + places(kind, base or 1, max(width, 100 * _rounding(kind, base)))


def gain_estimate(band: Float[np.ndarray, "3"], kind: str, base: float) -> str:
    """From the median and the ends of the interval."""
    value, low, high = without_rounding(band, kind, base)
    spec = gain_format(kind, base, high - low)
    return "-" if math.isnan(value) else f"{cell(value, spec)} ({span(low, high, spec)})"


def points(error: float) -> str:
    return cell(error, ".2f")


def compact(size: float) -> str:
    """A size in three digits, such as 320k."""
    size = float(f"{size:.3g}")
    power = int(math.log10(size)) // 3 if 1e3 <= size < 1e15 else 0
    return f"{size / 1000**power:g}{['', 'k', 'M', 'B', 'T'][power]}"


def describe(settings: Mapping[Any, Any]) -> str:
    """Such as "pow3, anchor 1, min_gain 0.5". What is not set is left out."""
    given = {name: value for name, value in settings.items() if not pd.isna(value)}
    return ", ".join(v if isinstance(v, str) else f"{name} {v:g}" for name, v in given.items())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
