"""From one table to its observations."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from postacc_jax.curves import Flat, check, find_kind
from postacc_jax.errors import InputError
from postacc_jax.tables import layouts, names, scores
from postacc_jax.tables.gaps import Gaps, find_gaps
from postacc_jax.tables.keys import check_spelling, group, is_repeat, labels, naming_columns
from postacc_jax.tables.metric import find_metric, infer_kind
from postacc_jax.tables.numbers import Reading, is_nan_or_inf
from postacc_jax.tables.separators import Separators
from postacc_jax.tables.sizes import Sizes, read_sizes, size_columns
from postacc_jax.tables.source import Mask, Source
from postacc_jax.wording import match

Keys = dict[str, pd.Categorical]


class Options(NamedTuple):
    """What the user said about a table."""

    size: str | None
    score: str | None
    by: list[str] | None
    kind: str | None
    weights: str | None
    decimal: str | None
    axis: str | None


class Observations(NamedTuple):
    """The scores of a table in the order of its rows, one score column after another."""

    label: str
    name: str  # of the file or the sheet
    subject: str  # what its scores are called, which names a lone curve
    keys: Keys
    size: Flat
    score: Flat
    weight: Flat | None
    gaps: Gaps
    kind: str
    axis: str | None
    offset: int  # what was added to steps that count from 0
    has_repeats: bool  # a column of folds or seeds
    repeats: Callable[[], Int[np.ndarray, " observation"]]  # numbers them, which most tables never need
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
        for name, column in keys.items():
            check_spelling(headed, name, column, size, rows)
    else:
        keys = {name: labels(source, name, rows, size) for name in roles.by}
    unused = [n for n in source.columns if n not in used and n not in keys and not n.startswith("Unnamed: ")]

    again = slice(None) if len(values) == 1 else np.tile(np.arange(len(size)), len(values))
    keys = _with_learners({name: column[again] for name, column in keys.items()}, roles.scores, len(size))
    flat = size[again], values.ravel(), None if weight is None else weight[kept][again]
    check(*flat, kind, lambda i: source.place(np.flatnonzero(rows)[i % len(size)]))
    understood = {
        "encoding": source.encoding,
        "size": sizes.note,
        "score": names.listed(roles.scores),
        "kind": kind.name + ("" if options.kind else " (inferred)"),
        "weights": names.listed(roles.weights),
        "curves named by": names.listed(list(keys)),
        "not used": names.listed(unused),
    }
    note = "; ".join(f"{role}: {value}" for role, value in understood.items() if value)
    spare = source._replace(columns={name: source.columns[name] for name in unused})
    is_vague = names.metric(roles.scores[0]) == "score"
    return Observations(
        label=source.label,
        name=source.name,
        subject=(is_vague and source.name) or names.without_repeat(roles.scores[0]) or "score",
        keys=keys,
        size=flat[0],
        score=flat[1],
        weight=flat[2],
        gaps=find_gaps(source, roles.scores, rows, values, kind.name, sizes.axis),
        kind=kind.name,
        axis=sizes.axis,
        offset=sizes.offset,
        has_repeats=len(values) > len(set(scores.learner_names(roles.scores)))
        or any(map(names.is_repeat, unused)),
        repeats=partial(_repeats, spare, rows, size, len(values), sizes.is_log, options.by is not None),
        note=note,
    )


def _repeats(
    unused: Source, rows: Mask, size: Flat, columns: int, is_log: bool, user_named: bool
) -> Int[np.ndarray, " observation"]:
    """The fold, seed or score column of each observation.

    Where the user chose the naming columns, the others that could have named curves count as folds.
    """
    found = [labels(unused, name, rows, size) for name in unused.columns if is_repeat(unused, name)]
    if user_named:
        found += naming_columns(unused, set(), rows, size, np.ones(len(size), bool), is_log).values()
    return (group(found, len(size)).astype(int) * columns + np.arange(columns)[:, None]).ravel()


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
    separators = Separators(source, options.decimal)
    score = separators.read(roles.scores, "small" if bounded else "any")
    scored = np.isfinite(score.values).any(axis=0)
    sizes = read_sizes(source, roles.sizes, separators, scored, options.axis)
    weight = separators.read(roles.weights, "small") if roles.weights else None
    rows = (scored | np.isfinite(sizes.values)) & ~sizes.untrained
    bad = np.vstack([sizes.bad, score.bad, *([] if weight is None else weight.bad)]) & rows
    if bad.any():
        column, row = np.unravel_index(bad.argmax(), bad.shape)
        name = [sizes.name, *roles.scores, *roles.weights][column]
        text = str(source.columns[name][row].as_py())[:40]
        raise InputError(f"{source.place(row)}: {text!r} in the column {name!r} is not a number")
    if not (scored & rows).any():
        raise InputError(
            f"{source.label} has no observations: {_why_unscored(source, roles.scores[0], rows)}"
        )
    return sizes, score, None if weight is None else weight.values[0], rows


def _why_unscored(source: Source, name: str, rows: Mask) -> str:
    if is_nan_or_inf(source.columns[name].filter(rows)).any():
        return f"the run diverged at once, as {name!r} is NaN or infinite from its first step"
    if source.is_frame and rows.any():
        return f"the column {name!r} is all NaN: the run diverged at once, or was never scored"
    return f"the column {name!r} is empty"


def _with_learners(keys: Keys, columns: list[str], rows: int) -> Keys:
    """Adds the key that tells the score columns apart, whose observations lie one after another."""
    learners = pd.Categorical(scores.learner_names(columns))
    if len(learners.categories) == 1:
        return keys
    return keys | {"column" if "learner" in keys else "learner": learners.repeat(rows)}
