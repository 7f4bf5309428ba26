"""Counts of a corpus's events that grow with the training set, one increment at a time."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from postacc_jax.errors import InputError
from postacc_jax.taggers.corpus import Corpus, Strings, offsets_of, spans
from postacc_jax.taggers.lattice import Indices, Transitions, Values
from postacc_jax.taggers.suffixes import Suffixes

MAX_TAGS = 2000
MAX_TRANSITIONS = 1 << 27


def ratio(count: np.ndarray | float, total: np.ndarray) -> np.ndarray:
    """A relative frequency. Where nothing was counted the total is taken as 1."""
    return count / np.where(total > 0, total, 1)


class Events:
    """Tuples of integers, numbered in sorted order. `ids` has the number of each occurrence."""

    def __init__(self, parts: tuple[Indices, ...], states: int) -> None:
        """Every part but the first is a state."""
        self._states = states
        ids, keys = pd.factorize(self._key(parts), sort=True)
        self.ids = ids.astype(np.int32)
        self._keys = pd.Index(keys)
        shape = (int(keys.max(initial=0)) // states ** (len(parts) - 1) + 1, *[states] * (len(parts) - 1))
        self.parts = np.unravel_index(keys, shape)

    def __len__(self) -> int:
        return len(self._keys)

    def _key(self, parts: tuple[Indices, ...]) -> Indices:
        key = parts[0].astype(np.int64)
        for part in parts[1:]:
            key = key * self._states + part
        return key

    def find(self, *parts: Indices) -> Indices:
        """The number of each tuple, or -1. Counts end with a spare zero, which -1 reads."""
        return self._keys.get_indexer(self._key(parts))

    @cached_property
    def _offsets(self) -> Indices:
        return offsets_of(np.bincount(self.parts[0]))

    def starting_with(self, first: Indices) -> tuple[Indices, Indices]:
        """The events that begin with each of `first` in turn, and how many there are of each."""
        starts = self._offsets.take(first, mode="clip")
        lengths = self._offsets.take(first + 1, mode="clip") - starts
        return spans(starts, lengths), lengths

    def count(self, ids: Indices, weights: Values | None = None) -> Float[np.ndarray, " event+1"]:
        return np.bincount(ids, weights, len(self) + 1).astype(np.float64, copy=False)


class Index:
    """Every event of a corpus, numbered once for all folds and levels.

    It holds numbers only. An event whose count is zero has no effect on a model, so nothing of a
    test set reaches a tagger through it.
    """

    def __init__(self, corpus: Corpus) -> None:
        if len(corpus.tagset) > MAX_TAGS:
            raise InputError(
                f"{corpus.name} has {len(corpus.tagset):,} tags, over the HMM taggers' limit of "
                f"{MAX_TAGS:,}; are the columns of word and tag swapped?"
            )
        self.corpus = corpus
        self.boundary = len(corpus.tagset)
        self.states = self.boundary + 1
        self._forms = pd.Index(corpus.forms, dtype=object)
        self._previous = self._shift(corpus.tags)
        last = corpus.offsets[1:] - 1
        # One trigram for each word, then one for the end of each sentence.
        self.trigrams = Events(
            (
                np.concatenate([self._shift(self._previous), self._previous[last]]),
                np.concatenate([self._previous, corpus.tags[last]]),
                np.concatenate([corpus.tags, np.full(len(last), self.boundary, np.int32)]),
            ),
            self.states,
        )
        self.word_pairs = Events((corpus.words, self._previous, corpus.tags), self.states)
        word, _, tag = self.word_pairs.parts
        self.word_tags = Events((word, tag), self.states)

    def _shift(self, tags: Indices) -> Indices:
        shifted = np.roll(tags, 1)
        shifted[self.corpus.offsets[:-1]] = self.boundary
        return shifted

    def find_words(self, forms: Strings) -> Indices:
        """The number of each form in the corpus. A form that it lacks gets a spare number with no tags."""
        found = self._forms.get_indexer(pd.Index(forms, dtype=object))
        return np.where(found < 0, len(self._forms), found)

    @cached_property
    def suffixes(self) -> Suffixes:
        return Suffixes(self.corpus.forms)

    @cached_property
    def suffix_pairs(self) -> Events:
        """(suffix, previous tag, tag) for each of `word_pairs`, at each depth of suffix in turn."""
        word, previous, tag = self.word_pairs.parts
        suffixes = self.suffixes.of_corpus[:, word]
        return Events(
            (suffixes.ravel(), *(np.tile(part, len(suffixes)) for part in (previous, tag))), self.states
        )

    @cached_property
    def suffix_tags(self) -> Events:
        suffix, _, tag = self.suffix_pairs.parts
        return Events((suffix, tag), self.states)


class Spellings:
    """The forms of a text to tag, looked up in an index once for all levels."""

    def __init__(self, index: Index, forms: Strings) -> None:
        self._index, self._forms = index, forms
        self.words = index.find_words(forms)

    @cached_property
    def lowered(self) -> Indices:
        return self._index.find_words(np.array([form.lower() for form in self._forms], dtype=object))

    @cached_property
    def suffixes(self) -> Int[np.ndarray, "depth form"]:
        return self._index.suffixes.find(self._forms)


class Counts:
    """How often each event of an index occurs in the sentences added so far."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.sentences: Indices = np.zeros(0, dtype=np.int64)
        self._held_out: Counts | None = None
        self.trigrams = np.zeros(len(index.trigrams) + 1)
        self.word_pairs = np.zeros(len(index.word_pairs) + 1)

    def grow_to(self, sentences: Indices) -> Self:
        """Count a list of sentences that begins with those already counted."""
        index, new = self.index, sentences[len(self.sentences) :]
        positions = index.corpus.positions(new)
        ends = len(index.corpus.words) + new
        self.trigrams += index.trigrams.count(index.trigrams.ids[np.concatenate([positions, ends])])
        self.word_pairs += index.word_pairs.count(index.word_pairs.ids[positions])
        self.sentences = sentences
        return self

    def held_out(self) -> "Counts":
        """The part of these counts that comes from every tenth sentence."""
        self._held_out = self._held_out or Counts(self.index)
        return self._held_out.grow_to(self.sentences[9::10])

    def word_tags(self) -> Float[np.ndarray, " event+1"]:
        return self.index.word_tags.count(self.index.word_tags.ids, self.word_pairs[:-1])

    def frequencies(self) -> Float[np.ndarray, " word+1"]:
        index = self.index
        return np.bincount(index.word_pairs.parts[0], self.word_pairs[:-1], len(index.corpus.forms) + 1)

    def pairs(self, first: int) -> Float[np.ndarray, "state state"]:
        """Trigrams summed to their first two tags (`first` is 0), or to their last two (1)."""
        states, parts = self.index.states, self.index.trigrams.parts
        keys = parts[first] * states + parts[first + 1]
        return np.bincount(keys, self.trigrams[:-1], states**2).reshape(states, states)

    def transitions(
        self,
        unseen: Float[np.ndarray, "state state"],
        seen: Callable[[Indices, Indices, Values, Values], Values],
    ) -> Transitions:
        """Rows in proportion to `seen(b, c, N(a, b, c), N(a, b))`, or to `unseen[b, c]` with no trigram."""
        states = self.index.states
        totals = self.pairs(0)
        closing = np.zeros((states, states), dtype=bool)
        closing[:-1, -1] = True
        shared = np.vstack([np.eye(1, states, states - 1), unseen])
        context = np.where(closing, 0, np.arange(1, states + 1))
        context, table = own_rows(Transitions(context, shared), totals > 0)
        present = np.flatnonzero(self.trigrams)
        a, b, c = (part[present] for part in self.index.trigrams.parts)
        table[context[a, b], c] = seen(b, c, self.trigrams[present], totals[a, b])
        table /= table.sum(axis=1, keepdims=True)
        return Transitions(context, table)


def own_rows(transitions: Transitions, contexts: np.ndarray) -> Transitions:
    """Give each of the marked contexts its own copy of its row."""
    context, table = transitions
    count = np.count_nonzero(contexts)
    if count * len(context) > MAX_TRANSITIONS:
        raise InputError(
            f"{count:,} pairs of {len(context) - 1:,} tags make over {MAX_TRANSITIONS:,} transitions, "
            "the HMM taggers' limit; use a coarser tag set"
        )
    moved = context.copy()
    moved[contexts] = len(table) + np.arange(count)
    return Transitions(moved, table[np.concatenate([np.arange(len(table)), context[contexts]])])
