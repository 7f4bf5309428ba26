"""Reading curves from tables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from postacc_jax.curves import names, numbers, roles
from postacc_jax.curves.batch import Curves, check, tidy
from postacc_jax.curves.keys import group, labels, naming_columns
from postacc_jax.curves.kinds import find_kind
from postacc_jax.curves.ragged import Ragged
from postacc_jax.curves.sources import Source, open_sources
from postacc_jax.errors import InputError

EXAMPLE = Path(__file__).with_name("pos_taggers.csv")
Input: TypeAlias = str | os.PathLike[str] | pd.DataFrame


class _Options(NamedTuple):
    size: str | None
    score: str | None
    by: list[str] | None
    kind: str | None
    weights: str | None
    decimal: str | None


class _Part(NamedTuple):
    """The observations of one file."""

    label: str
    name: str
    keys: dict[str, pd.Categorical]
    size: np.ndarray
    score: np.ndarray
    weight: np.ndarray | None
    kind: str
    has_repeats: bool
    note: str


def read_curves(
    source: Input | Sequence[Input],
    size: str | None = None,
    score: str | None = None,
    by: str | Sequence[str] | None = None,
    kind: str | None = None,
    weights: str | None = None,
    decimal: str | None = None,
) -> Curves:
    """Reads a table of observations: CSV, Parquet, Excel, JSON lines or a DataFrame, or a list of these.

    Whatever is not given is inferred, and `.notes` of the result says how. Curves come sorted by their keys.

    Args:
        size, score, weights: the names of those columns.
        by: the columns that name a curve. Rows that differ only in other columns are averaged.
        kind: one of percent, fraction, percent_error, error, loss and reward.
        decimal: "." or ",", for numbers such as 1.234 that could be read both ways.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark is . or , and not {decimal!r}")
    options = _Options(
        size, score, None if by is None else [by] if isinstance(by, str) else list(by), kind, weights, decimal
    )
    inputs = source if isinstance(source, list | tuple) else [source]
    parts = [_read(table, options) for one in inputs for table in open_sources(one, size)]
    if not parts:
        raise InputError("there is no table to read")
    part = parts[0] if len(parts) == 1 else _join(parts, by is None)
    code, keys = _group(part.keys, len(part.size))
    order = slice(None) if (code[1:] >= code[:-1]).all() else np.argsort(code, kind="stable")
    columns = (None if v is None else v[order] for v in (part.size, part.score, part.weight))
    curves = Curves.from_flat(*tidy(Ragged(np.bincount(code)), *columns), find_kind(part.kind), keys)  # type: ignore[arg-type]
    repeats = (np.isfinite(part.score) & (part.weight is None or part.weight > 0)).sum() - curves.layout.total
    curves.notes = (
        *dict.fromkeys(p.note for p in parts),
        *([f"{repeats:,} repeated sizes are averaged"] if repeats else []),
    )
    return curves


def example_curves() -> Curves:
    """33 curves of part-of-speech taggers, from 5,000 to at most 800,000 words."""
    return read_curves(EXAMPLE)


