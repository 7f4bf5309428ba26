"""From the observations of a table to its curves, with notes on what was averaged, replaced or lost."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from postacc_jax.curves import Curves, Flat, Ragged, divergence, find_kind, tidy
from postacc_jax.tables.appended import Appended, find_appended
from postacc_jax.tables.folds import common_sizes, has_near_sizes
from postacc_jax.tables.gaps import Gap, Gaps, failures, stuck_scores
from postacc_jax.tables.keys import group
from postacc_jax.tables.observations import Observations
from postacc_jax.wording import amount, curve_name

Numbers = Int[np.ndarray, " observation"]

_MOST_NAMED = 5  # curves, in one note
_APPENDED = {
    "restart": "the steps start again, so only the last run is read",
    "resume": "resumed from a checkpoint, so the steps that were redone replace the earlier ones",
    "folds": "the same steps come three times or more, and are averaged as folds",
}


class _Rows(NamedTuple):
    """Observations by curve, then by run (a fold or a seed), then as they stood in the table."""

    curve: Numbers
    run: Numbers
    size: Flat
    score: Flat
    weight: Flat | None
    gaps: Gaps

    def take(self, which: np.ndarray) -> "_Rows":
        return _Rows._make(None if column is None else column[which] for column in self)

    def curves(self, count: int) -> Ragged:
        return Ragged(np.bincount(self.curve, minlength=count))

    def runs(self) -> Ragged:
        new = (self.curve[1:] != self.curve[:-1]) | (self.run[1:] != self.run[:-1])
        return Ragged(np.diff(np.flatnonzero(new) + 1, prepend=0, append=len(self.curve)))

    def present(self) -> int:
        return int(np.count_nonzero(np.isfinite(self.score) & (self.weight is None or self.weight > 0)))


def assemble(table: Observations) -> Curves:
    curve = group(table.keys.values(), len(table.size))
    keys = _keys(table, curve)
    rows = _Rows(curve, np.zeros(len(curve), np.int8), table.size, table.score, table.weight, table.gaps)
    rows = _sorted(rows, curve)
    tidied = tidy(rows.curves(len(keys)), rows.size, rows.score, rows.weight)
    # Most tables need no more. The others are looked at run by run, and tidied again if that changes them.
    is_log = table.axis == "steps" or (
        table.axis is None and table.kind == "loss"
    )  # as a loss over tokens is
    goes_back = _goes_back(rows)
    appended = is_log and (goes_back or tidied[0].total < np.count_nonzero(_logged(rows)))
    near = table.axis != "steps" and (table.has_repeats or goes_back) and has_near_sizes(*tidied[:2])
    notes: list[str] = []
    diverged_at = None
    if appended or near or table.gaps.any():
        run = table.repeats()
        if run.any():
            rows = _Rows(curve, run, table.size, table.score, table.weight, table.gaps)
            rows = _sorted(rows, curve.astype(int) * (run.max() + 1) + run)
        before = rows
        if appended:
            rows = _last_attempts(rows, keys, notes, may_be_data=table.axis is None)
        if table.gaps.any():
            rows = _without_stuck_scores(rows, table.kind, keys, notes)
            rows, diverged_at = _without_dead_runs(rows, keys, notes)
        if near:
            rows = _on_common_sizes(rows, len(keys), notes)
        if rows is not before:
            tidied = tidy(rows.curves(len(keys)), rows.size, rows.score, rows.weight)
    curves = Curves.from_flat(
        *tidied[:4], find_kind(table.kind), keys, diverged_at, table.axis, stderr=tidied[4]
    )
    if repeats := rows.present() - curves.layout.total:
        notes.append(f"{repeats:,} repeated sizes are averaged")
    curves.notes = tuple(notes)
    return curves


def _keys(table: Observations, curve: Numbers) -> pd.Index:
    if not table.keys:
        return pd.Index([table.subject], name="curve")
    row = np.empty(int(curve.max()) + 1, int)
    row[curve] = np.arange(len(curve))
    frame = pd.DataFrame({name: values.categories[values.codes[row]] for name, values in table.keys.items()})
    return frame.set_index(list(frame)).index


def _sorted(rows: _Rows, code: Numbers) -> _Rows:
    return rows if (code[1:] >= code[:-1]).all() else rows.take(np.argsort(code, kind="stable"))


def _logged(rows: _Rows) -> np.ndarray:
    return np.isfinite(rows.score) | (rows.gaps == Gap.NAN)


def _goes_back(rows: _Rows) -> bool:
    """Whether the sizes of some curves go back now and then, unlike those of shuffled rows."""
    back = np.count_nonzero((rows.size[1:] < rows.size[:-1]) & (rows.curve[1:] == rows.curve[:-1]))
    return 0 < 3 * int(back) < len(rows.size)


def _note(cause: str, keys: pd.Index, curves: Iterable[int], detail: Callable[[int], str]) -> str:
    chosen = list(curves)
    named = [f"{curve_name(keys[curve])[:80]}{detail(curve)}" for curve in chosen[:_MOST_NAMED]]
    more = f" and {len(chosen) - len(named):,} more" if len(chosen) > len(named) else ""
    return f"{cause}: {', '.join(named)}{more}"


def _last_attempts(rows: _Rows, keys: pd.Index, notes: list[str], may_be_data: bool) -> _Rows:
    runs = rows.runs()
    kept, found = find_appended(runs, rows.size, rows.score, _logged(rows), may_be_data)
    for cause in _APPENDED:
        by_curve = {int(rows.curve[runs.start[one.run]]): one for one in found if one.cause == cause}
        if by_curve:
            notes.append(_appended_note(cause, keys, by_curve))
    return rows if kept.all() else rows.take(kept)


def _appended_note(cause: str, keys: pd.Index, found: dict[int, Appended]) -> str:
    def detail(curve: int) -> str:
        return f" from {amount(found[curve].step)}" if cause == "resume" else ""

    return _note(_APPENDED[cause], keys, found, detail)


def _without_stuck_scores(rows: _Rows, kind: str, keys: pd.Index, notes: list[str]) -> _Rows:
    """The scores that runs logged after they diverged become NaN, like their losses."""
    if not (rows.gaps == Gap.LOSS_NAN).any():
        return rows
    stuck = stuck_scores(rows.runs(), rows.size, find_kind(kind).mirror(rows.score), rows.gaps)
    if not stuck.any():
        return rows
    cause = "scores that are stuck beside a loss of NaN or infinity count as NaN"
    notes.append(_note(cause, keys, np.unique(rows.curve[stuck]), lambda curve: ""))
    return rows._replace(score=np.where(stuck, np.nan, rows.score), gaps=np.where(stuck, Gap.NAN, rows.gaps))


def _without_dead_runs(rows: _Rows, keys: pd.Index, notes: list[str]) -> tuple[_Rows, np.ndarray]:
    """Also the size at which each curve diverged, which it did if none of its runs is left.

    Otherwise a run that diverged is left out whole, or the mean would jump where it ends.
    """
    runs = rows.runs()
    failed = failures(runs, rows.size, rows.score, rows.gaps)
    diverged_at = divergence(rows.curves(len(keys)), rows.size, rows.score, failed)
    owner, ended = rows.curve[runs.start], runs.sum(failed) > 0
    diverged_at[owner[~ended & (runs.sum(np.isfinite(rows.score)) > 1)]] = np.nan
    if len(diverged := np.flatnonzero(~np.isnan(diverged_at))):
        cause = "diverged, as the scores end in NaN or infinity"
        if (rows.gaps[failed] == Gap.BLANK).any():
            cause = "diverged, as the scores end in NaN, infinity or empty cells"
        notes.append(_note(cause, keys, diverged, lambda curve: f" at {amount(diverged_at[curve])}"))
    skipped = (rows.gaps == Gap.NAN) & ~failed
    if skipped.any():
        count = np.bincount(rows.curve[skipped])
        cause = "scores that are NaN or infinite are left out where the curve goes on"
        notes.append(_note(cause, keys, np.flatnonzero(count), lambda curve: f" ({count[curve]:,})"))
    dead = ended & np.isnan(diverged_at[owner])
    if dead.any():
        lost, total = np.bincount(owner[dead]), np.bincount(owner)
        cause = "seeds or folds that diverged are left out of the mean"
        notes.append(_note(cause, keys, np.flatnonzero(lost), lambda c: f" ({lost[c]} of {total[c]})"))
        rows = rows.take(~runs.spread(dead))
    return rows, diverged_at


def _on_common_sizes(rows: _Rows, count: int, notes: list[str]) -> _Rows:
    scored = rows.take(np.isfinite(rows.score))
    size = common_sizes(scored.curves(count), scored.runs(), scored.size)
    if np.array_equal(size, scored.size):
        return rows
    notes.append("sizes that differ a little between folds count as one, at their mean")
    return scored._replace(size=size)
