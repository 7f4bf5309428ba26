"""Who wins, in words."""

import shlex
from collections import Counter
from collections.abc import Sequence

import numpy as np

from postacc_jax.curves import find_groups
from postacc_jax.decisions import HORIZON, Comparison, compare
from postacc_jax.report.labels import counted, estimate
from postacc_jax.report.names import full_names, short_names, shorten
from postacc_jax.report.predictions import Predictions
from postacc_jax.report.section import NAME_LENGTH, ROWS, Row, Section
from postacc_jax.wording import (
    CLEAR,
    NO_FORECAST,
    amount,
    chance,
    curve_name,
    percent,
    printable,
    rough,
    score,
)

_QUESTION = "Who wins?"
_TESTED = 16  # the multiple of the last size up to which the intervals' coverage was measured


def _names(result: Comparison, curves: Sequence[int] | np.ndarray) -> list[str]:
    """Without what a group shares."""
    return short_names(result.keys, curves, NAME_LENGTH, result.groups.columns)


def _columns(result: Comparison) -> str:
    return printable(" and ".join(result.groups.columns))


def _forecast(found: Predictions, i: int) -> Row:
    result, (value, low, high) = found.comparison, found.scores[:, i]
    text = estimate(value, low, high, result.curves.kind)
    return {f"forecast ({result.interval_name})": "diverged" if result.curves.diverged[i] else text}


def _cautions(result: Comparison) -> list[str]:
    notes = [
        f"Left out: {counted(count, 'curve')} with {NO_FORECAST[status]}."
        for status, count in Counter(result.status.tolist()).items()
        if status != "ok"
    ]
    if far := (np.isfinite(result.value) & (result.at > _TESTED * result.curves.last_size)).sum():
        notes.append(
            f"For {counted(far, 'curve')} the comparison is at over {_TESTED} times the last size, which is "
            "further than the intervals were tested."
        )
    return notes


def _where(found: Predictions) -> str:
    """At which sizes the groups are compared, and how `postacc compare` gives the same chances."""
    result, sizes = found.comparison, found.comparison.at[found.winners]
    command = ["postacc", "compare", *(["--at", f"{sizes[0]:.12g}"] if found.at is not None else [])]
    if result.groups.columns != find_groups(result.keys).columns:
        command += ["--within", ",".join(result.groups.columns) or "none"]
    same = printable(f"The chances are those of “{shlex.join(command)}”.")
    if sizes.min() < sizes.max():
        return (
            f"Groups are compared at different sizes, from {amount(sizes.min())} to {amount(sizes.max())}: each at "
            f"{HORIZON} times its largest. The option --at sets one size for all. {same}"
        )
    why = f", {HORIZON} times the largest that was measured" if found.at is None else ""
    return f"The comparison is at size {amount(sizes[0])}{why}. {same}"


def _one_group(found: Predictions) -> Section:
    result = found.comparison
    shown = result.order[:ROWS]
    names, (best, second) = _names(result, shown), result.probability[shown[:2]]
    at = result.at[shown[0]]
    if best >= CLEAR:
        headline = f"{names[0]} leads at size {amount(at)}; its chance of the best score is {chance(best)}."
    else:
        headline = (
            f"No clear winner at size {amount(at)}: {names[0]} is ahead, with a chance of {chance(best)}, "
            f"and {names[1]} has {chance(second)}."
        )
    notes = [_where(found), *_cautions(result)]
    passes = compare(result.distribution[shown], at, within=None).overtakes_at
    if np.isfinite(passes).any():
        later = names[np.nanargmin(passes)]
        notes.append(f"{later} is forecast to pass {names[0]} near {rough(np.nanmin(passes))}.")
    if not result.groups.columns:
        notes.append(
            "All curves are compared as if they were tested on the same data. If they were not, their scores "
            "are not comparable: name the column that tells the data apart with --within."
        )
    curves = result.curves[shown]
    rows = [
        {"curve": name, "last size": amount(size), "last score": score(last, curves.kind)}
        | _forecast(found, i)
        | {"chance to lead": chance(result.probability[i])}
        for i, name, size, last in zip(shown, names, curves.last_size, curves.last_score, strict=True)
    ]
    return Section(question=_QUESTION, headline=headline, notes=notes, rows=rows, total=len(result))


def _tally(result: Comparison, winners: np.ndarray) -> str:
    """Who is ahead in most groups. Wins are counted by whole names."""
    names = np.array(full_names(result.keys[winners], result.groups.columns), object)
    counts = Counter(names).most_common(2)
    short = _names(result, [winners[names == name][0] for name, _ in counts])
    name, wins = counts[0]
    clear = (result.probability[winners[names == name]] >= CLEAR).sum()
    how = (
        "each time clearly"
        if clear == wins > 1
        else f"clearly in {clear:,}"
        if clear
        else "but never clearly"
    )
    sentence = f"{short[0]} is ahead in {wins:,} of {counted(len(winners), 'comparison')}, {how}."
    if len(counts) > 1:
        sentence += f" {short[1]} is ahead in {counts[1][1]:,}."
    return sentence if 2 * wins > len(winners) else f"No overall winner. {sentence}"


def _many_groups(found: Predictions) -> Section:
    result, groups = found.comparison, found.comparison.groups
    notes = [
        f"Curves are compared only within one {_columns(result)}. "
        f"A lead is clear from a chance of {percent(CLEAR)}, and otherwise open.",
        _where(found),
        *_cautions(result),
    ]
    if alone := (result.leads & (result.rivals == 0)).sum():
        notes.append(f"Not compared, for want of a rival: {counted(alone, 'curve')}.")
    shown = found.winners[:ROWS]
    seconds = result.order[np.argsort(result.order)[shown] + 1]
    names = _names(result, [*shown, *seconds])
    places = shorten(
        (curve_name(list(groups.key(group).values())) for group in groups.index[shown]), NAME_LENGTH
    )
    rows = [
        # The space keeps a user's column apart from ours.
        {f"{curve_name(groups.columns)} ": place, "ahead": leader}
        | {"lead": "clear" if result.probability[i] >= CLEAR else "open", "runner-up": second}
        | {"chance to lead": chance(result.probability[i]), "at size": amount(result.at[i])}
        | _forecast(found, i)
        for i, place, leader, second in zip(shown, places, names, names[len(shown) :], strict=False)
    ]
    return Section(
        question=_QUESTION,
        headline=_tally(result, found.winners),
        notes=notes,
        rows=rows,
        text_columns=4,
        total=len(found.winners),
        filter="place=ahead",
    )


def who_wins(found: Predictions) -> Section:
    result = found.comparison
    if len(found.winners):
        return _many_groups(found) if len(result.groups) > 1 else _one_group(found)
    notes = _cautions(result)
    if len(result) == 1:
        headline = "There is one curve, so there is nothing to compare."
    elif result.leads.sum() > 1:
        headline = f"The curves are not comparable: no two with a forecast share their {_columns(result)}."
        notes.append("If they were tested on the same data after all, compare them with --within none.")
    else:
        headline = "No winner can be named: fewer than two curves have a forecast."
    shown = found.leaders_first[:ROWS]
    rows = [
        {"curve": name, "at size": amount(result.at[i])} | _forecast(found, i)
        for i, name in zip(shown, short_names(result.keys, shown, NAME_LENGTH), strict=True)
    ]
    return Section(question=_QUESTION, headline=headline, notes=notes, rows=rows, total=len(result))