def _group(keys: dict[str, pd.Categorical], rows: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's curve, and the curves' keys."""
    if not keys:
        return np.zeros(rows, int), pd.RangeIndex(1, name="curve")
    code = group(keys.values(), rows)
    row = np.empty(int(code.max()) + 1, int)
    row[code] = np.arange(rows)
    frame = pd.DataFrame({name: values.categories[values.codes[row]] for name, values in keys.items()})
    return code, frame.set_index(list(keys)).index


def _join(parts: list[_Part], infer_names: bool) -> _Part:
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
    frame = pd.concat([pd.DataFrame({n: np.asarray(v) for n, v in part.keys.items()}) for part in parts])
    keys = {n: pd.Categorical(v.astype("str") if v.dtype == object else v) for n, v in frame.items()}
    size, score = (np.concatenate([getattr(part, name) for part in parts]) for name in ("size", "score"))
    file = np.repeat(np.arange(len(parts)), [len(part.size) for part in parts])
    spans = (
        pd.Series(size)
        .groupby([group(keys.values(), len(size)), file])
        .agg(["min", "max"])
        .sort_values("min")
    )
    clash = (spans["min"] <= spans.groupby(level=0)["max"].shift()).any() and not all(
        p.has_repeats for p in parts
    )
    if infer_names and (clash or not keys):
        for files in (
            [p.name for p in parts],
            [p.label for p in parts],
            list(range(len(parts))),
        ):
            if len(set(files)) == len(parts):
                break
        keys = {
            "file" if "file" not in keys else "source_file": pd.Categorical(np.array(files)[file]),
            **keys,
        }
    weights = [np.ones(len(p.size)) if p.weight is None else p.weight for p in parts]
    weight = np.concatenate(weights) if any(p.weight is not None for p in parts) else None
    return first._replace(keys=keys, size=size, score=score, weight=weight)


def _numbers(
    source: Source, name: str, given: str | None, mark: str | None, prefer: str | None
) -> tuple[numbers.Reading, str | None]:
    """A column's numbers, and the decimal mark that they show. A tie is settled by the mark that
    was `given`, the `mark` of another column, or what to `prefer`.
    """
    found = numbers.readings(source.columns[name])
    if len(found) == 1:
        ((shown, reading),) = found.items()
        return reading, shown or mark
    point, comma = found.values()
    row = int(np.argmax(~np.isclose(point.values, comma.values, equal_nan=True)))
    text = source.columns[name][row].as_py()
    same = point.values == comma.values
    if prefer == "whole" and "," not in text and same.any() and mark != ",":
        mark = None  # 500 beside 1.000
    elif prefer == "present" or (
        prefer is None and "," in text and source.delimiter == ";" and not same.any()
    ):
        mark = mark or ("," if "," in text else ".")
    elif source.delimiter != ";" and ("," not in text or prefer == "whole"):
        mark = mark or "."
    mark = given or mark
    if mark is None:
        raise InputError(
            f"{source.place(row)}: {text!r} in {name!r} can be read two ways; give --decimal . or --decimal ,"
        )
    return found[mark], mark


def _read(source: Source, options: _Options) -> _Part:
    given = [roles.column(source, name) for name in options.by or ()]
    weights = (
        roles.column(source, options.weights)
        if options.weights
        else names.match("weight", list(source.columns))
    )
    weights = None if weights in given else weights
    candidates = [roles.column(source, options.size)] if options.size else roles.size_columns(source)
    taken = [*given, *candidates, *filter(None, [weights])]
    score_names = (
        [roles.column(source, options.score)] if options.score else roles.score_columns(source, taken)
    )
    if score_names[0] in (candidates[0], *given):
        raise InputError(
            f"{source.label}: the column {score_names[0]!r} cannot be the score and something else too"
        )

    # An accuracy or an error is under 1,000, so the one mark in it is the decimal one.
    bounded = (
        find_kind(options.kind).top
        if options.kind
        else names.metric(score_names[0]) not in ("reward", "loss")
    )
    mark, readings = options.decimal, []
    for name in score_names:
        reading, mark = _numbers(source, name, options.decimal, mark, "present" if bounded else None)
        readings.append(reading)
    scored = np.any([np.isfinite(reading.values) for reading in readings], axis=0)
    counters = [n for n in candidates if names.is_one_of(n, names.COUNTERS)]
    choices = counters if candidates[0] in counters else candidates[:1]
    found = {name: _numbers(source, name, options.decimal, mark, "whole")[0] for name in choices}
    size_name = choices[0]
    if len(choices) > 1:  # if scores come twice an epoch, the step
        size_name = max(found, key=lambda name: len(pd.unique(found[name].values[scored])))
    sizes, log = found[size_name], size_name in counters
    from_zero = log and _counts_from_zero(sizes.values)
    untrained = (sizes.values == 0) & (log and not from_zero)
    rows = (scored | np.isfinite(sizes.values)) & ~untrained
    weighing = [_numbers(source, weights, options.decimal, mark, "present")[0]] if weights else []
    columns = zip([size_name, *score_names, str(weights)], [sizes, *readings, *weighing], strict=False)
    for name, reading in columns:
        for row in np.flatnonzero(reading.bad & rows)[:1]:
            text = str(source.columns[name][row].as_py())[:40]
            raise InputError(f"{source.place(row)}: {text!r} in the column {name!r} is not a number")
    if not (scored & rows).any():
        raise InputError(f"{source.label} has no observations: the column {score_names[0]!r} is empty")

    size, score = (
        sizes.values[rows] + from_zero,
        np.concatenate([reading.values[rows] for reading in readings]),
    )
    kind = options.kind or roles.infer_kind(source, score_names, score, any(r.percent for r in readings))
    if options.by is None:
        keys = naming_columns(source, [size_name, *score_names, *filter(None, [weights])], size, rows, log)
    else:
        keys = {name: labels(source, name, rows) for name in given}
    weight = weighing[0].values[rows] if weighing else None
    if len(score_names) > 1:
        again = np.tile(np.arange(len(size)), len(score_names))
        learner = pd.Categorical([name.rpartition(" - ")[0] or name for name in score_names]).repeat(
            len(size)
        )
        keys = {n: v[again] for n, v in keys.items()} | {
            "column" if "learner" in keys else "learner": learner
        }
        size, weight = size[again], None if weight is None else weight[again]
    check(size, score, weight, find_kind(kind), lambda i: source.place(np.flatnonzero(rows)[i % rows.sum()]))

    unused = [
        n
        for n in source.columns
        if n not in (size_name, weights, *score_names, *keys) and not n.startswith("Unnamed: ")
    ]
    understood: dict[str, Any] = {
        "size": size_name + " + 1, as it counts from 0" * from_zero + ", without 0" * int(untrained.any()),
        "score": ", ".join(score_names),
        "kind": kind + ("" if options.kind else " (inferred)"),
        "weights": weights,
        "curves named by": ", ".join(keys),
        "not used": ", ".join(unused),
    }
    note = "; ".join(f"{role}: {value}" for role, value in understood.items() if value)
    return _Part(
        source.label,
        source.name,
        keys,
        size,
        score,
        weight,
        kind,
        any(names.is_repeat(n) for n in unused),
        note,
    )


def _counts_from_zero(steps: np.ndarray) -> bool:
    """As 0, 1, 2 and 49, 99, 149 do. In 0, 100, 200 the first is a score from before any training."""
    steps = np.unique(steps[np.isfinite(steps)])
    if len(steps) < 2 or steps[0] < 0 or (steps % 1).any():
        return False
    return bool(
        steps[1] == 1 if steps[0] == 0 else np.gcd.reduce(steps.astype(int) + 1) >= 5 and len(steps) > 2
    )
