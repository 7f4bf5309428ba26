"""Both taggers, against their formulas written out with dictionaries."""

import re
from collections import Counter
from math import log

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from postacc_jax.errors import InputError
from postacc_jax.taggers import Corpus, Merialdo, ThedeHarper
from postacc_jax.taggers.counts import Counts, Index, Spellings

from .language import invent, percent_right, words_of

TRAIN, TEST = invent(150), invent(200, seed=1)
END = "<end>"


def k(count):
    return (log(count + 1) + 1) / (log(count + 1) + 2)


def share(count, total):
    return count / total if total else 0


class Tally:
    def __init__(self, sentences):
        self.grams, self.contexts, self.words = Counter(), Counter(), Counter()
        for sentence in sentences:
            tags = [END, END, *(tag for _, tag in sentence), END]
            for a, b, c in zip(tags, tags[1:], tags[2:], strict=False):
                self.grams.update([(a, b, c), (b, c), (c,)])
                self.contexts.update([(a, b), (b,), ()])
            for (word, tag), previous in zip(sentence, tags[1:], strict=False):
                self.words.update([(word, previous, tag), (word, tag), (word,)])


def model_of(tagger, forms):
    corpus = Corpus.from_sentences(TRAIN)
    counts = Counts(Index(corpus))
    for size in (7, 23, 24, 99, len(corpus)):
        fitted = tagger.fit(counts.grow_to(np.arange(size)))
    return fitted(Spellings(counts.index, np.array(forms, dtype=object))).model, [*corpus.tagset, END]


def assert_transitions(model, names, weight):
    for a, b in np.ndindex(len(names), len(names)):
        if names[b] != END or names[a] == END:
            expected = np.array([weight(names[a], names[b], c) for c in names])
            found = model.transitions.table[model.transitions.context[a, b]]
            np.testing.assert_allclose(found, expected / expected.sum(), rtol=1e-3 if not model[2] else 1e-12)


def test_thede_harper_context_and_words():
    n, forms = Tally(TRAIN), sorted({word for sentence in TRAIN for word, _ in sentence})
    model, names = model_of(ThedeHarper(floor=0), forms)

    def weight(a, b, c):
        k3, k2 = k(n.grams[a, b, c]), k(n.grams[b, c])
        return (
            k3 * share(n.grams[a, b, c], n.contexts[a, b])
            + (1 - k3) * k2 * n.grams[b, c] / n.contexts[b,]
            + (1 - k3) * (1 - k2) * n.grams[c,] / n.contexts[()]
        )

    assert_transitions(model, names, weight)
    entries = [(forms[f], names[t]) for f, t in zip(model.lexicon.forms, model.lexicon.tags, strict=True)]
    assert set(entries) == {pair for sentence in TRAIN for pair in sentence}
    for number, previous in enumerate(names):
        expected = [
            k(n.words[w, previous, t]) * share(n.words[w, previous, t], n.grams[previous, t])
            + (1 - k(n.words[w, previous, t])) * n.words[w, t] / n.grams[t,]
            for w, t in entries
        ]
        found = model.second_order(np.arange(len(entries)), np.full(len(entries), number))
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_thede_harper_suffixes():
    def endings(word):
        shape = tuple(bool(re.search(pattern, word)) for pattern in ("^[A-Z]", r"\d", ".-.", "[a-z]"))
        return ["", shape, *((shape, length, word.lower()[-length:]) for length in range(1, 5))]

    n = Tally(TRAIN)
    rare = Counter()
    for (word, *tags), count in n.words.items():
        if n.words[word,] <= 10:
            rare.update({(ending, *tags): count for ending in endings(word)})

    def emission(word, previous, tag):
        result = None
        for s in endings(word):
            if rare[s,]:
                pair = rare[s, previous, tag]
                c = (
                    k(pair) * share(pair, n.grams[previous, tag])
                    + (1 - k(pair)) * rare[s, tag] / n.grams[tag,]
                )
                c /= rare[s,]
                result = c if result is None else k(rare[s,]) * c + (1 - k(rare[s,])) * result
        return result

    forms = ["zuked", "zzas", "Zimi", "zaaer", "x-1", "q"]
    model, names = model_of(ThedeHarper(floor=0), forms)
    entries = list(zip(model.lexicon.forms, model.lexicon.tags, strict=True))
    assert len(entries) == len(forms) * 5  # the open classes
    for number, previous in enumerate(names):
        found = model.second_order(np.arange(len(entries)), np.full(len(entries), number))
        np.testing.assert_allclose(
            found, [emission(forms[f], previous, names[t]) for f, t in entries], rtol=1e-12
        )


