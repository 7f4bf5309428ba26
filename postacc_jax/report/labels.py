"""The words on plots and pages: curves' names, settings, sizes and units."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from postacc_jax.curves import Curves
from postacc_jax.wording import printable

SCORES = {
    "percent": "score (%)",
    "fraction": "score",
    "percent_error": "error (%)",
    "error": "error",
    "loss": "loss",
    "reward": "reward",
}


def curve_name(curves: Curves, i: int, without: str | None = None) -> str:
    """A curve's key as text. A number is given with its column's name, since alone it says little."""
    keys = curves.keys
    parts = zip(keys.names, keys[i] if isinstance(keys, pd.MultiIndex) else [keys[i]], strict=True)
    words = [v if isinstance(v, str) else f"{name} {v}" for name, v in parts if name != without]
    return printable(" / ".join(words)) or f"curve {i}"


def shorten(text: str, most: int = 36) -> str:
    """Cuts the middle, because names often differ only at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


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
