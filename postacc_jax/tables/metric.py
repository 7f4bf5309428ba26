"""Works out what the scores of a table measure, and so their kind."""

from pathlib import PurePath

import numpy as np
from jaxtyping import Bool, Float

from postacc_jax.curves import KINDS
from postacc_jax.errors import InputError
from postacc_jax.tables import names
from postacc_jax.tables.source import Source


def _metric(text: str) -> str | None:
    return None if names.metric(text) == "score" else names.metric(text)


def find_metric(source: Source, columns: list[str]) -> str | None:
    """By the columns' names, or else by a title or the file's name."""
    owns = set(map(names.without_run, columns))
    named, title = set(map(_metric, owns)), _metric(" ".join(source.titles))
    # A learner may be named after its loss, so `focal loss` among other columns says little.
    if "accuracy" in named:
        return "accuracy"
    if len(named) == 1 and None not in named:
        return None if len(owns) > 1 and title == "accuracy" else named.pop()
    return _metric(_shared_start(columns)) or title or _metric(_file_tag(source, columns))


def _file_tag(source: Source, columns: list[str]) -> str:
    """The part of the file's name that may name a metric.

    TensorBoard calls the steps and values of a run run-NAME-tag-METRIC.csv, or only NAME.csv.
    """
    _, tagged, tag = PurePath(source.label).name.rpartition("-tag-")
    is_log = any(names.is_one_of(name, names.COUNTERS) for name in source.columns)
    return "" if is_log and names.metric(columns[0]) == "score" and not tagged else tag


def _shared_start(columns: list[str]) -> str:
    """Of "Accuracy - SVM" and "Accuracy - NB"."""
    starts = {name.partition(" - ")[0] for name in columns}
    return starts.pop() if len(starts) == 1 < len(columns) else ""


def infer_kind(
    source: Source,
    columns: list[str],
    scores: Float[np.ndarray, " value"],
    percent: Bool[np.ndarray, " value"],
) -> str:
    """From the names, which give the direction, and the range, which gives the unit."""
    metric = find_metric(source, columns)
    if metric in ("loss", "reward"):
        return metric
    percent, scores = percent[np.isfinite(scores)], scores[np.isfinite(scores)]
    small = ~KINDS["fraction"].beyond(scores)
    says_percent = "%" in columns[0] or names.is_one_of(columns[0], ["percent", "pct"])
    in_percent, as_fraction = ("percent", "fraction") if metric == "accuracy" else ("percent_error", "error")
    cause = f"its values, from {scores.min():g} to {scores.max():g}, fit neither a fraction nor a percentage"
    if not metric:
        cause = "its name does not say whether higher is better"
    elif percent.any():
        if not (small & ~percent & (scores > 0)).any():
            return in_percent
        cause = "only some of its values have a percent sign"
    elif small.all():
        # A sheet holds 0.85 where it shows 85%. No accuracy stays under 1%, but an error may.
        if not says_percent or (source.is_sheet and metric == "accuracy"):
            return as_fraction
        if metric == "error" and not source.is_sheet:
            return in_percent
        cause = "its name says percent and its values are at most 1"
    elif small.mean() < 0.1 if metric == "accuracy" else scores.max() <= 100:
        return in_percent
    raise InputError(
        f"{source.label}: cannot tell the kind of {columns[0]!r}, as {cause}; give --kind {'|'.join(KINDS)}"
    )
