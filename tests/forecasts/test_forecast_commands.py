import json

import numpy as np
import pytest

from postacc_jax.cli import main

SIZES = 1000 * 2 ** np.arange(5)


@pytest.fixture
def file(tmp_path):
    rows = [f"simple,{x},{100 - 12 * (x / 1000) ** -0.1}" for x in SIZES]
    rows += [f"hungry\x1b[2J,{x},{100 - 24 * (x / 1000) ** -0.3}" for x in SIZES]
    path = tmp_path / "curves.csv"
    path.write_text("\n".join(["tagger,size,accuracy", *rows, "new,1000,50"]))
    return str(path)


def test_forecast_as_json(file, capsys):
    assert (
        main(
            [
                "forecast",
                file,
                "--at",
                "32k",
                "--budget",
                "2400",
                "--unit-cost",
                "0.05",
                "--target",
                "92",
                "--json",
            ]
        )
        == 0
    )
    curves = {c["curve"]["tagger"]: c for c in json.loads(capsys.readouterr().out)["curves"]}
    hungry = curves["hungry\x1b[2J"]
    assert hungry["forecasts"][0]["value"] == pytest.approx(100 - 24 * 32**-0.3, abs=0.3)
    assert (hungry["budget"]["at"], hungry["budget"]["cost"]) == pytest.approx((64_000, 2400))
    need = hungry["target"]
    assert need["cost"] == pytest.approx(0.05 * (need["size"] - 16_000))
    assert need["cost_low"] < 0.05 * (1000 * 3 ** (1 / 0.3) - 16_000) < 1.5 * need["cost"]
    assert curves["new"]["forecasts"][0]["low"] < 70 < curves["new"]["forecasts"][0]["high"]


def test_forecast_as_text(file, capsys):
    assert (
        main(["forecast", file, "--target", "100", "--budget", "2400", "--unit-cost", "0.05", "--no-context"])
        == 0
    )
    text = capsys.readouterr().out
    for part in (
        "probably never",
        "A budget of 2,400 takes the size to 64,000",
        "needs 3 observations",
        "160,000",
    ):
        assert part in text
    assert "\x1b" not in text


def test_compare(file, capsys):
    assert main(["compare", file, "--at", "200k"]) == 0
    text = capsys.readouterr().out
    assert "At size 200,000: hungry\\x1b[2J " in text
    assert "passed by the leader near 3" in text
    assert main(["compare", file, "--budget", "50", "--unit-cost", "0.05", "--json", "--no-context"]) == 0
    (group,) = json.loads(capsys.readouterr().out)["groups"]
    assert (group["at"], group["curves"][0]["curve"], group["curves"][2]["probability"]) == (
        17_000,
        {"tagger": "simple"},
        None,
    )


def answer(folder, capsys, table, arguments):
    (folder / "in.csv").write_text(table, "utf-8")
    command, *rest = arguments.split()
    assert main([command, str(folder / "in.csv"), *rest]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("column", "scores", "target", "text"),
    [
        ("accuracy", [0.7, 0.8, 0.85, 0.87], "85%", "0.85 was reached at size 4."),
        ("accuracy", [70, 85, 78, 79], "84", "at size 2, but the last score falls short"),
        ("reward", [-900, -400, -90, -50], "-1e2", "-100 was reached at size 4."),
        ("loss", [1000.51, 1000.22, 1000.11, 1000.06], "1000.11", "the last 1000.06 at"),
    ],
)
def test_targets_and_scores_in_the_users_units(tmp_path, capsys, column, scores, target, text):
    table = f"size,{column}\n" + "".join(f"{2**i},{score}\n" for i, score in enumerate(scores))
    assert text in answer(tmp_path, capsys, table, f"forecast --target {target} --coverage 80%")


def test_corpora_stay_apart_in_any_letter_case_and_wide_names_line_up(tmp_path, capsys):
    names = ["en,abcd", "en,日本", "es,abcd"]
    rows = (f"{name},{x},{90 - 9 * i - 10 / x}\n" for i, name in enumerate(names) for x in (1, 2, 4))
    text = answer(tmp_path, capsys, "Corpus,tagger,size,accuracy\n" + "".join(rows), "compare")
    assert "Corpus es, at size 16: abcd has no rival" in text
    latin, wide = (line.replace("日本", "abcd") for line in text.splitlines()[4:6])
    assert latin.index("87.50") == wide.index("78.50")


def test_tasks_stay_apart_in_a_named_encoding(tmp_path, capsys):
    rows = (f"{name},{x},{90 - 10 / x}\n" for name in ("Łódź,a", "Łódź,b", "Žilina,a") for x in (1, 2, 4))
    (path := tmp_path / "curves.csv").write_text("task,model,size,accuracy\n" + "".join(rows), "cp1250")
    assert main(["compare", str(path), "--encoding", "cp1250"]) == 0
    assert "task Łódź, at size 16" in capsys.readouterr().out


def test_the_example_is_compared_corpus_by_corpus(capsys, taggers):
    assert main(["compare", "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert {group["group"] for group in groups} == set(taggers.keys.get_level_values("corpus"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forecast --budget 5", "needs --unit-cost"),
        ("forecast --unit-cost 0", "above 0"),
        ("forecast --up-to 2000", "longest curve has 2"),
        ("forecast --coverage 90", "between 0 and 1"),
        ("forecast --target 0.95", "write 95%"),
        ("forecast --target 5% --kind loss", "without %"),
        ("compare --within corpus", "named by tagger"),
        ("compare --at 5 --budget 5 --unit-cost 1", "not both"),
    ],
)
def test_wrong_calls(file, capsys, arguments, message):
    command, *rest = arguments.split()
    assert main([command, file, *rest]) == 2
    assert message in capsys.readouterr().err
