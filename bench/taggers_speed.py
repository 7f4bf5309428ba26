"""A learning curve with thede-harper, against retraining and testing NLTK's TnT at each level.

    python -m bench.taggers_speed CORPORA [--names brown_univ,brown] [--levels 8]

Both sides measure the same evenly spaced levels up to full size, on the first of 10 blocks, each in
a new process. The clock starts with the corpus read into the side's own form, and ours includes
indexing and, when cold, compiling. Ours also measures the whole curve at a step of 5,000 words, for
which TnT's time is interpolated between its levels. Exit status 1 means that a target was missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from postacc_jax.measure import measure_curve
from postacc_jax.measure.splits import make_folds, plan_levels
from postacc_jax.taggers import read_corpus

TARGETS = {"brown_univ": 20, "brown": 10}
MEMORY_MB = 2000
STEP = 5000


def tnt(path: Path, levels: int) -> tuple[np.ndarray, list[float], int]:
    """The sizes, the seconds for each, and the step."""
    from nltk.tag.tnt import TnT

    corpus = read_corpus(path)
    fold = make_folds(corpus)[0][0]
    step = (int(fold.sizes[-1]) - STEP) // (levels - 1)
    sizes, counts = plan_levels([fold], STEP, step)
    train, test = corpus.select(fold.train).tagged(), corpus.select(fold.test).tagged()
    seconds = []
    for (count,) in counts:
        start = time.perf_counter()
        tagger = TnT()
        tagger.train(train[:count])
        tagger.accuracy(test)
        seconds.append(time.perf_counter() - start)
    return sizes, seconds, step


def ours(path: Path, step: int, repeats: int) -> tuple[list[float], np.ndarray, float]:
    """The seconds for each repeat, the sizes, and the process's peak memory in MB."""
    corpus, seconds = read_corpus(path), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = measure_curve(corpus, "thede-harper", kernel=STEP, step=step, first_folds=1)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, result.planned, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--names", default=",".join(TARGETS))
    parser.add_argument("--levels", type=int, default=8)
    args = parser.parse_args()
    missed = False
    for name in args.names.split(","):
        path = args.corpora / f"{name}.tsv.gz"
        sizes, seconds, step = in_new_process(tnt, path, args.levels)
        (cold, warm), _, _ = in_new_process(ours, path, step, 2)
        (whole,), all_sizes, peak = in_new_process(ours, path, STEP, 1)
        peer, whole_peer = sum(seconds), np.interp(all_sizes, sizes, seconds).sum()
        print(f"{name}, {len(sizes)} levels: TnT {peer:.1f} s;", end=" ")
        print(f"cold {cold:.2f} s ({peer / cold:.0f}x), warm {warm:.2f} s ({peer / warm:.0f}x)")
        print(f"{name}, {len(all_sizes)} levels: TnT {whole_peer:.0f} s, interpolated;", end=" ")
        print(f"cold {whole:.1f} s ({whole_peer / whole:.0f}x), {peak:.0f} MB", flush=True)
        if name in TARGETS:
            met = whole_peer / whole >= TARGETS[name] and peak < MEMORY_MB
            print(
                f"{name}: {TARGETS[name]}x on a whole curve in under {MEMORY_MB} MB:",
                "met" if met else "MISSED",
            )
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
