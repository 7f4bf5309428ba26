"""Fits where rounding and interpolation matter: almost no noise, and sizes that lie close together."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import postacc_jax as pa
from bench.data import PAPER, PLAIN, RECENT

EXACT = {
    "pow3": (lambda x, a, b, c: c - a * x**-b, (300, 0.5, 97)),
    "pow2": (lambda x, a, b: 100 - a * x**-b, (120, 0.3)),
    "exp3": (lambda x, a, c, d: c - a * np.exp(-x / d), (30, 95, 900)),
    "ilog3": (lambda x, a, b, c: c - a / np.log(x) ** b, (600, 2, 99)),
    "mmf4": (lambda x, a, b, c, d: c - a / (1 + (x / d) ** b), (40, 0.9, 96, 300)),
}


@pytest.mark.parametrize("noise", [1e-3, 1e-5])
@pytest.mark.parametrize("name", EXACT)
def test_errors_of_almost_exact_curves_match_curve_fit(name, noise):
    (fn, truth), x = EXACT[name], np.geomspace(100, 10_000, 40)
    y, weights = fn(x, *truth) + np.random.default_rng(0).normal(0, noise, 40), np.linspace(0.5, 2, 40)
    traces = pa.fit_traces(pa.Curves(x, y, weights=weights), name, **PLAIN)
    for n in (20, 40):
        best, covariance = curve_fit(fn, x[:n], y[:n], truth, weights[:n] ** -0.5, ftol=1e-15, xtol=1e-15)
        least, spread = (weights[:n] @ (v - y[:n]) ** 2 for v in (fn(x[:n], *best), y[0]))
        assert_allclose(traces.sse[0, n - 1], least, rtol=0.02, atol=1e-14 * spread)
        assert_allclose([v[0, n - 1] for v in traces.stderr.values()], np.diag(covariance) ** 0.5, rtol=0.02)


@pytest.mark.parametrize("settings", [PAPER, RECENT, PLAIN], ids=["paper", "recent", "plain"])
@pytest.mark.parametrize("levels", [16, 400])
@pytest.mark.parametrize("kind", ["percent", "percent_error"])
def test_the_reported_error_is_the_sum_of_the_residuals(kind, levels, settings):
    """A ceiling at the bound leaves the anchor nothing to add."""
    x, rng = np.linspace(5e3, 8e5, levels), np.random.default_rng(0)
    cases = [(top, noise) for top in (60, 98, 100) for noise in (3e-2, 3e-3, 3e-4, 3e-5)]
    y = np.array([top - 15 * (x / x[0]) ** -0.4 + rng.normal(0, noise, levels) for top, noise in cases])
    y, bound = (y, 100) if kind == "percent" else (100 - y, 0)
    traces = pa.fit_traces(pa.Curves(x, y, kind), **settings)
    weight = np.tril((x / x[:, None]) ** settings["recency"])
    expected = (weight * (traces.predict(x) - y[:, None]) ** 2).sum(axis=2)
    expected += settings["anchor"] * (bound - traces.asymptote) ** 2
    assert_allclose(traces.sse[:, 3:], expected[:, 3:], rtol=0.03, atol=1e-11)


def test_a_trend_through_all_its_observations_has_no_error():
    x = np.array([5e3, 6e4, 2e5])
    assert pa.fit_traces(pa.Curves(x, 98 - 900 * x**-0.47), **PLAIN).sse[0, -1] == 0


def test_a_straight_fall_keeps_all_its_error():
    x = np.arange(1e6, 1e6 + 3)
    assert_allclose(pa.fit_traces(pa.Curves(x, [80, 79, 78], "percent"), "exp3", **PLAIN).sse[0, -1], 2)


def late_curves(first, span):
    """Convex, straight and concave rises of 20 points, on sizes from `first` to `first * (1 + span)`."""
    share, bend = np.linspace(0, 1, 12), np.array([[-1], [1e-3], [3]])
    noise = np.random.default_rng(0).normal(0, 0.02, (3, 12))
    return first * (1 + span * share), 60 + 20 * np.expm1(-bend * share) / np.expm1(-bend) + noise


@pytest.mark.parametrize("name", ["exp3", "pow3", "ilog3", "mmf4"])
@given(first=st.sampled_from([10, 1e6, 1e24]), decades=st.floats(-6, 0))
def test_a_rise_on_late_sizes_is_fitted_as_well_as_by_a_line(name, first, decades):
    x, y = late_curves(first, 10**decades)
    traces = pa.fit_traces(pa.Curves(x, y), name, **PLAIN)
    assert np.isin(traces.status[:, 3:], [pa.Status.OK, pa.Status.AT_LIMIT]).all()
    # Each family has a straight line in x, log x or log log x as a limit.
    t = {"exp3": x / first, "ilog3": np.log(np.log(x))}.get(name, np.log(x))
    line = np.polyfit((t - t[0]) / (t[-1] - t[0]), y.T, 1, full=True)[1]
    assert (((traces.predict(x)[:, -1] - y) ** 2).sum(axis=1) <= 1.05 * line + 1e-3).all()


def test_a_convex_rise_on_late_sizes_is_at_a_limit_and_a_fall_is_flat():
    x, y = late_curves(1e6, 1e-3)
    status = pa.fit_traces(pa.Curves(x, [y[0], y[0, ::-1]]), "exp3", **PLAIN).status
    assert (status[:, 4:].T == [pa.Status.AT_LIMIT, pa.Status.FLAT]).all()


@pytest.mark.parametrize("scale", [300, 3e3, 3e4])
def test_shapes_that_underflow_at_the_first_size_hide_no_others(scale):
    ranges = {"a": (0, np.inf), "c": (-np.inf, np.inf), "d": (1, 1e9)}
    mine = pa.Pattern("mine", lambda x, a, c, d: c - a * jnp.exp(-x / d), ranges, asymptote="c")
    x = 1e5 + scale * np.linspace(0, 4, 12)
    y = 90 - 20 * np.exp((x[0] - x) / scale) + np.random.default_rng(0).normal(0, 0.01, 12)
    traces = pa.fit_traces(pa.Curves(x, y), mine, **PLAIN)
    assert (traces.status[0, 3:] == pa.Status.OK).all()
    assert_allclose(traces.params["d"][0, -1], scale, rtol=0.01)
