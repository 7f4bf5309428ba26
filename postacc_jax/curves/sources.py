"""Opens a file or a DataFrame as named columns, and knows where each row came from."""

import csv
import io
import os
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from postacc_jax.curves import names
from postacc_jax.errors import InputError
from postacc_jax.files import user_path

MAX_FIELD = 10_000  # characters in a name
_HEAD_ROWS = 100  # where the header is looked for
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")


class Source(NamedTuple):
    label: str
    columns: dict[str, pa.ChunkedArray]
    row_name: Callable[[int], str]
    title: str = ""  # the text above the header
    delimiter: str = ""
    name: str = ""  # of the file or the sheet, to tell its curves from those of others

    def place(self, row: int) -> str:
        return f"{self.label}, {self.row_name(int(row))}"


def open_sources(source: Any, size: str | None) -> list[Source]:
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(named) if named else source
        return [_from_frame("the table", frame, lambda row: f"row {source.index[row]}")]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"curves are read from a path or a DataFrame, not a {type(source).__name__}")
    path = user_path(source)
    try:
        if path.suffix.lower() in _EXCEL:
            return _from_workbook(path, size)
        return [_from_file(path, size)._replace(name=path.stem)]
    except InputError:
        raise
    except (OSError, ValueError, TypeError, csv.Error, pa.ArrowException) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else str(error)
        raise InputError(f"cannot read {path}: {' '.join(cause.split())[:200]}") from None


def _from_file(path: Path, size: str | None) -> Source:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if {".parquet", ".pq"} & suffixes:
        return _from_frame(str(path), _with_index(pd.read_parquet(path)), lambda row: f"row {row + 1}")
    if {".jsonl", ".ndjson"} & suffixes:
        frame = pd.read_json(io.StringIO(_text(path)), lines=True, dtype=False, precise_float=True)
        return _from_frame(str(path), frame, lambda row: f"record {row + 1}")
    return _from_text(str(path), _text(path), size)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.reset_index() if any(frame.index.names) else frame


def _text(path: Path) -> str:
    import charset_normalizer

    data = path.read_bytes()
    if compression := _COMPRESSIONS.get(path.suffix.lower()):
        data = pa.input_stream(pa.py_buffer(data), compression).read()
    decoded = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252")
    return str(decoded)


def _unique(label: str, header: Sequence[Any]) -> list[str]:
    cleaned = [" ".join(str(name).split()) or f"Unnamed: {i}" for i, name in enumerate(header)]
    for name in pd.Index(cleaned)[pd.Index(cleaned).duplicated()][:1]:
        raise InputError(f"{label}: two columns are named {name!r}")
    return cleaned


def _from_frame(label: str, frame: pd.DataFrame, row_name: Callable[[int], str]) -> Source:
    def column(values: pd.Series) -> pa.ChunkedArray:
        plain = values.dtype.kind in "iuf" and not isinstance(values.dtype, pd.SparseDtype)
        if plain and values.dtype == np.float16:
            values = values.astype(float)
        return pa.chunked_array(
            pa.array(values if plain or values.dtype == "str" else values.astype(object).astype("str"))
        )

    header = _unique(label, frame.columns)
    return Source(label, {name: column(frame.iloc[:, i]) for i, name in enumerate(header)}, row_name)


def _header(rows: list[list[str]], size: str | None) -> tuple[tuple[int, ...], int]:
    """How much the likeliest header looks like one, and its row."""

    def merit(i: int) -> tuple[int, ...]:
        cells = [cell.strip() for cell in rows[i]]
        sizes = [
            j
            for j, c in enumerate(cells)
            if (names.match(size, [c]) if size else names.size_rank(c) is not None)
        ]
        below = next((row for row in rows[i + 1 :] if "".join(row).strip()), [])
        filled = sum(map(bool, cells))
        numbered = any(j < len(below) and below[j].strip()[:1].isdigit() for j in sizes)
        return filled > 1, bool(sizes), len(below) == len(cells), numbered, filled

    row = max(range(len(rows)), key=merit)
    return merit(row), row


def _title(rows: list[list[str]]) -> str:
    return " ".join(cell for row in rows for cell in row)


def _sheet_rows(sheet: Any, merged: bool) -> list[list[str]]:
    """The cells as text. One merged down a column counts in each of its rows."""
    rows = [[str(v).removesuffix(".0") for v in row] for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _from_workbook(path: Path, size: str | None) -> list[Source]:
    """The sheets that have a size column, or else the first."""
    from python_calamine import CalamineError, CalamineWorkbook

    merged = path.suffix.lower() != ".ods"  # calamine reads no merged cells there
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                n: _sheet_rows(book.get_sheet_by_name(n, load_merged_cells=merged), merged)
                for n in book.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    found = {name: _header(rows[:_HEAD_ROWS], size) for name, rows in sheets.items() if rows}
    if not found:
        raise InputError(f"{path} is empty")

    def source(name: str) -> Source:
        rows, row = sheets[name], found[name][1]
        frame = pd.DataFrame(rows[row + 1 :], columns=rows[row], dtype="str")
        table = _from_frame(f"{path}, sheet {name}", frame, lambda i: f"row {i + row + 2}")
        return table._replace(title=f"{_title(rows[:row])} {name}", name=name)

    return [source(name) for name in [n for n, (merit, _) in found.items() if merit[1]] or list(found)[:1]]


def _from_text(label: str, text: str, size: str | None) -> Source:
    if not text or text.isspace():
        raise InputError(f"{label} is empty")
    lines = list(islice(io.StringIO(text[: 1 << 20], newline=""), _HEAD_ROWS))
    splits = {
        mark: [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for line in lines]
        for mark in ",;\t|"
    }
    delimiter = max(splits, key=lambda mark: _header(splits[mark], size)[0])
    row = _header(splits[delimiter], size)[1]
    header = _unique(label, splits[delimiter][row])
    skipped: list[int] = []
    broken: list[Any] = []

    def on_uneven(line: Any) -> str:
        """Blank lines, comments and a closing remark are not data."""
        remark = line.actual_columns == 1 and not line.text.strip()[:1].isdigit()
        harmless = remark or line.text.lstrip().startswith("#") or not line.text.strip(f"{delimiter} \t")
        (skipped.append(line.number) if harmless else broken.append(line))
        return "skip" if harmless else "error"

    head = "".join(lines[: row + 1])
    if text.find("\n# ", len(head) - 1) >= 0:
        text = head + re.sub(r"(?m)^# [^\r\n]*", "", text[len(head) :])
    body = pa.py_buffer(text.encode())[len(head.encode()) :]

    def parse(handler: Callable[[Any], str] | None) -> pa.Table:
        """Threads are faster, but only without them are the lines numbered."""
        return pyarrow.csv.read_csv(
            pa.BufferReader(body if body.size else b"\n"),
            pyarrow.csv.ReadOptions(column_names=header, use_threads=handler is None),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values='"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
        )

    try:
        try:
            table = parse(None)
        except pa.ArrowInvalid:
            table = parse(on_uneven)
    except pa.ArrowInvalid:
        if not broken:
            raise
        line = broken[0]
        cause = f"{line.actual_columns} fields, but the header has {line.expected_columns}"
        raise InputError(f"{label}, line {line.number + row + 1}: {cause}") from None

    def line_of(index: int) -> str:
        number = index + 1
        for gap in skipped:
            number += gap <= number
        return f"line {number + row + 1}"

    return Source(
        label,
        dict(zip(header, table.columns, strict=True)),
        line_of,
        _title(splits[delimiter][:row]),
        delimiter,
    )
