"""Logs whose step count goes back: a run that was started again, or resumed from a checkpoint."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool

from postacc_jax.curves import Flat, Ragged

Flags = Bool[np.ndarray, " observation"]


class Appended(NamedTuple):
    run: int
    cause: Literal["restart", "resume", "folds"]
    step: float  # where its last attempt began


def find_appended(
    runs: Ragged, step: Flat, score: Flat, logged: Flags, may_be_data: bool
) -> tuple[Flags, list[Appended]]:
    """The observations that no later attempt replaces, and what happened to each run that has several.

    An attempt replaces all that went before it from its own first step on. `logged` leaves out the rows that
    hold other things, which may come in any order. If the sizes `may_be_data`, an attempt must repeat a size,
    and attempts that are alike are folds.
    """
    kept, found = np.ones(runs.total, bool), []
    for run in _going_back(runs.keep(logged), step[logged]):
        span = runs.span(slice(run, run + 1))
        steps, scores, own, keep = step[span], score[span], logged[span], kept[span]
        change = np.diff(steps[own])
        if (change < 0).sum() > (change > 0).sum():  # the newest row comes first
            steps, scores, own, keep = steps[::-1], scores[::-1], own[::-1], keep[::-1]
        at = np.flatnonzero(own)
        starts = _later_attempts(steps[at], scores[at], must_repeat=may_be_data)
        if not len(starts) or (may_be_data and _are_alike(np.split(steps[at], starts))):
            continue
        if _are_folds(steps[at], len(starts) + 1):
            found.append(Appended(run, "folds", steps[at[0]]))
            continue
        redone_from = np.full(len(steps), np.inf)
        redone_from[at[starts] - 1] = steps[at[starts]]
        keep[:] = ~(steps >= np.minimum.accumulate(redone_from[::-1])[::-1])
        restarted = not keep[at[0]]
        found.append(Appended(run, "restart" if restarted else "resume", steps[at[starts[-1]]]))
    return kept, found


def _going_back(runs: Ragged, step: Flat) -> list[int]:
    """The runs that are mostly in order, one way or the other, but not wholly. Shuffled ones are left out."""
    change = np.diff(step, prepend=np.nan)
    change[runs.start[runs.count > 0]] = np.nan
    up, down, tied = (runs.sum(where) for where in (change > 0, change < 0, change == 0))
    against = np.minimum(up, down)
    few_ties = (tied > 0) & (4 * tied <= runs.count)
    return np.flatnonzero(((against > 0) | few_ties) & (3 * against < runs.count)).tolist()


def _later_attempts(steps: Flat, scores: Flat, must_repeat: bool) -> np.ndarray:
    """Where each attempt but the first begins. There is none if the rows are only out of order."""
    change = np.diff(steps)
    distinct, rank = np.unique(steps, return_inverse=True)
    several_rows_a_step = change[0] == 0 or 4 * (change == 0).sum() > len(steps)
    starts = np.flatnonzero(change < 0 if several_rows_a_step else change <= 0) + 1
    # A few shuffled rows may look like attempts by chance, but these would be short and would skip steps.
    is_orderly = np.diff(rank).max() <= 1 or len(steps) >= 4 * (len(starts) + 1)
    if not (is_orderly and len(starts)):
        return starts[:0]
    if len(distinct) < len(steps):
        return starts
    redone = not must_repeat and _interleave(steps, starts) and _zigzag(steps, scores, starts)
    return starts if redone else starts[:0]


def _interleave(steps: Flat, starts: np.ndarray) -> bool:
    """Whether an attempt goes over the steps of the one before, at other points, as the ends of episodes do.

    A row that was added late does not, nor do blocks in the wrong order or checkpoints sorted as text.
    """
    for earlier, later in pairwise(np.split(steps, starts)):
        inside = earlier[(earlier > later[0]) & (earlier < later[-1])]
        if len(np.unique(np.searchsorted(later, inside))) > 1:
            return True
    return False


def _zigzag(steps: Flat, scores: Flat, starts: np.ndarray) -> bool:
    """Whether the scores turn more often in the order of the steps than in any attempt. One run's do not."""

    def turns(values: Flat) -> int:
        direction = np.sign(np.diff(values[np.isfinite(values)]))
        return int(np.count_nonzero(np.diff(direction[direction != 0])))

    return turns(scores[np.argsort(steps)]) > max(map(turns, np.split(scores, starts)))


def _are_alike(attempts: list[Flat]) -> bool:
    """As folds are: of one length, and from about one size."""
    firsts = [steps[0] for steps in attempts]
    return len(set(map(len, attempts))) == 1 and max(firsts) <= 1.1 * min(firsts)


def _are_folds(steps: Flat, attempts: int) -> bool:
    """Three or more attempts over the very same steps come from a loop, and not from starting again."""
    if attempts < 3 or len(steps) % attempts:
        return False
    each = steps.reshape(attempts, -1)
    return bool((each == each[0]).all())
