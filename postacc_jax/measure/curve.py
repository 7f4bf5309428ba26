"""Measuring a curve: the plan, the early stop, and the files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from postacc_jax.errors import InputError
from postacc_jax.files import alone, beside, check_output, inert, user_path, whole_text
from postacc_jax.measure.journal import Journal
from postacc_jax.measure.learners import describe, find_tagger
from postacc_jax.measure.levels import Plan, measure_levels
from postacc_jax.measure.result import Measurement
from postacc_jax.measure.splits import make_folds, plan_levels
from postacc_jax.taggers import Corpus, Sentence, Source, read_corpus, read_tag_map
from postacc_jax.traces import Limit


def _load(corpus: Any) -> Corpus:
    if isinstance(corpus, Corpus):
        return corpus
    items: list[Any] = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    return (
        read_corpus(items)
        if items and isinstance(items[0], str | os.PathLike)
        else Corpus.from_sentences(items)
    )


def _write(table: pd.DataFrame, path: Path) -> None:
    with whole_text(path) as file:
        table.assign(corpus=inert(table["corpus"]), tagger=inert(table["tagger"])).to_csv(file, index=False)


def _measure(plan: Plan, journal: Journal, limit: Limit, early: bool, progress: bool) -> Measurement:
    """Level by level, to the end or, if `early`, until every curve has reached its CLevel."""
    rows: list[dict[str, Any]] = []

    def so_far() -> Measurement:
        words, folds = len(plan.corpora[0].words), len(plan.folds)
        return Measurement(pd.DataFrame(rows), limit, words, plan.sizes, plan.split, folds, journal.resumed)

    with tqdm(total=plan.sentences.size, unit="run", leave=False, disable=None if progress else True) as bar:
        for level in measure_levels(plan, journal, bar.update):
            rows += level
            bar.set_description(f"{level[0]['accuracy']:.2f}% at {level[0]['size']:,} words", refresh=False)
            if early and (result := so_far()).stopped:
                return result
    return so_far()


def measure_curve(
    corpus: Source | Iterable[Source] | Corpus | Iterable[Sentence],
    tagger: Any = "thede-harper",
    *,
    kernel: int = 5000,
    step: int = 5000,
    max_size: int | None = None,
    folds: int = 10,
    first_folds: int | None = None,
    split: str = "auto",
    seed: int = 0,
    tag_map: Source | Mapping[str, str] | None = None,
    threshold: float | None = None,
    min_gain: float | None = None,
    out: Source | None = None,
    force: bool = False,
    progress: bool = False,
) -> Measurement:
    """Trains and tests a tagger on nested training sets, in each fold.

    Args:
        corpus: files or folders, a `Corpus`, or lists of (word, tag).
        tagger: "thede-harper", "merialdo" or "crfsuite"; or an untrained object with `train(sentences)` and
            `tag(words)`, or a class or function that makes one, also as "module:name".
        kernel, step, max_size: the first size, the distance between sizes and the last, in words.
        first_folds: measure only this many of the folds.
        split: "documents", "blocks" or "sentences". "auto" takes documents if they fill the folds evenly.
        tag_map: from the corpus's tags to coarser ones. It adds the curves "coarse" and "fine_as_coarse".
        threshold, min_gain: with either, measuring ends once every curve has reached its CLevel.
        out: a CSV file. Finished runs are kept beside it until the end, and the same call resumes from them.
    """
    limit = Limit.checked(threshold, min_gain)
    tagger = find_tagger(tagger)
    corpus = _load(corpus)
    inputs = list(corpus.files)
    if tag_map is not None and not isinstance(tag_map, Mapping):
        inputs.append(user_path(tag_map))
        tag_map = read_tag_map(tag_map)
    corpora = [corpus] if tag_map is None else [corpus, corpus.map_tags(tag_map)]
    chosen, split = make_folds(corpus, folds, split, seed)
    if first_folds is not None and not 1 <= first_folds <= folds:
        raise InputError(f"can measure 1 to {folds} of the {folds} folds, not {first_folds}")
    chosen = chosen[:first_folds]
    plan = Plan(corpora, tagger, chosen, split, *plan_levels(chosen, kernel, step, max_size))
    early = threshold is not None or min_gain is not None
    if out is None:
        return _measure(plan, Journal(None, [], force), limit, early, progress)
    path = user_path(out)
    if path.resolve() in [each.resolve() for each in inputs]:
        raise InputError(f"{path} is an input, and cannot be the output too")
    check_output(path, force)
    with alone(path):
        settings = [describe(tagger), int(folds), split, int(seed), *(each.digest() for each in corpora)]
        journal = Journal(beside(path, ".partial"), settings, force)
        result = _measure(plan, journal, limit, early, progress)
        _write(result.to_frame(), path)
        journal.discard()
    return result
