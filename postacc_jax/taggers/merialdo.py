"""Merialdo's tagger: relative frequencies, interpolated with uniform distributions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Bool

from postacc_jax.taggers.corpus import Strings
from postacc_jax.taggers.counts import Counts, Index, ratio
from postacc_jax.taggers.hmm_tagger import Estimate, HmmTagger
from postacc_jax.taggers.lattice import Indices, Model, Values

HELD_OUT_EVERY = 10


def best_weight(counts: Values, frequency: Values, uniform: Values) -> float:
    """The w that maximises the sum of counts * log(w frequency + (1 - w) uniform), which is concave.

    One imagined event for each of the two parts keeps w inside (0, 1), and at 1/2 without evidence.
    """
    low, high, excess = 0.0, 1.0, frequency - uniform
    for _ in range(20):
        weight = (low + high) / 2
        slope = np.sum(counts * excess / (uniform + weight * excess)) + 1 / weight - 1 / (1 - weight)
        low, high = (weight, high) if slope > 0 else (low, weight)
    return (low + high) / 2


class RelativeFrequencies:
    """Merialdo's estimator. A word may take the tags it was seen with, and those of `dictionary`."""

    def __init__(self, tagger: HmmTagger, index: Index) -> None:
        self.tagger, self.counts, self.held_out = tagger, Counts(index), Counts(index)
        self.dictionary = np.zeros(len(index.word_tags) + 1, dtype=bool)

    def add(self, sentences: Indices) -> None:
        self.held_out.add(sentences[(-self.counts.sentences - 1) % HELD_OUT_EVERY :: HELD_OUT_EVERY])
        self.counts.add(sentences)

    def prepare(self, forms: Strings) -> Callable[[], Estimate]:
        return partial(self._estimate, self.counts.index.find_words(forms))

    def _weight(self, word_tags: Values, types: Values, successors: int) -> float:
        """The smoothing weight under which the rest of the training text best predicts its held-out tenth."""
        counts, held, index = self.counts, self.held_out, self.counts.index
        grams = np.flatnonzero(held.trigrams)
        totals = (counts.pairs(0) - held.pairs(0))[
            index.trigrams.parts[0][grams], index.trigrams.parts[1][grams]
        ]
        grams, totals = grams[totals > 0], totals[totals > 0]  # an unseen context is uniform at any weight
        held_words = held.word_tags()
        pairs = np.flatnonzero(held_words)
        tags = index.word_tags.parts[1]
        rest = word_tags - held_words
        return best_weight(
            np.concatenate([held.trigrams[grams], held_words[pairs]]),
            np.concatenate(
                [
                    (counts.trigrams - held.trigrams)[grams] / totals,
                    ratio(rest[pairs], np.bincount(tags, rest[:-1])[tags[pairs]]),
                ]
            ),
            np.concatenate([np.full(len(grams), 1 / successors), 1 / types[tags[pairs]]]),
        )

    def _estimate(self, words: Indices) -> Estimate:
        counts, index = self.counts, self.counts.index
        word_tags, frequency = counts.word_tags(), counts.frequencies()
        word, tag = index.word_tags.parts
        listed = (word_tags > 0) | self.dictionary
        types = np.bincount(tag, listed[:-1], index.states)
        singles = np.bincount(tag, word_tags[:-1], index.states)
        allowed = np.append(types[:-1] > 0, True)
        weight = self._weight(word_tags, types, int(allowed.sum()))

        uniform = (1 - weight) * allowed / allowed.sum()
        transitions = counts.transitions(
            np.tile(uniform, (index.states, 1)),
            lambda _, c, count, total: weight * count / total + uniform[c],
        )
        share = np.where(singles > 0, weight, 0)[tag]
        emission = share * ratio(word_tags[:-1], singles[tag]) + ratio(1 - share, types[tag])
        # Good-Turing: a tag emits new words about as often as words that were seen once.
        tags = np.flatnonzero(types)
        novel = np.bincount(tag, word_tags[:-1] * (frequency[word] == 1), index.states) + types / types.sum()
        guesses = self.tagger.guesses(novel[None, tags], tags, 1 / (singles[tags] + 1))
        unknown = np.bincount(word, listed[:-1], len(frequency))[words] == 0
        weights = word_tags + self.dictionary
        lexicon = self.tagger.lexicon(index, words, weights, emission, guesses, unknown - 1)

        def possible(forms: Indices, tags: Indices) -> Bool[np.ndarray, " n"]:
            return np.where(unknown[forms], types[tags] > 0, listed[index.word_tags.find(words[forms], tags)])

        return Estimate(Model(transitions, lexicon), possible)


class Merialdo(HmmTagger):
    """A trigram HMM whose words depend on one tag. It knows nothing of an unknown word's spelling."""

    name = "merialdo"

    def estimator(self, index: Index) -> RelativeFrequencies:
        return RelativeFrequencies(self, index)
