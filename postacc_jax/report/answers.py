"""The three answers that open a report, in words: who wins, where to stop, and what more data buys."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from postacc_jax.decisions import compare
from postacc_jax.report.findings import GROWTH, Findings
from postacc_jax.report.labels import counted, curve_name, describe, shorten
from postacc_jax.report.runs import Runs
from postacc_jax.traces import REASONS
from postacc_jax.wording import CLEAR, NO_FORECAST, amount, chance, interval, percent, printable, rough, score

ROWS = 8
_TESTED = 16  # the multiple of the last size up to which the intervals' coverage was measured


class Answer(NamedTuple):
    question: str
    headline: str
    notes: list[str]
    rows: list[dict[str, str]]
    total: int  # rows, had they all been listed
    words: int = 1  # columns of text, before those of numbers


def _name(found: Findings, i: int, without: str | None = None) -> str:
    return shorten(curve_name(found.curves, i, without), 80)


def _estimate(found: Findings, value: float, low: float, high: float, sign: str = "") -> str:
    kind = found.curves.kind
    return "-" if np.isnan(value) else f"{score(value, kind, sign)} ({interval(low, high, kind, sign)})"


def _forecast(found: Findings, i: int) -> dict[str, str]:
    result = found.comparison
    estimate = _estimate(found, result.value[i], result.low[i], result.high[i])
    return {f"forecast ({percent(result.coverage)} interval)": estimate}


def _cautions(found: Findings) -> list[str]:
    result, notes = found.comparison, []
    for status, count in Counter(result.status.tolist()).items():
        if status != "ok":
            notes.append(f"Left out: {counted(count, 'curve')} with {NO_FORECAST[status]}.")
    if far := (np.isfinite(result.value) & (result.at > _TESTED * found.last_size)).sum():
        notes.append(
            f"For {counted(far, 'curve')} the comparison is at over {_TESTED} times the last size, which is "
            "further than the intervals were tested."
        )
    return notes


def _one_contest(found: Findings) -> Answer:
    result, ranked = found.comparison, found.ranked
    best, second = ranked[:2]
    (name, rival), at = (_name(found, i, found.within) for i in (best, second)), amount(result.at[best])
    if result.probability[best] >= CLEAR:
        headline = (
            f"{name} leads at size {at}; its chance of the best score is {chance(result.probability[best])}."
        )
    else:
        headline = (
            f"No clear winner at size {at}: {name} is ahead, with a chance of "
            f"{chance(result.probability[best])}, and {rival} has {chance(result.probability[second])}."
        )
    notes = _cautions(found)
    passes = compare(found.curves[ranked[:ROWS]], result.at[best]).overtakes_at
    if np.isfinite(passes).any():
        later = _name(found, ranked[np.nanargmin(passes)], found.within)
        notes.append(f"{later} is forecast to pass {name} near {rough(np.nanmin(passes))}.")
    if found.within is None:
        notes.append(
            "All curves are compared as if they were tested on the same data. If they were not, their scores "
            "are not comparable: name the column that tells the data apart with --within."
        )
    rows = [
        {"curve": _name(found, i, found.within), "last size": amount(found.last_size[i])}
        | {"last score": score(found.last_score[i], found.curves.kind)}
        | _forecast(found, i)
        | {"chance to lead": chance(result.probability[i])}
        for i in ranked[:ROWS]
    ]
    return Answer("Who wins?", headline, notes, rows, len(ranked))


def _many_contests(found: Findings, within: str) -> Answer:
    result, ranked, rivals = found.comparison, found.ranked, found.rivals
    places = np.flatnonzero((result.leads & (rivals > 0))[ranked])
    leaders, seconds = ranked[places], ranked[places + 1]
    names, clear = [_name(found, i, within) for i in leaders], result.probability[leaders] >= CLEAR
    (name, wins), *others = Counter(names).most_common(2)
    sure = sum(is_clear for leader, is_clear in zip(names, clear, strict=True) if leader == name)
    how = "each time clearly" if sure == wins > 1 else f"clearly in {sure:,}" if sure else "but never clearly"
    headline = f"{name} is ahead in {wins:,} of {counted(len(leaders), 'comparison')}, {how}."
    if 2 * wins <= len(leaders):
        headline = f"No overall winner. {headline} {others[0][0]} is ahead in {others[0][1]:,}."
    notes = [
        printable(f"Curves are compared only within one {within}. ")
        + f"A lead is clear from a chance of {percent(CLEAR)}, and otherwise open.",
        *_cautions(found),
    ]
    if alone := (result.leads & (rivals == 0)).sum():
        notes.append(f"Not compared, for want of a rival: {counted(alone, 'curve')}.")
    groups = found.curves.keys.get_level_values(within)
    rows = [
        {printable(f"{within} "): shorten(printable(str(groups[i])), 80), "ahead": leader}
        | {"lead": "clear" if is_clear else "open", "runner-up": _name(found, second, within)}
        | {"chance to lead": chance(result.probability[i]), "at size": amount(result.at[i])}
        | _forecast(found, i)
        for i, second, leader, is_clear in zip(leaders[:ROWS], seconds, names, clear, strict=False)
    ]
    return Answer("Who wins?", headline, notes, rows, len(leaders), 4)


def who_wins(found: Findings) -> Answer:
    count, within, result = len(found.curves), found.within, found.comparison
    if (result.leads & (found.rivals > 0)).any():
        return _many_contests(found, within) if within and found.group.any() else _one_contest(found)
    notes = _cautions(found)
    if count == 1:
        headline = "There is one curve, so there is nothing to compare."
    elif within and np.isfinite(result.value).sum() > 1:
        headline = printable(f"The curves are not comparable: no two with a forecast share their {within}.")
        notes.append("If they were tested on the same data after all, compare them with --within none.")
    else:
        headline = "No winner can be named: fewer than two curves have a forecast."
    rows = [
        {"curve": _name(found, i), "at size": amount(result.at[i])} | _forecast(found, i)
        for i in found.featured[:ROWS]
    ]
    return Answer("Who wins?", headline, notes, rows, count)


def where_to_stop(found: Findings, runs: Runs) -> Answer:
    count, main = len(found.curves), runs.main
    every = runs.table["clevel"].to_numpy().reshape(-1, count)
    clevel, status, stopped = every[0], main["status"].to_numpy(), np.isfinite(every[0])
    share = clevel / found.last_size
    if not stopped.any():
        headline = (
            "The run does not stop." if count == 1 else f"None of the {count:,} curves has reached a stop."
        )
    elif count == 1:
        headline = (
            f"Measuring can stop at size {amount(clevel[0])}, which is {share[0]:.0%} of the last size."
        )
    else:
        headline = (
            f"Measuring can stop on {stopped.sum():,} of {count:,} curves, at a median size of "
            f"{rough(float(np.median(clevel[stopped])))}, or {np.median(share[stopped]):.0%} of the last size."
        )
    if len(every) > 1:
        headline += f" Under some setting, {np.isfinite(every).any(axis=0).sum():,} of {count:,} stop."
    first = f", the first of {len(every):,} settings" if len(every) > 1 else ""
    notes = [f"This is under {describe(runs.settings())}{first}."]
    reasons = Counter(status[~stopped]).most_common()
    notes += [f"No stop on {counted(times, 'curve')}: {REASONS[reason]}." for reason, times in reasons[:3]]
    if others := sum(times for _, times in reasons[3:]):
        notes.append(f"For {others:,} more, the table gives other reasons.")
    if stopped.any():
        notes.append("At a stop, the CLevel, the estimate has settled. More data may still help.")
    if "mape" in main and main["mape"].notna().any():
        notes.append(
            f"The trends there miss later observations by a median of {main['mape'].median():.2g}% (MAPE)."
        )

    def row(i: int) -> dict[str, str]:
        cells = {"curve": _name(found, i), "status": status[i].replace("_", " ")}
        cells |= {"CLevel": amount(clevel[i]), "last size": amount(found.last_size[i])}
        if len(every) > 1:
            stops = every[np.isfinite(every[:, i]), i]
            ends = dict.fromkeys(map(amount, (stops.min(), stops.max()) if len(stops) else [np.nan]))
            cells |= {
                "settings that stop": f"{len(stops):,} of {len(every):,}",
                "their CLevels": " to ".join(ends),
            }
        return cells

    return Answer("Where to stop?", headline, notes, list(map(row, found.featured[:ROWS])), count, 2)


def what_more_buys(found: Findings) -> Answer:
    question, gain, kind = "What does more data buy?", found.gain, found.curves.kind
    known = np.isfinite(gain.value[:, 0])
    if not known.any():
        return Answer(question, f"There is {NO_FORECAST['too_few']}.", [], [], 0)
    near, far = (score(float(value), kind, "+") for value in np.median(gain.value[known], axis=0))
    unit = " points" if kind.startswith("percent") else ""
    typical = f", at the median of {known.sum():,} curves" if known.sum() > 1 else ""
    headline = f"{near}{unit} for {GROWTH[0]} times the data, and {far} for {GROWTH[1]} times{typical}."
    notes = [
        f"These are forecast gains on each curve's present score, with {percent(gain.coverage)} intervals."
    ]
    if found.curves.scale.sign < 0:
        notes.append(f"A fall in the {kind.removeprefix('percent_')} is a positive gain.")
    if unsure := (gain.low[:, 0] <= 0).sum():
        notes.append(
            f"On {unsure:,} of {counted(known.sum(), 'curve')}, {GROWTH[0]} times the data may gain nothing."
        )
    rows = [
        {"curve": _name(found, i), "last size": amount(found.last_size[i])}
        | {"last score": score(found.last_score[i], kind)}
        | {
            f"gain at {times} times": _estimate(found, gain.value[i, j], gain.low[i, j], gain.high[i, j], "+")
            for j, times in enumerate(GROWTH)
        }
        for i in found.featured[:ROWS]
    ]
    return Answer(question, headline, notes, rows, len(known))
