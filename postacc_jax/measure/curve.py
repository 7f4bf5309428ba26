"""Measuring a curve: the arguments, the early stop, and the files."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from postacc_jax.errors import InputError
from postacc_jax.files import alone, beside, check_output, followed, inert, user_path, whole_text, writing
from postacc_jax.measure.journal import Journal
from postacc_jax.measure.learners import describe, find_tagger
from postacc_jax.measure.levels import Experiment, measure_levels
from postacc_jax.measure.result import Measurement, curves_of
from postacc_jax.measure.splits import make_folds, plan_levels
from postacc_jax.taggers import Corpus, Sentence, Source, read_corpus, read_tag_map
from postacc_jax.traces import Limit


def _load(corpus: Any) -> Corpus:
    if isinstance(corpus, Corpus):
        return corpus
    if not isinstance(corpus, os.PathLike | Iterable):
        raise InputError(f"a corpus is a path, a Corpus or lists of (word, tag), not {corpus!r:.40}")
    items: list[Any] = [corpus] if isinstance(corpus, str | os.PathLike) else list(corpus)
    return (
        read_corpus(items)
        if items and isinstance(items[0], str | os.PathLike)
        else Corpus.from_sentences(items)
    )


def _write(table: pd.DataFrame, path: Path) -> None:
    with whole_text(path) as file:
        table.assign(corpus=inert(table["corpus"]), tagger=inert(table["tagger"])).to_csv(file, index=False)


def _whole(name: str, value: Any) -> int:
    if not (isinstance(value, Real) and float(value).is_integer()):
        raise InputError(f"{name} must be a whole number, not {value!r:.40}")
    return int(value)  # type: ignore[call-overload]


def _check_positive(**numbers: float | None) -> None:
    for name, value in numbers.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
            raise InputError(f"{name} must be a number above 0, not {value!r:.40}")


def _measure(
    experiment: Experiment,
    journal: Journal,
    limit: Limit,
    unit_cost: float | None,
    early: bool,
    progress: bool,
) -> Measurement:
    """Level by level, to the end or, if `early`, until every curve has met the limit."""
    rows: list[dict[str, Any]] = []

    def so_far() -> Measurement:
        table, corpus = pd.DataFrame(rows), experiment.corpora[0]
        return Measurement(
            curves=curves_of(table),
            rows=table,
            limit=limit,
            corpus_size=len(corpus.words),
            planned=experiment.sizes,
            split=experiment.split,
            folds=len(experiment.folds),
            resumed=journal.resumed,
            unit_cost=unit_cost,
            notes=corpus.notes,
        )

    with tqdm(
        total=experiment.sentences.size, unit="run", leave=False, disable=None if progress else True
    ) as bar:
        for level in measure_levels(experiment, journal, bar.update):
            rows += level
            bar.set_description(f"{level[0]['accuracy']:.2f}% at {level[0]['size']:,} words", refresh=False)
            if early and (result := so_far()).stopped:
                return result
    return so_far()


def _file_digest(path: Path) -> str | None:
    if not path.exists():
        return None
    with writing(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def _journal_of(
    out: Path, settings: list[object], tagger: Any, force: bool, resume: bool
) -> Iterator[Journal]:
    """Locks the output, and keeps its journal unless the block ends well."""
    check_output(out, force=True)  # whether it may be replaced is known only from the journal
    target = followed(out)
    path = beside(target, ".partial")
    if not path.exists() and beside(out, ".partial").is_file():
        path = beside(out, ".partial")  # version 0.1.0 kept it beside a link
    with alone(out):
        journal, old_output = Journal(path, settings, tagger), _file_digest(target)
        if force:
            journal.facts["replaces"] = old_output
        else:
            journal.load(same_tagger=resume)
            check_output(out, journal.facts.get("replaces") == old_output)
        try:
            yield journal
        except BaseException:
            journal.note_interruption()
            raise
        journal.discard()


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
    unit_cost: float | None = None,
    out: Source | None = None,
    force: bool = False,
    resume: bool = False,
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
        min_gain: measuring ends once the forecast finds that a doubling brings every curve fewer points.
        threshold: measuring ends by the paper's rule instead, once every curve has reached its CLevel.
        unit_cost: the price of a word. The outlook charges it for the words beyond the corpus.
        out: a CSV file. Finished runs are kept beside it until the end, and the same call resumes from them.
        force: start afresh, and replace `out`.
        resume: go on from finished runs even though the tagger's code or files have changed since.
    """
    kernel, step = _whole("kernel", kernel), _whole("step", step)
    folds, seed = _whole("folds", folds), _whole("seed", seed)
    max_size = None if max_size is None else _whole("max_size", max_size)
    first_folds = None if first_folds is None else _whole("first_folds", first_folds)
    _check_positive(threshold=threshold, min_gain=min_gain, unit_cost=unit_cost)
    limit = Limit.checked(threshold, min_gain)
    if force and resume:
        raise InputError("--force starts afresh and --resume goes on: give one of them")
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
    sizes, sentences = plan_levels(chosen, kernel, step, max_size)
    experiment = Experiment(
        corpora=corpora, tagger=tagger, folds=chosen, split=split, sizes=sizes, sentences=sentences
    )
    early = threshold is not None or min_gain is not None
    if out is None:
        return _measure(experiment, Journal(), limit, unit_cost, early, progress)
    path = user_path(out)
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"{path} is an input, and cannot be the output too")
    settings = [describe(tagger), folds, split, seed, *(each.digest() for each in corpora)]
    with _journal_of(path, settings, tagger, force, resume) as journal:
        result = _measure(experiment, journal, limit, unit_cost, early, progress)
        _write(result.to_frame(), path)
    return result
