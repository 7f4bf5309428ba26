"""Opens a file of any format, or a DataFrame, as tables."""

import codecs
import csv
import json
import math
import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from postacc_jax.errors import InputError
from postacc_jax.files import user_path
from postacc_jax.tables.delimited import from_text
from postacc_jax.tables.source import Source, check_cells, from_frame
from postacc_jax.tables.text import decode_file, opening


def open_tables(table: Any, size: str | None, encoding: str | None) -> list[Source]:
    """`size` is the name of the size column if the user gave one, which helps to find the header."""
    if isinstance(table, pd.DataFrame):
        with opening("the table"):
            source = from_frame("the table", _with_index(table), lambda row: f"row {table.index[row]}")
        return [source._replace(is_frame=True)]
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
    text, encoding = decode_file(path, encoding)
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    is_json = {".json", ".jsonl", ".ndjson"} & suffixes
    source = _from_json(str(path), text) if is_json else from_text(str(path), text, size)
    is_unicode = codecs.lookup(encoding).name.startswith("utf")
    return source if is_unicode else source._replace(encoding=encoding)


def _from_parquet(path: Path) -> Source:
    import pyarrow.parquet

    # The notes that pandas leaves in the file are not checked by Arrow, and fail in any way if damaged.
    with opening(path, Exception):
        table = pyarrow.parquet.read_table(path)
        source = from_frame(str(path), _with_index(table.to_pandas()), lambda row: f"row {row + 1}")
        # Taken as they are, these keep a NaN apart from a null. pandas itself writes a null for both.
        floats = {
            field.name: table[field.name]
            for field in table.schema
            if field.name in source.columns and field.type in (pa.float32(), pa.float64())
        }
        by_pandas = table.schema.pandas_metadata is not None
    return source._replace(columns=source.columns | floats, is_frame=by_pandas)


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
        source = from_frame(label, pd.DataFrame(records), lambda row: f"record {row + 1}")
    return _with_nans(source, records) if "NaN" in text else source


def _with_nans(source: Source, records: list[dict[str, Any]]) -> Source:
    """Puts back each NaN, which pandas has made a null like the value of a key that is left out."""
    columns = dict(source.columns)
    keys = dict.fromkeys(key for record in records for key in record)
    for key, (name, column) in zip(keys, source.columns.items(), strict=True):
        if column.null_count:
            values = (record.get(key) for record in records)
            nan = [isinstance(value, float) and math.isnan(value) for value in values]
            columns[name] = pc.if_else(nan, math.nan, column)
    return source._replace(columns=columns)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
