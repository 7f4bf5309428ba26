"""Cells without a score: which were never measured, and which show that a run diverged."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
from jaxtyping import Bool, Float, Int8

from postacc_jax.curves import Flat, Ragged, find_kind
from postacc_jax.tables import names, numbers
from postacc_jax.tables.source import Mask, Source

Gaps = Int8[np.ndarray, " observation"]


class Gap(IntEnum):
    NONE = 0  # a score, or a cell that is only missing
    NAN = 1  # written as NaN or infinite
    BLANK = 2  # perhaps a NaN that pandas made blank
    RUNNING = 3  # blank beside another score of its kind, so the run was well at that size
    LOSS_NAN = 4  # an accuracy or an error in a row whose losses are NaN or infinite


def find_gaps(
    source: Source,
    columns: list[str],
    rows: Mask,
    scores: Float[np.ndarray, "column row"],
    kind: str,
    axis: str | None,
) -> Gaps:
    """What the cells of the score columns hold, at `rows`."""
    gaps = np.zeros(scores.shape, np.int8)
    for name, values, found in zip(columns, scores, gaps, strict=True):
        unscored = ~np.isfinite(values)
        if not unscored.any():
            continue
        blank = numbers.is_blank(source.columns[name])[rows]
        if len(columns) == 1 and blank.any() and _blank_may_be_nan(source, name, kind, axis):
            found[blank] = Gap.BLANK
            found[blank & _scored_otherwise(source, name)[rows]] = Gap.RUNNING
        if len(at := np.flatnonzero(unscored & ~blank)):
            cells = source.columns[name].take(np.flatnonzero(rows)[at])
            found[at[numbers.is_nan_or_inf(cells)]] = Gap.NAN
    if len(columns) == 1 and axis == "steps" and find_kind(kind).top is not None:
        gaps[0, _losses_are_nan(source, columns[0])[rows] & np.isfinite(scores[0])] = Gap.LOSS_NAN
    return gaps.ravel()


def _other_scores(source: Source, name: str, metrics: set[str]) -> list[pa.ChunkedArray]:
    return [
        column
        for other, column in source.columns.items()
        if other != name and names.metric(names.without_run(other)) in metrics and not names.is_spread(other)
    ]


def _losses_are_nan(source: Source, name: str) -> Mask:
    """Which rows have a loss that is NaN or infinite, and no finite one."""
    losses, found = _other_scores(source, name, {"loss"}), np.zeros(len(source.columns[name]), bool)
    if not any(map(numbers.may_hold_nan, losses)):
        return found
    at = np.flatnonzero(~np.any(list(map(numbers.looks_finite, losses)), axis=0))
    for column in losses if len(at) else ():
        found[at] |= source.is_frame or numbers.is_nan_or_inf(column.take(at))
    return found


def _blank_may_be_nan(source: Source, name: str, kind: str, axis: str | None) -> bool:
    """Not where each learner has its own row or column: there a blank only fills the table.

    It is a loss that becomes NaN, and a log that has no rows for steps yet to come. A file could have said
    "nan", so it needs both signs.
    """
    if source.is_pivoted or names.metric(names.without_run(name)) is None:
        return False
    signs = kind == "loss", axis == "steps"
    return any(signs) if source.is_frame else all(signs)


def _scored_otherwise(source: Source, name: str) -> Mask:
    """Which rows hold another score. An accuracy stays finite when a loss does not, so it shows nothing."""
    own = names.metric(names.without_run(name))
    telling = {"loss"} if own == "loss" else set(names.METRICS)
    found = np.zeros(len(source.columns[name]), bool)
    for column in _other_scores(source, name, telling):
        found |= numbers.looks_finite(column)
    return found


def stuck_scores(runs: Ragged, size: Flat, rising: Flat, gaps: Gaps) -> Bool[np.ndarray, " observation"]:
    """The scores of runs whose losses turned NaN for good, and which have since been constant or at their worst.

    A model whose weights are NaN gives one answer to everything, so its accuracy stays finite. The loss alone
    shows too little: in half precision it may overflow while the run goes on learning.
    """

    def span(values: Flat, where: np.ndarray) -> list[np.ndarray]:
        return [end.reduceat(np.where(where, values, np.nan), runs.start) for end in (np.fmin, np.fmax)]

    lost = gaps == Gap.LOSS_NAN
    sound = np.isfinite(rising) & ~lost
    (first, last), (low, high) = span(size, lost), span(rising, lost)
    for_good, constant = first > span(size, sound)[1], (low == high) & (last > first)
    return lost & runs.spread(for_good & (constant | (high <= span(rising, sound)[0])))


def failures(runs: Ragged, size: Flat, score: Flat, gaps: Gaps) -> Bool[np.ndarray, " observation"]:
    """The cells after a run's last score where another was due, and was NaN or infinite.

    Some logs fill the rows between evaluations with blanks or with NaN. In these the next evaluation is due
    a period after the last, and one that is blank may still be under way.
    """
    scored = np.isfinite(score)

    def largest(where: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(np.where(where, size, 0), runs.start)

    last = largest(scored)
    later = size > runs.spread(last)
    at = np.flatnonzero(later & ((gaps == Gap.NAN) | (gaps == Gap.BLANK)))
    failed = np.zeros(runs.total, bool)
    if not len(at):
        return failed
    run = runs.owner[at]
    wait, period = size[at] - last[run], (last - largest(scored & (size < runs.spread(last))))[run]
    nan_fills = 2 * runs.sum((gaps == Gap.NAN) & ~later) >= np.maximum(runs.sum(scored), 3)
    nan_is_due = ~nan_fills[run] | (wait >= period)
    blank_is_due = (runs.sum(~scored & ~later)[run] == 0) | (wait > period)
    outlived = size[at] <= largest(gaps == Gap.RUNNING)[run]
    # Blanks above the row with the last size belong to an attempt that a later one replaced.
    final = np.maximum.reduceat(np.where(scored, np.arange(runs.total), 0), runs.start)[run]
    replaced = (at < final) & (size[final] == last[run])
    failed[at] = np.where(gaps[at] == Gap.NAN, nan_is_due, blank_is_due & ~outlived & ~replaced)
    return failed
