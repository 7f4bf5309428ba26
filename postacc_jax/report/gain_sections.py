"""What the forecast says of going on, in words: what more data buys, and whether to stop."""

from collections import Counter

import numpy as np

from postacc_jax.report.labels import counted, gain_estimate, gain_format
from postacc_jax.report.names import short_names
from postacc_jax.report.predictions import MULTIPLES, Predictions
from postacc_jax.report.section import NAME_LENGTH, ROWS, Section
from postacc_jax.wording import amount, cell, percent, score


def where_to_stop(found: Predictions) -> Section:
    verdicts, count, kind = found.verdicts, len(found.curves), found.curves.kind
    states = Counter(verdicts.state.tolist())
    going = states["continue"]
    if count == 1:
        headline = f"By the forecast, {verdicts.advice[0]}."
    elif count in (going, states["converged"]):
        advice = "more may still pay" if going else "more of the same is unlikely to pay"
        headline = f"By the forecast, {advice} on all {count:,} curves."
    elif not going:
        headline = f"By the forecast, stop on all {count:,} curves."
    else:
        headline = (
            f"By the forecast, stop on {count - going:,} of {count:,} curves, and go on with {going:,}."
        )
    notes = [
        f"This is for each curve as it stands. It has converged once the next doubling of its size is forecast to "
        f"gain fewer points than min_gain, which is {verdicts.min_gain:g}, and that is sure enough."
    ]
    if count > 1:
        notes += [
            f"{state.capitalize()}, {counted(times, 'curve')}: {verdicts.ADVICE[state]}."
            for state, times in states.most_common()
        ]
    shown = found.leaders_first[:ROWS]
    rows = [
        {
            "curve": name,
            "verdict": verdicts.state[i],
            "next doubling (points)": cell(verdicts.gain[i], "+z.2f"),
        }
        | {"best score": score(verdicts.best_score[i], kind), "at size": amount(verdicts.best_size[i])}
        for i, name in zip(shown, short_names(verdicts.keys, shown, NAME_LENGTH), strict=True)
    ]
    return Section(
        question="Where to stop?", headline=headline, notes=notes, rows=rows, text_columns=2, total=count
    )


def what_more_buys(found: Predictions) -> Section:
    curves, (value, low, _) = found.curves, found.gains
    more = "training" if curves.axis == "steps" else "data"
    question = f"What does more {more} buy?"
    known, last_size, last_score = np.isfinite(value[:, 0]), curves.last_size, curves.last_score
    if not known.any():
        return Section(question=question, headline="No curve has a forecast.")
    spec = gain_format(curves.kind, np.median(np.abs(last_score[known])))
    near, far = (cell(median, spec) for median in np.median(value[known], axis=0))
    unit = " points" if curves.kind.startswith("percent") else ""
    typical = f", at the median of {known.sum():,} curves" if known.sum() > 1 else ""
    headline = (
        f"{near}{unit} for {MULTIPLES[0]} times the {more}, and {far} for {MULTIPLES[1]} times{typical}."
    )
    notes = [
        f"These are forecast gains on each curve's present score, with {percent(found.gain.coverage)} intervals."
    ]
    if curves.scale.sign < 0:
        notes.append(f"A fall in the {curves.kind.removeprefix('percent_')} is a positive gain.")
    if unsure := (low[:, 0] <= 0).sum():
        notes.append(
            f"On {unsure:,} of {counted(known.sum(), 'curve')}, {MULTIPLES[0]} times the {more} may gain nothing."
        )
    shown = found.leaders_first[:ROWS]
    rows = [
        {"curve": name, "last size": amount(last_size[i]), "last score": score(last_score[i], curves.kind)}
        | {
            f"gain at {times} times": gain_estimate(found.gains[:, i, j], curves.kind, last_score[i])
            for j, times in enumerate(MULTIPLES)
        }
        for i, name in zip(shown, short_names(curves.keys, shown, NAME_LENGTH), strict=True)
    ]
    return Section(question=question, headline=headline, notes=notes, rows=rows, total=len(curves))
