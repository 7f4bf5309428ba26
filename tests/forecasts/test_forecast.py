import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import postacc_jax as pa
from postacc_jax.curves import KINDS
from postacc_jax.forecasts.forecaster import WEIGHTS

SIZES = 1000 * 2 ** np.arange(0, 6.1, 0.5)


def law(size):
    return 95 - 20 * (size / 1000) ** -0.45


def noisy(count, noise, seed=0, sizes=SIZES):
    return law(sizes) + np.random.default_rng(seed).normal(0, noise, (count, len(sizes)))


@st.composite
def any_curve(draw):
    """Sizes, and scores from 0 to 1 of any shape."""
    count = draw(st.integers(3, 40))
    steps = draw(st.lists(st.floats(1e-3, 3), min_size=count, max_size=count))
    scores = draw(st.lists(st.floats(0, 1), min_size=count, max_size=count))
    return np.exp2(np.cumsum(steps)), np.array(scores)


@pytest.mark.parametrize("sizes", [SIZES, SIZES[::4], np.linspace(1000, 64000, 5000)], ids=len)
def test_follows_a_power_law_on_any_grid(sizes):
    at = np.array([128e3, 512e3])
    f = pa.forecast(pa.Curves(sizes, law(sizes)), at)
    assert (abs(f.value - law(at)) < 0.25 * (law(at) - law(64e3))).all()
    assert ((f.low < law(at)) & (law(at) < f.high)).all()


@given(any_curve(), st.sampled_from(list(KINDS)))
def test_any_curve_gets_ordered_widening_intervals_within_the_bound(curve, kind):
    sizes, scores = curve
    curves = pa.Curves(sizes, scores * (KINDS[kind].top or 1), kind)
    f = pa.forecast(curves, sizes[-1] * np.exp2(np.linspace(0, 20, 50)))
    assert np.isfinite([f.low, f.high]).all()
    assert ((f.low <= f.value) & (f.value <= f.high)).all()
    assert (np.diff(f.high - f.low) >= -1e-9 * np.abs([f.low, f.high]).max()).all()
    assert kind == "reward" or f.low.min() >= 0
    assert f.high.max() <= (KINDS[kind].top or np.inf)


@given(st.integers(0, 1000), st.floats(-9, 9), st.floats(-9, 9))
def test_units_do_not_matter(seed, size_unit, score_unit):
    scores, x, y = noisy(1, 0.3, seed), 10**size_unit, 10**score_unit

    def bands(kind, values, unit=1.0):
        f = pa.forecast(pa.Curves(SIZES * unit, values, kind), 3e5 * unit)
        return np.ravel([f.low, f.value, f.high])

    percent = pytest.approx(bands("percent", scores), abs=1e-4)
    assert 100 * bands("fraction", scores / 100, x) == percent
    assert 100 - 100 * bands("error", 1 - scores / 100, x)[::-1] == percent
    assert bands("loss", (100 - scores) * y, x) / y == pytest.approx(bands("loss", 100 - scores), abs=1e-4)
    assert bands("reward", (scores - 90) * y, x) / y + 90 == pytest.approx(bands("reward", scores), abs=1e-4)


def test_intervals_widen_with_noise_and_with_coverage():
    def width(noise, coverage=0.9):
        f = pa.forecast(pa.Curves(SIZES, noisy(40, noise)), 128e3, coverage)
        return (f.high - f.low).mean()

    assert (np.diff([width(noise) for noise in (0.01, 0.1, 0.3, 0.7)]) > 0).all()
    assert (np.diff([width(0.1, coverage) for coverage in (0.01, 0.5, 0.85, 0.99, 0.9999)]) > 0).all()


def test_intervals_cover_noisy_power_laws():
    sizes = np.append(SIZES, 128e3)
    scores = noisy(400, 0.2, sizes=sizes)
    f = pa.forecast(pa.Curves(SIZES, scores[:, :-1]), 128e3, context=False)
    assert 0.85 < ((f.low <= scores[:, -1:]) & (scores[:, -1:] <= f.high)).mean() < 0.995


@pytest.mark.parametrize(
    ("kind", "score"), [("percent", 100), ("percent", 70), ("loss", 0), ("loss", -2), ("reward", 5)]
)
def test_a_constant_curve_stays_put(kind, score):
    f = pa.forecast(pa.Curves(SIZES, np.full(len(SIZES), score), kind), 256e3)
    assert f.value == pytest.approx(score, abs=0.01)


def test_a_bad_curve_does_not_spoil_its_batch():
    batch = pa.Curves([[1, 2], SIZES, [], [1e-3, 2e-3, 3e-3]], [[5, 6], law(SIZES), [], [5, 6, 7]])
    f = pa.forecast(batch, [500, 1e5], context=False)
    assert f.status.tolist() == [
        ["too_few"] * 2,
        ["out_of_range", "ok"],
        ["too_few"] * 2,
        ["ok", "out_of_range"],
    ]
    assert f.value[1, 1] == pytest.approx(pa.forecast(batch[1], 1e5).value.item())
    assert len(f.to_frame()) == 8
    assert pa.forecast(batch[:0], [1, 2]).value.shape == (0, 2)


