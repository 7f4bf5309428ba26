"""The report as a file. test_browser.py has what needs its script."""

import base64
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.cli import main
from postacc_jax.report import page, runs

SIZES = np.geomspace(100, 1e5, 31)


def law(top, drop=300.0):
    return top - drop / np.sqrt(SIZES)


def keyed(rows, names):
    return pd.MultiIndex.from_tuples(rows, names=names)


class Page(HTMLParser):
    """What a reader without JavaScript gets."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.parts, self.rows = [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(" ".join(self.parts).split())
        self.images = [attributes["alt"] for tag, attributes in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, data):
        if self.lasttag not in ("script", "style") and data.strip():
            self.parts.append(data)
            if self.lasttag == "td":
                self.rows[-1].append(data)


@pytest.fixture
def report(tmp_path, monkeypatch):
    """Reports on a sweep of some curves. Plots take most of the time, so they are drawn only if asked for."""

    def write(curves, plots=False, sweep=None, **options):
        if curves is not None:
            pa.run_sweep(curves, tmp_path / "s.h5", force=True, **sweep or {}).close()
        with monkeypatch.context() as patch:
            if not plots:
                patch.setattr(page, "gallery", lambda found, runs: {})
            pa.write_report(tmp_path / "s.h5", tmp_path / "r.html", force=True, **options)
        return Page(tmp_path / "r.html")

    return write


def test_the_command_on_the_example(tmp_path, monkeypatch, capsys, taggers):
    monkeypatch.chdir(tmp_path)
    assert main(["sweep"]) == main(["report", "sweep.h5"]) == 0
    found = Page(tmp_path / "report.html")
    order = [found.text.index(h) for h in ("Who wins?", "Where to stop?", "more data buy?", "Every run")]
    assert order == sorted(order) and "Who wins? crfsuite_ap is ahead" in capsys.readouterr().out
    assert found.rows[1][:3] == ["brown", "nltk_tnt", "clear"]  # it leads by 3 points at the last size
    assert ["brown / nltk_bigram", "stopped", "320,008", "800,003"] in found.rows
    gain = pa.gain(taggers, 2 * 800_003)[1]
    assert f"{gain.value.item():+.2f} ({gain.low.item():+.2f} to {gain.high.item():+.2f})" in found.text
    assert len(found.images) == 6 + 3 + 1
    links = [a[name] for _, a in found.tags for name in ("src", "href") if name in a]
    assert all(link.startswith(("data:", "#")) for link in links)


def test_the_winner_is_the_forecast_one_and_not_the_last_best(report):
    sizes = SIZES[:16]
    curves = pa.Curves(sizes, [law(87, 30)[:16], 99 - 150 * sizes**-0.3], keys=["simple", "hungry"])
    assert curves.scores[0, -1] > curves.scores[1, -1]
    text = report(curves, at=1e5).text
    assert re.search(r"Who wins\? (No clear winner at size 100,000: )?hungry", text)
    assert (
        "For 2 curves the comparison is at over 16 times" in text
        and "as if they were tested on the same" in text
    )
    text = report(None, at=1000).text
    assert "simple leads at size 1,000" in text and "hungry is forecast to pass simple near" in text


def test_twins_have_no_clear_winner(report):
    text = report(pa.Curves(SIZES, [law(95), law(95)], keys=["a", "b"]), sweep={"at": 1e6}).text
    assert "No clear winner at size 1,000,000: a is ahead, with a chance of 50%, and b has 50%." in text


def test_the_lowest_error_wins_within_each_group(report):
    keys = keyed([("x", "a"), ("x", "b"), ("y", "a"), ("y", "b"), ("z", "a")], ["genre", "model"])
    curves = pa.Curves(SIZES, [1 - law(top) / 100 for top in (90, 95, 80, 70, 99)], "error", keys=keys)
    found = report(curves, sweep={"within": "genre"})
    assert [row[:4] for row in found.rows[1:3]] == [["x", "b", "clear", "a"], ["y", "a", "clear", "b"]]
    assert "No overall winner" in found.text and "for want of a rival: 1 curve" in found.text
    assert "z / a leads at size 400,000" in report(None, within="none").text


@pytest.mark.parametrize("column", ["corpus", "Task"])
def test_curves_on_different_data_are_not_comparable(report, column):
    keys = keyed([("x", "a"), ("y", "a")], [column, "model"])
    text = report(pa.Curves(SIZES, [law(90), law(95)], keys=keys)).text
    assert f"not comparable: no two with a forecast share their {column}" in text and " leads " not in text


def test_one_unnamed_curve_without_traces(report):
    sweep = {"keep": "runs", "thresholds": [5e-3, 1e-9], "anchors": 0}
    found = report(pa.Curves(SIZES, law(95)), plots=True, sweep=sweep)
    clevel = SIZES[np.degrees(np.arctan(150 * SIZES**-1.5)) <= 5e-3][0]
    assert f"settled at size {clevel:,.0f}" in found.text and "nothing to compare" in found.text
    assert any("1 of 2" in row for row in found.rows)
    assert found.images[1].startswith(f"the trend settles at {clevel:,.0f}")


def test_bad_curves_are_counted(report):
    scores = [[], [50], law(95), np.full(31, 70.0), law(95)[::-1]]
    found = report(pa.Curves([SIZES[: len(s)] for s in scores], scores), plots=True)
    assert (
        "Left out: 1 curve with no forecast" in found.text
        and "curve 2 " in found.text.partition("Where to stop?")[0]
    )
    assert "No CLevel on 2 curves: there are fewer observations" in found.text
    assert not re.search(r"\bnan\b", found.text + " ".join(found.images))


@pytest.mark.parametrize("what", ["curves", "traces", "short"])
def test_saved_stores(what, report, tmp_path):
    curves = pa.Curves(SIZES, [1 - law(top) / 100 for top in (90, 95)], "loss")
    traces = [pa.fit_traces(curves), pa.fit_traces(curves, "exp3"), pa.fit_traces(curves, recency=1)]
    pa.save(tmp_path / "s.h5", {"curves": curves, "traces": traces, "short": curves.up_to(130)}[what])
    text = report(None, plots=what != "curves").text
    assert f"2 curves of kind loss, {6 if what == 'traces' else 2} runs" in text and "holds no runs" in text
    assert ("No winner can be named" if what == "short" else "curve 1 leads") in text


def test_a_users_pattern_is_drawn_only_with_its_code(report, tmp_path):
    ranges = {"c": (-1e3, 1e3), "a": (0, 1e9)}
    mine = pa.Pattern("mine", lambda x, c, a: c - a / x**0.5, ranges, linear=("c", "a"), asymptote="c")
    found = report(pa.Curves(SIZES, law(95)), plots=True, sweep={"patterns": mine})
    assert "The trends of mine are not drawn" in found.text and "mine trace" not in found.images
    assert "mine trace" in report(None, plots=True, patterns=[mine]).images
    pa.save(tmp_path / "s.h5", pa.fit_traces(pa.Curves(SIZES, law(95)), mine), force=True)
    assert "pow3 trace" in report(None, plots=True).images


def test_a_long_curve_is_thinned_to_its_ends_and_clashing_names_are_prefixed(report, tmp_path):
    x = np.arange(1.0, 5001)
    report(pa.Curves(x, 95 - 30 / np.sqrt(x), keys=pd.Index(["a"], name="status")))
    data = json.loads(
        re.search('application/json">(.*?)</script>', (tmp_path / "r.html").read_text("utf-8"))[1]
    )
    places = np.frombuffer(base64.b64decode(data["chart"]["x"]), "<i2") / data["chart"]["unit"]
    assert 100 < len(places) <= 301 and data["names"][0]["name"] == "curve_status"
    assert places[[0, 1, -1]] == pytest.approx(np.log([1, 2, 5000]) / np.log(50_000), abs=1e-4)


def test_limits(report, monkeypatch):
    monkeypatch.setattr(runs, "MAX_RUNS", 5)
    sweep = {"min_gains": [1, 2, 3], "at": [1e3 * i for i in range(1, 8)]}
    text = report(pa.Curves(SIZES, [law(90), law(95)]), sweep=sweep).text
    assert "the first 4 runs of 6: every curve under the first 2 settings" in text
    assert "the largest 5 of the sweep's 7 sizes" in text
    monkeypatch.setattr(page, "MAX_CURVES", 1)
    with pytest.raises(pa.InputError, match="has 2 curves, and a report takes from 1 to 1"):
        report(None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s.h5 --out mine.html", "mine.html exists"),
        ("s.h5 --out ./s.h5 --force", "is the store"),
        ("s.h5 --out nowhere/r.html", "does not exist"),
        ("s.h5 --within task", "the curves are named by curve"),
        ("s.h5 --at 0", "above 0"),
        ("s.h5 --coverage 90", "between 0 and 1"),
        ("mine.html", "not a whole HDF5 file"),
        ("absent.h5", "No such file"),
    ],
)
def test_a_wrong_call_changes_no_file(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pa.save("s.h5", pa.Curves(SIZES, law(95)))
    (tmp_path / "mine.html").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert main(["report", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_an_output_that_is_a_link_is_followed(tmp_path, report):
    (tmp_path / "site").mkdir()
    (tmp_path / "r.html").symlink_to(tmp_path / "site" / "index.html")
    for top in (90, 95):  # the target is new, and then it exists
        report(pa.Curves(SIZES, law(top)))
        assert (tmp_path / "r.html").is_symlink()
        assert f"{law(top)[-1]:.2f}" in Page(tmp_path / "site" / "index.html").text


def test_groups_of_several_columns(report):
    rows = [(c, t, m) for c in "xy" for t in ("fine", "coarse") for m in "ab"]
    tops = [80, 85, 95, 90, 70, 75, 90, 95]
    curves = pa.Curves(SIZES, list(map(law, tops)), keys=keyed(rows, ["corpus", "tagset", "model"]))
    found = report(curves, plots=True)
    assert [row[:2] for row in found.rows[1:5]] == [
        ["x / fine", "b"],
        ["x / coarse", "a"],
        ["y / fine", "b"],
        ["y / coarse", "b"],
    ]
    assert "b is ahead in 3 of 4" in found.text and "within one corpus and tagset" in found.text
    assert found.images[1].startswith("corpus x, tagset coarse")
    assert "--within model,tagset" in report(None, within=["model"]).text
    assert "No clear winner" in report(None, within=None).text


def test_the_verdicts_are_those_of_judge_and_the_trend_answers_another_question(report, taggers):
    curves = taggers.up_to(1e5)
    going = (pa.judge(curves).state == "continue").sum()
    text = report(curves).text
    assert f"By the forecast, stop on {33 - going} of 33 curves, and go on with {going}." in text
    assert text.index("By the forecast") < text.index("another question") < text.index("CLevel")


def test_help_imports_nothing_heavy():
    code = "from postacc_jax.cli import main; main(['report', '--help'])"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True)
    assert "postacc report sweep.h5 --out report.html" in done.stdout
    assert not re.search(r"\b(numpy|jax|matplotlib|jinja2)\b", done.stderr)


def test_runs_that_all_diverged_and_steps_are_worded_as_such(report):
    dead = np.where(SIZES < 5e4, law(90), np.inf)
    found = report(pa.Curves(SIZES, [dead, dead - 1], "percent", axis="steps"), patterns="pow3")
    assert "stop on all 2 curves" in found.text and "unlikely to pay" not in found.text
    assert "What does more training buy?" in found.text


@pytest.mark.parametrize("wrong", [{"log": True}, {"patterns": 5}, {"within": np.arange(2)}])
def test_arguments_of_the_wrong_type(report, wrong):
    with pytest.raises(pa.InputError, match=r"log|pattern|within"):
        report(pa.Curves(SIZES, law(90)), **wrong)
