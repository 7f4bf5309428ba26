"""Thede and Harper's tagger: trigram context, and words and suffixes that depend on two tags."""

import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.taggers.counts import Counts, Spellings, ratio
from postacc_jax.taggers.hmm_tagger import Estimate, Fitted, HmmTagger
from postacc_jax.taggers.lattice import Indices, Model, Values

RARE = 10  # unknown words are taken to behave like the words seen at most this often


def confidence(count: np.ndarray) -> np.ndarray:
    """(log(N + 1) + 1) / (log(N + 1) + 2): the weight of an estimate that rests on N occurrences."""
    return 1 - 1 / (np.log1p(count) + 2)


def _blend(count: Values, total: Values, lower: Values) -> Values:
    """A relative frequency, smoothed with an estimate of lower order."""
    weight = confidence(count)
    return weight * ratio(count, total) + (1 - weight) * lower


class _RareWords:
    """How often each suffix of the rare words came with a pair of tags, with a tag, and at all."""

    def __init__(self, counts: Counts, frequency: Values) -> None:
        self.index = index = counts.index
        rare = frequency <= max(RARE, frequency[frequency > 0].min())
        weights = counts.word_pairs[:-1] * rare[index.word_pairs.parts[0]]
        at_each_depth = np.tile(weights, len(index.suffixes.of_corpus))
        self.pairs = index.suffix_pairs.count(index.suffix_pairs.ids, at_each_depth)
        self.singles = index.suffix_tags.count(index.suffix_tags.ids, self.pairs[:-1])
        self.totals = np.bincount(index.suffix_tags.parts[0], self.singles[:-1], len(index.suffixes) + 1)
        self.tags = np.flatnonzero(np.bincount(index.word_pairs.parts[2], weights))


class _Guesser:
    """The suffix model, with a row for each distinct longest suffix of some unknown words.

    The emission of suffix s at depth d is f(N_d) c_d / N_d + (1 - f(N_d)) times that at depth
    d - 1, where c_d is P(s_d | previous tag, tag), smoothed as a word's is. Dividing by the suffix's
    count N_d keeps short, common suffixes from swamping the long ones.
    """

    def __init__(self, rare: _RareWords, suffixes: Int[np.ndarray, "depth form"]) -> None:
        self.rare, self.index = rare, rare.index
        longest = suffixes[np.count_nonzero(rare.totals[suffixes], axis=0) - 1, np.arange(suffixes.shape[1])]
        _, firsts, self.row_of = np.unique(longest, return_index=True, return_inverse=True)
        self.suffixes = suffixes[:, firsts]
        seen = rare.totals[self.suffixes]
        own = np.where(seen > 0, confidence(seen), 0)
        own[0] = 1
        own[:-1] *= np.cumprod(1 - own[:0:-1], axis=0)[::-1]  # the recursion, unrolled
        self.weights = ratio(own, seen)

    def tag_probabilities(self) -> Float[np.ndarray, "row tag"]:
        """P(tag | suffix) over the rare words' tags, whatever the previous tag."""
        column = np.zeros(self.index.states, dtype=np.int64)
        column[self.rare.tags] = np.arange(len(self.rare.tags))
        table = np.zeros((self.suffixes.shape[1], len(self.rare.tags)))
        for suffixes, weights in zip(self.suffixes, self.weights, strict=True):
            distinct, row = np.unique(suffixes, return_inverse=True)
            events, lengths = self.index.suffix_tags.starting_with(distinct)
            counts = np.zeros((len(distinct), len(self.rare.tags)))
            cells = (
                np.repeat(np.arange(len(distinct)), lengths),
                column[self.index.suffix_tags.parts[1][events]],
            )
            np.add.at(counts, cells, self.rare.singles[events])
            table += counts[row] * weights[:, None]
        return table

    def correction(
        self, rows: Indices, previous: Indices, tags: Indices, pairs: Values, singles: Values
    ) -> Values:
        """What the previous tag adds to half the first-order emission, which an unseen pair gets."""
        total, live = np.zeros(len(rows)), np.arange(len(rows))
        for suffixes, weights in zip(self.suffixes, self.weights, strict=True):
            events = self.index.suffix_pairs.find(suffixes[rows[live]], previous[live], tags[live])
            seen = self.rare.pairs[events] > 0  # a longer suffix is seen only where the shorter one was
            live, events = live[seen], events[seen]
            lower = self.rare.singles[self.index.suffix_tags.ids[events]] / singles[live]
            total[live] += weights[rows[live]] * (
                _blend(self.rare.pairs[events], pairs[live], lower) - lower / 2
            )
        return total


class _Fitted:
    def __init__(self, tagger: HmmTagger, counts: Counts) -> None:
        self.tagger, self.counts = tagger, counts
        self.word_tags, self.frequency, self.pairs = counts.word_tags(), counts.frequencies(), counts.pairs(1)
        self.singles = self.pairs.sum(axis=0)
        self.first_order = ratio(self.word_tags[:-1], self.singles[counts.index.word_tags.parts[1]])
        self.rare = _RareWords(counts, self.frequency)
        # P(c | a, b) is in proportion to k3 N3/C2 + (1 - k3) (k2 N2/C1 + (1 - k2) N1/C0).
        lower = _blend(self.pairs, self.pairs.sum(axis=1, keepdims=True), self.singles / self.singles.sum())
        self.transitions = counts.transitions(lower / 2, lambda b, c, n3, c2: _blend(n3, c2, lower[b, c]))

    def __call__(self, spellings: Spellings) -> Estimate:
        counts, index, rare = self.counts, self.counts.index, self.rare
        word_tags, pairs, singles = self.word_tags, self.pairs, self.singles
        words = np.where(self.frequency[spellings.words] > 0, spellings.words, spellings.lowered)
        unknown = self.frequency[words] == 0
        guesser = _Guesser(rare, spellings.suffixes[:, unknown])
        guess_of = np.full(len(words), -1)
        guess_of[unknown] = guesser.row_of
        guesses = self.tagger.guesses(guesser.tag_probabilities(), rare.tags, 1 / singles[rare.tags])
        lexicon = self.tagger.lexicon(index, words, word_tags, self.first_order, guesses, guess_of)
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
            return np.where(unknown[forms], np.isin(tags, rare.tags), listed)

        return Estimate(Model(self.transitions, lexicon, second_order), possible)


class ThedeHarper(HmmTagger):
    """A full second-order HMM. An unknown word is read in small letters, or else by its shape and suffix."""

    name = "thede-harper"

    def fit(self, counts: Counts) -> Fitted:
        return _Fitted(self, counts)
