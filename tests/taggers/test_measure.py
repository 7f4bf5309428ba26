"""From a corpus to a curve: scores, tag maps, stopping early and resuming."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.measure import measure_curve
from postacc_jax.measure.splits import make_folds, plan_levels
from postacc_jax.taggers import Corpus, Merialdo, ThedeHarper

from .language import invent, words_of

SENTENCES = invent(400)
CORPUS = Corpus.from_sentences(SENTENCES)
SCHEME = {"kernel": 300, "step": 600, "folds": 3}
TAG_MAP = {tag: "N" if tag[0] == "N" else tag for tag in CORPUS.tagset}


class Commonest:
    """Each word's commonest tag. Training twice would add up, as it does in many taggers."""

    def __init__(self):
        self.tags = defaultdict(Counter)

    def train(self, sentences):
        for sentence in sentences:
            for word, tag in sentence:
                self.tags[word][tag] += 1

    def tag(self, words):
        return [(word, self.tags[word].most_common(1)[0][0] if word in self.tags else None) for word in words]


def by_hand(make, sentences=SENTENCES, score_as=lambda tag: tag):
    """The table, from a new tagger and plain Python for each level and fold."""
    folds = make_folds(CORPUS, 3)[0]
    rows = []
    for level, counts in enumerate(plan_levels(folds, 300, 600)[1]):
        for fold, count in zip(folds, counts, strict=True):
            train, test = [sentences[i] for i in fold.train[:count]], [sentences[i] for i in fold.test]
            tagger = make()
            tagger.train(train)
            if make is Commonest:
                tags = [[tag for _, tag in tagger.tag(words)] for words in words_of(test)]
            else:
                tags = tagger.tag_sentences(words_of(test))
            right = [
                [score_as(tag) == score_as(gold) for tag, (_, gold) in zip(row, sentence, strict=True)]
                for row, sentence in zip(tags, test, strict=True)
            ]
            seen = {word for sentence in train for word, _ in sentence}
            known, flat = np.array([word in seen for s in test for word, _ in s]), np.concatenate(right)
            shares = {
                "accuracy": flat,
                "sentence_accuracy": list(map(all, right)),
                "known_accuracy": flat[known],
                "unknown_accuracy": flat[~known],
                "unknown_share": ~known,
            }
            means = {name: 100 * np.mean(values) for name, values in shares.items()}
            rows.append({"level": level, "size": sum(map(len, train)), **means})
    levels = pd.DataFrame(rows).groupby("level")
    return levels.mean().round({"size": 0}).assign(fold_sd=levels["accuracy"].std())


def assert_same(found, expected):
    np.testing.assert_allclose(found[expected.columns], expected, atol=1e-4)


@pytest.mark.parametrize("make", [ThedeHarper, Merialdo, lambda: ThedeHarper("posterior"), Commonest])
def test_growing_counts_equal_retraining_on_the_training_set_alone(make):
    assert_same(measure_curve(SENTENCES, make(), **SCHEME).to_frame(), by_hand(make))


def test_a_tag_map_gives_three_curves_on_the_same_splits():
    table = measure_curve(CORPUS, tag_map=TAG_MAP, **SCHEME).to_frame().set_index("tagset")
    coarse = [[(word, TAG_MAP[tag]) for word, tag in sentence] for sentence in SENTENCES]
    assert_same(table.loc["fine"], by_hand(ThedeHarper))
    assert_same(table.loc["coarse"], by_hand(ThedeHarper, coarse))
    assert_same(table.loc["fine_as_coarse"], by_hand(ThedeHarper, score_as=TAG_MAP.get))


@pytest.mark.parametrize("kind", [ThedeHarper, Merialdo])
def test_the_words_that_a_cap_loses_are_reported(kind):
    corpus = [[("w", "A")] * 3 + [("w", "B")]] * 20
    capped, free = (measure_curve(corpus, kind(candidates=n), kernel=40, step=99).to_frame() for n in (1, 2))
    assert (capped["cap_error"][0], capped["accuracy"][0]) == (25, 75)
    assert (free["cap_error"][0], free["accuracy"][0]) == (0, 100)


