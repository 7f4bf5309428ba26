"""What the report says, as a browser shows it."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.cli import main
from tests.report.browsing import column, section, whole_column, written

SIZES = np.geomspace(100, 1e5, 31)


def law(top):
    return top - 300 / np.sqrt(SIZES)


def numbers(cells):
    return np.array([np.nan if cell == "-" else cell.replace(",", "") for cell in cells], float)


def test_long_names_that_differ_in_the_middle_are_different_winners(visit, tmp_path):
    names = [f"{'roberta-large-' * 4}lr{i}e-5{'-warmup-cosine' * 4}" for i in range(1, 7)]
    keys = pd.MultiIndex.from_product([list("abcdef"), names], names=["dataset", "model"])
    scores = [law(95 if model == best else 90) for best in (1, 1, 4, 1, 4, 1) for model in range(6)]
    wins = section(visit(written(tmp_path, pa.Curves(SIZES, scores, keys=keys))), "Who wins")
    headline = wins.locator(".headline").inner_text()
    assert re.fullmatch(r"\S+lr2e-5\S+ is ahead in 4 of 6 .*\. \S+lr5e-5\S+ is ahead in 2\.", headline)
    shown = wins.locator("td[data-label=ahead]").all_text_contents()
    assert [re.search(r"lr(\d)", name)[1] for name in shown] == list("225252") and max(map(len, shown)) <= 80


@pytest.mark.parametrize(
    ("at", "sentence"),
    [(8e5, "compared at different sizes, from 859,268 to 3,200,016"), (2e6, "at size 2,000,000")],
)
def test_the_chances_are_those_of_the_command_that_the_page_names(
    visit, tmp_path, taggers, capsys, at, sentence
):
    page = visit(written(tmp_path, taggers, at=at))
    text = section(page, "Who wins").inner_text()
    assert sentence in text
    taggers.to_frame().rename(columns={"score": "accuracy"}).to_csv(tmp_path / "curves.csv", index=False)
    capsys.readouterr()
    assert main([*re.search("“postacc (.*)”", text)[1].split(), str(tmp_path / "curves.csv"), "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    chances = {
        tuple(row["curve"].values()): row["probability"] for group in groups for row in group["curves"]
    }
    page.select_option("#view", "curves")
    expected = [100 * chances[key] for key in taggers.keys]
    np.testing.assert_allclose(numbers(whole_column(page, "chance")), expected, atol=0.006)


@pytest.mark.parametrize(
    ("kind", "scores"),
    [("percent", [10, 10.1, 10.3, 11]), ("reward", [1, 2, 4, 8]), ("loss", [90, 9, 0.9, 0.09])],
)
def test_the_forecast_stays_in_the_frame_and_the_caption_gives_it(visit, tmp_path, kind, scores):
    curves = pa.Curves([1, 2, 4, 8], scores, kind)
    page, expected = visit(written(tmp_path, curves, at=1000)), pa.forecast(curves, 1000)
    frame = page.locator("#chart svg").evaluate(
        "e => ['x', 'y', 'width', 'height'].map(n => +e.getAttribute(n))"
    )
    for shape in ("polygon", "polyline", "path"):
        box = page.locator(f"#chart {shape}.median").evaluate(
            "e => { const b = e.getBBox(); return [b.x, b.y, b.width, b.height] }"
        )
        assert box[2] > 0
        assert all(frame[i] <= box[i] and box[i] + box[i + 2] <= frame[i] + frame[i + 2] for i in (0, 1))
    caption = re.fullmatch(
        r"forecast (\S+) at size 1,000 \(90% interval (\S+) to (\S+)\)", page.inner_text("#forecast")
    )
    np.testing.assert_allclose(
        numbers(caption.groups()), np.ravel([expected.value, expected.low, expected.high]), rtol=1e-3
    )


@pytest.mark.parametrize(
    ("kind", "level"), [("fraction", 0.5), ("percent", 70), ("loss", 0.693), ("reward", 0)]
)
def test_a_flat_curve_gains_zero(visit, tmp_path, kind, level):
    page = visit(written(tmp_path, pa.Curves(SIZES, np.full(31, level), kind)))
    assert re.match(r"\+0\.0+ ", section(page, "more data buy").locator(".headline").inner_text())
    page.select_option("#view", "curves")
    assert not re.search(r"\de[-+]\d|-0\.0+\b", page.inner_text("main"))


def test_a_diverged_run_has_no_forecast_and_does_not_lead(visit, tmp_path):
    loss = 2 + 30 / np.sqrt(SIZES)
    curves = pa.Curves(
        SIZES, [np.where(SIZES < 2e4, loss - 1, np.nan), loss, loss + 1], "loss", keys=list("abc")
    )
    page = visit(written(tmp_path, curves))
    wins = section(page, "Who wins")
    assert wins.locator(".headline").inner_text().startswith("b leads") and "diverged" in wins.inner_text()
    assert column(page, "status")[0] == "diverged" and "diverged" in page.inner_text("#forecast")
    assert not page.locator("#chart path").count()
    page.select_option("#view", "curves")
    assert [column(page, name)[0] for name in ("place", "verdict", "forecast")] == [
        "diverged",
        "diverged",
        "-",
    ]


def test_a_sentence_names_the_best_family(visit, tmp_path):
    curves = pa.Curves(SIZES, [law(90), law(95)])
    page = visit(written(tmp_path, curves, patterns=["log2", "pow3"], anchors=0))
    assert section(page, "Which family").locator(".headline").inner_text().startswith("pow3 predicts best")


def test_no_estimate_passes_the_bound_or_leaves_a_flat_end(visit, tmp_path):
    """The paper's anchor draws the first curve's trend far above 50, and a logarithm passes 100 on the second."""
    curves = pa.Curves(SIZES, [np.minimum(law(65), 50), np.minimum(9 * np.log(SIZES), 100)], "percent")
    page = visit(written(tmp_path, curves, patterns=["pow3", "log2"], method="paper", at=1e8))
    assert "asymptote" not in page.locator("#table th").all_text_contents()
    np.testing.assert_allclose(numbers(column(page, "at_100000000")), [50, 100, 50, 100], atol=1)
    for row in range(4):
        page.locator("#table tbody tr").nth(row).click()
        dots = page.locator("#chart circle").evaluate_all("all => all.map(e => e.cy.baseVal.value)")
        trend = [
            float(point.split(",")[1]) for point in page.get_attribute("#chart .trend", "points").split()
        ]
        point = (max(dots) - min(dots)) / np.ptp(curves.scores[row % 2])  # pixels, which count downwards
        assert min(trend) >= min(dots) - (0.01 if row % 2 else 1.01) * point


def test_a_stopped_run_of_the_papers_method_gives_way_to_a_flat_end_too(visit, tmp_path):
    curves = pa.Curves(SIZES, np.minimum(100 - 200 * SIZES**-0.4, 92), "percent")
    page = visit(written(tmp_path, curves, method="paper", thresholds=0.2, at=1e5))
    assert column(page, "status") == ["stopped"] and column(page, "at_100000") == ["92.00"]


def test_a_store_of_format_1(visit, tmp_path):
    pa.write_report(Path(__file__).parents[1] / "store_v1.h5", tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri())
    assert numbers(column(page, "at_1000000")).max() <= 100  # log2 was stored with more
    family = section(page, "Which family").inner_text()
    assert "pow3" in family.split("predicts best of")[0] and "order here is by median error" in family
