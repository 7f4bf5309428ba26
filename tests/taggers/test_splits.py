"""Folds and levels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from postacc_jax.errors import InputError
from postacc_jax.measure.splits import make_folds, plan_levels
from postacc_jax.taggers import Corpus

lengths = st.lists(st.integers(1, 60), min_size=5, max_size=40)


def corpus_of(lengths, documents=None):
    corpus = Corpus.from_sentences([("w", "T")] * length for length in lengths)
    return corpus if documents is None else replace(corpus, documents=np.array(documents))


@given(lengths, st.integers(2, 5), st.sampled_from(["auto", "blocks", "sentences"]), st.integers(0, 9))
def test_each_sentence_is_tested_once_and_never_trained_on_there(lengths, count, split, seed):
    folds, used = make_folds(corpus_of(lengths), count, split, seed)
    everything = list(range(len(lengths)))
    assert sorted(np.concatenate([fold.test for fold in folds])) == everything
    for fold in folds:
        assert len(fold.test)
        assert sorted([*fold.train, *fold.test]) == everything
        assert used == "sentences" or np.ptp(fold.test) == len(fold.test) - 1


def test_documents_stay_whole_unless_they_are_too_few_or_too_uneven():
    documents = np.arange(120) // 4
    folds, used = make_folds(corpus_of([7] * 120, documents), 10)
    assert used == "documents"
    for fold in folds:
        assert len(fold.test) == 12
        assert not set(documents[fold.test]) & set(documents[fold.train])
    train_dev_test = corpus_of([7] * 100, [0] * 80 + [1] * 10 + [2] * 10)
    assert make_folds(train_dev_test, 3)[1] == make_folds(train_dev_test, 10)[1] == "blocks"
    assert sorted(len(fold.test) for fold in make_folds(train_dev_test, 3, "documents")[0]) == [10, 10, 80]


def test_the_seed_decides_the_order():
    corpus = corpus_of([3] * 50)
    first, again, other = (make_folds(corpus, 5, seed=seed)[0][0].train.tolist() for seed in (1, 1, 2))
    assert first == again != other != sorted(other)


@given(st.lists(st.integers(1, 9), min_size=30, max_size=60), st.integers(1, 10), st.integers(1, 25))
def test_a_level_ends_at_the_first_sentence_end_at_or_beyond_its_word(lengths, kernel, step):
    fold = make_folds(corpus_of(lengths), 5)[0][0]
    expected, words, target = [], 0, kernel
    for count, sentence in enumerate(fold.train, 1):
        words += lengths[sentence]
        if words >= target:
            expected.append((words, count))
        while target <= words:
            target += step
    sizes, sentences = plan_levels([fold], kernel, step)
    assert list(zip(sizes, sentences[:, 0], strict=True)) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda corpus: make_folds(corpus, 1), "2 or more folds"),
        (lambda corpus: make_folds(corpus, 11), "10 sentences, too few"),
        (lambda corpus: make_folds(corpus, 2, "documents"), "1 documents, too few"),
        (lambda corpus: make_folds(corpus, 2, "random"), "unknown split"),
        (lambda corpus: plan_levels(make_folds(corpus)[0], 10**6, 5), "more than the 108,000 left"),
        (lambda corpus: plan_levels(make_folds(corpus)[0], 5, 0), "1 word or more"),
        (lambda corpus: plan_levels(make_folds(corpus)[0], 1, 1), "over the limit of 100,000"),
    ],
)
def test_wrong_calls(call, message):
    with pytest.raises(InputError, match=message):
        call(corpus_of([12_000] * 10))
