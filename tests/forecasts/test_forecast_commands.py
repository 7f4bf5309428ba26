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
    assert hungry["target"]["cost"] == pytest.approx(0.05 * (1000 * 3 ** (1 / 0.3) - 16_000), rel=0.25)
    assert (curves["new"]["forecasts"][0]["value"], curves["new"]["target"]["status"]) == (None, "too_few")


def test_forecast_as_text(file, capsys):
    assert main(["forecast", file, "--target", "100", "--budget", "2400", "--unit-cost", "0.05"]) == 0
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
    assert main(["compare", file, "--budget", "50", "--unit-cost", "0.05", "--json"]) == 0
    (group,) = json.loads(capsys.readouterr().out)["groups"]
    assert (group["at"], group["curves"][0]["curve"], group["curves"][2]["probability"]) == (
        17_000,
        {"tagger": "simple"},
        None,
    )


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
        ("compare --within corpus", "named by tagger"),
        ("compare --at 5 --budget 5", "not both"),
    ],
)
def test_wrong_calls(file, capsys, arguments, message):
    command, *rest = arguments.split()
    assert main([command, file, *rest]) == 2
    assert message in capsys.readouterr().err
