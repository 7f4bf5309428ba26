import jax
import numpy as np
import pytest
from scipy.optimize import curve_fit

import postacc_jax as pa
from postacc_jax.forecasts.features import summarise
from postacc_jax.parallel import in_blocks
from postacc_kernels.forecast.combiner import surveyed
from postacc_kernels.forecast.extrapolants import KNOTS

X = 2 ** np.arange(-6, 0.1, 0.5)


def trends(scores):
    """(form, recency, knot) of a reward, whose scale is linear."""
    summary = summarise(pa.Curves(X, scores, "reward"))
    paths = in_blocks(surveyed, [summary.series], 1).paths[0, :-1].reshape(4, 4, -1)
    return summary.origin + summary.unit * paths


@pytest.mark.parametrize(
    ("form", "law"), [(0, lambda x: 5 - x**-0.4), (1, lambda x: 5 - np.exp(-2 * x)), (3, np.log)]
)
def test_each_form_continues_its_own_law(form, law):
    expected = law(2 ** KNOTS[:6])
    assert np.abs(trends(law(X))[form, :, :6] - expected).max() < 0.05 * (expected[-1] - expected[0])


def test_a_weighted_power_law_matches_scipy():
    def law(x, a, b, c):
        return c - a * x**-b

    scores = law(X, 1, 0.4, 5) + np.random.default_rng(0).normal(0, 0.03, len(X))
    best = curve_fit(law, X, scores, (1, 0.4, 5), sigma=1 / X)[0]
    assert trends(scores)[0, 1, :6] == pytest.approx(law(2 ** KNOTS[:6], *best), abs=0.02)


def test_training_lowers_the_loss_and_is_seeded(monkeypatch):
    from bench import forecast_examples, forecast_train

    rng = np.random.default_rng(0)
    examples = forecast_examples.as_examples(forecast_examples.synthetic_cases(64, "error", rng), "error")
    monkeypatch.setattr(forecast_train, "STEPS", 60)
    networks = forecast_train.train([examples] * 3, [0, 0], seed=0)
    assert np.array_equal(*networks.last)
    trained = jax.tree.map(lambda v: v[0], networks)
    loss = jax.jit(lambda network: forecast_train.pinball(network, examples, np.ones(examples.z.shape, "f4")))
    assert loss(trained) < 0.7 * loss(trained._replace(last=0 * trained.last))
