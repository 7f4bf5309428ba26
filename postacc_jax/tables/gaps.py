"""Cells without a score: which were never measured, and which show that a run diverged."""

from enum import IntEnum

import numpy as np
from jaxtyping import Bool, Float, Int8

from postacc_jax.curves import Flat, Ragged
from postacc_jax.tables import names, numbers
from postacc_jax.tables.source import Mask, Source

Gaps = Int8[np.ndarray, " observation"]


class Gap(IntEnum):
    NONE = 0  # a score, or a cell that is only missing
    NAN = 1  # written as NaN or infinite
    BLANK = 2  # perhaps a NaN that pandas made blank
    RUNNING = 3  # blank beside another score of its kind, so the run was well at that size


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
        at = np.flatnonzero(~np.isfinite(values))
        if not len(at):
            continue
        places = np.flatnonzero(rows)[at]
        cells = source.columns[name].take(places)
        if len(columns) == 1 and _blank_may_be_nan(source, name, kind, axis):
            blank = numbers.is_blank(cells)
            found[at[blank]] = np.where(
                _scored_otherwise(source, name, places[blank]), Gap.RUNNING, Gap.BLANK
            )
        found[at[numbers.is_nan_or_inf(cells)]] = Gap.NAN
    return gaps.ravel()


def _blank_may_be_nan(source: Source, name: str, kind: str, axis: str | None) -> bool:
    """Not where each learner has its own row or column: there a blank only fills the table.

    It is a loss that becomes NaN, and a log that has no rows for steps yet to come. A file could have said
    "nan", so it needs both signs.
    """
    if source.is_pivoted or names.metric(names.without_run(name)) is None:
        return False
    signs = kind == "loss", axis == "steps"
    return any(signs) if source.is_frame else all(signs)


def _scored_otherwise(source: Source, name: str, places: np.ndarray) -> Bool[np.ndarray, " place"]:
    """Which rows hold another score. An accuracy stays finite when a loss does not, so it shows nothing."""
    own = names.metric(names.without_run(name))
    telling = {"loss"} if own == "loss" else set(names.METRICS)
    found = np.zeros(len(places), bool)
    for other, column in source.columns.items():
        is_score = names.metric(names.without_run(other)) in telling and not names.is_spread(other)
        if len(places) and other != name and is_score:
            reading = next(iter(numbers.readings([column.take(places)]).values()))
            found |= np.isfinite(reading.values[0])
    return found


def failures(runs: Ragged, size: Flat, score: Flat, gaps: Gaps) -> Bool[np.ndarray, " observation"]:
    """The cells after a run's last score where another was due, and was NaN or infinite.

    Some logs fill the rows between evaluations with blanks or with NaN. In these the next evaluation is due
    a period after the last, and one that is blank may still be under way.
    """
    scored = np.isfinite(score)

    def largest(where: np.ndarray) -> Flat:
        return runs.spread(np.fmax.reduceat(np.where(where, size, 0), runs.start))

    def count(where: np.ndarray) -> Flat:
        return runs.spread(runs.sum(where))

    last = largest(scored)
    wait, period = size - last, last - largest(scored & (size < last))
    nan, earlier = gaps == Gap.NAN, wait <= 0
    nan_fills = 2 * count(nan & earlier) >= np.maximum(count(scored), 3)
    nan &= ~nan_fills | (wait >= period)
    blank = (gaps == Gap.BLANK) & (size > largest(gaps == Gap.RUNNING))
    blank &= (count(~scored & earlier) == 0) | (wait > period)
    if blank.any():  # the blanks of an attempt that a later one replaced
        place = np.arange(runs.total)
        final = runs.spread(np.maximum.reduceat(np.where(scored, place, 0), runs.start))
        blank &= (place > final) | (size[final] < last)
    return (nan | blank) & (wait > 0)
