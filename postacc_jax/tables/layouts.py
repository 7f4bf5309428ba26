"""Tables that are laid out otherwise than with a column of sizes beside columns of scores."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from postacc_jax.tables import names, numbers
from postacc_jax.tables.source import Mask, Source
from postacc_jax.wording import match

_MOST_TAGS = 100


def rearranged(source: Source, size: str | None, score: str | None, by: list[str]) -> Source:
    """The table in the usual layout. Columns that the user named stay as they are."""
    named = {match(name, source.columns) for name in (size, score, *by) if name}
    source = _without_total(_without_bands(source, named))
    return _spread_tags(source if size else _gather_sizes(source), score, named)


def _without_bands(source: Source, named: set[str | None]) -> Source:
    """Weights & Biases adds a minimum, a maximum and its own step to every run's column."""
    columns = source.columns.items()
    bands = ("__MIN", "__MAX", " - _step")
    return source._replace(columns={n: v for n, v in columns if n in named or not n.endswith(bands)})


def _without_total(source: Source) -> Source:
    """A spreadsheet's row of sums, below the data."""
    for column in filter(numbers.is_text, source.columns.values()):
        filled = [cell for cell in column[-5:].to_pylist() if cell.strip()]
        if filled and names.words(filled[-1]) in (("total",), ("totals",), ("sum",), ("grand", "total")):
            row = pc.index(column, filled[-1]).as_py()
            below = (other[row + 1 :] for other in source.columns.values())
            if all(numbers.is_blank(cells).all() for cells in below):
                return source._replace(columns={name: cells[:row] for name, cells in source.columns.items()})
    return source


def _gather_sizes(source: Source) -> Source:
    """A row for each learner, with the sizes in the header."""
    across = {name: column for name, column in source.columns.items() if name[0].isdigit()}
    down = {name: column for name, column in source.columns.items() if name not in across}
    if len(across) < 3 or not down or any(_is_size(*item) for item in down.items()):
        return source
    found = numbers.readings([pa.chunked_array([list(across)])])
    if not any(all(a < b for a, b in pairwise(sizes.values[0])) for sizes in found.values()):
        return source
    corner, count = next(iter(down)), len(next(iter(down.values())))
    learners = down[corner].unique()[:_MOST_TAGS].to_pylist()
    if (
        numbers.is_numeric(down[corner]) or corner in learners
    ):  # sizes under another name, or no header at all
        return source
    if corner == "Unnamed: 0" or names.size_rank(corner) is not None:
        down["metric" if all(names.is_plain(str(name)) for name in learners) else "learner"] = down.pop(
            corner
        )
    kind = pa.string() if any(map(numbers.is_text, across.values())) else pa.float64()
    chunks = [chunk for column in across.values() for chunk in column.cast(kind, safe=False).chunks]
    scores = pa.chunked_array(chunks, kind)
    rows = np.tile(np.arange(count), len(across))
    columns = {name: column.take(rows) for name, column in down.items()}
    columns["size"] = pa.chunked_array([pa.array(list(across)).take(np.arange(len(rows)) // max(count, 1))])
    columns["value"] = scores.fill_null("") if numbers.is_text(scores) else scores
    return source._replace(
        columns=columns,
        row_name=lambda row: source.row_name(row % count),
        titles=(*source.titles, corner),
        is_pivoted=True,
    )


def _is_size(name: str, column: pa.ChunkedArray) -> bool:
    return names.size_rank(name) is not None and numbers.is_numeric(column)


def _spread_tags(source: Source, score: str | None, named: set[str | None]) -> Source:
    """One column of values, and one that says which metric each is: a column for each metric."""
    columns = dict(source.columns)
    tag = next(filter(None, (match(name, columns) for name in ("tag", "metric", "key"))), None)
    value = match("value", columns)
    if not tag or not value or {tag, value} & named or not numbers.is_text(columns[tag]):
        return source
    tags, values = columns.pop(tag), columns.pop(value)
    found = [t for t in tags.unique().to_pylist() if names.metric(t) or (score and match(score, [t]))]
    if not 0 < len(found) <= _MOST_TAGS or columns.keys() & found:
        return source
    blank = "" if numbers.is_text(values) else None
    return source._replace(columns=columns | {t: pc.if_else(pc.equal(tags, t), values, blank) for t in found})


def with_headings(source: Source, data: Mask) -> Source:
    """Adds the column `heading` if lines of text cut the rows of `data` into blocks, as in one for each learner."""
    headings: dict[int, str] = {}
    gaps = np.flatnonzero(~data[: np.flatnonzero(data)[-1]])
    for name, column in reversed(list(source.columns.items())[:3]):
        if len(gaps) and numbers.is_text(column):
            cells = column.take(gaps)
            lettered = np.asarray(pc.match_substring_regex(cells, r"\pL\pL|^[# ]*\pL"))
            texts = zip(gaps[lettered].tolist(), cells.filter(lettered).to_pylist(), strict=True)
            headings |= {row: text for row, text in texts if " ".join(text.split()) != name}
    if not headings or "heading" in source.columns:
        return source
    rows = sorted(headings)
    lines = [source.titles[-1] if source.titles else "first", *map(headings.__getitem__, rows)]
    labels = pa.array([names.without_repeat(line.strip("# :")[:200]) for line in lines])
    column = pa.chunked_array([labels.take(np.searchsorted(rows, np.arange(len(data))))])
    return source._replace(columns=source.columns | {"heading": column})
