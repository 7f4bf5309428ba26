"""A table as named columns, which knows where each row came from."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float

from postacc_jax.errors import InputError
from postacc_jax.tables import names
from postacc_jax.wording import match

Rows = Float[np.ndarray, " row"]
Mask = Bool[np.ndarray, " row"]

HEAD_ROWS = 100  # where the header is looked for


class Source(NamedTuple):
    label: str
    columns: dict[str, pa.ChunkedArray]  # of integers, floats or strings
    row_name: Callable[[int], str]
    titles: tuple[str, ...] = ()  # the lines above the header
    delimiter: str = ""
    name: str = ""  # of the file or the sheet, to tell its curves from those of others
    is_sheet: bool = False
    is_frame: bool = False  # a DataFrame or a Parquet file, where pandas makes a NaN and a blank alike
    is_pivoted: bool = False  # the sizes stood in the header
    encoding: str = ""  # of a text file that is not in Unicode

    def place(self, row: int) -> str:
        return f"{self.label}, {self.row_name(int(row))}"

    def find(self, wanted: str) -> str:
        """The column that a user means."""
        found = match(wanted, list(self.columns))
        if found is None:
            raise InputError(f"{self.label} has no column {wanted!r}; it has {self.listed()}")
        return found

    def listed(self) -> str:
        return names.listed([repr(name[:40]) for name in self.columns], 20) or "no columns"


def column_names(label: str, header: Iterable[Any]) -> list[str]:
    """Without stray spaces, and with a name for each column that has none."""
    joined = (" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in header)
    cleaned = [" ".join(name.split()) or f"Unnamed: {i}" for i, name in enumerate(joined)]
    for name, count in Counter(cleaned).most_common(1):
        if count > 1:
            raise InputError(f"{label}: two columns are named {name[:40]!r}")
    return cleaned


def check_cells(label: str, rows: int, columns: int, file_size: int) -> None:
    """A small file can describe a huge table, such as a sheet with one stray cell far away."""
    if rows * columns > 5_000_000 + 100 * file_size:
        raise InputError(f"{label} spans {rows:,} rows by {columns:,} columns, nearly all empty or alike")


def as_text(values: Any) -> Any:
    """A Series or an Index as strings. What is missing becomes "", under every version of pandas."""
    return values.astype(str).where(~values.isna(), "")


def from_frame(label: str, frame: pd.DataFrame, row_name: Callable[[int], str]) -> Source:
    def column(values: pd.Series) -> pa.ChunkedArray:
        if values.dtype.kind in "iuf" and not isinstance(values.dtype, pd.SparseDtype):
            return pa.chunked_array(
                pa.array(values.astype(float) if values.dtype in (np.float16, np.longdouble) else values)
            )
        is_text = isinstance(values.dtype, pd.StringDtype)
        texts = pa.array(values if is_text else as_text(values.astype(object)), pa.large_string())
        return pa.chunked_array(texts).cast(pa.string()).fill_null("")

    columns = (column(values) for _, values in frame.items())
    return Source(label, dict(zip(column_names(label, frame.columns), columns, strict=True)), row_name)


class HeaderRank(NamedTuple):
    """How much a row looks like a header, the weightiest sign first."""

    is_split: bool
    names_size: bool
    as_wide_as_next: bool
    heads_numbers: bool
    filled: int


def find_header(rows: Sequence[Sequence[str]], size: str | None) -> tuple[HeaderRank, int]:
    """The likeliest header among the first rows of a table."""
    best = HeaderRank(False, False, False, False, 0), 0
    below: list[str] = []
    for i in reversed(range(len(rows))):
        cells = [cell.strip() for cell in rows[i]]
        texts = [(j, cell) for j, cell in enumerate(cells) if cell and cell[0] not in "0123456789"]
        sizes = [
            j for j, cell in texts if (match(size, [cell]) if size else names.size_rank(cell) is not None)
        ]
        filled = sum(map(bool, cells))
        rank = HeaderRank(
            filled > 1,
            bool(sizes),
            len(below) == len(cells),
            any(j < len(below) and below[j][:1].isdigit() for j in sizes),
            sum(map(bool, cells[1:])),  # the corner may be empty
        )
        best = (rank, i) if rank >= best[0] else best
        below = cells if filled else below
    return best


def titles(rows: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(filter(None, (" ".join(row).strip() for row in rows)))
