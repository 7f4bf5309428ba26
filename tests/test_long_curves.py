"""The grid solver past the first block of levels, where it tracks the optimum between scans."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import postacc_jax as pa
from bench.data import PAPER, RECENT, from_family, synthetic
from bench.oracle import compare
from postacc_jax.solvers import long_curves
from postacc_kernels import backend, powers
from postacc_kernels.grid import radau, tracking


@pytest.fixture(autouse=True)
def track_even_small_inputs(monkeypatch):
    monkeypatch.setattr(long_curves, "LEAST_TRACKED", 1)


both_settings = pytest.mark.parametrize("settings", [PAPER, RECENT], ids=["paper", "recent"])
LEVELS = 500
SIZES = {
    "even": np.arange(2.0, LEVELS + 2),
    "geometric": np.geomspace(10, 1e3, LEVELS),
    "gaps": np.arange(10.0, LEVELS + 10) * np.where(np.arange(LEVELS) < 300, 1, 3),
}


def awkward(x):
    """Curves whose best shape wanders, leaps to another optimum, rests on a bound or does not exist."""
    rng, r, level = np.random.default_rng(0), x / x[0], np.arange(len(x))
    clean = 90 - 20 * r**-0.5
    shapes = [
        clean,
        clean + rng.normal(0, 1, len(x)),
        clean + rng.normal(0, 0.05, len(x)).cumsum(),
        clean - 8 * (level > 330),
        clean - 40 * (level % 170 == 169),
        70 - 20 * r**-4 + np.maximum(level - 200, 0) / 30,
        30 + np.log(r) ** 1.5,
        np.full(len(x), 60.0),
    ]
    return shapes + rng.normal(0, 0.02, (len(shapes), len(x)))


def least_errors(x, y, weight, anchor):
    """By trying 3,000 exponents."""
    weight, y = np.append(weight, anchor), np.column_stack([y, np.full(len(y), 100)])
    basis = np.append(x / x[0], np.inf) ** -np.geomspace(0.01, 5, 3000)[:, None]
    basis, y = (v - np.average(v, axis=1, weights=weight)[:, None] for v in (basis, y))
    return y**2 @ weight - (np.minimum(y * weight @ basis.T, 0) ** 2 / (basis**2 @ weight)).max(axis=1)


@pytest.mark.parametrize(
    ("anchor", "recency", "spread"), [(1, 0, 0), (0, 0, 0), (0, 2, 0), (0.001, 2, 0), (1, 0, 2)]
)
@pytest.mark.parametrize("sizes", SIZES)
def test_awkward_curves_reach_the_optimum_of_a_dense_scan(sizes, anchor, recency, spread):
    x, y = SIZES[sizes], awkward(SIZES[sizes])
    given = np.random.default_rng(1).lognormal(0, spread, LEVELS)
    traces = pa.fit_traces(pa.Curves(x, y, weights=given if spread else None), "pow3", anchor, recency)
    for n in (145, 192, 193, 240, 288, 301, 340, 385, 433, 500):
        a, b, c = (traces.params[name][:, n - 1, None] for name in "abc")
        weight = given[:n] * (x[:n] / x[n - 1]) ** recency
        error = (y[:, :n] - c + a * x[:n] ** -b) ** 2 @ weight + anchor * (100 - c[:, 0]) ** 2
        scale = (y[:, :n] - 100) ** 2 @ weight
        assert (error <= least_errors(x[:n], y[:, :n], weight, anchor) * (1 + 1e-6) + 1e-9 * scale).all()
        assert (np.abs(traces.sse[:, n - 1] - error) <= 1e-3 * error + 1e-6 * scale).all()


@pytest.mark.parametrize("name", ["pow3", "pow2", "exp3", "ilog3"])
@both_settings
def test_tracked_trends_equal_scipys(name, settings, monkeypatch):
    scans, scan = [], long_curves._Lanes.scan
    monkeypatch.setattr(long_curves._Lanes, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    traces = pa.fit_traces(pa.Curves(*from_family(name, 1, 1600)), name, **settings)
    assert len(scans) <= 3  # of 12 blocks
    for found in compare(traces, [400, 577, 1600], 2):
        assert found.excess(1e-6) <= 1
        assert found.forecast_gap < 1e-4


def test_a_small_input_is_scanned_and_agrees_with_tracking(monkeypatch):
    curves = pa.Curves(*synthetic(3, LEVELS))
    tracked = pa.fit_traces(curves)
    monkeypatch.undo()
    monkeypatch.setattr(tracking, "track_block", lambda *arguments: pytest.fail("it tracks"))
    assert_allclose(pa.fit_traces(curves).predict(8e5)[:, 100:], tracked.predict(8e5)[:, 100:], atol=1e-4)


def test_a_flat_fit_hands_no_rough_sums_to_the_next_segment():
    """Under high recency a steep basis' sums change by orders of magnitude from one shape to the next."""
    x = np.arange(1.0, 578)
    y = np.array([98 - 5 * x**-2 - np.random.default_rng(seed).normal(0, 0.1, len(x)) for seed in (94, 3)])
    traces = pa.fit_traces(pa.Curves(x, y), anchor=0, recency=10)
    (a, b, c), weight = (traces.params[name][:, -1:] for name in "abc"), (x / x[-1]) ** 10
    assert ((y - c + a * x**-b) ** 2 @ weight <= least_errors(x, y, weight, 0) * (1 + 1e-6) + 1e-6).all()


