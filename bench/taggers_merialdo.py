"""Merialdo's experiment: Baum-Welch from models trained on 0, 100, 2,000, 5,000 and all tagged sentences.

    python -m bench.taggers_merialdo CORPUS [--constraints]

As in the paper, a dictionary of the whole corpus lists each word's tags, the untagged text is all
the training text, and words are tagged by their posterior. The first of 10 blocks is held out.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from postacc_jax.measure.splits import make_folds
from postacc_jax.taggers import Merialdo, baum_welch, read_corpus

STARTS = (0, 100, 2000, 5000, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--constraints", action="store_true", help="also run the tw- and t-constraints")
    args = parser.parse_args()
    corpus = read_corpus(args.corpus)
    dictionary = defaultdict(set)
    for word, tag in zip(corpus.forms[corpus.words], corpus.tagset[corpus.tags], strict=True):
        dictionary[word].add(tag)
    fold = make_folds(corpus, 10, "blocks")[0][0]
    untagged, held_out = corpus.select(fold.train), corpus.select(fold.test)
    tagger = Merialdo("posterior", candidates=len(corpus.tagset), floor=0)
    print("sentences constraint", *(f"{iteration:5}" for iteration in range(args.iterations + 1)), "class")
    for start in STARTS:
        tagged = corpus.select(fold.train[:start])
        for constraint in (None, "tw", "t") if args.constraints and start != 0 else (None,):
            run = baum_welch(
                tagged,
                untagged,
                held_out,
                dictionary=dictionary,
                iterations=args.iterations,
                constraint=constraint,
                tagger=tagger,
            )
            scores = (f"{accuracy:5.2f}" for accuracy in run.accuracy)
            print(f"{len(tagged):9} {constraint or 'none':>10}", *scores, run.pattern, flush=True)


if __name__ == "__main__":
    main()
