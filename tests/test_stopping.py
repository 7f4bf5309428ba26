import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import postacc_jax as pa
from bench.data import lcdb, training_split
from bench.stops import outcomes

GRIDS = {"dense": np.arange(5e3, 8e5, 2500), "doubling": np.geomspace(5e3, 5e6, 21)}
LIMITS = {"gain": {}, "angle": {"threshold": 5.2e-4}}


def figure_1(x):
    return 99.0242 - 675.6588 * x**-0.4376


def noisy(y, sd, count=40):
    return y + np.random.default_rng(0).normal(0, sd, (count, len(y)))


def stop(x, y, kind="percent", method="default", **limit):
    return pa.fit_traces(pa.Curves(x, y, kind), method=method).stop(**limit)


def test_figure_1_stops_at_table_1s_clevel():
    x = np.arange(5000, 8e5, 125)
    curves = pa.Curves(x, figure_1(x)).scheme(kernel=5000, step=500)
    assert pa.fit_traces(curves, method="paper").stop(threshold=5.2e-4).size[0] == pytest.approx(
        175535, rel=0.03
    )


def test_table_1s_thresholds_are_angles_of_the_slope_at_its_clevels(table_1):
    sizes = np.arange(3, 9) * 1e5
    rows = table_1.dropna(subset=["clevel", "eac_800000"])
    assert len(rows) == 13
    for _, row in rows.iterrows():
        estimates = row[[f"eac_{size:.0f}" for size in sizes]].to_numpy(float)
        (a, b, c), _ = curve_fit(lambda x, a, b, c: c - a * (x / 3e5) ** -b, sizes, estimates, (3, 0.4, 99))
        x = np.arange(5000, 8e5, 500)
        found = pa.fit_traces(pa.Curves(x, min(c, 99.9) - a * (x / 3e5) ** -b), anchor=0).stop(
            row["threshold"]
        )
        assert found.size[0] == pytest.approx(row["clevel"], rel=0.05)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("percent", lambda x: 95 - 20 / x**0.5),
        ("loss", lambda x: 2 + 3 / x**0.5),
        ("reward", lambda x: 50 - 80 / x**0.5),
    ],
)
def test_a_point_follows_the_kind(kind, y):
    x = np.geomspace(1, 1e5, 200)
    point = {"percent": 1, "loss": y(x) / 100, "reward": (y(x) - y(1) + 1e-9) / 100}[kind]
    gain = np.abs(y(x * 1.000001) - y(x)) / 1e-6 * np.log(2) / point
    assert pa.fit_traces(pa.Curves(x, y(x), kind), anchor=0).stop().size[0] == x[np.argmax(gain <= 1)]


@pytest.mark.parametrize("threshold", [2.55e-4, 5.2e-4, 1.13e-3, 2.2e-3])
def test_on_taggers_the_rule_is_the_papers_own(taggers, threshold):
    """Spelled out level by level, without guards."""
    traces = pa.fit_traces(taggers, method="paper")
    found, (a, b, c) = traces.stop(threshold), traces.params.values()
    for i, (x, count) in enumerate(zip(taggers.sizes, taggers.layout.count, strict=True)):
        sound = (traces.status[i] == pa.Status.OK) & (c[i] <= 100.001)
        ahead = x[:, None] * np.append(np.geomspace(1, 1e12, 200), np.inf)
        below = [
            (
                c[i, n + 1] - a[i, n + 1] * ahead[n] ** -b[i, n + 1]
                <= c[i, n] - a[i, n] * ahead[n] ** -b[i, n] + 1e-6
            ).all()
            for n in range(count - 1)
        ]
        settled = next(n for n in range(count - 1) if sound[n] and below[n])
        angle = np.degrees(np.arctan(a[i] * b[i] * x ** (-b[i] - 1)))
        size = next((x[n] for n in range(settled + 1, count) if sound[n] and angle[n] <= threshold), np.nan)
        assert_array_equal([found.prediction_level[i], found.size[i]], [settled + 1, size])
        assert_allclose(found.rises[i], 1 - np.mean(below[settled + 1 :]), atol=0.03)


