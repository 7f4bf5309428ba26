"""The grid solver, through the paper's pattern."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import postacc_jax as pa
from bench.data import PAPER, PLAIN, RECENT, lcdb, sample, synthetic
from bench.oracle import compare, random_trends
from postacc_kernels import running

SETTINGS = [(1, 0), (0, 0), (1, 2), (0, 2), (0.001, 2)]
both_settings = pytest.mark.parametrize("settings", [PAPER, RECENT], ids=["paper", "recent"])


def comparisons(curves, anchor, recency, count):
    traces = pa.fit_traces(curves, "pow3", anchor, recency)
    return [c for trace, levels in random_trends(traces, count) for c in compare(trace, levels, 5)]


def assert_same(one, other):
    for left, right in zip(jax.tree.leaves(one.trends), jax.tree.leaves(other.trends), strict=True):
        assert_allclose(left, right, rtol=1e-8)


@pytest.mark.parametrize(("anchor", "recency"), SETTINGS)
def test_tagger_trends_equal_scipys(taggers, anchor, recency):
    found = comparisons(taggers, anchor, recency, 10)
    assert max(c.excess(1e-6) for c in found) <= 1
    assert max(c.forecast_gap for c in found) < 1e-4


@pytest.mark.parametrize(("anchor", "recency"), SETTINGS)
@pytest.mark.parametrize("version", ["10", "11"])
def test_lcdb_trends_equal_scipys(shared, version, anchor, recency):
    found = comparisons(sample(lcdb(shared / "curves", version), 30), anchor, recency, 6)
    assert max(c.excess(1e-6) for c in found) <= 1


@pytest.mark.parametrize(("anchor", "recency"), SETTINGS)
@pytest.mark.parametrize("last", [1e3, 1e13])
def test_wild_curves_reach_the_optimum_of_a_dense_scan(anchor, recency, last):
    """Random walks have several optima, and sizes over 13 decades make the error rough in b."""
    x = np.geomspace(1, last, 12)
    y = 50 + np.random.default_rng(1).normal(0.7, 3, (300, 12)).cumsum(axis=1).clip(-49, 49)
    fitted = pa.fit_traces(pa.Curves(x, y), "pow3", anchor, recency).predict([*x, np.inf])[:, -1]
    weight, y = np.append((x / last) ** recency, anchor), np.column_stack([y, np.full(len(y), 100)])
    basis = np.append(x, np.inf) ** -np.geomspace(0.01, 5, 4000)[:, None]
    basis, centred = (v - np.average(v, axis=1, weights=weight)[:, None] for v in (basis, y))
    explained = np.minimum(centred * weight @ basis.T, 0) ** 2 / (basis**2 @ weight)
    best = centred**2 @ weight - explained.max(axis=1)
    assert ((y - fitted) ** 2 @ weight <= best * (1 + 1e-6) + 1e-9 * (y - 100) ** 2 @ weight).all()


def test_reported_error_is_that_of_the_predictions(taggers):
    traces, x, y = pa.fit_traces(taggers[0], **PAPER), taggers[0].size, taggers[0].score
    expected = (np.tril(traces.predict(x)[0] - y) ** 2).sum(axis=1) + (100 - traces.asymptote[0]) ** 2
    spread = np.array([np.var([*y[:n], 100]) * (n + 1) for n in range(1, len(y) + 1)])
    assert (np.abs(traces.sse[0] - expected) < 5e-7 * spread)[2:].all()


@both_settings
def test_neither_the_batch_nor_later_observations_change_a_trend(settings):
    x, y = synthetic(400, 140)
    whole = pa.fit_traces(pa.Curves(x, y), **settings)
    assert_same(whole[7], pa.fit_traces(pa.Curves(x[7], y[7]), **settings))
    counts = np.arange(40) * 3
    ragged = pa.fit_traces(
        pa.Curves(*([row[:n] for row, n in zip(v, counts, strict=False)] for v in (x, y))), **settings
    )
    for i, n in enumerate(counts):
        assert_allclose(ragged.params["b"][i, :n], whole.params["b"][i, :n], rtol=1e-8)


def test_bad_curves_spoil_nothing():
    x, y = synthetic(1, 30)
    bad = [
        np.full(30, np.nan),
        np.full(30, 80.0),
        y[0, ::-1],
        -1e200 * y[0],
        np.where(x[0] > 6e3, np.nan, 80),
    ]
    traces = pa.fit_traces(
        pa.Curves(x[0], [v for _ in range(60) for other in bad for v in (other, y[0])]), **PLAIN
    )
    assert_same(traces[1::2], pa.fit_traces(pa.Curves(x[0], np.repeat(y, 300, axis=0)), **PLAIN))
    status = pa.Status
    assert traces.status[:8:2, -1].tolist() == [status.NONE, status.FLAT, status.FLAT, status.FAILED]
    assert len(set(traces.stop().level[1::2])) == 1


def test_input_dtype_does_not_matter():
    x, y = np.arange(1, 20) * 1000, (90 - 30 / np.sqrt(np.arange(1, 20))).astype(np.float32)
    assert_same(
        pa.fit_traces(pa.Curves(x.astype(np.int32), y)), pa.fit_traces(pa.Curves(x * 1.0, y.astype(float)))
    )
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("kind", "scale", "shift"), [("fraction", 0.01, 0), ("percent_error", -1, 100), ("error", -0.01, 1)]
)
@both_settings
def test_the_bounded_kinds_agree(taggers, kind, scale, shift, settings):
    percent = pa.fit_traces(taggers, **settings)
    other = pa.fit_traces(pa.Curves(taggers.sizes, taggers.scores * scale + shift, kind), **settings)
    assert_allclose(other.predict(8e5), percent.predict(8e5) * scale + shift, rtol=1e-8)
    assert_allclose(other.slope, percent.slope * scale, rtol=1e-7)
    assert_array_equal(other.stop().size, percent.stop().size)
    assert_array_equal(other.stop(5e-4).size, percent.stop(5e-4).size)


def test_a_loss_keeps_its_floor():
    x = np.geomspace(1e6, 1e10, 20)
    traces = pa.fit_traces(pa.Curves(x, 1.87 + 400 * x**-0.34, "loss"), **PLAIN)
    assert_allclose([traces.params[name][0, -1] for name in "abc"], [400, 0.34, 1.87], rtol=1e-4)
    assert traces.predict(np.inf)[0, -1] == traces.asymptote[0, -1] == traces.params["c"][0, -1]


@given(st.floats(0.05, 2), st.floats(1, 1e9), st.floats(1.05, 2))
def test_a_power_law_is_recovered_on_any_grid(b, first, ratio):
    x = first * ratio ** np.arange(12)
    traces = pa.fit_traces(pa.Curves(x, 95 - 20 * (x / first) ** -b), **PLAIN)
    assert_allclose(traces.predict(2 * x[-1])[0, -1], 95 - 20 * (2 * x[-1] / first) ** -b, atol=1e-4)


def test_new_lengths_and_settings_compile_nothing():
    pa.fit_traces(pa.Curves(*synthetic(1, 200)))
    compiled = running.scan_block._cache_size()
    for levels in (7, 300):
        pa.fit_traces(pa.Curves(*synthetic(2, levels), "percent_error"), anchor=levels)
        pa.fit_traces(pa.Curves(*synthetic(3, levels)), anchor=0.5)
    assert running.scan_block._cache_size() <= compiled + 2
