"""Text for a terminal."""

import unicodedata
from collections.abc import Mapping, Sequence

from postacc_jax.wording import cell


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
