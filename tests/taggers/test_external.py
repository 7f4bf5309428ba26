"""Shell commands and CRFsuite as taggers."""

import tempfile

import pytest

from postacc_jax.errors import InputError
from postacc_jax.measure import measure_curve
from postacc_jax.taggers import CrfSuite, ShellTagger
from postacc_jax.taggers.external import quoted

from .language import invent, percent_right, words_of

LOOK_UP = (
    """awk -F'\\t' 'NR == FNR {tag[$1] = $2; next} {print $1 ? $1 "\\t" ($1 in tag ? tag[$1] : "?") : ""}'"""
)


@pytest.mark.parametrize(
    "command",
    [
        LOOK_UP + " {model} {input} > {output}",
        LOOK_UP + " '{model}' \"{input}\"",
        LOOK_UP + " {model} - | cut -f2",
    ],
)
def test_words_and_paths_stay_text_in_a_shell(tmp_path, monkeypatch, command):
    folder = tmp_path / "it's a $(touch ran) folder"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(tmp_path)
    sentence = [("$(touch ran)", "A"), ("; touch ran", "B"), ("año", "C")]
    result = measure_curve(
        [sentence] * 4, ShellTagger("cp {train} {model}", command), kernel=3, step=9, folds=2
    )
    assert result.curves.scores.tolist() == [[100]]
    assert list(tmp_path.rglob("*")) == [folder]


@pytest.mark.parametrize(
    ("train", "tag", "message"),
    [
        ("true", "cat", r"must name its input as \{train\}"),
        ("echo no memory >&2; exit 3; {train}", "cat", "status 3: no memory"),
        ("cat {train}", "head -n 1", r"wrote 1 lines for \d+ words"),
        ("cat {train}", "true {output}", "wrote nothing"),
    ],
)
def test_a_failing_command_is_named(train, tag, message):
    with pytest.raises(InputError, match=message):
        measure_curve(invent(20), ShellTagger(train, tag), kernel=10, folds=2)


def test_paths_are_quoted_for_cmd_on_windows():
    assert (
        quoted(r"C:\Users\ANN~1\Temp\postacc-a_1\train", windows=True)
        == r"C:\Users\ANN~1\Temp\postacc-a_1\train"
    )
    for folder in ("Ann Lee", "R&D", "a^b", "O'Neil", "(x86)", "a,b"):
        assert quoted(rf"C:\{folder}\train", windows=True) == rf'"C:\{folder}\train"'


def test_crfsuite_learns():
    pytest.importorskip("pycrfsuite")
    test = invent(100, seed=1)
    tagger = CrfSuite().train(invent(300))
    assert percent_right([tagger.tag(words) for words in words_of(test)], test) > 85
    scores = measure_curve(invent(300), "crfsuite", kernel=50, step=600, folds=2, first_folds=1).curves.scores
    assert scores[0, 0] + 5 < scores[0, 1]
