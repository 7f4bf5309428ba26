"""Counting what a tagger got right on a fold, and averaging the folds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from postacc_jax.measure.learners import Learner
from postacc_jax.measure.splits import Fold
from postacc_jax.taggers import Corpus

DECIMALS = 4  # a result holds what its file will, so the two stop at the same level


class Score(NamedTuple):
    """Counts on one test fold. A word is unknown if the training set lacks that very spelling."""

    words: int
    right: int
    unknown: int
    unknown_right: int
    sentences: int
    sentences_right: int
    capped: int | None


class Scorer:
    """Trains and scores on one fold. With `coarse`, the same tags are also scored after the map."""

    def __init__(
        self, corpus: Corpus, fold: Fold, learners: Callable[[Fold], Learner], coarse: Corpus | None
    ) -> None:
        self._predict, self._test = learners(fold), corpus.select(fold.test)
        lengths = corpus.lengths[fold.train]
        first_seen = np.full(len(corpus.forms), len(fold.train))
        np.minimum.at(
            first_seen,
            corpus.words[corpus.positions(fold.train)],
            np.repeat(np.arange(len(lengths)), lengths),
        )
        self._first_seen = first_seen[corpus.words[corpus.positions(fold.test)]]
        self._coarse_of = None
        if coarse is not None:
            self._coarse_of = np.full(len(corpus.tagset) + 1, -1)
            self._coarse_of[corpus.tags] = coarse.tags

    def _count(self, right: Bool[np.ndarray, " word"], sentences: int, capped: int | None) -> Score:
        unknown = self._first_seen >= sentences
        whole = np.logical_and.reduceat(right, self._test.offsets[:-1])
        hits, new, new_hits, perfect = (
            int(np.count_nonzero(x)) for x in (right, unknown, right & unknown, whole)
        )
        return Score(len(right), hits, new, new_hits, len(whole), perfect, capped)

    def __call__(self, sentences: int) -> list[Score]:
        tags, capped = self._predict(sentences)
        scores = [self._count(tags == self._test.tags, sentences, capped)]
        if self._coarse_of is not None:
            scores.append(
                self._count(self._coarse_of[tags] == self._coarse_of[self._test.tags], sentences, capped)
            )
        return scores


def average(scores: list[Score]) -> dict[str, float]:
    """Percentages, as means over the folds that have any such words."""
    words, right, unknown, unknown_right, sentences, sentences_right, capped = np.array(scores, float).T

    def percent(part: np.ndarray, whole: np.ndarray) -> float:
        return 100 * np.mean(part[whole > 0] / whole[whole > 0]) if whole.any() else np.nan

    columns = {
        "accuracy": percent(right, words),
        "fold_sd": 100 * np.std(right / words, ddof=1) if len(scores) > 1 else np.nan,
        "sentence_accuracy": percent(sentences_right, sentences),
        "known_accuracy": percent(right - unknown_right, words - unknown),
        "unknown_accuracy": percent(unknown_right, unknown),
        "unknown_share": percent(unknown, words),
        "cap_error": percent(capped, words),
    }
    return {name: round(float(value), DECIMALS) for name, value in columns.items()}
