"""Sentences as integers: each distinct word and tag is a string only once."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from postacc_jax.errors import InputError

Sentence = Sequence[tuple[str, str]]
Strings = Shaped[np.ndarray, " n"]


def encode(strings: Sequence[str] | Strings) -> tuple[Int[np.ndarray, " n"], Strings]:
    """Number the strings in alphabetical order, so that no tie depends on the order of the text."""
    codes, distinct = pd.factorize(np.asarray(strings, dtype=object), sort=True)
    return codes.astype(np.int32), distinct


def offsets_of(lengths: Int[np.ndarray, " n"] | Sequence[int]) -> Int[np.ndarray, " n+1"]:
    """Where each of a series of runs begins, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spans(starts: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " n"]) -> Int[np.ndarray, " total"]:
    """The ranges that begin at `starts`, one after another."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def _listed(sentences: Iterable[Sized]) -> list:
    if isinstance(sentences, Iterable):
        sentences = list(sentences)
        if all(isinstance(sentence, Sized) for sentence in sentences):
            return sentences
    raise InputError(f"expected a list of sentences, each a list, not {sentences!r:.40}")


@dataclass(frozen=True, eq=False, repr=False)
class Text:
    """Sentences without tags. Sentence i is `forms[words[offsets[i]:offsets[i + 1]]]`."""

    forms: Strings
    words: Int[np.ndarray, " word"]
    offsets: Int[np.ndarray, " sentence+1"]

    @classmethod
    def from_words(cls, sentences: Iterable[Sequence[str]]) -> "Text":
        sentences = _listed(sentences)
        if any(isinstance(sentence, str) for sentence in sentences):
            raise InputError("a sentence must be a list of words, not one string")
        flat = [word for sentence in sentences for word in sentence]
        if not all(isinstance(word, str) for word in flat):
            raise InputError("each word of an untagged sentence must be a string")
        words, forms = encode(flat)
        return Text(forms, words, offsets_of([len(sentence) for sentence in sentences]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Int[np.ndarray, " sentence"]:
        return np.diff(self.offsets)

    def positions(self, sentences: Int[np.ndarray, " n"]) -> Int[np.ndarray, " word"]:
        """Where the words of these sentences are."""
        starts = self.offsets[sentences]
        return spans(starts, self.offsets[sentences + 1] - starts)

    def by_sentence(self, items: list) -> list[list]:
        """Cut one item for each word into a list for each sentence."""
        return [items[start:end] for start, end in pairwise(self.offsets.tolist())]

    def untagged(self) -> list[list[str]]:
        return self.by_sentence(self.forms[self.words].tolist())


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(Text):
    """Tagged sentences, each with the number of its document."""

    tagset: Strings
    tags: Int[np.ndarray, " word"]
    documents: Int[np.ndarray, " sentence"]
    name: str = "corpus"
    files: tuple[Path, ...] = ()  # that it was read from
    notes: tuple[str, ...] = ()  # on files that were skipped

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sentence], name: str = "corpus") -> "Corpus":
        """Encode lists of (word, tag), such as NLTK's `tagged_sents()`, as one document."""
        kept = [sentence for sentence in _listed(sentences) if len(sentence)]
        for number, sentence in enumerate(kept, 1):
            for pair in sentence:
                is_pair = hasattr(pair, "__len__") and not isinstance(pair, str) and len(pair) == 2
                if not is_pair or not all(isinstance(x, str) for x in pair):
                    raise InputError(f"sentence {number}: expected (word, tag) strings, found {pair!r}")
        text = Text.from_words([word for word, _ in sentence] for sentence in kept)
        tags, tagset = encode([tag for sentence in kept for _, tag in sentence])
        return cls(text.forms, text.words, text.offsets, tagset, tags, np.zeros(len(kept), np.int32), name)

    def __str__(self) -> str:
        sizes: dict[str, Sized] = {
            "word": self.words,
            "sentence": self,
            "document": np.unique(self.documents),
            "tag": self.tagset,
        }
        counts = ", ".join(f"{len(v):,} {unit}{'s' * (len(v) != 1)}" for unit, v in sizes.items())
        return "; ".join([f"{self.name}: {counts}", *self.notes])

    def __repr__(self) -> str:
        return f"<Corpus {self}>"

    def select(self, sentences: Int[np.ndarray, " n"]) -> Self:
        """These sentences, with only their own forms. The tags keep their numbers."""
        positions = self.positions(sentences)
        words = self.words[positions]
        used = np.bincount(words, minlength=len(self.forms)) > 0
        return replace(
            self,
            forms=self.forms[used],
            words=(np.cumsum(used, dtype=np.int32) - 1)[words],
            offsets=offsets_of(self.lengths[sentences]),
            tags=self.tags[positions],
            documents=self.documents[sentences],
        )

    def tagged(self) -> list[list[tuple[str, str]]]:
        """The sentences as lists of (word, tag)."""
        return self.by_sentence(list(zip(self.forms[self.words], self.tagset[self.tags], strict=True)))

    def map_tags(self, tag_map: Mapping[str, str]) -> Self:
        """The same text under another tag set."""
        if missing := [tag for tag in self.tagset if tag not in tag_map]:
            shown = ", ".join(map(repr, missing[:5])) + (", ..." if len(missing) > 5 else "")
            raise InputError(f"the tag map lacks {len(missing)} of the tags of {self.name}: {shown}")
        codes, tagset = encode([tag_map[tag] for tag in self.tagset])
        return replace(self, tagset=tagset, tags=codes[self.tags])

    def digest(self) -> str:
        """A hash of everything that a measurement depends on."""
        digest = hashlib.sha256(repr((self.forms.tolist(), self.tagset.tolist())).encode())
        for array in (self.words, self.offsets, self.tags, self.documents):
            digest.update(array.tobytes())
        return digest.hexdigest()


def as_corpus(sentences: Corpus | Iterable[Sentence]) -> Corpus:
    return sentences if isinstance(sentences, Corpus) else Corpus.from_sentences(sentences)