def test_a_large_batch_matches_its_curves_one_by_one():
    curves, at = pa.Curves(SIZES, noisy(2100, 0.3)), np.linspace(1e5, 1e6, 2100)[:, None]
    batch = pa.forecast(curves, at, context=False)
    for i in (0, 1050, 2099):
        assert batch.high[i] == pytest.approx(pa.forecast(curves[i], at[i]).high[0])


def test_seen_sizes_give_the_line_between_observations():
    scores, at = noisy(1, 1.0)[0], [1000, 1500, 4000, 63000]
    expected = np.interp(np.log(at), np.log(SIZES), scores)
    assert pa.forecast(pa.Curves(SIZES, scores), at).value[0] == pytest.approx(expected)


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_intervals_cover_sizes_between_observations(noise):
    scores = noisy(300, noise)
    f = pa.forecast(pa.Curves(SIZES[::2], scores[:, ::2]), SIZES[1::2])
    assert ((f.low <= scores[:, 1::2]) & (scores[:, 1::2] <= f.high)).mean() > 0.85
    assert np.median(f.high - f.low) < np.median(np.diff(law(SIZES[::2])))


def test_a_light_observation_counts_less():
    scores, weights = law(SIZES), np.ones(len(SIZES))
    scores[-1], weights[-1] = scores[-1] - 5, 1e-6
    plain, light = (
        pa.forecast(pa.Curves(SIZES, scores, weights=w), 128e3).value.item() for w in (None, weights)
    )
    assert abs(light - law(128e3)) < 0.3 * abs(plain - law(128e3))


def test_gain_is_positive_for_a_falling_error():
    g = pa.gain(pa.Curves(SIZES, 100 - law(SIZES), "percent_error"), to=256e3)
    assert g.value.item() == pytest.approx(law(256e3) - law(64e3), rel=0.2)
    assert 0 < g.low < g.value < g.high


def test_a_dip_of_noise_does_not_reach_a_target():
    x = np.arange(1, 20_001) * 10.0
    curves = pa.Curves(x, 2 + 30 * x**-0.37 + np.random.default_rng(0).normal(0, 0.08, len(x)), "loss")
    for target, status, error in ((2.5, "reached", 0.05), (2.25, "expected", 0.4)):
        need = pa.size_for(curves, target)
        assert need.status[0] == status
        assert abs(np.log(need.value[0] / ((target - 2) / 30) ** (-1 / 0.37))) < error


def test_size_for_inverts_the_law_and_the_forecast():
    curves = pa.Curves(SIZES, np.tile(law(SIZES), (3, 1)))
    need = pa.size_for(curves, [law(2e5), 80, 99.9])
    assert need.status.tolist() == ["expected", "reached", "probably_never"]
    assert need.low[0] < 2e5 < need.high[0]
    assert need.value[1:].tolist() == [2000, np.inf]
    f = pa.forecast(need.distribution[0], [need.low[0], need.value[0], need.high[0]])
    assert [f.high[0, 0], f.value[0, 1], f.low[0, 2]] == pytest.approx([law(2e5)] * 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: pa.forecast(c, 0), "above 0"),
        (lambda c: pa.forecast(c, np.inf), "finite"),
        (lambda c: pa.forecast(c, "soon"), "numbers"),
        (lambda c: pa.forecast(c, np.ones((3, 2))), "shape"),
        (lambda c: pa.gain(c, 1e5, coverage=90), "between 0 and 1"),
        (lambda c: pa.compare(c, 1e5, "curve"), "between 0 and 1"),
        (lambda c: pa.size_for(c, 101), "beyond 100"),
        (lambda c: pa.compare(c, 1e5, within="corpus"), "named by curve"),
        (lambda c: pa.forecast(c.scores, 1e5), "expected Curves"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pa.InputError, match=message):
        call(pa.Curves(SIZES, law(SIZES)))


def test_strict_jax_settings_are_met_and_kept():
    jax.clear_caches()
    with jax.numpy_rank_promotion("raise"):
        assert pa.forecast(pa.Curves(SIZES, law(SIZES)), 1e5).value.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_weights_are_small_plain_arrays():
    assert WEIGHTS.stat().st_size < 5e6
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        assert all(np.isfinite(values).all() for values in arrays.values())


def test_scikit_learn_results():
    sizes, folds = np.array([10, 20, 40]), np.array([[0.5, 0.7], [0.7, np.nan], [0.8, 0.9]])
    curves = pa.from_sklearn({"svm": (sizes, folds, folds, folds, folds), "knn": (sizes, folds, folds / 2)})
    assert (curves.kind, list(curves.keys)) == ("fraction", ["svm", "knn"])
    assert curves.scores[0] == pytest.approx([0.6, 0.7, 0.85])
    negated = pa.from_sklearn((sizes, -folds, -10 * folds))
    assert negated.kind == "loss"
    assert negated.scores[0] == pytest.approx([6, 7, 8.5])
    with pytest.raises(pa.InputError, match="learning_curve"):
        pa.from_sklearn((sizes, folds))
