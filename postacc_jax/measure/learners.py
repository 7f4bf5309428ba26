"""One fold's tagger at one level after another: built in and growing, or the user's and retrained."""

import copy
import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from postacc_jax.errors import InputError
from postacc_jax.files import user_object
from postacc_jax.measure.splits import Fold
from postacc_jax.taggers import (
    Corpus,
    Counts,
    CrfSuite,
    HmmTagger,
    Index,
    Merialdo,
    ShellTagger,
    Spellings,
    ThedeHarper,
    decode,
)

TAGGERS: dict[str, type] = {kind.name: kind for kind in (ThedeHarper, Merialdo, CrfSuite)}


class Prediction(NamedTuple):
    tags: Int[np.ndarray, " word"]  # -1 for a tag that the corpus lacks
    capped: int | None  # words whose right tag the cap on candidates removed


Learner = Callable[[int], Prediction]  # from a number of training sentences, which only grows


def find_tagger(tagger: Any) -> Any:
    """A tagger, given itself, its built-in name or `module:name`."""
    if isinstance(tagger, str) and ":" in tagger:
        tagger = user_object(tagger, "tagger")
    elif isinstance(tagger, str):
        if tagger not in TAGGERS:
            raise InputError(
                f"unknown tagger {tagger!r}: choose from {', '.join(TAGGERS)}, or give module:name"
            )
        tagger = TAGGERS[tagger]
    return tagger() if any(tagger is kind for kind in TAGGERS.values()) else tagger


def is_built_in(tagger: Any) -> bool:
    """Whether `describe` says all there is to it."""
    return type(tagger) in TAGGERS.values()


def name_of(tagger: Any) -> str:
    if isinstance(tagger, HmmTagger) and tagger.decoder != "viterbi":
        return f"{tagger.name}-{tagger.decoder}"
    name = getattr(tagger, "name", None)
    return name if isinstance(name, str) else getattr(tagger, "__name__", type(tagger).__name__)


def describe(tagger: Any) -> str:
    """The tagger's class and plain settings, alike in every process. Journals hold a hash of this very text."""
    plain = str | int | float | tuple | list | dict
    settings = {
        key: value for key, value in getattr(tagger, "__dict__", {}).items() if isinstance(value, plain)
    }
    return re.sub(r" at 0x[0-9a-fA-F]+", "", f"{tagger!r} {settings}")


def _make(factory: Callable[[], Any]) -> Any:
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise InputError(f"{name_of(factory)} must make a tagger without arguments: {error}") from None
    except ValueError:  # a compiled class may have no signature
        pass
    return factory()


def _fresh(tagger: Any) -> Any:
    """An untrained tagger, so that nothing is carried from one fold or level to another."""
    if type(tagger) in (ShellTagger, CrfSuite):
        return replace(tagger)
    if isinstance(tagger, type) or (callable(tagger) and not hasattr(tagger, "train")):
        fresh = _make(tagger)
    else:
        try:
            fresh = copy.deepcopy(tagger)
        except TypeError as error:
            raise InputError(
                f"cannot copy {name_of(tagger)} ({error}); pass a function that makes one"
            ) from None
    if not (hasattr(fresh, "train") and (hasattr(fresh, "tag") or hasattr(fresh, "tag_sentences"))):
        raise InputError(f"{name_of(tagger)} needs the methods train(sentences) and tag(words)")
    return fresh


def _growing(tagger: HmmTagger, index: Index, fold: Fold, test: Corpus) -> Learner:
    counts, spellings = Counts(index), Spellings(index, test.forms)
    gold, repeats = np.unique(test.words.astype(np.int64) * index.states + test.tags, return_counts=True)

    def predict(sentences: int) -> Prediction:
        model, possible = tagger.fit(counts.grow_to(fold.train[:sentences]))(spellings)
        candidates = model.lexicon.forms * index.states + model.lexicon.tags  # in order
        missing = candidates.take(np.searchsorted(candidates, gold), mode="clip") != gold
        capped = repeats[missing][possible(*np.divmod(gold[missing], index.states))].sum()
        return Prediction(decode(model, test, tagger.decoder), int(capped))

    return predict


def _retrained(tagger: Any, corpus: Corpus, fold: Fold, test: Corpus) -> Learner:
    def predict(sentences: int) -> Prediction:
        own = _fresh(tagger)
        try:
            own.train(corpus.select(fold.train[:sentences]).tagged())
            words = test.untagged()
            rows = list(own.tag_sentences(words) if hasattr(own, "tag_sentences") else map(own.tag, words))
        finally:
            if isinstance(own, ShellTagger):
                own.close()
        rows = [[] if row is None else list(row) for row in rows]
        if [len(row) for row in rows] != test.lengths.tolist():
            raise InputError(f"{name_of(tagger)} must return one tag for each word of each sentence")
        tags = [item[-1] if isinstance(item, tuple | list) else item for row in rows for item in row]
        found = pd.Index(test.tagset, dtype=object).get_indexer(pd.Index(tags, dtype=object))
        if found.max() < 0:
            raise InputError(f"{name_of(tagger)} returned no tag of {corpus.name}; its first was {tags[0]!r}")
        return Prediction(found, None)

    return predict


def learners(tagger: Any, corpus: Corpus) -> Callable[[Fold], Learner]:
    """Makes each fold's learner. The folds of a built-in tagger share one index of the corpus."""
    index = cache(lambda: Index(corpus))

    def for_fold(fold: Fold) -> Learner:
        test = corpus.select(fold.test)
        if isinstance(tagger, HmmTagger):
            return _growing(tagger, index(), fold, test)
        return _retrained(tagger, corpus, fold, test)

    return for_fold
