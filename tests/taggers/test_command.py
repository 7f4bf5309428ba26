"""`postacc measure`."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.cli import main
from postacc_jax.files import alone

from .language import as_columns, invent

CALL = ["measure", "text.tsv", "--kernel", "100", "--step", "0.2k", "--folds", "3"]
SENTENCES = invent(400)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("text.tsv").write_text(as_columns(SENTENCES))


def test_from_a_corpus_to_a_forecast_without_a_stop(capsys):
    assert main([*CALL, "--decoder", "posterior", "--at", "1m"]) == 0
    said, words = capsys.readouterr().out, sum(map(len, SENTENCES))
    expected = pa.measure_curve(SENTENCES, pa.taggers.ThedeHarper("posterior"), kernel=100, step=200, folds=3)
    assert pd.read_csv("curve.csv")["accuracy"].tolist() == expected.to_frame()["accuracy"].tolist()
    assert "no CLevel" in said
    assert f"{words:,} (full corpus)" in said
    assert f"{expected.outlook([1e6])['accuracy'][1]:.2f}" in said.splitlines()[-1]


def test_a_tag_map_and_too_few_levels(capsys):
    Path("map.txt").write_text("".join(f"{tag} {tag[0]}\n" for tag in {t for s in SENTENCES for _, t in s}))
    assert main([*CALL, "--tag-map", "map.txt", "--max-size", "300"]) == 0
    assert pd.read_csv("curve.csv")["tagset"].unique().tolist() == ["fine", "fine_as_coarse", "coarse"]
    assert "too few levels for a forecast" in capsys.readouterr().out


def test_an_early_stop_with_a_tagger_from_a_module(capsys):
    Path("text.tsv").write_text(as_columns([[("w", "T")] * 100] * 300))
    options = ["--kernel", "200", "--step", "400", "--folds", "2", "--min-gain", "1"]
    assert main([*CALL, *options, "--tagger", f"{__package__}.test_measure:PowerLaw"]) == 0
    said, curve = capsys.readouterr().out, pd.read_csv("curve.csv")
    assert f"CLevel {curve['size'].max():,} words" in said
    assert f"stopped after {len(curve)} of 38 levels" in said
    assert "30,000 (full corpus)" in said


def test_a_killed_process_loses_no_finished_run():
    # The fourth training kills the measuring process, whose child the shell is.
    train = "echo >> trained; [ $(wc -l < trained) -ne 4 ] || kill -9 $PPID; : {train}"
    call = [*CALL, "--max-size", "300", "--train-command", train, "--tag-command", "sed 's/..*/DET/'"]
    program = f"import sys; sys.path[:0] = {sys.path}; from postacc_jax.cli import main; main()"
    assert subprocess.run([sys.executable, "-c", program, *call], capture_output=True).returncode == -9
    assert main(call) == 0
    assert len(Path("trained").read_text()) == 2 * 3 + 1
    assert len(pd.read_csv("curve.csv")) == 2


def test_a_name_stays_text_in_a_spreadsheet():
    Path("text.tsv").rename("=1+1.tsv")
    assert main(["measure", "=1+1.tsv", "--kernel", "100", "--folds", "2"]) == 0
    assert pd.read_csv("curve.csv")["corpus"].tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "text.tsv", "--force"], "is an input"),
        (["--out", "held.csv"], "another process is writing"),
        (["--kernel", "5.000"], "not a whole number"),
        (["--at", "0"], "sizes above 0"),
        (["--tag-command", "cat"], "give both"),
        (["--tagger", "crfsuite", "--candidates", "3"], "--candidates is for"),
        (["--tagger", "absent_module:Tagger"], "cannot load the tagger"),
        (["--tag-map", "absent.txt"], "absent.txt: No such file"),
    ],
)
def test_a_wrong_call_gives_one_line(capsys, options, message):
    with alone(Path("held.csv")):
        assert main([*CALL, *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert Path("text.tsv").read_text() == as_columns(SENTENCES)


def test_native_files_agree_with_their_conversion(shared):
    native = pa.taggers.read_corpus(shared / "corpora" / "native" / "ca01").tagged()
    converted = pa.taggers.read_corpus(shared / "corpora" / "brown.tsv.gz").tagged()[: len(native)]
    assert [[(word, tag.upper()) for word, tag in sentence] for sentence in native] == converted
