"""Names, numbers and verdicts as a reader sees them, in a terminal, a plot or a report."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

CLEAR = 0.9  # the probability from which a lead is called clear
POWERS = {"k": 3, "m": 6, "b": 9, "g": 9, "t": 12}  # of ten, for the letter in 300k
SHOWN = 40  # curves, groups or rows in a terminal
NO_FORECAST = {
    "too_few": "no forecast: it needs 3 observations, or a related curve that has them",
    "diverged": "no forecast: the run diverged; go back to a checkpoint, or drop it",
    "out_of_range": "no forecast: before the first size, or over a million times the last",
}


def printable(text: str) -> str:
    """Control characters in users' names are shown, not obeyed."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cell(value: Any, spec: str = "") -> str:
    if isinstance(value, float) and math.isnan(value):
        return "-"
    text = printable(format(value, spec))
    return text if len(text) <= 40 else text[:37] + "..."


def amount(value: float) -> str:
    """A size or a sum of money."""
    return cell(value, ",.0f" if 1000 <= value < 1e15 else ".4g")


def rough(value: float) -> str:
    """An estimated amount, to three digits."""
    return "never" if value == math.inf else amount(float(f"{value:.3g}"))


def places(kind: str, value: float, width: float = math.nan) -> str:
    """A format for scores near `value`: four digits, or up to seven to show two of an interval's width."""
    if not 1e-6 <= abs(value) < 1e12:
        return ".2f" if kind.startswith("percent") else ".4g"
    first = math.floor(math.log10(abs(value)))
    fine = min(1 - math.floor(math.log10(width)), 6 - first) if 0 < width < math.inf else 0
    return f".{max(2 if kind.startswith('percent') else 3 - first, fine, 0)}f"


def common_places(kind: str, value: Any, low: Any, high: Any) -> str:
    """One format for the scores of a table, from arrays of them and of their intervals' ends."""
    largest = max((abs(v) for v in value.flat if not math.isnan(v)), default=math.nan)
    return places(kind, largest, min((w for w in (high - low).flat if w > 1e-5 * largest), default=math.nan))


def score(value: float, kind: str, sign: str = "") -> str:
    return cell(value, sign + places(kind, value))


def span(low: float, high: float, spec: str) -> str:
    return "-" if math.isnan(low) else f"{cell(low, spec)} to {cell(high, spec)}"


def interval(low: float, high: float, kind: str, sign: str = "") -> str:
    return span(low, high, sign + places(kind, max(abs(low), abs(high)), high - low))


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def chance(probability: float) -> str:
    if math.isnan(probability):
        return "-"
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def match(wanted: str, names: Iterable[str]) -> str | None:
    """The column that a user means, in any letter case."""
    found = [name for name in names if name.casefold() == wanted.strip().casefold() or name == wanted]
    return wanted if wanted in found else next(iter(found), None)


def _width(text: str) -> int:
    """A Chinese character takes two columns, and an accent none."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if unicodedata.category(c) != "Mn")


def table(columns: Mapping[str, Sequence[str]], left: int) -> str:
    """Aligned columns of cells, the first `left` of them flush left."""
    lines = [[cell(name), *cells] for name, cells in columns.items()]
    for i, cells in enumerate(lines):
        width = max(map(_width, cells))
        gaps = [" " * (width - _width(text)) for text in cells]
        cells[:] = [text + gap if i < left else gap + text for text, gap in zip(cells, gaps, strict=True)]
    return "\n".join("  ".join(row).rstrip() for row in zip(*lines, strict=True))


def curve_name(key: Any) -> str:
    """A curve's key, or some of its parts, as one line."""
    return printable(" / ".join(map(str, key if isinstance(key, tuple | list) else [key])))


def number(text: str) -> float:
    """Such as 5e-4, 300000 or 300k. Anything else raises ValueError."""
    text = text.strip()
    power = POWERS.get(text[-1:].lower())
    return float(f"{text[:-1]}e{power}" if power else text)
