"""Reading curves from tables."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from postacc_jax.curves import Curves, check_axis, find_kind
from postacc_jax.errors import InputError
from postacc_jax.tables.assembly import assemble
from postacc_jax.tables.formats import open_tables
from postacc_jax.tables.joining import join
from postacc_jax.tables.observations import Options, observe
from postacc_jax.tables.text import check_encoding

EXAMPLE = Path(__file__).with_name("pos_taggers.csv")
Input: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def read_curves(
    source: Input | Iterable[Input],
    size: str | None = None,
    score: str | None = None,
    by: str | Sequence[str] | None = None,
    kind: str | None = None,
    weights: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    axis: str | None = None,
) -> Curves:
    """Reads a table of observations: CSV, Parquet, Excel, JSON lines or a DataFrame, or a list of these.

    Whatever is not given is inferred, and `.notes` of the result says how. Curves come sorted by their keys.

    Args:
        size, score, weights: the names of those columns.
        by: the columns that name a curve. Rows that differ only in other columns are averaged.
        kind: one of percent, fraction, percent_error, error, loss and reward.
        decimal: "." or ",", for numbers such as 1.234 that could be read both ways.
        encoding: of text files that are not in UTF-8, UTF-16 or Windows-1252.
        axis: "data" if the sizes are amounts of training data, "steps" if they are the progress of one run.
    """
    check_axis(axis)
    if not isinstance(decimal, str | None) or decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is . or , and not {decimal!r:.40}")
    check_encoding(encoding)
    options = Options(
        size=_column("size", size),
        score=_column("score", score),
        by=None if by is None else [str(_column("by", name)) for name in _several(by)],
        kind=None if kind is None else find_kind(kind).name,
        weights=_column("weights", weights),
        decimal=decimal,
        axis=axis,
    )
    parts = [
        observe(table, options)
        for one in _several(source)
        for table in open_tables(one, options.size, encoding)
    ]
    if not parts:
        raise InputError("there is no table to read")
    curves = assemble(parts[0] if len(parts) == 1 else join(parts, infer_names=by is None))
    curves.notes = (*dict.fromkeys(part.note for part in parts), *curves.notes)
    return curves


def example_curves() -> Curves:
    """33 curves of part-of-speech taggers, from 5,000 to at most 800,000 words."""
    return read_curves(EXAMPLE)


def _several(given: Any) -> Iterable[Any]:
    is_one = isinstance(given, str | bytes | Mapping | pd.DataFrame) or not isinstance(given, Iterable)
    return [given] if is_one else given


def _column(argument: str, name: Any) -> str | None:
    if not isinstance(name, str | Real | None):
        raise InputError(f"{argument} takes the name of a column, not a {type(name).__name__}")
    return None if name is None else str(name)
