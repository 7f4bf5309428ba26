"""Baum-Welch: re-estimating Merialdo's tagger on untagged text, under a watch on held-out text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from postacc_jax.errors import InputError
from postacc_jax.taggers.corpus import Corpus, Sentence, Strings, Text, as_corpus, spans
from postacc_jax.taggers.counts import Counts, Index, Spellings, own_rows, ratio
from postacc_jax.taggers.lattice import Model, Transitions, Values, chain, decode, expected_counts
from postacc_jax.taggers.merialdo import Merialdo

CONSTRAINTS = (None, "tw", "t")
FREQUENT = 1000  # the words that the tw-constraint holds
_RETAINED = 1e-3  # the first model's share when tagging, so that what the untagged text lacks stays possible
_SCALINGS = 50

Table = Float[np.ndarray, "row state"]


@dataclass(frozen=True, repr=False)
class FixedTagger:
    """A finished HMM. Its lexicon has one more form than `forms`, for all other words."""

    model: Model
    forms: pd.Index
    tagset: Strings
    decoder: str

    def encode(self, text: Text) -> Text:
        found = self.forms.get_indexer(pd.Index(text.forms, dtype=object))
        forms = np.append(self.forms.to_numpy(), "")
        return Text(forms, np.where(found < 0, len(self.forms), found)[text.words], text.offsets)

    def tags_of(self, text: Text) -> Strings:
        return self.tagset[decode(self.model, self.encode(text), self.decoder)]

    def tag_sentences(self, sentences: Iterable[Sequence[str]]) -> list[list[str]]:
        text = Text.from_words(sentences)
        return text.by_sentence(self.tags_of(text).tolist())

    def tag(self, words: Sequence[str]) -> list[str]:
        """The tag of each word of one sentence."""
        return self.tag_sentences([words])[0]


def elworthy_class(accuracy: Sequence[float] | Values) -> str:
    """Where accuracy peaks: at the start, at the last iteration, or between."""
    if accuracy[0] == max(accuracy):
        return "initial maximum"
    return "classical" if accuracy[-1] == max(accuracy) else "early maximum"


@dataclass(frozen=True, repr=False)
class Reestimation:
    """The best tagger, and the course of the run. Iteration 0 is the model from the tagged text."""

    tagger: FixedTagger
    accuracy: Float[np.ndarray, " iteration"]  # percent of the held-out words
    log_likelihood: Float[np.ndarray, " iteration"]  # of the untagged text

    @property
    def best_iteration(self) -> int:
        """The one that tags the held-out text best, whose model `tagger` has."""
        return int(np.argmax(self.accuracy))

    @property
    def pattern(self) -> str:
        """Elworthy's name for the course of the accuracy: "initial maximum", "early maximum" or "classical"."""
        return elworthy_class(self.accuracy)

    def to_frame(self) -> pd.DataFrame:
        """A row for each iteration."""
        columns = {"accuracy": self.accuracy, "log_likelihood": self.log_likelihood}
        return pd.DataFrame({"iteration": np.arange(len(self.accuracy)), **columns})

    def __repr__(self) -> str:
        return (
            f"Reestimation({self.pattern}: {self.accuracy[0]:.2f}% at first, "
            f"{self.accuracy.max():.2f}% at iteration {self.best_iteration} of {len(self.accuracy) - 1})"
        )


def _first_tagger(
    settings: Merialdo, tagged: Corpus, untagged: Text, dictionary: Mapping[str, Iterable[str]]
) -> tuple[FixedTagger, Values]:
    """Relative frequencies over all the words there are, and each tag's count in the tagged text."""
    if any(isinstance(tags, str) for tags in dictionary.values()):
        raise InputError("the dictionary must give each word a list of tags, not one string")
    entries = [[(word, tag)] for word, tags in dictionary.items() for tag in tags]
    if not len(tagged) and not entries:
        raise InputError("re-estimation needs tagged sentences or a dictionary to start from")
    index = Index(Corpus.from_sentences([*tagged.tagged(), *entries]))
    counts = Counts(index).grow_to(np.arange(len(tagged)))
    listed = index.word_tags.count(index.word_tags.ids[index.word_pairs.ids[len(tagged.words) :]]) > 0
    forms = pd.Index(index.corpus.forms, dtype=object).union(pd.Index(untagged.forms, dtype=object))
    other = "\0" * (1 + max(map(len, forms)))  # equal to no word
    spellings = Spellings(index, np.append(forms.to_numpy(), np.array([other], object)))
    transitions, lexicon, _ = settings.fit(counts, listed)(spellings).model

    # New words share the mass of the unknown word. Each tag's emissions then sum to 1 over `forms`.
    new = np.append(spellings.words[:-1] == len(index.corpus.forms), False)
    emission = lexicon.emission / np.where(new, new.sum(), 1)[lexicon.forms]
    totals = np.bincount(lexicon.tags, emission * (lexicon.forms < len(forms)))
    model = Model(transitions, lexicon._replace(emission=ratio(emission, totals[lexicon.tags])))
    tagger = FixedTagger(model, forms, index.corpus.tagset, settings.decoder)
    return tagger, counts.pairs(1).sum(axis=0)[:-1]


