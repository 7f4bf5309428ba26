"""Fits against tightly converged multi-start SciPy: python -m bench.accuracy FOLDER [--only pow3|families]

FOLDER holds lcdb10.csv.gz and lcdb11.csv.gz. SciPy takes about half an hour; --cache keeps its fits.
"""

import argparse
import itertools
import shelve
from pathlib import Path

import numpy as np

import postacc_jax as pa
from bench.data import PAPER, RECENT, lcdb, synthetic
from bench.oracle import compare, random_trends


def comparisons(traces, count, starts, known):
    return [
        (trace.keys[0], level, result)
        for trace, levels in random_trends(traces, count)
        for level, result in zip(levels, compare(trace, levels, starts, known), strict=True)
    ]


def pow3(sets, count, known):
    print(
        "pow3 against 4 starts. Excess is in units of the allowance, 1e-6 of the error + 1e-9 of the spread."
    )
    print("curves    anchor recency  trends  over 1  largest excess  largest forecast gap")
    for name, curves in sets.items():
        for anchor, recency in ((1, 0), (0, 0), (1, 2), (0, 2), (0.001, 2)):
            traces = pa.fit_traces(curves, "pow3", anchor, recency)
            found = [c for *_, c in comparisons(traces, 10**9 if name == "taggers" else count, 4, known)]
            excess = np.array([c.excess(1e-6) for c in found])
            gap = f"{max(c.forecast_gap for c in found):.1e}" if name in ("taggers", "long") else ""
            row = f"{len(found):7} {(excess > 1).sum():7} {excess.max():15.2g} {gap:>21}"
            print(f"{name:9} {anchor:6} {recency:7} {row}", flush=True)


def families(sets, count, known, patterns):
    print("Each family against 20 starts. A miss exceeds SciPy's error by 0.1% of it + 1e-9 of the spread.")
    print("pattern    curves    anchor recency trends  within  better by 0.1%")
    for pattern in patterns:
        for name, settings in itertools.product(("taggers", "LCDB 1.0"), (PAPER, RECENT)):
            found = comparisons(pa.fit_traces(sets[name], pattern, **settings), count, 20, known)
            excess = np.array([c.excess(1e-3) for *_, c in found])
            label = f"{pattern:10} {name:9} {settings['anchor']:6} {settings['recency']:7}"
            print(
                f"{label} {len(found):6} {np.mean(excess <= 1):7.1%} {np.mean(excess < -1):15.1%}",
                flush=True,
            )
            for key, level, c in found:
                if c.excess(1e-3) > 1:
                    print(
                        f"    miss: {' '.join(map(str, key))}, level {level}: {c.sse:.6g} against {c.best:.6g}"
                    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["pow3", "families"])
    parser.add_argument(
        "--trends", type=int, help="drawn from each set (default: 600 for pow3, 120 for a family)"
    )
    parser.add_argument("--patterns", nargs="*", default=list(pa.PATTERNS), help="the families to compare")
    parser.add_argument("--cache", help="a file of your own for SciPy's fits")
    arguments = parser.parse_args()
    sets = {
        "taggers": pa.example_curves(),
        "LCDB 1.0": lcdb(arguments.folder, "10"),
        "LCDB 1.1": lcdb(arguments.folder, "11"),
        "long": pa.Curves(*synthetic(64, 1600, seed=1)),
    }
    with shelve.open(arguments.cache) if arguments.cache else shelve.Shelf({}) as known:
        if arguments.only != "families":
            pow3(sets, arguments.trends or 600, known)
        if arguments.only != "pow3":
            families(sets, arguments.trends or 120, known, arguments.patterns)


if __name__ == "__main__":
    main()
