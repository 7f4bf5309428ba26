"""From one table to its observations."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from postacc_jax.curves import check, find_kind
from postacc_jax.errors import InputError
from postacc_jax.tables import layouts, names, scores
from postacc_jax.tables.keys import labels, naming_columns
from postacc_jax.tables.marks import Marks
from postacc_jax.tables.metric import find_metric, infer_kind
from postacc_jax.tables.numbers import Reading
from postacc_jax.tables.sizes import Sizes, read_sizes, size_columns
from postacc_jax.tables.source import Source
from postacc_jax.wording import match

Flat = Float[np.ndarray, " observation"]
Mask = Bool[np.ndarray, " row"]
Keys = dict[str, pd.Categorical]


class Options(NamedTuple):
    """What the user said about a table."""

    size: str | None
    score: str | None
    by: list[str] | None
    kind: str | None
    weights: str | None
    decimal: str | None


class Observations(NamedTuple):
    label: str
    name: str
    keys: Keys
    size: Flat
    score: Flat
    weight: Flat | None
    kind: str
    has_repeats: bool  # a column of folds or seeds
    note: str


class _Roles(NamedTuple):
    """Names of columns."""

    sizes: list[str]  # the candidates
    scores: list[str]
    weights: list[str]  # one or none
    by: list[str]


def observe(source: Source, options: Options) -> Observations:
    source = layouts.rearranged(source, options.size, options.score, options.by or [])
    roles = _roles(source, options)
    sizes, score, weight, rows = _numbers(source, roles, options)
    kept = slice(None) if rows.all() else rows  # which saves the copies
    size, values, percent = sizes.values[kept], score.values[:, kept], score.percent[:, kept]
    kind = find_kind(options.kind or infer_kind(source, roles.scores, values.ravel(), percent.ravel()))
    if kind.top == 1 and percent.any():
        values = np.where(percent, values / 100, values)
    used = {sizes.name, *roles.scores, *roles.weights}
    if options.by is None:
        headed = layouts.with_headings(source, rows | sizes.untrained)
        keys = naming_columns(headed, used, rows, size, np.isfinite(values).any(axis=0), sizes.is_log)
    else:
        keys = {name: labels(source, name, rows, size) for name in roles.by}
    unused = [n for n in source.columns if n not in used and n not in keys and not n.startswith("Unnamed: ")]

    again = slice(None) if len(values) == 1 else np.tile(np.arange(len(size)), len(values))
    keys = _with_learners({name: column[again] for name, column in keys.items()}, roles.scores, len(size))
    flat = size[again], values.ravel(), None if weight is None else weight[kept][again]
    check(*flat, kind, lambda i: source.place(np.flatnonzero(rows)[i % len(size)]))
    understood = {
        "size": sizes.note,
        "score": names.listed(roles.scores),
        "kind": kind.name + ("" if options.kind else " (inferred)"),
        "weights": names.listed(roles.weights),
        "curves named by": names.listed(list(keys)),
        "not used": names.listed(unused),
    }
    note = "; ".join(f"{role}: {value}" for role, value in understood.items() if value)
    return Observations(
        source.label, source.name, keys, *flat, kind.name, any(map(names.is_repeat, unused)), note
    )


def _roles(source: Source, options: Options) -> _Roles:
    by = [source.find(name) for name in options.by or ()]
    weight = source.find(options.weights) if options.weights else match("weight", source.columns)
    weights = [weight] if weight and weight not in by else []
    sizes = size_columns(source, options.size, by)
    found = scores.score_columns(source, options.score, [*by, sizes[0], *weights])
    sizes = [name for name in sizes if name not in found]
    if not sizes or found[0] in by:
        raise InputError(
            f"{source.label}: the column {found[0]!r} cannot be the score and something else too"
        )
    return _Roles(sizes, found, [name for name in weights if name not in found], by)


def _numbers(source: Source, roles: _Roles, options: Options) -> tuple[Sizes, Reading, Flat | None, Mask]:
    """The sizes, scores and weights of all rows, and which rows are observations."""
    if options.kind:
        bounded = find_kind(options.kind).top is not None
    else:
        bounded = find_metric(source, roles.scores) not in ("reward", "loss")
    marks = Marks(source, options.decimal)
    score = marks.read(roles.scores, "small" if bounded else "any")
    scored = np.isfinite(score.values).any(axis=0)
    sizes = read_sizes(source, roles.sizes, marks, scored)
    weight = marks.read(roles.weights, "small") if roles.weights else None
    rows = (scored | np.isfinite(sizes.values)) & ~sizes.untrained
    bad = np.vstack([sizes.bad, score.bad, *([] if weight is None else weight.bad)]) & rows
    if bad.any():
        column, row = np.unravel_index(bad.argmax(), bad.shape)
        name = [sizes.name, *roles.scores, *roles.weights][column]
        text = str(source.columns[name][row].as_py())[:40]
        raise InputError(f"{source.place(row)}: {text!r} in the column {name!r} is not a number")
    if not (scored & rows).any():
        raise InputError(f"{source.label} has no observations: the column {roles.scores[0]!r} is empty")
    return sizes, score, None if weight is None else weight.values[0], rows


def _with_learners(keys: Keys, columns: list[str], rows: int) -> Keys:
    """Adds the key that tells the score columns apart, whose observations lie one after another."""
    learners = pd.Categorical(scores.learner_names(columns))
    if len(learners.categories) == 1:
        return keys
    return keys | {"column" if "learner" in keys else "learner": learners.repeat(rows)}