@both_settings
def test_neither_the_batch_nor_later_observations_change_a_trend(settings):
    x, y = synthetic(700, LEVELS)
    y[::3] += np.random.default_rng(0).normal(0, 0.3, y[::3].shape)
    whole = pa.fit_traces(pa.Curves(x, y), **settings)
    for counts in ([500, 145, 0, 192, 30, 289, 144, 433], np.arange(60) * 8):
        cut = pa.fit_traces(
            pa.Curves(*([row[:n] for row, n in zip(v, counts, strict=False)] for v in (x, y))), **settings
        )
        seen = np.arange(max(counts)) < np.array(counts)[:, None]
        for part, full in zip(jax.tree.leaves(cut.trends), jax.tree.leaves(whole.trends), strict=True):
            assert_allclose(part, full.reshape(x.shape)[: len(counts), : max(counts)][seen], rtol=1e-8)


def test_rows_in_parallel_as_on_a_gpu_give_the_same_trends(monkeypatch):
    curves = pa.Curves(*synthetic(3, LEVELS))
    expected = pa.fit_traces(curves, anchor=1, recency=1).predict(8e5)
    monkeypatch.setattr(backend, "CPU", backend.CPU._replace(widths=(4,), strides=(48,)))
    assert_allclose(pa.fit_traces(curves, anchor=1, recency=1).predict(8e5), expected, rtol=1e-8)


def test_attributes_cannot_change_the_trends():
    traces = pa.fit_traces(pa.Curves(*synthetic(2, 20)))
    with pytest.raises(ValueError, match="read-only"):
        traces.asymptote[0, -1] = 0


@given(st.integers(0, 1000))
def test_three_points_keep_the_error_of_any_quadratic(seed):
    rng = np.random.default_rng(seed)
    t, y, weight = np.append(0, rng.random(47)), rng.normal(size=48), rng.lognormal(size=48)
    quadratic = np.polynomial.Polynomial(rng.normal(size=3))
    with jax.enable_x64(True):
        terms = radau.terms(*(v[:, None, None] for v in (t, y, weight)))
        rule = radau.RadauNodes._make(np.ravel(v) for v in radau.nodes(terms.sum(axis=0, keepdims=True)))
    assert_allclose(
        rule.weight @ (rule.y - quadratic(rule.t)) ** 2 + rule.leftover, weight @ (y - quadratic(t)) ** 2
    )


def test_the_vector_logarithm_equals_numpys():
    x = np.concatenate(
        [np.geomspace(1e-300, 1e300, 5001), np.linspace(0.5, 2, 5001), 1 + np.geomspace(1e-15, 1, 50)]
    )
    with jax.enable_x64(True):
        assert_allclose(jax.jit(powers.log)(x), np.log(x), rtol=1e-15)
