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
    assert "CLevel" not in said
    assert expected.summary([1e6]).replace("corpus / ", "text / ") in said
    assert f"{words:,} (full corpus)" in said
    (row,) = (line for line in said.splitlines() if line.startswith("1,000,000"))
    assert f"{expected.outlook([1e6])['accuracy'][1]:.2f}" in row


def test_only_words_beyond_the_corpus_cost_money(capsys):
    words = sum(map(len, SENTENCES))
    assert main([*CALL, "--max-size", "900", "--unit-cost", "0.25", "--at", f"1000,{words + 400}"]) == 0
    said = capsys.readouterr().out
    rows = said.partition("beyond your")[2].split("\n\n")[0].splitlines()[2:]
    assert [row.split()[-1] for row in rows] == ["0", "0", "100"]
    assert f"--have {words}:" in said


def test_tag_sets_are_not_ranked_against_each_other():
    Path("map.txt").write_text("".join(f"{tag} {tag[0]}\n" for tag in {t for s in SENTENCES for _, t in s}))
    for tagger in ("thede-harper", "merialdo"):
        assert main([*CALL, "--tag-map", "map.txt", "--tagger", tagger, "--out", f"{tagger}.csv"]) == 0
    assert pa.compare(pa.read_curves("merialdo.csv"), at=5000).leads.all()
    table = pa.compare(pa.read_curves(["thede-harper.csv", "merialdo.csv"]), at=5000).to_frame()
    groups = table.groupby("tagset")
    assert groups["leads"].sum().to_dict() == {"fine": 1, "fine_as_coarse": 1, "coarse": 1}
    assert groups["probability"].sum().tolist() == pytest.approx([1, 1, 1])


def test_a_tag_map_and_too_few_levels(capsys):
    Path("map.txt").write_text("".join(f"{tag} {tag[0]}\n" for tag in {t for s in SENTENCES for _, t in s}))
    assert main([*CALL, "--tag-map", "map.txt", "--max-size", "300"]) == 0
    assert pd.read_csv("curve.csv")["tagset"].unique().tolist() == ["fine", "fine_as_coarse", "coarse"]
    assert "too few levels for a forecast" in capsys.readouterr().out


@pytest.mark.parametrize("limit", [["--min-gain", "1"], ["--threshold", "0.01"]])
def test_an_early_stop_with_a_tagger_from_a_module(capsys, limit):
    Path("text.tsv").write_text(as_columns([[("w", "T")] * 100] * 300))
    options = ["--kernel", "200", "--step", "400", "--folds", "2", *limit]
    assert main([*CALL, *options, "--tagger", f"{__package__}.test_measure:PowerLaw"]) == 0
    said, curve = capsys.readouterr().out, pd.read_csv("curve.csv")
    assert f"doubling {curve['size'].max():,} words is forecast to bring" in said
    if "--threshold" in limit:
        assert f"CLevel {curve['size'].max():,} words" in said.partition("answers another question")[2]
    else:
        assert "unlikely to reach the minimum gain" in said and "CLevel" not in said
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
        (["--force", "--resume"], "give one of them"),
        (["--unit-cost", "-1"], "above 0"),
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