def _with_own_rows(model: Model, text: Text) -> Model:
    """Untie the rows of all the contexts that can occur in `text`."""
    states = len(model.transitions.context)
    offsets = np.append(model.lexicon.offsets, model.lexicon.offsets[-1] + 1)
    tags, width = np.append(model.lexicon.tags, states - 1), np.diff(offsets)
    forms = chain(text)[0]
    left, right = np.divmod(pd.unique(forms[:-1] * len(width) + forms[1:]), len(width))
    firsts, right = tags[spans(offsets[left], width[left])], np.repeat(right, width[left])
    occurs = np.zeros((states, states), dtype=bool)
    occurs[np.repeat(firsts, width[right]), tags[spans(offsets[right], width[right])]] = True
    context = model.transitions.context
    return model._replace(
        transitions=own_rows(model.transitions, occurs & (context > 0) & (context <= states))
    )


def hold_tag_shares(cells: Table, shares: Values) -> Table:
    """Rescale expected transitions so that the tags have these shares, and each context keeps its total."""
    row, tag = np.nonzero(cells[:, :-1])
    values = cells[row, tag]
    row_totals = np.bincount(row, values)
    wanted = shares * (np.bincount(tag, minlength=len(shares)) > 0)
    wanted *= values.sum() / wanted.sum()
    for _ in range(_SCALINGS):
        values = values * ratio(wanted, np.bincount(tag, values, len(shares)))[tag]
        values = values * ratio(row_totals, np.bincount(row, values))[row]
    held = cells.copy()
    held[row, tag] = values
    return held


def _word_constraint(
    first: Model, text: Text, tag_counts: Values
) -> tuple[Bool[np.ndarray, " entry"], Values]:
    """The lexicon's entries of the commonest words, and every entry's count as the first model divides it."""
    forms = first.lexicon.forms
    frequency = np.bincount(text.words, minlength=len(text.forms))
    frequent = np.isin(forms, np.argsort(-frequency, kind="stable")[:FREQUENT])
    joint = first.lexicon.emission * (tag_counts + 1)[first.lexicon.tags]
    return frequent, frequency[forms] * joint / np.bincount(forms, joint)[forms]


def _maximise(model: Model, cells: Table, entries: Values) -> Model:
    """Relative frequencies of the expected counts. A context or tag that was never used stays as it is."""
    (context, table), lexicon, _ = model
    totals = cells.sum(axis=1, keepdims=True)
    table = np.divide(cells, totals, out=table.copy(), where=totals > 0)
    totals = np.bincount(lexicon.tags, entries)[lexicon.tags]
    emission = np.divide(entries, totals, out=lexicon.emission.copy(), where=totals > 0)
    return Model(Transitions(context, table), lexicon._replace(emission=emission))


def _for_tagging(model: Model, first: Model) -> Model:
    table = (1 - _RETAINED) * model.transitions.table + _RETAINED * first.transitions.table
    emission = (1 - _RETAINED) * model.lexicon.emission + _RETAINED * first.lexicon.emission
    return Model(model.transitions._replace(table=table), model.lexicon._replace(emission=emission))


def baum_welch(
    tagged: Corpus | Iterable[Sentence],
    untagged: Text | Iterable[Sequence[str]],
    held_out: Corpus | Iterable[Sentence],
    *,
    dictionary: Mapping[str, Iterable[str]] | None = None,
    iterations: int = 10,
    constraint: str | None = None,
    tagger: Merialdo | None = None,
) -> Reestimation:
    """Train on `tagged`, re-estimate on `untagged`, and keep the iteration that tags `held_out` best.

    `dictionary` lists the tags that words may take; with it, `tagged` may be empty. The constraint
    "tw" holds P(tag | word) for the 1,000 commonest words of the untagged text, and "t" holds
    P(tag), both as the tagged text gives them. `tagger` sets the decoder and the candidates, by default
    Viterbi and 16 with no floor: untagged text may favour a tag that the tagged text found rare.
    """
    tagged, held_out = as_corpus(tagged), as_corpus(held_out)
    untagged = untagged if isinstance(untagged, Text) else Text.from_words(untagged)
    if constraint not in CONSTRAINTS:
        raise InputError(f"the constraint must be 'tw', 't' or None, not {constraint!r}")
    if constraint and not len(tagged):
        raise InputError(f"the {constraint}-constraint needs tagged sentences to take its probabilities from")
    if not (len(untagged.words) and len(held_out) and isinstance(iterations, Integral)) or iterations < 1:
        raise InputError("re-estimation needs untagged text, held-out text and 1 or more iterations")
    best, tag_counts = _first_tagger(
        tagger or Merialdo(candidates=16, floor=0), tagged, untagged, dictionary or {}
    )
    text = best.encode(untagged)
    model = first = _with_own_rows(best.model, text)

    frequent, held_entries = _word_constraint(first, text, tag_counts)
    accuracy: list[float] = []
    log_likelihood = []
    for _ in range(iterations + 1):
        current = FixedTagger(_for_tagging(model, first), best.forms, best.tagset, best.decoder)
        accuracy.append(100 * np.mean(current.tags_of(held_out) == held_out.tagset[held_out.tags]))
        if accuracy[-1] > max(accuracy[:-1], default=-1):
            best = current
        cells, entries, total = expected_counts(model, text)
        log_likelihood.append(total)
        if constraint == "tw":
            entries = np.where(frequent, held_entries, entries)
        elif constraint == "t":
            cells = hold_tag_shares(cells, tag_counts + 1)
        model = _maximise(model, cells, entries)
    return Reestimation(best, np.array(accuracy), np.array(log_likelihood))
