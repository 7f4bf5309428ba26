"""How often the default run stops, and how the families rank: python -m bench.stops FOLDER

FOLDER holds lcdb10.csv.gz and lcdb11.csv.gz.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import postacc_jax as pa
from bench.data import lcdb, test_split, training_split
from bench.timing import report
from postacc_jax.curves import pick
from postacc_jax.forecasts import observed

# Mean ranks among 16 models in Mohr, Viering, Loog and van Rijn (2022).
AUTHORS = {
    "mmf4": 5.8,
    "last value": 6.1,
    "wbl4": 6.3,
    "pow4": 6.5,
    "pow3": 6.6,
    "logpower3": 6.7,
    "ilog2": 7.7,
    "vap3": 8.4,
    "log2": 9.4,
    "exp3": 9.9,
}


def outcomes(curves, **settings):
    """Shares: curves that stop, stops that leave over 5 points, and flat curves that are called still gaining."""
    stop, score = pa.fit_traces(curves, **settings).stop(), curves.scale.mirror(curves.score)
    last, point, stopped = score[curves.layout.last], curves.scale.top / 100, stop.status == "stopped"
    flat = last - observed(curves, np.arange(len(curves)), curves.last_size / 2) < 0.5 * point
    left = (last - score[stop.trend])[stopped]
    return stopped.mean(), np.mean(left > 5 * point), np.mean(stop.status[flat] == "still_gaining")


def error_from_a_fifth(curves, **settings):
    """The mean error at the last size, in points, of the curves with 5 observations in their first fifth."""
    seen = curves.up_to(0.201 * curves.last_size)
    estimates = pa.fit_traces(seen, **settings).evaluate(seen.layout.last, curves.last_size)
    errors = np.abs(np.clip(estimates, 0, curves.scale.top) - curves.last_score)
    return errors[seen.layout.count >= 5].mean() * 100 / curves.scale.top


def stops(folder):
    lcdb10 = lcdb(folder, "10")
    sets = {
        "taggers": pa.example_curves(),
        "LCDB 1.0, training split": training_split(lcdb10),
        "LCDB 1.0, test split": test_split(lcdb10),
        "LCDB 1.1": lcdb(folder, "11"),
    }
    rows = {
        (name, method): [
            *np.multiply(100, outcomes(curves, method=method)),
            error_from_a_fifth(curves, method=method),
        ]
        for name, curves in sets.items()
        for method in ("default", "paper")
    }
    table = pd.DataFrame(rows, index=["stop %", "leave 5 points %", "flat but gaining %", "error"]).T
    print(table.round(2).to_string())
    stopped, early, gaining, _ = table.loc[("LCDB 1.0, test split", "default")]
    report("test split: curves that stop", f"{stopped:.1f}%", "35%", stopped >= 35)
    report("test split: stops that leave over 5 points", f"{early:.1f}%", "under 3%", early < 3)
    report("test split: flat curves called still gaining", f"{gaining:.1f}%", "under 1%", gaining < 1)


def ranking(curves, anchor):
    """As the authors do: every prefix predicts the last size. Here prefixes have 6 observations or more."""
    layout = curves.layout
    cases = np.flatnonzero((layout.level >= 6) & (layout.level < layout.spread(layout.count)))
    last = layout.last[layout.owner[cases]]
    estimates = {
        name: pa.fit_traces(curves, name, anchor).evaluate(cases, curves.size[last]) for name in pa.PATTERNS
    }
    errors = (
        pd.DataFrame(estimates | {"last value": pick(curves.score, cases)})
        .sub(curves.score[last], axis=0)
        .abs()
    )
    ranks = errors.round(8).fillna(np.inf).rank(axis=1).mean()
    return pd.DataFrame(
        {f"rank, anchor {anchor}": ranks, f"median error, anchor {anchor}": 100 * errors.median()}
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    stops(folder)
    table = pd.concat(
        [pd.Series(AUTHORS, name="authors' rank"), *(ranking(lcdb(folder, "10"), a) for a in (0, 1))], axis=1
    )
    print(table.sort_values("rank, anchor 0").round(2).to_string(na_rep="-"))
