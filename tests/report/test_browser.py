"""The report in headless Chromium, opened from its file."""

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from tests.report.browsing import column

NAMES = [
    "</script><script>document.title='run'</script>",
    "<!--<script>",
    "\"'><img src=missing.png onerror=document.title='run'>",
    "{{ 7 * 7 }} &amp; $x$ 中文",
]
SIZES = np.geomspace(100, 1e5, 31)
COLUMN = "<b>model</b>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Curve i is exactly 90 + i - 300 / sqrt(size), and the last is empty."""
    folder = tmp_path_factory.mktemp("report")
    keys = pd.Index([*NAMES, "empty"], name=COLUMN)
    curves = pa.Curves(SIZES, [90 + i - 300 / np.sqrt(SIZES) for i in (0, 1, 2, 3, np.nan)], keys=keys)
    with pa.run_sweep(curves, folder / "<i>.h5", anchors=0, min_gains=[4, 2, 1, 0.5, 0.01]) as store:
        pa.write_report(store, folder / "report.html")
        return (folder / "report.html").as_uri(), store.runs


@pytest.fixture
def page(visit, report):
    return visit(report[0])


def test_names_stay_text(page):
    assert column(page, COLUMN)[:4] == NAMES
    assert page.title() == "Learning curves: <i>.h5" and page.locator("script").count() == 2
    assert page.locator(".headline").first.inner_text().startswith(f"{NAMES[3]} leads")
    assert page.locator("#chosen").inner_text().startswith(NAMES[0])
    assert set(NAMES) < set(page.locator("#choices option").all_text_contents())
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == 5 and min(widths) > 0


def test_sorting_is_numeric_with_the_missing_last(page, report):
    for ascending in (True, False):
        page.get_by_role("button", name="clevel").click()
        shown = column(page, "clevel")
        page.click("#next")
        expected = report[1]["clevel"].sort_values(ascending=ascending)
        shown = [float(text.replace(",", "").replace("-", "nan")) for text in shown + column(page, "clevel")]
        np.testing.assert_allclose(shown, expected, rtol=1e-3)
        assert page.inner_text("#count") == "16 to 25 of 25" and page.is_disabled("#next")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("中文", "asymptote > 92.5"),
        ("<!--", "90.5 < asymptote < 91.5"),
        ("SCRIPT clevel < 12k", "asymptote < 91.5 and clevel < 12000"),
        ("min_gain>=2 status=stopped", "min_gain >= 2 and status == 'stopped'"),
        ("min_gain=.5", "min_gain == 0.5"),
        ("(.*", "asymptote < 0"),
    ],
)
def test_filtering(page, report, text, query):
    page.fill("#filter", text)
    assert column(page, COLUMN) == report[1].query(query)[COLUMN].tolist()


def test_choices_and_the_table_of_curves(page):
    page.get_by_label("status").select_option("too_few")
    assert column(page, COLUMN) == ["empty"] * 5
    assert "fewer observations" in page.inner_text("#trend") and not page.locator("#chart *").count()
    page.select_option("#view", "curves")
    assert column(page, "place") == ["behind", "behind", "behind", "ahead", "too_few"]
    assert column(page, "last_score")[1] == f"{91 - 300 / 1e5**0.5:.2f}"


def test_the_chart_of_a_run_reads_as_its_law(page, report):
    page.locator("#table tbody tr").nth(12).click()

    def attribute(selector, name):
        return page.locator(f"#chart {selector}").evaluate_all(
            "(all, n) => all.map(e => e.getAttribute(n))", name
        )

    labels = dict(
        zip(
            page.locator("#chart text").all_text_contents(),
            zip(attribute("text", "x"), attribute("text", "y"), strict=True),
            strict=True,
        )
    )
    log_size = np.poly1d(np.polyfit([float(labels[t][0]) for t in ("1k", "10k")], [3, 4], 1))
    score = np.poly1d(np.polyfit([float(labels[t][1]) - 4 for t in ("70", "80")], [70, 80], 1))
    trend = np.array([point.split(",") for point in attribute(".trend", "points")[0].split()], float)
    dots = np.array([attribute("circle", "cx"), attribute("circle", "cy")], float).T
    for x, y in (trend.T, dots.T):
        np.testing.assert_allclose(score(y), 92 - 300 / np.sqrt(10 ** log_size(x)), atol=0.02)
    run = report[1].iloc[12]
    assert 10 ** log_size(float(attribute(".stop", "x1")[0])) == pytest.approx(run["clevel"])
    assert len(dots) == 31 and page.locator("#chart .seen").count() == run["level"]