@pytest.mark.parametrize(("tag_map", "step"), [(None, 600), (TAG_MAP, 600), (TAG_MAP, 40)])
def test_the_file_is_read_with_no_options(tmp_path, tag_map, step):
    result = measure_curve(
        CORPUS, ThedeHarper(candidates=3), tag_map=tag_map, out=tmp_path / "c.csv", **SCHEME | {"step": step}
    )
    curves = pa.read_curves(tmp_path / "c.csv")
    assert curves.kind == "percent"
    assert sorted(curves.scores.tolist()) == sorted(result.curves.scores.tolist())
    np.testing.assert_array_equal(curves.sizes, result.curves.sizes)
    assert [path.name for path in tmp_path.iterdir()] == ["c.csv"]


def test_a_measurement_behaves_like_the_other_results():
    result = measure_curve(CORPUS, tag_map=TAG_MAP, unit_cost=2, **SCHEME | {"step": 200})
    table = result.to_frame()
    assert len(result) == len(result.advice) == 3 and result.curves.axis == "data"
    assert [each.keys[0][2] for each in result] == ["fine", "fine_as_coarse", "coarse"]
    for part in (result[2], result[result.keys[2]], result[::-1][0]):
        pd.testing.assert_frame_equal(
            part.to_frame(), table[table["tagset"] == "coarse"].reset_index(drop=True)
        )
        assert part.status[0] == result.status[2] and part.work_saved == 0
        assert f"{table['accuracy'].iloc[-1]:.2f}" in str(part) and "fine" not in str(part)
        assert part.outlook()["cost"].tolist() == [0, 2 * len(CORPUS.words), 6 * len(CORPUS.words)]
    assert measure_curve(CORPUS, **SCHEME).status.tolist() == ["too_few"]
    with pytest.raises(pa.InputError, match="sizes in words"):
        result.outlook("many")


class PowerLaw:
    """On the corpus below, its accuracy is 97 - 200 / sqrt(size)."""

    def train(self, sentences):
        self.accuracy = 97 - 200 / np.sqrt(sum(map(len, sentences)))

    def tag_sentences(self, sentences):
        words = sum(map(len, sentences))
        tags = iter(np.where(np.arange(words) < words * self.accuracy / 100, "T", "F").tolist())
        return [[next(tags) for _ in sentence] for sentence in sentences]


@pytest.mark.parametrize("limit", [{"min_gain": 1.0}, {"threshold": 0.01}])
def test_measuring_ends_where_the_whole_curve_stops(limit):
    options = {"kernel": 200, "step": 400, "folds": 2, "first_folds": 1}
    corpus = Corpus.from_sentences([[("w", "T")] * 100] * 300)
    whole, early = (measure_curve(corpus, PowerLaw, **options, **extra) for extra in ({}, limit))
    sizes = whole.to_frame()["size"]
    if "threshold" in limit:
        end = pa.fit_traces(whole.curves, anchor=1, recency=0).stop(**limit).size[0]
        assert early.stop.size[0] == end
    else:
        end = next(size for size in sizes if pa.judge(whole.curves.up_to(size)).state[0] == "converged")
        assert 200 / np.sqrt(end) - 200 / np.sqrt(2 * end) < 1.25  # the true gain of the next doubling
        assert early.status.tolist() == ["converged"]
    assert early.to_frame()["size"].iloc[-1] == end < sizes.max() == 15_000
    assert early.work_saved == pytest.approx(100 * sizes[sizes > end].sum() / sizes.sum())
    for result in (whole, early):
        outlook = result.outlook().set_index("size")["accuracy"]
        assert outlook[30_000] == pytest.approx(97 - 200 / np.sqrt(30_000), abs=1)


