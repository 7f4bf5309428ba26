"""Text for a terminal."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def printable(text: str) -> str:
    """Control characters in users' names are shown, not obeyed."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def cell(value: Any, spec: str = "") -> str:
    if isinstance(value, float) and math.isnan(value):
        return "-"
    text = printable(format(value, spec))
    return text if len(text) <= 40 else text[:37] + "..."


def table(columns: Mapping[str, Sequence[str]], left: int) -> str:
    """Aligned columns of cells, the first `left` of them flush left."""
    lines = [[cell(name), *cells] for name, cells in columns.items()]
    for i, cells in enumerate(lines):
        width = max(map(len, cells))
        cells[:] = (text.ljust(width) if i < left else text.rjust(width) for text in cells)
    return "\n".join("  ".join(row).rstrip() for row in zip(*lines, strict=True))
