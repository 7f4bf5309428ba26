"""The tables on the sheets of a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from postacc_jax.errors import InputError
from postacc_jax.tables.source import (
    HEAD_ROWS,
    HeaderRank,
    Source,
    check_cells,
    find_header,
    from_frame,
    titles,
)
from postacc_jax.tables.text import opening


def from_workbook(path: Path, size: str | None) -> list[Source]:
    """The visible sheets that have a column of sizes, or else the likeliest one."""
    merged = path.suffix.lower() != ".ods"  # calamine reads no merged cells there
    with opening(path, CalamineError), path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheets = (
            book.get_sheet_by_name(about.name, load_merged_cells=merged)
            for about in book.sheets_metadata
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible
        )
        found = [_table(path, sheet, merged, size) for sheet in sheets if sheet.height]
    if not found:
        raise InputError(f"{path} is empty")
    return [source for rank, source in found if rank.heads_numbers] or [max(found, key=lambda f: f[0])[1]]


def _plain(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return getattr(cell, "value", cell)  # of an error, such as #REF!


def _table(path: Path, sheet: CalamineSheet, merged: bool, size: str | None) -> tuple[HeaderRank, Source]:
    label = f"{path}, sheet {sheet.name}"
    check_cells(label, sheet.total_height, sheet.total_width, path.stat().st_size)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [list(map(_plain, row)) for row in cells]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        for row in rows[top + 1 : bottom + 1]:  # a cell merged down a column counts in each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    head = [["" if cell is None else str(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    rank, at = find_header(head, size)
    frame = pd.DataFrame(rows[at + 1 :], columns=head[at])
    source = from_frame(label, frame, lambda row: f"row {row + at + 2}")
    return rank, source._replace(titles=(sheet.name, *titles(head[:at])), name=sheet.name, is_sheet=True)
