"""Merialdo's tagger: relative frequencies, interpolated with uniform distributions."""

import numpy as np
from jaxtyping import Bool

from postacc_jax.taggers.counts import Counts, Spellings, ratio
from postacc_jax.taggers.hmm_tagger import Estimate, Fitted, HmmTagger
from postacc_jax.taggers.lattice import Indices, Model, Values

Listed = Bool[np.ndarray, " event+1"]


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


def _smoothing_weight(counts: Counts, word_tags: Values, types: Values, successors: int) -> float:
    """The weight under which the rest of the training text best predicts its held-out tenth."""
    held, index = counts.held_out(), counts.index
    (a, b, _), tags = index.trigrams.parts, index.word_tags.parts[1]
    contexts = (counts.pairs(0) - held.pairs(0))[a, b]
    grams = np.flatnonzero(held.trigrams[:-1] * contexts)  # an unseen context is uniform at any weight
    of_grams = (counts.trigrams - held.trigrams)[grams] / contexts[grams]
    held_words = held.word_tags()
    pairs, rest = np.flatnonzero(held_words), word_tags - held_words
    of_words = ratio(rest[pairs], np.bincount(tags, rest[:-1])[tags[pairs]])
    return best_weight(
        np.concatenate([held.trigrams[grams], held_words[pairs]]),
        np.concatenate([of_grams, of_words]),
        np.concatenate([np.full(len(grams), 1 / successors), 1 / types[tags[pairs]]]),
    )


class _Fitted:
    def __init__(self, tagger: HmmTagger, counts: Counts, dictionary: Listed | bool) -> None:
        self.tagger, self.index = tagger, (index := counts.index)
        word_tags, frequency = counts.word_tags(), counts.frequencies()
        word, tag = index.word_tags.parts
        self.weights = word_tags + dictionary
        listed = self.weights[:-1] > 0
        self.known = np.bincount(word, listed, len(frequency)) > 0
        self.types = types = np.bincount(tag, listed, index.states)
        singles = np.bincount(tag, word_tags[:-1], index.states)
        allowed = np.append(types[:-1] > 0, True)
        weight = _smoothing_weight(counts, word_tags, types, int(allowed.sum()))

        uniform = (1 - weight) * allowed / allowed.sum()
        self.transitions = counts.transitions(
            np.tile(uniform, (index.states, 1)),
            lambda _, c, count, total: weight * count / total + uniform[c],
        )
        share = np.where(singles > 0, weight, 0)[tag]
        self.emission = share * ratio(word_tags[:-1], singles[tag]) + ratio(1 - share, types[tag])
        # Good-Turing: a tag emits new words about as often as words that were seen once.
        tags = np.flatnonzero(types)
        novel = np.bincount(tag, word_tags[:-1] * (frequency[word] == 1), index.states) + types / types.sum()
        self.guesses = tagger.guesses(novel[None, tags], tags, 1 / (singles[tags] + 1))

    def __call__(self, spellings: Spellings) -> Estimate:
        words, known = spellings.words, self.known[spellings.words]
        guess_of = np.where(known, -1, 0)
        lexicon = self.tagger.lexicon(self.index, words, self.weights, self.emission, self.guesses, guess_of)

        def possible(forms: Indices, tags: Indices) -> Bool[np.ndarray, " n"]:
            events = self.index.word_tags.find(words[forms], tags)
            return np.where(known[forms], self.weights[events], self.types[tags]) > 0

        return Estimate(Model(self.transitions, lexicon), possible)


class Merialdo(HmmTagger):
    """A trigram HMM whose words depend on one tag. It knows nothing of an unknown word's spelling."""

    name = "merialdo"

    def fit(self, counts: Counts, dictionary: Listed | bool = False) -> Fitted:
        """A word may take the tags it was seen with, and the (word, tag) events that `dictionary` marks."""
        return _Fitted(self, counts, dictionary)
