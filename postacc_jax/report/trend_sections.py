"""What a sweep's trends say, in words: where they settled, and which family predicts best."""

from collections import Counter

import numpy as np

from postacc_jax.report.labels import counted, describe, points
from postacc_jax.report.names import short_names
from postacc_jax.report.predictions import Predictions
from postacc_jax.report.ranking import Ranking
from postacc_jax.report.runs import Runs
from postacc_jax.report.section import NAME_LENGTH, ROWS, Row, Section
from postacc_jax.store import FORECASTER, LAST_VALUE
from postacc_jax.traces import REASONS
from postacc_jax.wording import amount, rough

_FAMILY = "Which family predicts best?"


def where_trends_settle(found: Predictions, runs: Runs) -> Section:
    count, main, last_size = len(found.curves), runs.main, found.curves.last_size
    every = runs.order.by_setting(runs.table["clevel"])
    clevel, status, stopped = every[0], main["status"].to_numpy(), np.isfinite(every[0])
    share = clevel / last_size
    if not stopped.any():
        headline = "The trend has no CLevel." if count == 1 else f"None of the {count:,} trends has a CLevel."
    elif count == 1:
        headline = f"The trend settled at size {amount(clevel[0])}, which is {share[0]:.0%} of the last size."
    else:
        headline = (
            f"The trend settled on {stopped.sum():,} of {count:,} curves, at a median size of "
            f"{rough(float(np.median(clevel[stopped])))}, or {np.median(share[stopped]):.0%} of the last size."
        )
    if (ever := np.isfinite(every).any(axis=0).sum()) > stopped.sum():
        headline += f" Under some setting, {ever:,} of {count:,} do."
    first = f", the first of {len(every):,} settings" if len(every) > 1 else ""
    notes = [
        "This answers another question than the forecast above: at which size, the CLevel, the slope of a "
        "fitted trend came under the limit. Whether to go on is for the forecast to say.",
        f"The trends are those of {describe(runs.settings())}{first}.",
    ]
    reasons = Counter(status[~stopped]).most_common()
    notes += [f"No CLevel on {counted(times, 'curve')}: {REASONS[reason]}." for reason, times in reasons[:3]]
    if others := sum(times for _, times in reasons[3:]):
        notes.append(f"For {others:,} more, the table gives other reasons.")
    if "mape" in main and main["mape"].notna().any():
        notes.append(
            f"The trends there miss later observations by a median of {main['mape'].median():.2g}% (MAPE)."
        )

    def row(i: int, name: str) -> Row:
        cells = {"curve": name, "status": status[i].replace("_", " ")}
        cells |= {"CLevel": amount(clevel[i]), "last size": amount(last_size[i])}
        if len(every) > 1:
            stops = every[np.isfinite(every[:, i]), i]
            ends = dict.fromkeys(map(amount, (stops.min(), stops.max()) if len(stops) else [np.nan]))
            cells |= {
                "settings with a CLevel": f"{len(stops):,} of {len(every):,}",
                "their CLevels": " to ".join(ends),
            }
        return cells

    shown = found.leaders_first[:ROWS]
    return Section(
        question="Where did the trend settle?",
        headline=headline,
        notes=notes,
        rows=list(map(row, shown, short_names(found.curves.keys, shown, NAME_LENGTH))),
        text_columns=2,
        total=count,
        view="runs",
    )


def best_family(ranking: Ranking) -> Section:
    fits, shown = ranking.fits, ranking.best(ROWS)
    notes = ["Each predicts the later observations of a curve from its earlier ones."]
    if fits.empty:
        return Section(question=_FAMILY, headline="No family could be ranked.", notes=notes)
    best = fits.iloc[0]
    verdict = (
        f"predicts best of the {len(fits):,} that were fitted" if len(fits) > 1 else "is the only one fitted"
    )
    headline = f"{best['name']} {verdict}, with a median error of {points(best['median_error'])} points."
    for baseline in (FORECASTER, LAST_VALUE):
        for row in shown[shown["pattern"] == baseline.name].itertuples():
            better = shown.index.get_loc(row.Index) < shown.index.get_loc(best.name)
            notes.append(
                f"The {baseline.name} ranks {'above' if better else 'below'} it, "
                f"with a median error of {points(row.median_error)}."
            )
    if len(fits) > ROWS:
        notes.append(f"These are the best {ROWS}; store.ranking has all.")
    if not ranking.together:
        notes.append("This store ranks each choice of settings apart, so the order here is by median error.")
    rows = [
        {"predictor": row.name, "mean rank": f"{row.mean_rank:.2f}"}
        | {"median error (points)": points(row.median_error), "best on": counted(row.wins, "curve")}
        for row in shown.itertuples()
    ]
    return Section(question=_FAMILY, headline=headline, notes=notes, rows=rows)