def test_merialdo_interpolates_with_the_weight_that_is_best_on_held_out_text():
    n, held = Tally(TRAIN), Tally(TRAIN[9::10])
    pairs = sorted({pair for sentence in TRAIN for pair in sentence})
    types, forms = Counter(tag for _, tag in pairs), sorted({word for word, _ in pairs})
    model, names = model_of(Merialdo(floor=0), forms)
    grams, contexts, words = n.grams - held.grams, n.contexts - held.contexts, n.words - held.words

    def cost(w):
        total = log(w) + log(1 - w)
        for gram, count in held.grams.items():
            if len(gram) == 3 and contexts[gram[:2]]:
                total += count * log(w * grams[gram] / contexts[gram[:2]] + (1 - w) / len(names))
        return -total - sum(
            held.words[p] * log(w * words[p] / grams[p[1:]] + (1 - w) / types[p[1]]) for p in pairs
        )

    w = minimize_scalar(cost, bounds=(0.01, 0.999), method="bounded").x
    assert_transitions(
        model, names, lambda a, b, c: w * share(n.grams[a, b, c], n.contexts[a, b]) + (1 - w) / 8
    )
    expected = [w * n.words[word, tag] / n.grams[tag,] + (1 - w) / types[tag] for word, tag in pairs]
    np.testing.assert_allclose(model.lexicon.emission, expected, rtol=1e-3)


@pytest.mark.parametrize("decoder", ["viterbi", "posterior"])
def test_context_and_suffixes_each_help(decoder):
    pairs = Counter(pair for sentence in TRAIN for pair in sentence)
    commonest = {word: tag for (word, tag), _ in reversed(pairs.most_common())}
    unigram = [[commonest.get(word, "NOUN") for word in words] for words in words_of(TEST)]
    scores = [
        percent_right(tagger(decoder).train(TRAIN).tag_sentences(words_of(TEST)), TEST)
        for tagger in (Merialdo, ThedeHarper)
    ]
    assert percent_right(unigram, TEST) + 2 < scores[0] < scores[1] - 2


def test_the_cap_keeps_the_likeliest_candidates():
    sentences = [
        [("w", tag)] for tag, count in zip("ABCD", (30, 1, 200, 5), strict=True) for _ in range(count)
    ]
    index = Index(Corpus.from_sentences(sentences))
    for settings, kept in [
        ({"candidates": 2}, [0, 2]),
        ({"floor": 0.01}, [0, 2, 3]),
        ({"floor": 0}, [0, 1, 2, 3]),
    ]:
        fitted = ThedeHarper(**settings).fit(Counts(index).grow_to(np.arange(len(sentences))))
        assert fitted(Spellings(index, index.corpus.forms)).model.lexicon.tags.tolist() == kept


@pytest.mark.parametrize("kind", [ThedeHarper, Merialdo])
def test_the_smallest_inputs(kind):
    tagger = kind().train([[("a", "X")]] * 11)
    assert tagger.tag_sentences([["a", "Ünknown"], [], ["a"]]) == [["X", "X"], [], ["X"]]
    assert tagger.tag([]) == []
    assert tagger.tag(["new"]) == ["X"]


def test_an_unknown_capitalised_word_is_read_in_small_letters():
    assert ThedeHarper().train(TRAIN).tag(["THE", "a", "."])[0] == "DET"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ThedeHarper("beam"), "unknown decoder"),
        (lambda: Merialdo(candidates=0), "1 or more candidates"),
        (lambda: ThedeHarper().tag(["a"]), "train the tagger"),
        (lambda: ThedeHarper().train([]), "no tagged sentences"),
        (lambda: ThedeHarper().train([["an", "ox"]]), r"sentence 1: expected \(word, tag\)"),
        (lambda: ThedeHarper().train(TRAIN).tag("a dog"), "list of words"),
        (lambda: Merialdo().train([[("a", str(tag)) for tag in range(2001)]]), "limit of 2,000"),
    ],
)
def test_wrong_calls(call, message):
    with pytest.raises(InputError, match=message):
        call()
