"""Reading curves from tables."""

import os
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from postacc_jax.curves import Curves, Ragged, find_kind, tidy
from postacc_jax.errors import InputError
from postacc_jax.tables.formats import open_tables
from postacc_jax.tables.keys import group
from postacc_jax.tables.observations import Keys, Observations, Options, observe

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
) -> Curves:
    """Reads a table of observations: CSV, Parquet, Excel, JSON lines or a DataFrame, or a list of these.

    Whatever is not given is inferred, and `.notes` of the result says how. Curves come sorted by their keys.

    Args:
        size, score, weights: the names of those columns.
        by: the columns that name a curve. Rows that differ only in other columns are averaged.
        kind: one of percent, fraction, percent_error, error, loss and reward.
        decimal: "." or ",", for numbers such as 1.234 that could be read both ways.
        encoding: of text files that are not in UTF-8, UTF-16 or Windows-1252.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is . or , and not {decimal!r}")
    size, score, weights = (None if name is None else str(name) for name in (size, score, weights))
    by = None if by is None else list(map(str, [by] if isinstance(by, str | int) else by))
    options = Options(size, score, by, kind, weights, decimal)
    inputs = (
        source if isinstance(source, list | tuple | Generator | map) else [source]
    )  # `Path.glob` is either
    parts = [observe(table, options) for one in inputs for table in open_tables(one, size, encoding)]
    if not parts:
        raise InputError("there is no table to read")
    whole = parts[0] if len(parts) == 1 else _join(parts, by is None)
    curves = _curves(whole)
    present = np.isfinite(whole.score) & (whole.weight is None or whole.weight > 0)
    curves.notes = tuple(dict.fromkeys(part.note for part in parts))
    if repeats := present.sum() - curves.layout.total:
        curves.notes += (f"{repeats:,} repeated sizes are averaged",)
    return curves


def example_curves() -> Curves:
    """33 curves of part-of-speech taggers, from 5,000 to at most 800,000 words."""
    return read_curves(EXAMPLE)


def _curves(table: Observations) -> Curves:
    code = group(table.keys.values(), len(table.size))
    keys = pd.RangeIndex(1, name="curve")
    if table.keys:
        row = np.empty(int(code.max()) + 1, int)
        row[code] = np.arange(len(code))
        frame = pd.DataFrame(
            {name: values.categories[values.codes[row]] for name, values in table.keys.items()}
        )
        keys = frame.set_index(list(frame)).index
    order = slice(None) if (code[1:] >= code[:-1]).all() else np.argsort(code, kind="stable")
    weight = None if table.weight is None else table.weight[order]
    flat = tidy(Ragged(np.bincount(code)), table.size[order], table.score[order], weight)
    return Curves.from_flat(*flat, find_kind(table.kind), keys)


def _join(parts: list[Observations], infer_names: bool) -> Observations:
    """One table from several. The file's name tells curves apart where their own names do not."""
    first = parts[0]
    for part in parts:
        if part.kind != first.kind:
            raise InputError(
                f"{first.label} holds the kind {first.kind} and {part.label} {part.kind}; read them apart"
            )
        if part.keys.keys() != first.keys.keys():
            raise InputError(
                f"{first.label} and {part.label} name their curves by different columns; choose with --by"
            )
    keys = {name: _union([part.keys[name] for part in parts]) for name in first.keys}
    size, score = (np.concatenate([getattr(part, name) for part in parts]) for name in ("size", "score"))
    file = np.repeat(np.arange(len(parts)), [len(part.size) for part in parts])
    repeats = all(part.has_repeats for part in parts)
    if infer_names and (not keys or (not repeats and _overlap(keys, size, file))):
        keys = {"file" if "file" not in keys else "source_file": _file_names(parts)[file], **keys}
    weights = [np.ones(len(p.size)) if p.weight is None else p.weight for p in parts]
    weight = np.concatenate(weights) if any(p.weight is not None for p in parts) else None
    return first._replace(keys=keys, size=size, score=score, weight=weight)


def _union(columns: list[pd.Categorical]) -> pd.Categorical:
    """One after another, as text if any of them is."""
    names = pd.concat([column.categories.to_series() for column in columns])
    joined = pd.Categorical(names.astype("str") if names.dtype == object else names)
    starts = Ragged(np.array([len(column.categories) for column in columns])).start
    return joined[
        np.concatenate([start + column.codes for start, column in zip(starts, columns, strict=True)])
    ]


def _overlap(keys: Keys, size: np.ndarray, file: np.ndarray) -> bool:
    """Whether any two files hold the same curve over the same sizes."""
    spans = pd.Series(size).groupby([group(keys.values(), len(size)), file]).agg(["min", "max"])
    spans = spans.sort_values("min")
    return bool((spans["min"] <= spans.groupby(level=0)["max"].shift()).any())


def _file_names(parts: list[Observations]) -> pd.Categorical:
    """The shortest that differ."""
    choices = [part.name for part in parts], [part.label for part in parts]
    return pd.Categorical(
        next((names for names in choices if len(set(names)) == len(parts)), range(len(parts)))
    )