@pytest.fixture
def interrupt(monkeypatch):
    """Counts the decodings, and raises KeyboardInterrupt at the fifth."""
    from postacc_jax.measure import learners

    calls, decode = [], learners.decode

    def counted(*args):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return decode(*args)

    monkeypatch.setattr(learners, "decode", counted)
    return calls


@pytest.mark.parametrize("tagger", ["thede-harper", "merialdo"])
def test_an_interrupted_measurement_resumes_with_nothing_lost(tmp_path, interrupt, tagger):
    out = tmp_path / "c.csv"
    with pytest.raises(KeyboardInterrupt):
        measure_curve(CORPUS, tagger, out=out, **SCHEME)
    assert not out.exists()
    with (tmp_path / "c.csv.partial").open("a") as journal:
        journal.write("[[0, 1, 12")  # as a kill leaves it
    resumed = measure_curve(CORPUS, tagger, out=out, **SCHEME)
    assert resumed.resumed == 4
    assert len(interrupt) == 3 * resumed.levels + 1
    pd.testing.assert_frame_equal(pd.read_csv(out), measure_curve(CORPUS, tagger, **SCHEME).to_frame())


def test_work_with_other_settings_is_neither_mixed_in_nor_lost(tmp_path, interrupt):
    call = {"corpus": CORPUS, "out": tmp_path / "c.csv", **SCHEME}
    with pytest.raises(KeyboardInterrupt):
        measure_curve(**call)
    retagged = replace(CORPUS, tags=CORPUS.tags[::-1].copy())
    for change in (
        {"seed": 1},
        {"tagger": ThedeHarper(candidates=2)},
        {"corpus": retagged},
        {"tag_map": TAG_MAP},
    ):
        with pytest.raises(pa.InputError, match="holds unfinished work"):
            measure_curve(**call | change)
    assert measure_curve(**call, seed=1, force=True).resumed == 0
    with pytest.raises(pa.InputError, match=r"exists; .*--force"):
        measure_curve(**call)


class Short(Commonest):
    def tag(self, words):
        return super().tag(words)[1:]


class Foreign(Commonest):
    def tag(self, words):
        return ["nn"] * len(words)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tagger": "brill"}, "unknown tagger"),
        ({"tagger": object()}, "needs the methods"),
        ({"tagger": Short}, "one tag for each word"),
        ({"tagger": Foreign}, "no tag of corpus; its first was 'nn'"),
        ({"tagger": lambda size: None}, "without arguments"),
        ({"corpus": 5}, "a corpus is a path"),
        ({"corpus": [5]}, "a list of sentences"),
        ({"corpus": [[5]]}, "expected .word, tag."),
        ({"kernel": "5k"}, "kernel must be a whole number"),
        ({"folds": 2.5}, "folds must be a whole number"),
        ({"min_gain": "1"}, "min_gain must be a number"),
        ({"tag_map": 5}, "expected a path"),
        ({"out": "."}, "not a regular file"),
        ({"first_folds": 4}, "1 to 3 of the 3 folds"),
        ({"threshold": 1e-3, "min_gain": 1}, "not both"),
        ({"out": "no/such/folder/c.csv"}, "cannot write"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(pa.InputError, match=message):
        measure_curve(**{"corpus": CORPUS} | SCHEME | options)


def test_without_a_threshold_the_clevel_is_the_default_trends():
    corpus = Corpus.from_sentences([[("w", "T")] * 100] * 300)
    result = measure_curve(corpus, PowerLaw, kernel=200, step=400, folds=2, first_folds=1, min_gain=0.5)
    lower = pa.Curves(result.curves.size, 60 - 100 / np.sqrt(result.curves.size), "percent")
    # A doubling gains 50 ln 2 / sqrt(size), which is 0.5 at 4,805 words, whatever the ceiling.
    assert replace(result, curves=lower).stop.size.tolist() == [5000]
