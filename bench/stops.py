"""How often the default run stops, and how the families rank: python -m bench.stops FOLDER

FOLDER holds lcdb10.csv.gz and lcdb11.csv.gz.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import postacc_jax as pa
from bench.data import lcdb
from bench.timing import report
from postacc_jax.curves.ragged import pick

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


def stops(folder):
    share = np.mean(pa.fit_traces(pa.example_curves()).stop().status == "stopped")
    report("tagger curves that stop", f"{share:.0%}", "80%", share >= 0.8)
    for version in ("10", "11"):
        curves = lcdb(folder, version)
        stop, score = pa.fit_traces(curves).stop(), 100 * curves.scale.mirror(curves.score)
        left = (score[curves.layout.last] - score[stop.trend])[stop.status == "stopped"]
        figure = f"{np.mean(left > 5):.1%} of {len(left)} stops, in {len(curves):,} curves"
        report(
            f"LCDB {'.'.join(version)}: stops that leave over 5 points",
            figure,
            "under 5%",
            np.mean(left > 5) < 0.05,
        )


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
