"""The general solver's long curves, tables and devices, and Huber's loss."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

import postacc_jax as pa
from bench.data import PAPER, PLAIN, synthetic
from bench.families import moved_bytes
from postacc_jax.curves import Ragged
from postacc_jax.solvers import descent, table_groups
from postacc_kernels import backend

TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "x_scale": "jac"}


def mmf4(x, a, b, c, d):
    return c - a / (1 + (x / d) ** b)


def pow3(x, a, b, c):
    return c - a * x**-b


def params_at(traces, level):
    return np.array([values[0, level - 1] for values in traces.params.values()])


@pytest.fixture
def solved(monkeypatch):
    """The levels that Levenberg-Marquardt works on."""
    levels, run = set(), descent.Solver.run

    def counted(self, program, trends, *more, **named):
        levels.update(self.level[trends])
        run(self, program, trends, *more, **named)

    monkeypatch.setattr(descent.Solver, "run", counted)
    return levels


@pytest.mark.parametrize("settings", [PAPER, {"anchor": 0, "recency": 2}], ids=["paper", "default"])
@pytest.mark.parametrize("trouble", ["none", "noise", "a jump", "a leap in size"])
def test_tracked_trends_are_optima_of_all_their_observations(trouble, settings, solved):
    rng, x = np.random.default_rng(1), np.arange(100, 9100, 10.0)
    x[700:] *= 30 if trouble == "a leap in size" else 1
    y = mmf4(x, 40, 1.2, 99.5, 900) + rng.normal(0, 0.5 if trouble == "noise" else 0.02, len(x))
    y[700:] -= 3 * (trouble == "a jump")
    traces = pa.fit_traces(pa.Curves(x, np.minimum(y, 100)), "mmf4", **settings)
    for n in (300, 471, 701, 704, 711, 900):
        root = (x[:n] / x[n - 1]) ** (settings["recency"] / 2)

        def residuals(p, n=n, root=root):
            return np.append(
                root * (mmf4(x[:n], *p) - traces.curves.score[:n]), settings["anchor"] * (100 - p[2])
            )

        ours = params_at(traces, n)
        best = least_squares(
            residuals, ours, bounds=([0, 0.0099, -inf, 0.99], [inf, 5.0001, inf, 1.01e9]), **TIGHT
        )
        assert np.square(residuals(ours)).sum() <= 2 * best.cost * (1 + 1e-5)
        assert_allclose(traces.sse[0, n - 1], 2 * best.cost, rtol=1e-3)
    if trouble == "none":
        assert len([level for level in solved if level > 400]) < 100


def test_two_shaped_terms_and_a_fixed_one_are_fitted_and_tracked():
    def fn(x, top, fast, slow, short, long, xp=jnp):
        return top - fast * xp.exp(-x / short) - slow * xp.exp(-x / long) - short / x

    ranges = {"top": (-inf, inf), "fast": (0, inf), "slow": (0, inf), "short": (5, 200), "long": (200, 5e3)}
    pattern = pa.Pattern("two", fn, ranges, asymptote="top")
    assert pattern.structure.model.varying == ((None, 0), (1, 0), (2, 1))
    x, truth = np.arange(10, 4000, 10.0), (95, 20, 15, 60, 900)
    y = fn(x, *truth, np) + np.random.default_rng(0).normal(0, 0.02, len(x))
    traces = pa.fit_traces(pa.Curves(x, y), pattern, **PLAIN)
    for n in (130, 399):
        best = least_squares(lambda p, n=n: fn(x[:n], *p, np) - y[:n], truth, **TIGHT)
        assert_allclose(params_at(traces, n), best.x, rtol=1e-3)
        assert_allclose(traces.sse[0, n - 1], 2 * best.cost, rtol=1e-3)


def test_a_trend_between_searches_leaves_a_flat_fit():
    """Level 30 is not searched, and the trend of the last search has no slope to follow."""
    x = np.arange(1.0, 31) * 100
    y = np.append(80 - 1e-3 * np.arange(29), 90)
    status = pa.fit_traces(pa.Curves(x, y), "mmf4", **PLAIN).status[0]
    assert status[27] == pa.Status.FLAT and status[29] != pa.Status.FLAT


@given(st.lists(st.sampled_from([0, 1, 5, 16, 900, 40_000, 70_000]), max_size=30), st.integers(1, 4))
def test_groups_hold_each_observation_once_and_fit_a_table(counts, threads):
    layout = Ragged(np.array(counts, int))
    groups = table_groups(layout, threads)
    held = [i for group in groups for i in range(group.start, group.stop) if counts[i]]
    assert held == list(np.flatnonzero(counts))
    for group in groups:
        assert (
            group.stop - group.start == 1
            or sum(-(-n // 4) * 4 for n in counts[group]) <= backend.CPU.general.group
        )


@pytest.mark.parametrize(("name", "loss", "levels"), [("mmf4", "squared", 17), ("pow3", "huber", 23)])
def test_the_gpus_shapes_give_the_same_trends_from_few_bytes(name, loss, levels):
    curves = pa.Curves(*synthetic(330, levels))
    traces, moved = moved_bytes(curves, name, loss=loss)
    expected = pa.fit_traces(curves, name, loss=loss)
    assert np.isclose(traces.predict(1e6), expected.predict(1e6), atol=1e-3, equal_nan=True).mean() > 0.995
    assert 1 < moved <= 2


def with_outliers(levels):
    rng, (x, y) = np.random.default_rng(2), synthetic(1, levels, seed=4)
    return x[0], y[0] - (rng.random(levels) < 0.05) * rng.exponential(3, levels)


def huber_fit(x, y, delta, start):
    return least_squares(lambda p: pow3(x, *p) - y, start, loss="huber", f_scale=delta, **TIGHT)


def huber_loss(residuals, delta):
    size = np.abs(residuals)
    return np.where(size < delta, size**2 / 2, delta * (size - delta / 2)).sum()


def test_huber_takes_long_curves_and_tracks_them(solved):
    x, y = with_outliers(6000)
    traces = pa.fit_traces(pa.Curves(x, y), **PLAIN, loss="huber", delta=0.07)
    for n in (50, 257, 700, 2047, 5119, 6000):
        ours = params_at(traces, n)
        residuals = pow3(x[:n], *ours) - y[:n]
        assert huber_loss(residuals, 0.07) <= huber_fit(x[:n], y[:n], 0.07, ours).cost * (1 + 1e-5)
        assert_allclose(traces.sse[0, n - 1], residuals @ residuals, rtol=1e-4)
    assert len(solved) < 900


def test_hubers_threshold_comes_from_the_median_residual():
    x, y = with_outliers(200)
    traces = pa.fit_traces(pa.Curves(x, y), **PLAIN, loss="huber")
    for n in (41, 130, 200):
        ours = params_at(traces, n)
        median = np.median(np.sort(np.abs(pow3(x[:n], *ours) - y[:n]))[2:])
        best = huber_fit(x[:n], y[:n], 1.345 / 0.6745 * median, ours).x
        assert_allclose(pow3(x[:n], *ours), pow3(x[:n], *best), atol=1e-4)


def test_a_robust_trend_ignores_later_observations_and_its_batch():
    x, y = with_outliers(400)
    batch = pa.fit_traces(pa.Curves([x[:9], x], [y[:9], y]), loss="huber")
    alone = pa.fit_traces(pa.Curves(x[:301], y[:301]), loss="huber")
    assert_allclose(batch.predict(2e6)[1, :301], alone.predict(2e6)[0], rtol=1e-8)
    assert_array_equal(batch.status[1, :301], alone.status[0])


def test_a_curve_past_hubers_limit_is_refused():
    x = np.arange(1.0, 250_002)
    with pytest.raises(pa.InputError, match="at most 250,000"):
        pa.fit_traces(pa.Curves(x, 90 - 1 / x), loss="huber")


def test_a_family_without_nonlinear_parameters_is_fitted_under_both_losses():
    x, y = with_outliers(300)
    curves, design = pa.Curves([x[:1], x], [y[:1], y])[::-1], np.stack([np.log(x), np.ones_like(x)], axis=1)
    line = pa.Pattern("line", lambda x, a, c: c + a * jnp.log(x), dict.fromkeys("ac", (-inf, inf)))
    expected = np.linalg.lstsq(design, y)[0]
    assert_allclose(params_at(pa.fit_traces(curves, line, **PLAIN), 300), expected, rtol=1e-5)
    best = least_squares(lambda p: design[:299] @ p - y[:299], expected, loss="huber", f_scale=0.5, **TIGHT)
    robust = pa.fit_traces(curves, line, **PLAIN, loss="huber", delta=0.5)
    assert_allclose(params_at(robust, 299), best.x, rtol=2e-3)
