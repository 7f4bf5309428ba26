"""Baum-Welch and its constraints."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from postacc_jax.errors import InputError
from postacc_jax.taggers import Text, baum_welch, reestimation
from postacc_jax.taggers.lattice import expected_counts
from postacc_jax.taggers.reestimation import elworthy_class

from .language import invent, percent_right, words_of

TEXT, HELD_OUT = invent(600), invent(150, seed=1)
DICTIONARY = defaultdict(set)
for word, tag in (pair for sentence in TEXT + HELD_OUT for pair in sentence):
    DICTIONARY[word].add(tag)


@given(st.integers(0, 999), st.integers(1, 40), st.booleans())
def test_the_likelihood_never_falls(seed, tagged, with_dictionary):
    run = baum_welch(
        invent(tagged, seed),
        words_of(invent(40, seed + 1)),
        HELD_OUT[:5],
        dictionary=DICTIONARY if with_dictionary else None,
        iterations=6,
    )
    assert np.diff(run.log_likelihood).min() > -1e-8
    assert run.log_likelihood[0] < run.log_likelihood[-1] < 0


def test_a_dictionary_alone_is_enough_to_learn():
    run = baum_welch([], words_of(TEXT), HELD_OUT, dictionary=DICTIONARY, iterations=5)
    assert run.accuracy.max() > run.accuracy[0] + 5
    assert run.to_frame()["iteration"].tolist() == list(range(6))


@pytest.mark.parametrize("constraint", [None, "tw", "t"])
def test_the_best_iteration_is_kept(constraint):
    run = baum_welch(TEXT[:200], words_of(TEXT[:30]), HELD_OUT, iterations=4, constraint=constraint)
    assert run.accuracy[-1] < run.accuracy.max()  # so little untagged text does harm
    assert percent_right(run.tagger.tag_sentences(words_of(HELD_OUT)), HELD_OUT) == run.accuracy.max()


def expectations(monkeypatch, constraint):
    """The lexicon and the expected counts that the first re-estimation maximises."""
    calls, maximise = [], reestimation._maximise
    monkeypatch.setattr(reestimation, "_maximise", lambda *args: calls.append(args) or maximise(*args))
    skewed = [sentence for sentence in words_of(TEXT) if len(sentence) < 7]
    run = baum_welch(TEXT, skewed, HELD_OUT, iterations=1, constraint=constraint)
    model, cells, entries = calls[0]
    free = expected_counts(model, run.tagger.encode(Text.from_words(skewed)))
    return run.tagger, model.lexicon, (cells, entries), free


def test_the_t_constraint_holds_the_share_of_each_tag(monkeypatch):
    tagger, _, (cells, _), free = expectations(monkeypatch, "t")
    tally = Counter(tag for sentence in TEXT for _, tag in sentence)
    shares = np.array([tally[tag] for tag in tagger.tagset]) / tally.total()
    held, unheld = (table[:, :-1].sum(axis=0) / table[:, :-1].sum() for table in (cells, free[0]))
    assert np.abs(held - shares).max() < np.abs(unheld - shares).max() / 2
    np.testing.assert_allclose(cells.sum(axis=1), free[0].sum(axis=1))


def test_shares_that_can_be_met_are_met_exactly():
    cells = np.random.default_rng(0).uniform(1, 9, (6, 4))
    held = reestimation.hold_tag_shares(cells, np.array([1.0, 2, 5]))[:, :-1]
    np.testing.assert_allclose(held.sum(axis=0) / held.sum(), [1 / 8, 2 / 8, 5 / 8])


def test_the_tw_constraint_holds_frequent_words_only(monkeypatch):
    monkeypatch.setattr(reestimation, "FREQUENT", 10)
    tagger, lexicon, (_, entries), free = expectations(monkeypatch, "tw")
    tally = Counter(pair for sentence in TEXT for pair in sentence)
    own = lexicon.forms == tagger.forms.get_loc("as")
    tagged = np.array([tally["as", tag] for tag in tagger.tagset[lexicon.tags[own]]])
    np.testing.assert_allclose(entries[own] / entries[own].sum(), tagged / tagged.sum(), atol=0.01)
    assert 1 < len(set(lexicon.forms[~np.isclose(entries, free[1])])) <= 10


@pytest.mark.parametrize(
    ("accuracy", "name"),
    [([70, 80, 85, 85], "classical"), ([96, 95, 96], "initial maximum"), ([90, 93, 92], "early maximum")],
)
def test_elworthy_classes(accuracy, name):
    assert elworthy_class(accuracy) == name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "tagged sentences or a dictionary"),
        ({"dictionary": DICTIONARY, "constraint": "t"}, "needs tagged sentences"),
        ({"dictionary": {"a": "DET"}}, "list of tags"),
        ({"constraint": "w"}, "must be 'tw'"),
        ({"iterations": 0}, "1 or more iterations"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(InputError, match=message):
        baum_welch([], [["a"]], HELD_OUT, **options)
