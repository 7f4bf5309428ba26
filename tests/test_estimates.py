"""What a sweep reports of a trend is possible, and agrees with flat observations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import postacc_jax as pa

X = np.arange(1.0, 201)
WARM_UP = 10 + 80 / (1 + np.exp((60 - X) / 8))
PATTERNS = ["pow3", "pow2", "log2", "exp3"]


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_flat_end_overrules_every_pattern(tmp_path, method):
    curves = pa.Curves(X, WARM_UP)
    with pa.run_sweep(curves, tmp_path / "a.h5", patterns=PATTERNS, method=method, at=[150, 400]) as store:
        assert_allclose(store.runs[["at_150", "at_400"]], 90, atol=2)
        assert not (store.runs["asymptote"] > 100).any()
        assert store.traces("pow3").predict(400)[0, -1] > 95


@given(
    st.sampled_from(["percent", "fraction", "percent_error", "error", "loss"]),
    st.sampled_from(PATTERNS),
    st.integers(0, 1000),
)
def test_no_estimate_passes_a_bound(kind, pattern, seed):
    top = {"percent": 100, "percent_error": 100, "loss": np.inf}.get(kind, 1)
    scores = np.sort(np.random.default_rng(seed).uniform(0, min(top, 100), (20, 6)))
    falling = kind.endswith(("error", "loss"))
    traces = pa.fit_traces(
        pa.Curves(2.0 ** np.arange(6), scores[:, ::-1] if falling else scores, kind), pattern
    )
    trend = traces.stop().trend
    estimates, asymptotes = traces.estimate(trend, [1e-3, 64, 1e9]), traces.estimate_asymptote(trend)
    assert ((estimates >= 0) & (estimates <= top)).mean() > 0.9
    assert not any(((values < 0) | (values > top)).any() for values in (estimates, asymptotes))


@pytest.mark.parametrize(("kind", "y"), [("reward", 500 - 900 / X**0.5), ("loss", -3 + 4 / X**0.5)])
def test_an_open_scale_is_not_cut(kind, y):
    traces = pa.fit_traces(pa.Curves(X, y, kind))
    assert_allclose(
        traces.estimate_asymptote(traces.stop().trend), 500 if kind == "reward" else -3, rtol=1e-3
    )


@pytest.mark.parametrize("settings", [{"method": "paper"}, {"patterns": "pow2"}], ids=str)
def test_an_asymptote_that_comes_from_the_bound_is_no_finding(tmp_path, settings):
    with pa.run_sweep(pa.Curves(X, 60 - 30 * X**-0.8), tmp_path / "a.h5", at=np.inf, **settings) as store:
        assert store.runs[["asymptote", "at_inf"]].isna().all(axis=None) and "asymptote  " not in str(store)


def test_the_papers_runs_keep_their_estimates_unless_flat_observations_contradict_them(taggers, tmp_path):
    with pa.run_sweep(taggers, tmp_path / "a.h5", method="paper", thresholds=5.2e-4, at=8e5) as store:
        runs = store.runs.assign(observed=taggers.last_score).query("status == 'stopped'")
    trend = runs["param_c"] - runs["param_a"] * 8e5 ** -runs["param_b"]
    replaced = ~np.isclose(runs["at_800000"], trend)
    assert replaced.sum() == 2 and ((trend - runs["observed"])[replaced] > 1).all()
    assert_allclose(runs["at_800000"][replaced], runs["observed"][replaced], atol=0.2)


def test_a_stop_under_the_papers_method_gives_way_to_a_flat_end(tmp_path):
    x = np.geomspace(16, 2**18, 29)
    y = np.minimum(96.5 - 60 * x**-0.4, 92.6)
    with pa.run_sweep(pa.Curves(x, y), tmp_path / "a.h5", method="paper", min_gains=2, at=1e6) as store:
        run = store.runs.iloc[0]
    assert run["status"] == "stopped" and run["param_c"] - run["param_a"] * 1e6 ** -run["param_b"] > 95
    assert run["at_1000000"] == pytest.approx(92.6)


STEPS = np.arange(1.0, 121)


@pytest.mark.parametrize(
    ("kind", "scores", "low", "high"),
    [
        ("reward", np.where(STEPS < 90, 200 * (1 - np.exp(-STEPS / 10)), 10), 5, 15),
        ("percent", 80 - 30 * STEPS**-0.8 - 0.1 * STEPS, 60, 74),
        ("loss", np.where(STEPS < 70, 2 + 1 / STEPS, 1.2), 1.15, 1.25),
    ],
    ids=["collapsed", "falling", "stepped"],
)
def test_an_estimate_follows_an_end_that_the_trend_misses(kind, scores, low, high, tmp_path):
    with pa.run_sweep(pa.Curves(STEPS, scores, kind), tmp_path / "sweep.h5", at=600) as store:
        assert low < store.runs["at_600"].item() < high


def test_one_last_spike_makes_no_plateau():
    losses = np.where(STEPS < 120, 0.5 + 3 * STEPS**-0.6, 900)
    assert pa.fit_traces(pa.Curves(STEPS, losses, "loss")).stop(min_gain=0.01).status[0] != "plateau"
