"""The decoders and forward-backward, against enumeration of every path."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from postacc_jax.errors import InputError
from postacc_jax.taggers.corpus import Text, offsets_of
from postacc_jax.taggers.lattice import Lexicon, Model, Transitions, decode, expected_counts

FORMS = 6

texts = st.lists(st.lists(st.integers(0, FORMS - 1), max_size=5), min_size=1, max_size=4).filter(any)


def random_model(seed, widths=(1, 1, 2, 2, 3, 4), tags=4, second_order=True):
    random = np.random.default_rng(seed)
    states = tags + 1
    table = np.vstack([np.eye(1, states, tags), random.dirichlet(np.ones(states), 25)])
    context = 1 + np.arange(states**2).reshape(states, states) % 25
    context[:-1, -1] = 0
    candidates = np.concatenate([np.sort(random.choice(tags, width, replace=False)) for width in widths])
    lexicon = Lexicon(offsets_of(widths), candidates, random.uniform(0.01, 1, len(candidates)))
    by_previous = random.uniform(0.01, 1, (len(candidates), states))
    emit = (lambda entry, previous: by_previous[entry, previous]) if second_order else None
    return Model(Transitions(context, table), lexicon, emit)


def as_text(sentences, forms=FORMS):
    words = np.array([word for sentence in sentences for word in sentence], dtype=int)
    return Text(np.arange(forms), words, offsets_of([len(sentence) for sentence in sentences]))


def paths(model, sentence):
    """(entries, tags, cells of the table, probability) for every way to tag the sentence."""
    (context, table), lexicon, emit = model
    end = len(context) - 1
    for entries in product(*(range(lexicon.offsets[w], lexicon.offsets[w + 1]) for w in sentence)):
        states = [end, end, *lexicon.tags[list(entries)], end]
        cells = [(context[a, b], c) for a, b, c in zip(states, states[1:], states[2:], strict=False)]
        emitted = [emit(e, states[i + 1]) if emit else lexicon.emission[e] for i, e in enumerate(entries)]
        yield entries, states[2:-1], cells, np.prod([table[cell] for cell in cells]) * np.prod(emitted)


@given(st.integers(0, 999), texts, st.booleans())
def test_decoders_match_enumeration(seed, sentences, second_order):
    model = random_model(seed, second_order=second_order)
    best, likeliest = [], []
    for sentence in filter(None, sentences):
        every = list(paths(model, sentence))
        best += max(every, key=lambda path: path[3])[1]
        marginals = np.zeros((len(sentence), 4))
        for _, tags, _, probability in every:
            marginals[np.arange(len(sentence)), tags] += probability
        likeliest += marginals.argmax(axis=1).tolist()
    assert decode(model, as_text(sentences), "viterbi").tolist() == best
    assert decode(model, as_text(sentences), "posterior").tolist() == likeliest


@given(st.integers(0, 999), texts)
def test_forward_backward_matches_enumeration(seed, sentences):
    model = random_model(seed)
    cells, entries = np.zeros_like(model.transitions.table), np.zeros(len(model.lexicon.tags))
    log_likelihood = 0
    for sentence in filter(None, sentences):
        every = list(paths(model, sentence))
        total = sum(path[3] for path in every)
        log_likelihood += np.log(total)
        for used, _, steps, probability in every:
            np.add.at(entries, list(used), probability / total)
            np.add.at(cells, tuple(np.transpose(steps)), probability / total)
    found = expected_counts(model, as_text(sentences))
    np.testing.assert_allclose(found[0][1:], cells[1:], atol=1e-12)
    np.testing.assert_allclose(found[1], entries, atol=1e-12)
    assert found[2] == pytest.approx(log_likelihood, abs=1e-10)


@pytest.mark.parametrize("decoder", ["viterbi", "posterior"])
def test_a_sentence_is_decoded_alike_in_any_batch(decoder):
    model, sentences = random_model(1), [[5, 4, 0, 3], [2], [0, 1, 5, 5, 2]]
    once = decode(model, as_text(sentences), decoder)
    np.testing.assert_array_equal(decode(model, as_text(sentences * 3000), decoder), np.tile(once, 3000))


def test_472_tags_with_every_tag_a_candidate():
    model = random_model(2, widths=(472, 472, 1), tags=472, second_order=False)
    (context, table), lexicon, _ = model
    last, tags = lexicon.tags[-1], np.arange(472)
    joint = (table[context[472, 472], :472] * lexicon.emission[:472])[:, None]
    joint = joint * table[context[472, tags], :472] * lexicon.emission[472:944]
    joint = joint * table[context[:472, :472], last] * table[context[tags, last], 472]
    text = as_text([[0, 1, 2]], 3)
    assert decode(model, text, "viterbi").tolist() == [*np.unravel_index(joint.argmax(), joint.shape), last]
    assert decode(model, text, "posterior").tolist() == [joint.sum(1).argmax(), joint.sum(0).argmax(), last]


def test_a_sentence_of_20000_ambiguous_words_neither_underflows_nor_overflows():
    # With uniform transitions the words are independent, which gives every answer in closed form.
    model = random_model(3, second_order=False)
    model.transitions.table[1:] = 1 / 5
    sentence = np.random.default_rng(0).integers(2, FORMS, 20_000)
    offsets, tags, emission = model.lexicon
    runs = [slice(offsets[form], offsets[form + 1]) for form in range(FORMS)]
    best = np.array([tags[run][emission[run].argmax()] for run in runs])
    totals = np.log([emission[run].sum() / 5 for run in runs])
    text = as_text([sentence])
    np.testing.assert_array_equal(decode(model, text, "viterbi"), best[sentence])
    np.testing.assert_array_equal(decode(model, text, "posterior"), best[sentence])
    assert expected_counts(model, text)[2] == pytest.approx(totals[sentence].sum() - np.log(5))


def test_impossible_steps_carry_no_flow():
    model = random_model(4, widths=(4,), second_order=False)
    model.transitions.table[1:, :2] = 0
    _, entries, _ = expected_counts(model, as_text([[0] * 5], 1))
    assert entries[:2].tolist() == [0, 0]
    assert entries.sum() == pytest.approx(5)


def test_too_many_trigrams_are_refused():
    with pytest.raises(InputError, match="over the limit"):
        decode(random_model(5, widths=(472,), tags=472), as_text([[0] * 4], 1), "viterbi")
