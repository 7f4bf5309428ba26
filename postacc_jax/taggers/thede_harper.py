"""Thede and Harper's tagger: trigram context, and words and suffixes that depend on two tags."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.taggers.corpus import Strings
from postacc_jax.taggers.counts import Counts, Index, ratio
from postacc_jax.taggers.hmm_tagger import Estimate, HmmTagger
from postacc_jax.taggers.lattice import Indices, Model, Transitions, Values

RARE = 10  # unknown words are taken to behave like the words seen at most this often


def confidence(count: np.ndarray) -> np.ndarray:
    """(log(N + 1) + 1) / (log(N + 1) + 2): the weight of an estimate that rests on N occurrences."""
    return 1 - 1 / (np.log1p(count) + 2)


def _blend(count: Values, total: Values, lower: Values) -> Values:
    """A relative frequency, smoothed with an estimate of lower order."""
    weight = confidence(count)
    return weight * ratio(count, total) + (1 - weight) * lower


def _contextual(counts: Counts) -> Transitions:
    """P(c | a, b) in proportion to k3 N3/C2 + (1 - k3) (k2 N2/C1 + (1 - k2) N1/C0)."""
    bigrams = counts.pairs(1)
    lower = _blend(bigrams, bigrams.sum(axis=1, keepdims=True), bigrams.sum(axis=0) / bigrams.sum())
    return counts.transitions(lower / 2, lambda b, c, count, total: _blend(count, total, lower[b, c]))


class _Guesser:
    """The suffix model, for the distinct suffixes of some unknown words.

    The emission of suffix s at depth d is f(N_d) c_d / N_d + (1 - f(N_d)) times that at depth
    d - 1, where c_d is P(s_d | previous tag, tag), smoothed as a word's is. Dividing by the suffix's
    count N_d keeps short, common suffixes from swamping the long ones.
    """

    def __init__(self, counts: Counts, frequency: Values, suffixes: Int[np.ndarray, "depth form"]) -> None:
        self.index = index = counts.index
        rare = frequency <= max(RARE, frequency[frequency > 0].min())
        weights = counts.word_pairs[:-1] * rare[index.word_pairs.parts[0]]
        self.pair_counts = index.suffix_pairs.count(index.suffix_pairs.ids, np.tile(weights, len(suffixes)))
        self.tag_counts = index.suffix_tags.count(index.suffix_tags.ids, self.pair_counts[:-1])
        totals = np.bincount(index.suffix_tags.parts[0], self.tag_counts[:-1], len(index.suffixes) + 1)

        longest = suffixes[np.count_nonzero(totals[suffixes], axis=0) - 1, np.arange(suffixes.shape[1])]
        _, firsts, self.row_of = np.unique(longest, return_index=True, return_inverse=True)
        self.suffixes = suffixes[:, firsts]
        seen = totals[self.suffixes]
        own = np.where(seen > 0, confidence(seen), 0)
        own[0] = 1
        own[:-1] *= np.cumprod(1 - own[:0:-1], axis=0)[::-1]  # the recursion, unrolled
        self.weights = ratio(own, seen)
        self.tags = np.flatnonzero(np.bincount(index.word_pairs.parts[2], weights))

    def tag_probabilities(self) -> Float[np.ndarray, "row tag"]:
        """P(tag | suffix) over `self.tags`, whatever the previous tag."""
        column = np.zeros(self.index.states, dtype=np.int64)
        column[self.tags] = np.arange(len(self.tags))
        table = np.zeros((self.suffixes.shape[1], len(self.tags)))
        for suffixes, weights in zip(self.suffixes, self.weights, strict=True):
            distinct, row = np.unique(suffixes, return_inverse=True)
            events, lengths = self.index.suffix_tags.starting_with(distinct)
            counts = np.zeros((len(distinct), len(self.tags)))
            cells = (
                np.repeat(np.arange(len(distinct)), lengths),
                column[self.index.suffix_tags.parts[1][events]],
            )
            np.add.at(counts, cells, self.tag_counts[events])
            table += counts[row] * weights[:, None]
        return table

    def correction(
        self, rows: Indices, previous: Indices, tags: Indices, pairs: Values, singles: Values
    ) -> Values:
        """What the previous tag adds to half the first-order emission, which an unseen pair gets."""
        total, live = np.zeros(len(rows)), np.arange(len(rows))
        for suffixes, weights in zip(self.suffixes, self.weights, strict=True):
            events = self.index.suffix_pairs.find(suffixes[rows[live]], previous[live], tags[live])
            seen = self.pair_counts[events] > 0  # a longer suffix is seen only where the shorter one was
            live, events = live[seen], events[seen]
            lower = self.tag_counts[self.index.suffix_tags.ids[events]] / singles[live]
            total[live] += weights[rows[live]] * (
                _blend(self.pair_counts[events], pairs[live], lower) - lower / 2
            )
        return total


class _Estimator:
    def __init__(self, tagger: HmmTagger, index: Index) -> None:
        self.tagger, self.counts = tagger, Counts(index)

    def add(self, sentences: Indices) -> None:
        self.counts.add(sentences)

    def prepare(self, forms: Strings) -> Callable[[], Estimate]:
        index = self.counts.index
        lowered = index.find_words(np.array([form.lower() for form in forms], dtype=object))
        return partial(self._estimate, index.find_words(forms), lowered, index.suffixes.find(forms))

    def _estimate(
        self, words: Indices, lowered: Indices, suffixes: Int[np.ndarray, "depth form"]
    ) -> Estimate:
        counts, index = self.counts, self.counts.index
        word_tags, frequency, pairs = counts.word_tags(), counts.frequencies(), counts.pairs(1)
        singles = pairs.sum(axis=0)
        words = np.where(frequency[words] > 0, words, lowered)
        unknown = frequency[words] == 0
        guesser = _Guesser(counts, frequency, suffixes[:, unknown])
        guess_of = np.full(len(words), -1)
        guess_of[unknown] = guesser.row_of
        guesses = self.tagger.guesses(guesser.tag_probabilities(), guesser.tags, 1 / singles[guesser.tags])
        first_order = ratio(word_tags[:-1], singles[index.word_tags.parts[1]])
        lexicon = self.tagger.lexicon(index, words, word_tags, first_order, guesses, guess_of)
        word_of, row_of = (array[lexicon.forms] for array in (words, guess_of))

        def second_order(entries: Indices, previous: Indices) -> Values:
            tags, rows, lower = lexicon.tags[entries], row_of[entries], lexicon.emission[entries]
            totals = pairs.ravel()[previous * index.states + tags]
            emission = lower / 2
            at = np.flatnonzero((rows < 0) & (totals > 0))
            events = index.word_pairs.find(word_of[entries[at]], previous[at], tags[at])
            emission[at] = _blend(counts.word_pairs[events], totals[at], lower[at])
            at = np.flatnonzero((rows >= 0) & (totals > 0))
            emission[at] += guesser.correction(
                rows[at], previous[at], tags[at], totals[at], singles[tags[at]]
            )
            return emission

        def possible(forms: Indices, tags: Indices) -> Bool[np.ndarray, " n"]:
            listed = word_tags[index.word_tags.find(words[forms], tags)] > 0
            return np.where(unknown[forms], np.isin(tags, guesser.tags), listed)

        return Estimate(Model(_contextual(counts), lexicon, second_order), possible)


class ThedeHarper(HmmTagger):
    """A full second-order HMM. An unknown word is read in small letters, or else by its shape and suffix."""

    name = "thede-harper"

    def estimator(self, index: Index) -> _Estimator:
        return _Estimator(self, index)
