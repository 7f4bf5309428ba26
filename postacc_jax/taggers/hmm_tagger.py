"""What the two HMM taggers share: the choice of candidates, and training that grows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from postacc_jax.errors import InputError
from postacc_jax.taggers.corpus import Corpus, Sentence, Text, as_corpus, offsets_of, spans
from postacc_jax.taggers.counts import Counts, Index, Spellings
from postacc_jax.taggers.lattice import DECODERS, Indices, Lexicon, Model, Values, decode


class Estimate(NamedTuple):
    """A model, and whether each (form, tag) was possible before the candidates were capped."""

    model: Model
    possible: Callable[[Indices, Indices], Bool[np.ndarray, " n"]]


Fitted = Callable[[Spellings], Estimate]  # valid until its counts grow


@dataclass
class HmmTagger(ABC):
    """A trigram tagger.

    `decoder` is "viterbi" or "posterior". A word's candidates are its `candidates` likeliest tags,
    less those under `floor` times the likeliest.
    """

    name: ClassVar[str]
    decoder: str = "viterbi"
    candidates: int = 8
    floor: float = 0.01
    _trained: tuple[Index, Fitted] | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.decoder not in DECODERS:
            raise InputError(f"unknown decoder {self.decoder!r}; choose from {', '.join(DECODERS)}")
        numbers = isinstance(self.candidates, Integral) and isinstance(self.floor, Real)
        if not numbers or self.candidates < 1 or not 0 <= self.floor <= 1:
            raise InputError(f"need 1 or more candidates and a floor from 0 to 1, not {self}")

    @abstractmethod
    def fit(self, counts: Counts) -> Fitted:
        """Estimate all that does not depend on the text to tag."""

    def train(self, sentences: Corpus | Iterable[Sentence]) -> Self:
        """Learn from lists of (word, tag), in place of any earlier training."""
        corpus = as_corpus(sentences)
        if not len(corpus):
            raise InputError("no tagged sentences to train on")
        index = Index(corpus)
        self._trained = index, self.fit(Counts(index).grow_to(np.arange(len(corpus))))
        return self

    def tag_sentences(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        """The tags of many sentences, decoded together."""
        if self._trained is None:
            raise InputError("train the tagger before it tags")
        (index, fitted), text = self._trained, Text.from_words(sentences)
        tags = decode(fitted(Spellings(index, text.forms)).model, text, self.decoder)
        return text.by_sentence(index.corpus.tagset[tags].tolist())

    def tag(self, words: Sequence[str]) -> list[str]:
        """The tag of each word of one sentence."""
        return self.tag_sentences([words])[0]

    def shortlist(self, offsets: Indices, weights: Values) -> Bool[np.ndarray, " entry"]:
        """Which entries of each run stay candidates, given weights in proportion to P(tag | word)."""
        lengths = np.diff(offsets)
        runs = np.repeat(np.arange(len(lengths)), lengths)
        top = np.zeros(len(lengths))
        np.maximum.at(top, runs, weights)
        keep = (weights > 0) & (weights >= self.floor * top[runs])
        crowded = np.flatnonzero(keep & (np.bincount(runs, keep, len(top)) > self.candidates)[runs])
        crowded = crowded[np.lexsort((-weights[crowded], runs[crowded]))]
        rank = np.arange(len(crowded)) - np.searchsorted(runs[crowded], runs[crowded])
        keep[crowded[rank >= self.candidates]] = False
        return keep

    def lexicon(
        self,
        index: Index,
        words: Indices,
        weights: Float[np.ndarray, " event"],
        emission: Float[np.ndarray, " event"],
        guesses: Lexicon,
        guess_of: Indices,
    ) -> Lexicon:
        """Candidates from each word's (word, tag) events, or from its row of `guesses` unless that is -1."""
        events, lengths = index.word_tags.starting_with(words)
        keep = self.shortlist(offsets_of(lengths), weights[events])
        events, offsets = events[keep], offsets_of(keep)[offsets_of(lengths)]
        guessed = guess_of >= 0
        starts = np.where(guessed, guesses.offsets[guess_of] + len(events), offsets[:-1])
        lengths = np.where(guessed, np.append(np.diff(guesses.offsets), 0)[guess_of], np.diff(offsets))
        entries = spans(starts, lengths)
        return Lexicon(
            offsets_of(lengths),
            np.concatenate([index.word_tags.parts[1][events], guesses.tags])[entries],
            np.concatenate([emission[events], guesses.emission])[entries],
        )

    def guesses(self, weights: Float[np.ndarray, "row tag"], tags: Indices, scale: Values) -> Lexicon:
        """Candidates for unknown words. The emission is the weight times the tag's `scale`."""
        least = self.floor * weights.max(axis=1)
        if len(tags) > self.candidates:
            least = np.maximum(least, np.partition(weights, -self.candidates, axis=1)[:, -self.candidates])
        row, column = np.nonzero(weights >= least[:, None])
        values = weights[row, column]
        offsets = offsets_of(np.bincount(row, minlength=len(weights)))
        keep = self.shortlist(offsets, values)
        return Lexicon(offsets_of(keep)[offsets], tags[column[keep]], (values * scale[column])[keep])