def test_most_tagger_curves_stop(taggers):
    assert np.mean(pa.fit_traces(taggers).stop().status == "stopped") >= 0.8


def test_few_lcdb_stops_leave_much_to_gain(shared):
    stopped, early, gaining = outcomes(training_split(lcdb(shared / "curves", "10")))
    assert stopped >= 0.35 and early < 0.03 and gaining < 0.01


@given(st.floats(1e4, 8e5))
def test_later_observations_change_no_stop(taggers, size):
    whole, early = (pa.fit_traces(curves).stop() for curves in (taggers, taggers.up_to(size)))
    assert_array_equal(early.size, np.where(whole.size <= size, whole.size, np.nan))


@given(st.floats(1e-6, 1e6))
def test_the_default_stop_ignores_the_unit_of_size(taggers, unit):
    assert_array_equal(stop(taggers.sizes * unit, taggers.scores).level, pa.fit_traces(taggers).stop().level)


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("x", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize("method", ["default", "paper"])
class TestNoFalseStop:
    @pytest.mark.parametrize("sd", [0, 0.01, 1])
    @pytest.mark.parametrize("first", [0, -20])
    def test_constant(self, x, limit, method, sd, first):
        found = stop(x, noisy(80 + first * (x == x[0]), sd), method=method, **limit)
        assert np.isnan(found.size).all()
        assert sd > 0.1 or (found.status == "plateau").all()

    def test_falling(self, x, limit, method):
        assert np.isnan(stop(x, noisy(170 - figure_1(x), 0.05), method=method, **limit).size).all()

    @pytest.mark.parametrize(
        "change",
        [
            lambda x: -20 * (x == x[0]),
            lambda x: -5 * (x == x[0]),
            lambda x: 15 * (x == x[0]),
            lambda x: noisy(0 * x, 4) * (x < 15_000),
            lambda x: -8 * np.exp(-((np.log(x / 6e4) / 0.4) ** 2)),
            lambda x: -3 * ((x > 7e4) & (x < 1.5e5)),
        ],
        ids=["first far too low", "first too low", "first too high", "noisy start", "deep dip", "flat dip"],
    )
    def test_a_disturbed_curve_stops_only_where_its_true_slope_is_near_the_limit(
        self, x, limit, method, change
    ):
        found = stop(x, noisy(figure_1(x), 0.03) + change(x), method=method, **limit)
        slope = 675.6588 * 0.4376 * found.size**-1.4376
        share = np.degrees(np.arctan(slope)) / limit["threshold"] if limit else slope * found.size * np.log(2)
        assert not (share > 1.15).any()


def test_a_run_that_does_not_stop_says_why():
    x = GRIDS["doubling"]
    curves = {
        "too_few": (x[:2], figure_1(x[:2])),
        "still_gaining": (x[:8], figure_1(x[:8])),
        "not_improving": (x, 90 - np.log(x)),
        "no_valid_trend": (x, 20 + x / 1e5),
        "too_short": (x[12:18], figure_1(x[12:18])),
        "beyond_bound": (x, 103 - 15 * (x / 5e3) ** -0.15),
    }
    found = pa.fit_traces(pa.Curves(*zip(*curves.values(), strict=True)), anchor=0).stop()
    assert found.status.tolist() == list(curves)
    assert pd.isna(found.to_frame()[["level", "clevel"]]).all(axis=None)


def test_a_family_without_an_asymptote_stops_on_its_slope():
    x = GRIDS["dense"]
    size = pa.fit_traces(pa.Curves(x, 60 + 2 * np.log(x)), "log2").stop(threshold=1e-3).size[0]
    assert size == x[np.argmax(np.degrees(np.arctan(2 / x)) <= 1e-3)]


@pytest.mark.parametrize("ceiling", [20, 60, 80, 99])
def test_a_power_law_stops_at_the_same_size_under_any_ceiling(ceiling):
    x = np.arange(1.0, 201)
    traces = pa.fit_traces(pa.Curves(x, ceiling - 15 * x**-0.5, "percent"))
    found = traces.stop()
    assert found.size[0] == x[np.argmax(15 * 0.5 * x**-0.5 * np.log(2) <= 1)]
    assert_allclose(traces.estimate_asymptote(found.trend), ceiling, rtol=1e-4)
    assert_allclose(traces.estimate(found.trend, 400), ceiling - 0.75, rtol=1e-4)


def test_a_slow_start_far_from_the_bound_needs_a_longer_span():
    x = np.geomspace(16, 16 * 2**9, 19)
    found = stop(x, noisy(52 - 4 * (x / 16) ** -0.5, 0.1))
    early = stop(x[:11], noisy(52 - 4 * (x[:11] / 16) ** -0.5, 0.1))
    assert np.nanmedian(found.size) >= 256 * 16 * 0.999 and np.mean(early.status == "stopped") < 0.2


@pytest.mark.parametrize("method", ["default", "paper"])
def test_flat_observations_are_not_still_gaining(method):
    x = np.arange(1.0, 201)
    assert stop(x, 10 + 80 / (1 + np.exp((60 - x) / 8)), method=method).status[0] == "levelled_off"


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("percent", {}, (0, 2)),
        ("percent", {"method": "paper"}, (1, 0)),
        ("loss", {"method": "paper"}, (0, 0)),
        ("percent", {"anchor": 1}, (1, 0)),
        ("percent", {"recency": 1}, (0, 1)),
        ("percent", {"method": "paper", "recency": 1}, (1, 1)),
    ],
)
def test_the_method_supplies_what_is_not_given(kind, given, expected):
    assert pa.fit_traces(pa.Curves([1, 2, 4], [5, 6, 7], kind), **given).settings[:2] == expected


