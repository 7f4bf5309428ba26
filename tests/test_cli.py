import csv
import shlex
import subprocess
import sys

import jax
import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.cli import COMMANDS, _parser, main

GOOD = "tagger,size,accuracy\n" + "".join(f"a,{n}000,{90 - 10 / n}\n" for n in range(1, 30))
FAMILY = """
import postacc_jax as pa
mine = pa.Pattern("mine", lambda x, c, a: c - a / x, {"c": (-1e3, 1e3), "a": (0, 1e9)}, asymptote="c")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_the_example_sweep(capsys):
    assert main(["sweep", "--summary", "runs.csv"]) == 0
    assert "kind: percent (inferred)" in capsys.readouterr().out
    runs = pd.read_csv("runs.csv")
    first = (
        "corpus tagger pattern kernel step anchor recency threshold min_gain status clevel asymptote mape dmr"
    )
    assert list(runs.columns[:15]) == [*first.split(), "at_300000"]
    with pa.load("sweep.h5") as store:
        pd.testing.assert_frame_equal(runs, store.runs, check_dtype=False)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("", "", "in.csv is empty"),
        ("tagger,size\na,1\n", "", "in.csv has no score column"),
        (GOOD, "--score f1", "in.csv has no column 'f1'"),
        (GOOD + "a,many,90\n", "", "in.csv, line 31: 'many' in the column 'size'"),
        (GOOD + "a,-5,90\n", "", "in.csv, line 31: the size is -5"),
        (GOOD + "a,99000,100.5\n", "", "in.csv, line 31: the score 100.5 is beyond 100"),
        (GOOD, "--kind fraction", "in.csv, line 2: the score 80 is beyond 1"),
        ("size,accuracy\n1,50\n2,60\n", "", "too few observations: the curve has 2"),
        (GOOD, "--kernels 1e9", "has 0 under the scheme"),
        (GOOD, "--patterns pow5", "unknown pattern 'pow5'"),
        (GOOD, "--patterns absent:mine", "cannot load the pattern absent:mine"),
        (GOOD, "--out nowhere/a.h5", "cannot write nowhere/a.h5"),
        (GOOD, "--out . --force", "not a regular file"),
        (GOOD, "--summary nowhere/a.csv", "cannot write nowhere/a.csv"),
        (GOOD, "--summary in.csv --force", "in.csv is an input"),
        (GOOD, "--out=~/in.csv --force", "is an input"),
        (GOOD, "--out " + "x" * 300, "File name too long"),
        (GOOD, "--out ~nobody-here/a.h5", "does not exist"),
        (GOOD, "--forecast", "give --at"),
        (GOOD, "--summary sweep.h5", "cannot both be"),
        (GOOD, "--summary runs.xlsx", "is a CSV file"),
        (GOOD, "--out runs.csv", "--summary writes the runs"),
        (GOOD, "--thresholds 0", "a threshold is an angle"),
        (GOOD, "--steps -1", "the step must be a positive size"),
        (GOOD, "--at 300,000", "without thousands separators"),
        (GOOD, "--window 5:1", "the smaller first"),
        (GOOD, "--within corpus", "cannot group within 'corpus'"),
        (GOOD, "--device cpu:9", "there is no device cpu:9"),
        (
            GOOD,
            " ".join(f"--{n} " + ",".join(map(str, range(1, 50))) for n in ("steps", "kernels", "anchors")),
            "the most is 100,000",
        ),
        (GOOD, "absent.csv", "cannot read absent.csv: No such file"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(folder, capsys, content, arguments, message):
    (folder / "in.csv").write_text(content)
    assert main(["sweep", "in.csv", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("in.csv", content)]


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_an_absent_gpu_is_an_error(capsys):
    assert main(["sweep", "--device", "gpu"]) == 2
    assert "no device 'gpu'" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["sweep.h5", "runs.csv"])
def test_output_is_replaced_only_by_force(folder, name):
    (folder / name).write_text("precious")
    assert main(["sweep", "--summary", "runs.csv"]) == 2
    assert (folder / name).read_text() == "precious"
    assert main(["sweep", "--summary", "runs.csv", "--force"]) == 0
    assert (folder / name).stat().st_size > 1000


def test_names_stay_text(folder, capsys):
    (folder / "in.csv").write_text(GOOD.replace("a,", "=1+1\x1b[2J,"))
    assert main(["sweep", "in.csv", "--summary", "runs.csv"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert pd.read_csv("runs.csv")["tagger"][0] == "'=1+1\x1b[2J"


def test_the_summary_keeps_every_name_whole_and_inert(folder):
    names = ["-inf", "\uff1d1+1", " @a", "-1.5", 'a;=1,"b"', "two\nlines", "日本語"]
    curves = pa.Curves([1, 2, 4], [[50, 60, 65]] * 7, keys=pd.Index(names, name="=name"))
    pa.run_sweep(curves, "a.h5", summary="runs.csv").close()
    with (folder / "runs.csv").open(encoding="utf-8", newline="") as file:
        first = [row[0] for row in csv.reader(file)]
    assert first == ["'=name", *(f"'{name}" for name in names[:3]), *names[3:]]


def test_long_names_stay_apart(folder, capsys):
    rows = (f"{'long ' * 10}{end},{x},{90 - 10 / x}\n" for end in ("one", "two") for x in (1, 2, 4))
    (folder / "in.csv").write_text("tagger,size,accuracy\n" + "".join(rows))
    assert main(["sweep", "in.csv"]) == 0
    assert "long two" in capsys.readouterr().out


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_every_help_has_examples_that_parse(capsys, command):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    examples = capsys.readouterr().out.split("examples:\n")[1].splitlines()
    shown = {_parser().parse_args(shlex.split(example)[1:]).command for example in examples}
    assert shown >= set(command or COMMANDS)


def test_a_users_family_by_module(folder, capsys):
    (folder / "in.csv").write_text(GOOD)
    (folder / "my_families.py").write_text(FAMILY)
    assert main(["sweep", "in.csv", "--patterns", "my_families:mine,log2", "--anchors", "0"]) == 0
    assert "last value" in capsys.readouterr().out
    with pa.load("sweep.h5") as store:
        assert store.ranking["pattern"][0] == "mine"
        assert store.runs["asymptote"][0] == pytest.approx(90)


def test_a_dry_run_foretells_the_size(folder, capsys):
    arguments = ["sweep", "--anchors", ",".join(map(str, range(20)))]
    assert main([*arguments, "--dry-run"]) == 0
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert words[0] == f"{2757 * 20:,}" and not list(folder.iterdir())
    assert main(arguments) == 0
    assert float(words[-4]) * 1e6 == pytest.approx((folder / "sweep.h5").stat().st_size, rel=0.1)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "postacc_jax.sweep", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert not {"jax", "numpy", "pandas"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("in.csv", [0, 2]), ("in.csv --method paper", [1, 0]), ("", [1, 0]), ("--method default", [0, 2])],
)
def test_the_papers_method_is_a_switch_and_the_examples_default(folder, arguments, expected):
    (folder / "in.csv").write_text(GOOD)
    assert main(["sweep", "--within", "none", *arguments.split()]) == 0
    with pa.load("sweep.h5") as store:
        assert store.runs.loc[0, ["anchor", "recency"]].tolist() == expected


def test_printing_a_store_gives_the_commands_text(capsys):
    assert main(["sweep", "--patterns", "pow3,log2"]) == 0
    with pa.load("sweep.h5") as store:
        assert str(store) in capsys.readouterr().out and "last value" in str(store)
