import io
import math
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure

import postacc_jax as pa
from postacc_jax.report.canvas import thinned
from postacc_jax.report.names import shorten
from postacc_jax.traces import Limit

SIZES = np.geomspace(100, 1e5, 31)
# Each kind's exact power law, as (c, a) in c + a / sqrt(x).
LAWS = {
    "percent": (95, -300),
    "fraction": (0.95, -3),
    "percent_error": (5, 300),
    "error": (0.05, 3),
    "loss": (2, 30),
    "reward": (-10, -500),
}


def law(x, kind="percent"):
    return LAWS[kind][0] + LAWS[kind][1] / np.sqrt(x)


def exact(kind="percent"):
    return pa.fit_traces(pa.Curves(SIZES, law(SIZES, kind), kind), anchor=0)


def line(ax, label):
    (found,) = [artist for artist in ax.lines if artist.get_label().startswith(label)]
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def band_at_end(ax):
    vertices = ax.collections[0].get_paths()[0].vertices
    ends = vertices[vertices[:, 0] == vertices[:, 0].max(), 1]
    return ends.min(), ends.max()


def drawn_text(ax):
    out = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(out, format="svg")
    return "\n".join(e.text or "" for e in ElementTree.fromstring(out.getvalue()).findall(".//{*}text"))


def every_plot(curves):
    traces, at = pa.fit_traces(curves), 1e6
    return [
        (pa.plot_curves, curves),
        (pa.plot_trend, traces),
        (pa.plot_trace, traces),
        (pa.plot_slope, traces),
        (pa.plot_stop, traces.stop()),
        (pa.plot_forecast, pa.forecast(curves, at)),
        (pa.plot_gain, pa.gain(curves, at)),
        (pa.plot_size_for, pa.size_for(curves, 0.5)),
        (pa.plot_comparison, pa.compare(curves, at)),
        (pa.plot_monitor, pa.judge(curves)),
    ]


@pytest.mark.parametrize("kind", LAWS)
def test_the_trend_is_the_law_in_the_users_units(kind, ax):
    assert pa.plot_trend(exact(kind), level=10, to=1e6, ax=ax) is ax
    x, y = line(ax, "pow3 trend of level 10")
    assert x[[0, -1]] == pytest.approx([100, 1e6])
    np.testing.assert_allclose(y, law(x, kind), rtol=1e-5)
    np.testing.assert_array_equal(line(ax, "fitted")[1], law(SIZES[:10], kind))
    np.testing.assert_array_equal(line(ax, "observed later")[0], SIZES[10:])
    assert ax.get_ylim()[0] < y.min() < y.max() < ax.get_ylim()[1]


@pytest.mark.parametrize("kind", ["percent", "error", "loss", "reward"])
def test_the_slope_is_the_derivative_in_points(kind, ax):
    x, y = line(pa.plot_slope(exact(kind), min_gain=2, ax=ax), "slope of")
    point = {"percent": 1, "error": 0.01, "loss": law(x, kind) / 100}.get(
        kind, (law(x, kind) - law(100, kind)) / 100
    )
    np.testing.assert_allclose(y, abs(LAWS[kind][1]) / 2 / np.sqrt(x) * math.log(2) / point, rtol=1e-4)
    assert line(ax, "min_gain 2")[1][0] == 2


def test_the_clevel_is_where_the_angle_meets_the_threshold(ax):
    angle = np.degrees(np.arctan(150 * SIZES**-1.5))
    pa.plot_slope(exact(), threshold=5e-3, ax=ax)
    np.testing.assert_allclose(line(ax, "slope of")[1], angle[2:], rtol=1e-4)
    clevel = SIZES[angle <= 5e-3][0]
    assert line(ax, "CLevel")[0][0] == clevel
    other = pa.plot_trend(exact(), threshold=5e-3, ax=Figure().subplots())
    assert line(other, "CLevel")[0][0] == line(other, "fitted")[0][-1] == clevel


