"""The rows of a curve, one level at a time."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from postacc_jax.measure.journal import Journal
from postacc_jax.measure.learners import learners, name_of
from postacc_jax.measure.scoring import Score, Scorer, average
from postacc_jax.measure.splits import Fold
from postacc_jax.taggers import Corpus

TAGSETS = ("fine", "fine_as_coarse", "coarse")


class Experiment(NamedTuple):
    """All that a measurement will train and test."""

    corpora: list[Corpus]  # one, or a fine and a coarse tagging of one text, for the curves of `TAGSETS`
    tagger: Any
    folds: list[Fold]
    split: str
    sizes: Int[np.ndarray, " level"]
    sentences: Int[np.ndarray, "level fold"]


def measure_levels(
    experiment: Experiment, journal: Journal, tick: Callable[[], object]
) -> Iterator[list[dict[str, Any]]]:
    """For each level, a row for each curve. `tick` is called after each fold."""
    corpora, tagger, folds, _, sizes, sentences = experiment
    coarse = corpora[1] if len(corpora) > 1 else None
    makers = [learners(tagger, each) for each in corpora]

    @cache
    def scorer(tagset: int, fold: int) -> Scorer:
        return Scorer(corpora[tagset], folds[fold], makers[tagset], None if tagset else coarse)

    def run(tagset: int, fold: int, count: int) -> list[Score]:
        return journal.get((tagset, fold, count), lambda: scorer(tagset, fold)(count))

    names = {"corpus": corpora[0].name, "tagger": name_of(tagger)}
    curves = [names] if coarse is None else [names | {"tagset": tagset} for tagset in TAGSETS]
    for size, counts in zip(sizes.tolist(), sentences.tolist(), strict=True):
        by_fold = []
        for fold, count in enumerate(counts):
            by_fold.append([score for tagset in range(len(corpora)) for score in run(tagset, fold, count)])
            tick()
        yield [
            curve | {"size": size} | average(list(scores))
            for curve, scores in zip(curves, zip(*by_fold, strict=True), strict=True)
        ]
