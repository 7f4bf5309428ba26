"""Works out which column of a table holds the sizes, and how they count."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from postacc_jax.errors import InputError
from postacc_jax.tables import names, numbers
from postacc_jax.tables.separators import Separators
from postacc_jax.tables.source import Mask, Rows, Source
from postacc_jax.wording import POWERS

_UNITS = POWERS | {"thousand": 3, "1000": 3, "million": 6, "billion": 9}
_UNIT = re.compile(rf"[(\[](?:in |x ?|\u00d7 ?)?({'|'.join(_UNITS)})s?[)\]]")


class Sizes(NamedTuple):
    name: str
    values: Rows
    bad: Mask
    untrained: Mask  # scores from before the first step
    is_log: bool  # the sizes are the epochs or steps of a training run
    offset: int  # what was added to steps that count from 0
    axis: str | None
    note: str


def size_columns(source: Source, wanted: str | None, taken: list[str]) -> list[str]:
    """The candidates, the likeliest first."""
    if wanted:
        return [source.find(wanted)]
    ranks = {n: rank for n in source.columns if n not in taken and (rank := names.size_rank(n)) is not None}
    if not ranks:
        raise InputError(f"{source.label} has no size column; choose one of {source.listed()} with --size")
    found = sorted(ranks, key=ranks.__getitem__)
    return [name for name in found if len(found) > 1 and numbers.is_numeric(source.columns[name])] or found[
        :1
    ]


def read_sizes(
    source: Source, candidates: list[str], separators: Separators, scored: Mask, axis: str | None
) -> Sizes:
    """The sizes of the best candidate, as amounts of training."""
    found = {name: separators.read([name], "whole") for name in candidates}
    columns = {name: reading.values[0] for name, reading in found.items()}
    name = (
        candidates[0] if len(candidates) == 1 else _choose(source, {n: v[scored] for n, v in columns.items()})
    )
    values, note, offset = columns[name], name, 0
    is_log = axis == "steps" or names.is_one_of(name, names.COUNTERS)
    if nested := _steps_over_epochs(name, columns, scored):
        name, values, note = nested
    elif is_log and _counts_from_zero(name, columns, scored):
        values, note, offset = values + 1, f"{name} + 1, as it counts from 0", 1
    untrained = (values == 0) & is_log
    if (untrained & scored).any():
        note += ", without 0"
    if factor := _unit(source, name):
        with np.errstate(over="ignore"):
            values, note, offset = values * factor, f"{note}, times {factor:,}", offset * factor
    return Sizes(
        name=name,
        values=values,
        bad=found[name].bad[0],
        untrained=untrained,
        is_log=is_log,
        offset=offset,
        axis=axis or names.axis(name),
        note=note,
    )


def _choose(source: Source, columns: dict[str, Rows]) -> str:
    """The first that varies. Of epoch and step, the one that tells more scores apart."""
    counts = {name: pd.Series(values).nunique() for name, values in columns.items()}
    counters = [name for name in columns if names.is_one_of(name, names.COUNTERS)]
    first = next((name for name in columns if counts[name] > 1), next(iter(columns)))
    if first in counters:
        return max(counters, key=counts.__getitem__)
    for other in (name for name in columns if counts[name] > counts[first]):
        # `size` may be that of a model, with a curve over tokens for each.
        pairs = len(pd.DataFrame({0: columns[first], 1: columns[other]}).drop_duplicates())
        if counts[first] == 2 and pairs >= 6:
            return other
        if pairs >= 0.9 * counts[first] * counts[other]:
            raise InputError(f"{source.label}: the size could be {first!r} or {other!r}; choose with --size")
    return first


def _steps_over_epochs(chosen: str, columns: dict[str, Rows], scored: Mask) -> tuple[str, Rows, str] | None:
    """The column, the running count and a note, for steps that start again in each epoch."""
    counters = [name for name in columns if names.is_one_of(name, names.COUNTERS)]
    outer = next((name for name in counters if names.is_one_of(name, ["epoch"])), None)
    inner = next((name for name in counters if name != outer), None)
    if outer is None or inner is None or len(counters) > 2 or chosen not in counters:
        return None
    epoch, step = columns[outer][scored], columns[inner][scored]
    turns = np.diff(epoch) == 1
    if not turns.any() or (np.diff(step)[turns] > 0).any() or not np.isfinite(epoch + step).all():
        return None
    first_epoch, first_step = min(epoch.min(), 1), min(step.min(), 1)
    if np.ptp(step) == 0 or 2 * step[:-1][turns].min() <= step.max():  # runs of 1 and of 2 epochs, perhaps
        return None
    length = step.max() + 1 - first_step
    values = (columns[outer] - first_epoch) * length + columns[inner] + 1 - first_step
    return inner, values, f"{inner}, counted on through each {outer} of {length:,.0f}"


def _counts_from_zero(name: str, columns: dict[str, Rows], scored: Mask) -> bool:
    """As 0, 1, 2 and 49, 99, 149 do. In 0, 100, 200 the first is a score from before any training."""

    def period(values: Rows) -> int:
        """Of the steps before which something was logged. It is huge for 0, 1, 2 and 0 if there is none."""
        steps = np.unique(values[np.abs(values) < 2**53])
        if len(steps) < 2 or steps[0] < 0 or (steps % 1).any():
            return 0
        if steps[0] == 0:
            return 2**53 * int(steps[1] == 1)
        return int(np.gcd.reduce(steps.astype(int) + 1)) * (len(steps) > 2)

    own = max(period(columns[name]), period(columns[name][scored]))
    others = (v for n, v in columns.items() if n != name and names.is_one_of(n, names.COUNTERS))
    # Epochs 1, 3, 5 show too little alone, but do count from 0 beside the steps 125, 251, 377.
    return own >= 5 or (own >= 2 and any(period(values[scored]) >= 5 for values in others))


def _unit(source: Source, name: str) -> int | None:
    """The factor in a name such as `Words (thousands)`, unless the cells have their own."""
    unit, column = _UNIT.search(name.lower()), source.columns[name]
    if not unit or (
        numbers.is_text(column) and pc.any(pc.match_substring_regex(column, r"(?i)\d ?[kmbgt]")).as_py()
    ):
        return None
    return 10 ** _UNITS[unit[1]]
