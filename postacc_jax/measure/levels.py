"""The rows of a curve, one level at a time."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from jaxtyping import Int

from postacc_jax.measure.journal import Journal
from postacc_jax.measure.learners import learners, name_of
from postacc_jax.measure.scoring import Score, Scorer, average
from postacc_jax.measure.splits import Fold
from postacc_jax.taggers import Corpus

TAGSETS = ("fine", "fine_as_coarse", "coarse")


def measure_levels(
    corpus: Corpus,
    tagger: Any,
    tag_map: Mapping[str, str] | None,
    folds: list[Fold],
    sizes: Int[np.ndarray, " level"],
    sentences: Int[np.ndarray, "level fold"],
    journal: Journal,
    tick: Callable[[], object],
) -> Iterator[list[dict[str, Any]]]:
    """For each level, a row for each curve: one, or the three of `TAGSETS`. `tick` follows each fold."""
    coarse = None if tag_map is None else corpus.map_tags(tag_map)
    corpora = [corpus] if coarse is None else [corpus, coarse]
    makers = [learners(tagger, each) for each in corpora]

    @cache
    def scorer(tagset: int, fold: int) -> Scorer:
        return Scorer(corpora[tagset], folds[fold], makers[tagset], None if tagset else coarse)

    def run(tagset: int, fold: int, count: int) -> list[Score]:
        return journal.get((tagset, fold, count), lambda: scorer(tagset, fold)(count))

    names = {"corpus": corpus.name, "tagger": name_of(tagger)}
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
