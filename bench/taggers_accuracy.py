"""Accuracy of the built-in taggers beside NLTK's TnT, and what the cap on candidates costs.

    python -m bench.taggers_accuracy CORPORA

CORPORA holds brown, brown_univ, pl196x and ud_ewt as .tsv.gz files. The test set is the first of
10 contiguous blocks. Exit status 1 means that a target was missed.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from nltk.tag.tnt import TnT

from postacc_jax.measure.learners import learners
from postacc_jax.measure.splits import make_folds
from postacc_jax.taggers import Corpus, Merialdo, ThedeHarper, read_corpus

NAMES = ("brown", "brown_univ", "pl196x", "ud_ewt")
SMALL, ALLOWANCE = 50_000, 0.2
CAPS = {f"thede-harper, {count} candidates": ThedeHarper(candidates=count) for count in (2, 4, 16)}
TAGGERS = {
    "NLTK TnT": TnT,
    "thede-harper": ThedeHarper(),
    "thede-harper, posterior": ThedeHarper("posterior"),
    **CAPS,
    "thede-harper, 64 candidates, no floor": ThedeHarper(candidates=64, floor=0),
    "merialdo": Merialdo(),
    "merialdo, posterior": Merialdo("posterior"),
    "merialdo, 32 candidates, no floor": Merialdo(candidates=32, floor=0),
}


def accuracies(corpus: Corpus, tagger: object, split: str) -> list[float]:
    """At 50,000 words and at full size."""
    fold = make_folds(corpus, 10, split)[0][0]
    predict, gold = learners(tagger, corpus)(fold), corpus.select(fold.test).tags
    counts = int(np.searchsorted(fold.sizes, SMALL)) + 1, len(fold.train)
    return [100 * np.mean(predict(count).tags == gold) for count in counts]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--split", default="blocks", choices=("blocks", "sentences"))
    args = parser.parse_args()
    columns = {}
    for name in NAMES:
        corpus = read_corpus(args.corpora / f"{name}.tsv.gz")
        scores = np.array([accuracies(corpus, tagger, args.split) for tagger in TAGGERS.values()])
        columns[name, "50,000"], columns[name, "full"] = scores.T
    table = pd.DataFrame(columns, index=list(TAGGERS))
    print(table.round(2).to_string())
    lead = table.loc["thede-harper"] - table.loc["NLTK TnT"]
    met = (lead[:, "full"] >= 0).all() and (lead[:, "50,000"] >= -ALLOWANCE).all()
    print(
        f"At least TnT at full size, and within {ALLOWANCE} of it at {SMALL:,}:", "met" if met else "MISSED"
    )
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
