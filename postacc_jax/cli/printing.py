"""Text for a terminal."""

from collections.abc import Mapping, Sequence

from postacc_jax.wording import cell


def table(columns: Mapping[str, Sequence[str]], left: int) -> str:
    """Aligned columns of cells, the first `left` of them flush left."""
    lines = [[cell(name), *cells] for name, cells in columns.items()]
    for i, cells in enumerate(lines):
        width = max(map(len, cells))
        cells[:] = (text.ljust(width) if i < left else text.rjust(width) for text in cells)
    return "\n".join("  ".join(row).rstrip() for row in zip(*lines, strict=True))
