"""Using the report: its filter, its links and history, the keyboard, a phone and paper."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from tests.report.browsing import column, section, whole_column, written

SIZES = np.geomspace(100, 1e5, 31)
LONG = "a-model-whose-name-goes-on-and-on-for-a-long-while-lr=0.1-and-has-no-space-at-all"
LEARNERS = ["svc", "svc linear", LONG]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The 33 taggers, with more columns than fit a screen or a sheet."""
    folder = tmp_path_factory.mktemp("example")
    uri = written(folder, pa.example_curves(), at=[2e5, 4e5, 6e5, 7e5, 8e5], min_gains=0.5)
    with pa.load(folder / "s.h5") as store:
        return uri, store.runs


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Datasets 1 to 16, each with three learners."""
    keys = pd.MultiIndex.from_product([range(1, 17), LEARNERS], names=["dataset", "learner"])
    curves = pa.Curves(SIZES, [90 + i % 3 - 300 / np.sqrt(SIZES) for i in range(48)], keys=keys)
    return written(tmp_path_factory.mktemp("numbered"), curves)


def listed(page, *names):
    return list(zip(*(column(page, name) for name in names), strict=True))


def test_the_filter_finds_every_name_as_the_page_prints_it(visit, example):
    page = visit(example[0])
    names = section(page, "more data buy").locator("td:first-child").all_text_contents()
    assert "brown / nltk_tnt" in names
    for name in names:
        page.fill("#filter", name)
        assert listed(page, "corpus", "tagger") == [tuple(name.split(" / "))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dataset 6", [("6", name) for name in LEARNERS]),
        ("6 / svc", [("6", "svc")]),
        ("Dataset 6 / svc linear", [("6", "svc linear")]),
        ("learner = svc linear dataset>15", [("16", "svc linear")]),
        ("dataset=1 lr=0.1", [("1", LONG)]),
        ("dataset=1 a-model-wh…ce-at-all", [("1", LONG)]),
        ("dataset 2 not svc", [("2", LONG)]),
        ("dataset 2 clevel<", [("2", name) for name in LEARNERS]),
    ],
)
def test_the_filter_on_numbers_and_phrases(visit, numbered, text, expected):
    page = visit(numbered)
    page.fill("#filter", text)
    assert listed(page, "dataset", "learner") == expected


def test_the_runs_that_did_not_stop_can_be_listed(visit, example):
    page, runs = visit(example[0]), example[1]
    expected = runs.loc[runs["clevel"].isna(), "tagger"].tolist()
    assert 0 < len(expected) < 33
    for text in ("not stopped", "status != stopped", "did not stop", "no clevel", "clevel=-"):
        page.fill("#filter", text)
        assert whole_column(page, "tagger") == expected
    page.fill("#filter", "")
    page.get_by_label("status").select_option(label="not stopped")
    assert whole_column(page, "tagger") == expected
    page.fill("#filter", "still gaining")
    assert set(column(page, "status")) == {"still_gaining"}


def test_a_mistake_in_the_filter_is_named(visit, example):
    page = visit(example[0])
    for text, message in {
        "clevl<100k": 'There is no column "clevl". The columns are corpus, tagger, status, clevel',
        "brown clevl < 100k": 'There is no column "clevl"',
        "chance>50": '"chance" is a column of the table of curves',
        "clevel<many": "clevel takes a number",
        "status=stoped": 'status is never "stoped"',
        "clevel<1": "No row matches",
    }.items():
        page.fill("#filter", text)
        assert page.inner_text("#count").startswith(message) and not column(page, "status")


def snapshot(page):
    controls = page.locator("#tables :is(select, input)").evaluate_all("all => all.map(e => e.value)")
    return controls, page.inner_html("#table thead"), page.inner_text("#table"), page.inner_text("#count")


def test_after_back_the_controls_and_the_table_are_as_they_were(visit, example, numbered):
    page = visit(example[0])
    page.select_option("#view", "curves")
    page.fill("#filter", "chance<50")
    page.get_by_label("place").select_option("behind")
    page.get_by_role("button", name="last_score").click()
    page.click("#next")
    before = snapshot(page)
    assert before[3].startswith("16 to 27 of 27")
    visit(numbered).go_back()
    assert snapshot(page) == before
    section(page, "trend settle").get_by_role("link").click()
    assert page.input_value("#view") == "runs" and page.inner_text("#count") == "1 to 15 of 33"
    page.go_back()
    assert snapshot(page) == before
    page.get_by_role("link", name="Plots").click()
    assert snapshot(page) == before


@pytest.mark.parametrize(
    ("question", "name", "total"),
    [
        ("Who wins", "chance", 16),
        ("Where to stop", "verdict", 48),
        ("buy", "gain_2x", 48),
        ("settle", "clevel", 48),
    ],
)
def test_the_table_that_has_all_is_the_one_that_opens(visit, numbered, question, name, total):
    page = visit(numbered)
    page.fill("#filter", "dataset 3")
    assert f"8 of {total}, leaders first" in section(page, question).inner_text()
    section(page, question).get_by_role("link").click()
    assert 0 <= page.locator("#view").bounding_box()["y"] < 800
    assert len(whole_column(page, name)) == total


def test_tabbing_keeps_the_names_and_the_focus_in_view(visit, example):
    page = visit(example[0], 1100)
    frame, first = page.locator("#tables .scroll"), page.locator("#table td").first
    headings, scrolled = page.locator("#table th").count(), 0
    page.locator("#table th button").first.focus()
    for key in ["Tab"] * (headings + 2) + ["Shift+Tab"] * (headings + 2):
        page.keyboard.press(key)
        scrolled = max(scrolled, frame.evaluate("e => e.scrollLeft"))
        assert first.bounding_box()["x"] == pytest.approx(frame.bounding_box()["x"], abs=1)
        assert page.evaluate("""() => {
            const focus = document.activeElement, box = focus.getBoundingClientRect();
            return focus.tagName === "TR" || focus === document.elementFromPoint(box.x + 2, box.y + box.height / 2);
        }""")
    assert scrolled > 100


# The text of every cell that does not lie wholly within the page's width, or is cut within its cell.
CUT = """() => [...document.querySelectorAll("td, th, h1, p")].filter((cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    const text = range.getBoundingClientRect(), box = cell.getBoundingClientRect();
    return text.width && (text.left < 0 || text.right > Math.min(box.right + 1, document.documentElement.clientWidth));
}).map((cell) => cell.textContent)"""


@pytest.mark.parametrize("width", [320, 390])
def test_on_a_phone_nothing_is_cut_and_the_chart_is_beside_the_row(visit, example, numbered, width):
    for uri in (example[0], numbered):
        page = visit(uri, width)
        assert page.evaluate(CUT) == [] and page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("td[data-label='chance to lead']").first.is_visible()
        page.locator("#table th button").last.focus()
        for _ in range(6):
            page.keyboard.press("Tab")
        row, figure = (page.locator(part).bounding_box() for part in ("#table tr[aria-current]", "#figure"))
        assert (
            0
            <= row["y"]
            < row["y"] + row["height"]
            <= figure["y"] + 1
            < figure["y"] + figure["height"]
            <= 801
        )
        assert page.inner_text("#chosen").endswith(
            page.locator("#table tr[aria-current] .name").last.inner_text()
        )


def test_on_paper_no_column_is_cut(visit, example, numbered):
    for uri, view in [(example[0], "runs"), (numbered, "runs"), (numbered, "curves")]:
        page = visit(uri, round((210 - 24) / 25.4 * 96))  # A4 within its margins
        page.select_option("#view", view)
        headings = page.locator("#table th").all_text_contents()
        page.emulate_media(media="print")
        page.locator("#printed table").first.wait_for()
        assert set(page.locator("#printed th").all_text_contents()) == set(headings)
        assert page.evaluate(CUT) == []
        page.emulate_media(media="screen")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="there is no pdftotext on PATH")
def test_a4_has_every_run_and_every_digit(visit, example):
    page, runs = visit(example[0]), example[1]
    cells = page.locator(".answer td").all_text_contents()
    done = subprocess.run(
        ["pdftotext", "-layout", "-", "-"], input=page.pdf(format="A4"), capture_output=True, check=True
    )
    text = done.stdout.decode()
    assert [cell for cell in cells if cell not in re.sub(" +", " ", text)] == []
    for run in runs.itertuples():
        for value in (run.at_200000, run.at_800000, run.holdout_error):
            assert re.search(rf"{run.corpus} +{run.tagger} .*{value:.2f}", text)
