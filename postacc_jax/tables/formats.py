"""Opens a file of any format, or a DataFrame, as tables."""

import csv
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from postacc_jax.errors import InputError
from postacc_jax.files import user_path
from postacc_jax.tables.delimited import from_text
from postacc_jax.tables.source import Source, check_cells, from_frame
from postacc_jax.tables.text import opening, read_text


def open_tables(table: Any, size: str | None, encoding: str | None) -> list[Source]:
    """`size` is the name of the size column if the user gave one, which helps to find the header."""
    if isinstance(table, pd.DataFrame):
        with opening("the table"):
            return [from_frame("the table", _with_index(table), lambda row: f"row {table.index[row]}")]
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"curves are read from a path or a DataFrame, not a {type(table).__name__}")
    path = user_path(table)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        from postacc_jax.tables.workbooks import from_workbook

        return from_workbook(path, size)
    with opening(path, csv.Error):
        return [_from_file(path, size, encoding)._replace(name=path.stem)]


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """An index with a name is data."""
    named = [i for i, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    return frame.reset_index(named, allow_duplicates=True) if named else frame


def _from_file(path: Path, size: str | None, encoding: str | None) -> Source:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if {".parquet", ".pq"} & suffixes:
        return _from_parquet(path)
    text = read_text(path, encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    if {".json", ".jsonl", ".ndjson"} & suffixes:
        return _from_json(str(path), text)
    return from_text(str(path), text, size)


def _from_parquet(path: Path) -> Source:
    import pyarrow.parquet

    # The notes that pandas leaves in the file are not checked by Arrow, and fail in any way if damaged.
    with opening(path, Exception):
        table = pyarrow.parquet.read_table(path)
        return from_frame(str(path), _with_index(table.to_pandas()), lambda row: f"row {row + 1}")


def _from_json(label: str, text: str) -> Source:
    """An object on each line, or a list of objects. Nested keys are joined with dots."""
    lines = [] if text.lstrip().startswith("[") else text.split("\n")
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    try:
        records = json.loads("[" + ",\n".join(filter(str.strip, lines)) + "]" if lines else text)
    except json.JSONDecodeError as error:
        line = numbers[error.lineno - 1] if lines else error.lineno
        raise InputError(
            f"{label}, line {line}: not a list of JSON objects, nor one on each line ({error.msg})"
        ) from None
    if not any(records):
        raise InputError(f"{label} is empty")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(
                f'{label}, record {number}: expected an object, such as {{"size": 10, "acc": 0.8}}'
            )
    if any(isinstance(value, dict) for record in records[:100] for value in record.values()):
        records = [_flat(record) for record in records]
    check_cells(label, len(records), len(set().union(*records)), len(text))
    with opening(label, OverflowError):
        return from_frame(label, pd.DataFrame(records), lambda row: f"record {row + 1}")


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
