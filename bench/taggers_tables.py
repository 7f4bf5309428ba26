"""The paper's Tables 1 and 2, with the built-in taggers on four corpora and 10 folds.

    python -m bench.taggers_tables CORPORA CURVES

CORPORA holds brown, brown_univ, pl196x and ud_ewt as .tsv.gz files. Measured curves are kept in the
folder CURVES, so a second call only prints, and an interrupted one resumes.
"""

import argparse
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from postacc_jax import metrics
from postacc_jax.measure import measure_curve
from postacc_jax.measure.learners import name_of
from postacc_jax.tables.table import read_curves
from postacc_jax.taggers import Merialdo, ThedeHarper, read_corpus
from postacc_jax.traces import fit_traces

# The paper gives each run a threshold of its own, and its CLevels end at 209,396 words. A run here takes the
# first of these three from Table 1 that stops it by then, and before its window.
THRESHOLDS, LATEST = np.array([5.2e-4, 1.05e-3, 2.2e-3]), 209_396
CONTROL = np.arange(3, 9) * 100_000
WINDOWS = {  # ud_ewt ends before the paper's windows begin
    "brown": [(300_000, 500_000), (300_000, 800_000)],
    "brown_univ": [(300_000, 500_000), (300_000, 800_000)],
    "pl196x": [(300_000, 500_000)],
    "ud_ewt": [(175_000, 225_000)],
}
STEPS = {"brown": 10_000, "pl196x": 5000, "ud_ewt": 5000}  # and kernels
ALL = (ThedeHarper(), ThedeHarper("posterior"), Merialdo())
RUNS = {"ud_ewt": ALL, "pl196x": ALL, "brown": (ALL[0], ALL[2])}


def measure(corpora: Path, folder: Path) -> pd.DataFrame:
    """Brown goes through its tag map, which gives brown_univ on the same splits and the common ground."""
    texts = {name: read_corpus(corpora / f"{name}.tsv.gz") for name in WINDOWS}
    fine, coarse = texts["brown"], texts["brown_univ"]
    tag_map = dict(zip(fine.tagset[fine.tags], coarse.tagset[coarse.tags], strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    tables = []
    for name, taggers in RUNS.items():
        for tagger in taggers:
            out = folder / f"{name}_{name_of(tagger)}.csv"
            if not out.exists():
                mapped = tag_map if name == "brown" else None
                scheme: dict[str, Any] = {"kernel": STEPS[name], "step": STEPS[name], "max_size": 800_000}
                measure_curve(texts[name], tagger, tag_map=mapped, out=out, progress=True, **scheme)
            tables.append(pd.read_csv(out))
    table = pd.concat(tables, ignore_index=True)
    table.loc[table["tagset"].isin(["coarse", "fine_as_coarse"]), "corpus"] = "brown_univ"
    table.loc[table["tagset"] == "fine_as_coarse", "tagger"] += ", trained on brown"
    return table[["corpus", "tagger", "size", "accuracy"]]


def tables(corpus: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    curves = read_curves(rows.drop(columns="corpus"), kind="percent")
    traces = fit_traces(curves, anchor=1, recency=0)
    stops = [traces.stop(threshold=threshold) for threshold in THRESHOLDS]
    in_time = np.array([stop.size for stop in stops]) <= min(LATEST, WINDOWS[corpus][0][0])
    choice = np.where(in_time.any(axis=0), in_time.argmax(axis=0), len(stops) - 1)
    clevel, trend = (np.choose(choice, [getattr(stop, name) for stop in stops]) for name in ("size", "trend"))
    sizes, observed = curves.sizes[0], curves.scores
    estimate = traces.evaluate(trend[:, None], sizes)
    beyond = np.where(sizes > clevel[:, None], estimate, np.nan)  # a run is scored past its CLevel only
    taggers = curves.keys.get_level_values("tagger")
    first = pd.DataFrame({"corpus": corpus, "tagger": taggers, "clevel": clevel})
    first.insert(2, "threshold", [f"{threshold:g}" for threshold in THRESHOLDS[choice]])
    for level in (level for level in CONTROL if level <= sizes[-1]):
        at = np.searchsorted(sizes, level)
        first[f"{level // 1000}k"] = [
            f"{a:.2f} / {e:.2f}" for a, e in zip(observed[:, at], beyond[:, at], strict=True)
        ]
    second = []
    for low, high in WINDOWS[corpus]:
        window = slice(np.searchsorted(sizes, low), np.searchsorted(sizes, high) + 1)
        seen, said, label = observed[:, window], beyond[:, window], f"{low // 1000}-{high // 1000}k"
        first[f"MAPE {label}"] = metrics.mape(said, seen)
        first[f"DMR {label}"] = metrics.dmr(said, seen, seen[None])
        for a, b in combinations(range(len(seen)), 2):
            if metrics.crosses(seen[a], seen[b]):
                rer = float(metrics.rer(said[a], seen[a], seen[b], said[b]))
                second.append((corpus, taggers[a], taggers[b], label, rer))
    return first, pd.DataFrame(second, columns=["corpus", "tagger", "other", "window", "RER"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("curves", type=Path)
    args = parser.parse_args()
    parts = [tables(str(name), rows) for name, rows in measure(args.corpora, args.curves).groupby("corpus")]
    titles = "Table 1: accuracy / its estimate from the CLevel", "Table 2: curves that cross in the window"
    for title, frames in zip(titles, zip(*parts, strict=True), strict=True):
        found = [f.to_string(index=False, float_format="{:.2f}".format) for f in frames if len(f)]
        print(title, *found or ["none"], sep="\n\n", end="\n\n")


if __name__ == "__main__":
    main()