def test_a_run_that_never_stops_says_why(ax):
    pa.plot_trend(exact(), min_gain=1e-3, ax=ax)
    assert "no CLevel: the trend's slope is above the limit" in ax.get_title()
    assert not any("CLevel" in artist.get_label() for artist in ax.lines)
    assert len(line(ax, "fitted")[0]) == 31


def test_a_stored_trace_and_its_configurations(taggers, tmp_path, ax):
    traces = pa.fit_traces(taggers, method="paper")
    pa.save(tmp_path / "t.h5", traces)
    with pa.load(tmp_path / "t.h5") as store:
        pa.plot_trace(store.traces(), ("brown", "nltk_tnt"), at=[3e5, 3.2e5], ax=ax)
        assert "size" not in vars(store.curves)  # the other curves were not read
    a, b, c = (traces.params[name][1, 2:36] for name in "abc")
    segments = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(segments[..., 1], c[:, None] - a[:, None] * segments[..., 0] ** -b[:, None])
    dots = [artist.get_xydata() for artist in ax.lines if len(artist.get_xdata()) == 34]
    np.testing.assert_allclose([d[:, 1] for d in dots], [c - a * x**-b for x in (3e5, 3.2e5)])
    assert len(ax.child_axes) == 1 and "brown / nltk_tnt" in ax.get_title()


@pytest.mark.parametrize("name", pa.PATTERNS)
def test_every_family(name, taggers, ax):
    curves = taggers[1].up_to(6e4)
    traces = pa.fit_traces(curves, name, anchor=0)
    x, y = line(pa.plot_trend(traces, level=len(curves.size), ax=ax), f"{name} trend")
    residuals = np.interp(np.log(curves.size), np.log(x), y) - curves.score
    assert residuals @ residuals == pytest.approx(traces.sse[0, -1], rel=0.02)
    assert f"{name} trace" in drawn_text(pa.plot_trace(traces, ax=Figure().subplots()))


def test_a_forecast_with_its_band_and_what_came_later(taggers, ax):
    result = pa.forecast(taggers.up_to(8e4), [3e5, 8e5], coverage=0.8)
    pa.plot_forecast(result, 4, actual=taggers, ax=ax)
    x, y = line(ax, "forecast")
    assert (x[-1], y[-1]) == pytest.approx((8e5, result.value[4, 1]))
    assert band_at_end(ax) == pytest.approx((result.low[4, 1], result.high[4, 1]))
    np.testing.assert_array_equal(line(ax, "observed later")[1], taggers.scores[4, taggers.sizes[4] > 8e4])
    assert "80% interval" in drawn_text(ax)


def test_a_falling_loss_is_a_positive_gain(ax):
    result = pa.gain(exact("loss").curves, 1e6)
    y = line(pa.plot_gain(result, ax=ax), "forecast")[1]
    assert y[0] == 0 and y[-1] == pytest.approx(law(1e5, "loss") - law(1e6, "loss"), rel=0.3)
    assert band_at_end(ax) == pytest.approx((result.low.item(), result.high.item()))


def test_the_size_for_a_target_lies_on_the_forecast(ax):
    pa.plot_size_for(pa.size_for(exact().curves, 94.4), ax=ax)
    size, target = ax.lines[-1].get_xydata()[0]
    assert target == 94.4 and size == pytest.approx((300 / 0.6) ** 2, rel=0.3)
    assert np.interp(size, *line(ax, "forecast")) == pytest.approx(94.4, abs=0.01)
    assert "never" in pa.plot_size_for(pa.size_for(exact().curves, 99.9), ax=ax).get_title()


