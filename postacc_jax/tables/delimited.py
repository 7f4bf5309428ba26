"""Tables of text: finds the delimiter and the header, and leaves the splitting to Arrow."""

import csv
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from postacc_jax.errors import InputError
from postacc_jax.tables import names
from postacc_jax.tables.source import (
    HEAD_ROWS,
    HeaderRank,
    Source,
    check_cells,
    column_names,
    find_header,
    titles,
)


class _Head(NamedTuple):
    """The first rows under one delimiter."""

    rank: HeaderRank
    delimiter: str
    above: list[list[str]]
    header: list[str]
    lines: int  # up to the header's end


def _head(lines: list[str], delimiter: str, size: str | None) -> _Head:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # a field too long for a header: the wrong delimiter, or a quotation that never ends
        rows.append([])
        ends.append(reader.line_num)
    rank, at = find_header(rows, size)
    below = next((row for row in rows[at + 1 :] if any(row)), [])
    surplus = below[len(rows[at]) :]  # some programs end every row but the header with a delimiter
    return _Head(rank, delimiter, rows[:at], rows[at] + ([] if any(surplus) else surplus), ends[at])


def from_text(label: str, text: str, size: str | None) -> Source:
    start = text[: 1 << 21]
    count = HEAD_ROWS + min(start.count("\n#"), 10 * HEAD_ROWS)  # a log may begin with all its settings
    lines = [line + "\n" for line in start.split("\n", count)[:count]]
    delimiters = [sign for sign in ",;\t|" if any(sign in line for line in lines)] or [","]
    head = max((_head(lines, delimiter, size) for delimiter in delimiters), key=lambda head: head.rank)
    if not head.rank.is_split and "\t" not in text and re.search(r"\d +[-\d]", "".join(lines)):
        return from_text(label, re.sub(r"(?m)^[#\t]+|\t$", "", re.sub(" +", "\t", text)), size)
    header = column_names(label, head.header or [""])
    body = text[sum(map(len, lines[: head.lines])) :]
    if "#" in body:  # a comment becomes a row of one field
        body = re.sub(r"(?m)^# .*", lambda line: re.sub(r'[,;\t|"]', " ", line[0]), body)
    check_cells(label, body.count("\n"), len(header), len(text))

    def row_name(row: int) -> str:
        return f"line {row + head.lines + 1}"

    table, uneven = _split(body, header, head.delimiter)
    columns = dict(zip(header, _with_uneven(table, uneven, head.delimiter).columns, strict=True))
    source = Source(label, columns, row_name, titles(head.above), head.delimiter)
    for row, line in uneven.items():
        if cause := _fault(line, header, head.delimiter):
            raise InputError(f"{source.place(row)}: {cause}")
    if '"' in body:
        _check_quotes(source)
    return source


def _split(body: str, header: list[str], delimiter: str) -> tuple[pa.Table, dict[int, str]]:
    """The rows that are as wide as the header, and the text of the others by their place."""
    uneven: dict[int, str] = {}
    data = pa.py_buffer(body.encode() or b"\n")

    def set_aside(line: Any) -> str:
        uneven[line.number - 1] = line.text
        return "skip"

    def parse(threads: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=header,
                use_threads=threads,
                block_size=1 << 20 if threads else 1 << 26,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values='"' in body,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
        )

    try:
        return parse(threads=True), uneven
    except pa.ArrowInvalid:  # threads are faster, but only without them are the lines numbered
        return parse(threads=False), uneven


def _fields(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line.partition("\n")[0]], delimiter=delimiter), [])


def _fault(line: str, header: list[str], delimiter: str) -> str | None:
    """A row may be blank, a remark, or short of its notes. In any other the columns may have shifted."""
    if "\n" in line:
        return "a quotation mark is not closed on its line"
    fields = _fields(line, delimiter)
    remark = len(fields) == 1 and not line.strip()[:1].isdigit()
    if remark or line.lstrip().startswith("#") or not "".join(fields).strip():
        return None
    if len(fields) < len(header) and all(map(names.is_extra, header[len(fields) :])):
        return None
    return f"{len(fields)} fields, but the header has {len(header)}"


def _with_uneven(table: pa.Table, uneven: dict[int, str], delimiter: str) -> pa.Table:
    """The table with those rows in their places, cut or padded to its width."""
    if not uneven:
        return table
    width = table.num_columns
    rows = ([line] if line.lstrip().startswith("#") else _fields(line, delimiter) for line in uneven.values())
    cells = zip(*((row + [""] * width)[:width] for row in rows), strict=True)
    both = pa.concat_tables([table, pa.table(list(cells), schema=table.schema)])
    places = np.array(list(uneven))
    return both.take(np.argsort(np.append(np.delete(np.arange(len(both)), places), places), kind="stable"))


def _check_quotes(source: Source) -> None:
    """An open quotation mark swallows the rows below it, with no error if it is in the last column."""
    for column in source.columns.values():
        for row in np.flatnonzero(pc.match_substring(column, "\n")).tolist():
            for line in column[row].as_py().split("\n")[1:]:
                if line.count(source.delimiter) == len(source.columns) - 1 and re.search(r"\d", line):
                    raise InputError(f"{source.place(row)}: a quotation mark is not closed on its line")