def test_divergence_overrules_a_stop():
    x = GRIDS["doubling"]
    curves = pa.Curves([x, x], [2 + 30 * x**-0.5, np.where(x < x[-1], 2 + 30 * x**-0.5, np.nan)], "loss")
    found = pa.fit_traces(curves).stop()
    assert found.status.tolist() == ["stopped", "diverged"] and np.isnan(found.size[1])
    assert found.to_frame()["diverged_at"][1] == x[-1]
    assert pa.fit_traces(curves.up_to(x[-2])).stop().size[1] == found.size[0]


def test_stops_and_traces_behave_like_other_results(taggers):
    traces = pa.fit_traces(taggers)
    found, key = traces.stop(), ("brown", "nltk_tnt")
    assert len(found) == len(traces) == 33 and found.keys.equals(taggers.keys)
    pd.testing.assert_frame_equal(found[key].to_frame(), traces[key].stop().to_frame())
    assert found.advice.shape == (33,) and traces[key].advice[0, -1] == "The trend is valid."
    assert f"{found[key].size[0]:,.0f}" in str(found[key]) and "which the forecast decides" in str(found)
    assert f"{traces[key].asymptote[0, -1]:.2f}" in str(traces[key])


@pytest.mark.parametrize(
    "call",
    [
        lambda curves: pa.fit_traces(curves, method="best"),
        lambda curves: pa.fit_traces(curves, anchor="strong"),
        lambda curves: pa.fit_traces(curves, recency=[0, 2]),
        lambda curves: pa.fit_traces(curves, ["pow3"]),
        lambda curves: pa.fit_traces(curves).stop(min_gain="one"),
        lambda curves: pa.fit_traces(curves).predict("far"),
    ],
)
def test_wrong_arguments(taggers, call):
    with pytest.raises(pa.InputError):
        call(taggers[0])