def test_a_comparison_shows_one_group_best_first(ax):
    keys = pd.MultiIndex.from_product([["x", "y"], ["poor", "good"]], names=["corpus", "model"])
    curves = pa.Curves(SIZES, [law(SIZES, "error") + d for d in (0.2, 0.1, 0.3, 0)], "error", keys=keys)
    result = pa.compare(curves, 1e6, within="corpus")
    pa.plot_comparison(result, "y", ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["good: over 99%", "poor: under 1%"]
    np.testing.assert_array_equal(line(ax, "poor")[1], curves.scores[2])
    assert ax.get_title() == "corpus y\nat 1M, good leads"
    assert "first of 2 groups" in pa.plot_comparison(result, ax=ax).get_title()
    twins = pa.compare(pa.Curves(SIZES, [law(SIZES)] * 2), 1e6)
    assert "the lead is open" in pa.plot_comparison(twins, ax=ax).get_title()


def test_stops_have_a_row_each(taggers, ax):
    stop = pa.fit_traces(taggers, method="paper").stop(threshold=5.2e-4)
    x, y = line(pa.plot_stop(stop, "brown", ax=ax), "CLevel")
    assert (x[0], y.tolist()) == (320_008, [0, 1, 2])
    assert ax.get_yticklabels()[1].get_text() == "brown / nltk_tnt"


def test_the_ranking_puts_the_true_family_first(tmp_path, ax):
    with pa.run_sweep(exact().curves, tmp_path / "s.h5", patterns=["log2", "pow3"], anchors=0) as store:
        pa.plot_ranking(store, ax=ax)
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names[0] == "pow3" and sorted(names[1:]) == ["forecast", "last value", "log2"]
    assert ax.lines[0].get_xydata().tolist() == [[1, 0], [2, 1], [3, 2], [4, 3]]


def test_a_ranking_has_a_row_for_each_setting_and_always_the_baselines(tmp_path, ax):
    with pa.run_sweep(
        exact().curves, tmp_path / "s.h5", anchors=[0, 1], recencies=np.arange(10) / 4
    ) as store:
        pa.plot_ranking(store, ax=ax)
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert len(set(names)) == 18 and {"forecast", "last value"} < set(names) and "anchor 0" in names[0]
    assert ax.get_title().endswith("best 16 of 20 fits")


def test_a_trend_keeps_to_the_bound_and_to_a_flat_end():
    flat = pa.fit_traces(pa.Curves(SIZES, np.minimum(law(SIZES) - 30, 50), "percent"), method="paper")
    assert flat.predict(1e7)[0, -1] > 55
    ax = pa.plot_trend(flat, to=1e7, ax=Figure().subplots())
    assert np.nanmax(line(ax, "pow3 trend")[1]) <= 51 and "asymptote" not in drawn_text(ax)
    steep = pa.fit_traces(pa.Curves(SIZES, 8 * np.log(SIZES), "percent"), "log2")
    assert line(pa.plot_trend(steep, to=1e7, ax=Figure().subplots()), "log2 trend")[1].max() == 100
    assert (
        np.max(pa.plot_trace(steep, at=1e7, ax=Figure().subplots()).collections[0].get_segments(), (0, 1))[1]
        == 100
    )


def test_a_monitor_shows_its_best(ax):
    epoch = np.arange(1.0, 25)
    pa.plot_monitor(pa.Monitor("loss", sizes=epoch, scores=1 / epoch + epoch / 100), ax=ax)
    assert np.ravel(line(ax, "best")).tolist() == [10, 0.2]
    assert line(ax, "next doubling")[0] == [48] and ax.get_title() == "state: worsening"


def test_a_measurement(ax):
    sizes, scores = np.arange(1, 9) * 1000, law(np.arange(1, 9) * 1000)
    rows = pd.DataFrame({"corpus": "c", "tagger": "$t$", "size": sizes, "accuracy": scores})
    curves = pa.Curves(
        sizes, scores, keys=pd.MultiIndex.from_tuples([("c", "$t$")], names=["corpus", "tagger"])
    )
    measurement = pa.Measurement(
        curves,
        rows,
        limit=Limit(0.1, None),
        corpus_size=9000,
        planned=sizes,
        split="sentences",
        folds=1,
        resumed=0,
    )
    pa.plot_measurement(measurement, ax=ax)
    np.testing.assert_array_equal(line(ax, "observed")[1], scores)
    assert line(ax, "whole corpus")[0][0] == 9000 and line(ax, "forecast")[0][-1] == pytest.approx(36000)
    assert "c / $t$" in drawn_text(ax)


def test_names_stay_text():
    names = ["_$\\frac{$ \\$", "Ελληνικά русский", "a" * 5000 + "end", "new\nline\x1b"]
    for plot, result in every_plot(pa.Curves(SIZES, [law(SIZES) - i for i in range(4)], keys=names)):
        text = drawn_text(plot(result, ax=Figure(layout="constrained").subplots()))
        assert names[0] in text
        if plot in (pa.plot_curves, pa.plot_stop, pa.plot_forecast, pa.plot_gain, pa.plot_comparison):
            assert names[1] in text and "aaaend" in text and "a" * 40 not in text and r"new\nline\x1b" in text


def test_long_names_keep_what_differs():
    names = [
        f"roberta-large-finetuned-on-conll-lr{rate}-batch32-warmup500-epochs10-final" for rate in (3, 5, 7)
    ]
    for plot, result in every_plot(pa.Curves(SIZES, [law(SIZES) - i for i in range(3)], keys=names)):
        text = drawn_text(plot(result, ax=Figure().subplots()))
        assert "lr3" in text and names[0] not in text
        assert ("lr5" in text and "lr7" in text) or "first of 3" in text


@given(st.lists(st.text("ab", max_size=60), max_size=12), st.integers(8, 40))
def test_shortened_names_are_as_distinct_as_the_whole_ones(names, most):
    short = shorten(names, most)
    assert len(set(short)) == len(set(names)) == len(set(zip(names, short, strict=True)))
    assert all(name == text for name, text in zip(names, short, strict=True) if len(name) <= most)


def test_a_plot_draws_the_answer_that_it_was_given(monkeypatch):
    shipped = pa.Forecaster.shipped()
    other = pa.Forecaster(type(shipped.network)(*(0.9 * weights for weights in shipped.network)))
    curves = pa.Curves(SIZES[:12], [law(SIZES[:12]), law(SIZES[:12]) - 1])
    result = pa.forecast(curves, 1e6, forecaster=other)
    assert abs(result.value[1, 0] - pa.forecast(curves, 1e6).value[1, 0]) > 0.01
    monkeypatch.delattr(pa.Forecaster, "predict")
    ax = pa.plot_forecast(result, 1, ax=Figure().subplots())
    assert line(ax, "forecast")[1][-1] == pytest.approx(result.value[1, 0])
    given = result.distribution
    for plot, answer in [(pa.plot_gain, pa.gain(given)), (pa.plot_size_for, pa.size_for(given, 90))]:
        assert np.isfinite(line(plot(answer, 1, ax=Figure().subplots()), "forecast")[1]).all()
    assert "curve 0" in pa.plot_comparison(pa.compare(given), ax=Figure().subplots()).get_title()


def test_a_diverged_run_is_named_so_and_has_no_forecast():
    dead = np.where(SIZES < 2e4, law(SIZES, "loss") - 1, np.nan)
    curves = pa.Curves(SIZES, [dead, law(SIZES, "loss")], "loss", keys=["dead", "alive"])
    for plot, result in every_plot(curves):
        assert "diverged" in drawn_text(plot(result, ax=Figure().subplots())), plot
    ax = pa.plot_forecast(pa.forecast(curves, 1e6), "dead", ax=Figure().subplots())
    assert line(ax, "diverged at")[0] == SIZES[SIZES >= 2e4][0] and "interval" not in drawn_text(ax)
    assert "alive has no rival" in pa.plot_comparison(pa.compare(curves), ax=Figure().subplots()).get_title()


def test_a_flat_curve_gains_nothing(ax):
    pa.plot_gain(pa.gain(pa.Curves(SIZES, np.full(31, 0.7), "loss"), 1e6), ax=ax)
    assert ax.get_title().startswith("+0.0000") and "e-" not in drawn_text(ax).replace("\N{MINUS SIGN}", "-")


def test_a_missing_character_is_found_in_another_font(ax):
    name = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # matplotlib ships it, but not in its default font
    pa.plot_curves(pa.Curves(SIZES, law(SIZES), keys=[name]), ax=ax).figure.savefig(io.BytesIO())
    assert ax.get_title() == name and len(ax.title.get_fontfamily()) > 1


@pytest.mark.parametrize(
    "scores", [[], [0.3], [0.5] * 8, [0.9, 0.8, 0.7, 0.6, 0.5]], ids=["empty", "one", "flat", "falling"]
)
def test_bad_curves_are_drawn_with_a_reason(scores):
    curves = pa.Curves([SIZES[: len(scores)]], [scores], "fraction")
    for plot, result in every_plot(curves):
        text = drawn_text(plot(result, ax=Figure().subplots()))
        assert "nan" not in text
        assert "no CLevel: " in text or plot not in (pa.plot_trend, pa.plot_slope)


def test_a_long_curve_is_thinned_but_keeps_its_spike(ax):
    x = np.arange(1.0, 50_001)
    y = np.where(x == 31_234, 5, 95 - 50 / np.sqrt(x))
    pa.plot_trace(pa.fit_traces(pa.Curves(x, y)), ax=ax)
    drawn = line(ax, "observed")
    assert len(drawn[0]) <= 2000 and drawn[0][drawn[1].argmin()] == 31_234
    assert len(ax.collections[0].get_segments()) <= 40


@given(st.integers(1, 400), st.integers(4, 60), st.integers(0, 99))
def test_thinning_keeps_ends_and_extremes(length, most, seed):
    random = np.random.default_rng(seed)
    x, y = np.cumsum(random.lognormal(0, 2, length)), random.normal(size=length)
    kept = thinned(x, y, most)
    assert len(kept) <= most and (np.diff(kept) > 0).all()
    assert {0, length - 1, y.argmin(), y.argmax()} <= set(kept)


def test_choosing_curves(taggers):
    ax = pa.plot_trace(pa.fit_traces(taggers))
    assert ax is pyplot.gca() and "(first of 33 curves)" in ax.get_title()
    pyplot.close()
    ax = pa.plot_curves(taggers, [("ud_ewt", "nltk_tnt"), 0], ax=Figure().subplots())
    assert [artist.get_label() for artist in ax.lines] == ["ud_ewt / nltk_tnt", "brown / nltk_bigram"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: pa.plot_trend(t, 33), "no curve 33: give a position under 33"),
        (lambda t: pa.plot_trend(t, "penn"), r"a key such as \('brown', 'nltk_bigram'\)"),
        (lambda t: pa.plot_trace(t, "brown"), "'brown' selects 3"),
        (lambda t: pa.plot_trace(t, at=-1), "above 0"),
        (lambda t: pa.plot_trend(t, level=140), "from 1 to 139"),
        (lambda t: pa.plot_slope(t, threshold=1, min_gain=1), "not both"),
        (lambda t: pa.plot_trace(t.curves), "takes the result of fit_traces, not a Curves"),
        (lambda t: pa.plot_trace(t[:0]), "no curve to plot"),
        (lambda t: pa.plot_trace(t, ax=[]), "one matplotlib axis"),
        (lambda t: pa.plot_comparison(pa.compare(t.curves, 1e6, within="corpus"), [0, 9]), "one group"),
        (lambda t: pa.plot_trend(t, level=np.array([3, 4])), "a whole number"),
        (lambda t: pa.plot_trend(t, to="far"), "`to` must be numbers"),
        (lambda t: pa.plot_trend(t, min_gain="much"), "min_gain"),
        (lambda t: pa.plot_slope(t, threshold=[1, 2]), "threshold"),
        (lambda t: pa.plot_trend(t, {}), "no curve"),
        (lambda t: pa.plot_trend(t, ()), "no curve"),
        (lambda t: pa.plot_forecast(pa.forecast(t.curves, 1e6), actual=t), "`actual` must be Curves"),
        (lambda t: pa.plot_measurement(t), "takes the result of measure_curve"),
        (lambda t: pa.plot_ranking(pd.DataFrame({"mean_rank": [1.0]})), "no ranking"),
        (lambda t: pa.plot_ranking(pd.DataFrame()), "no ranking"),
    ],
)
def test_a_wrong_call_opens_no_figure(taggers, call, message):
    with pytest.raises(pa.InputError, match=message):
        call(pa.fit_traces(taggers))
    assert not pyplot.get_fignums()
