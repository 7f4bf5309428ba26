import jax
import numpy as np
import pytest
from scipy.optimize import curve_fit

import postacc_jax as pa
from postacc_jax.forecasts.features import summarise
from postacc_jax.parallel import in_blocks
from postacc_kernels.forecast.extrapolants import KNOTS, surveyed

X = 2 ** np.arange(-6, 0.1, 0.5)


def trends(scores):
    """(form, recency, knot) of a reward, whose scale is linear."""
    summary = summarise(pa.Curves(X, scores, "reward"))
    paths = in_blocks(jax.jit(surveyed), [summary.series], 1).paths[0, :16].reshape(4, 4, -1)
    return summary.origin + summary.unit * paths


@pytest.mark.parametrize(
    ("form", "law"), [(0, lambda x: 5 - x**-0.4), (1, lambda x: 5 - np.exp(-2 * x)), (3, np.log)]
)
def test_each_form_continues_its_own_law(form, law):
    expected = law(2 ** KNOTS[:7])
    assert np.abs(trends(law(X))[form, :, :7] - expected).max() < 0.05 * (expected[-1] - expected[0])


def test_a_weighted_power_law_matches_scipy():
    def law(x, a, b, c):
        return c - a * x**-b

    scores = law(X, 1, 0.4, 5) + np.random.default_rng(0).normal(0, 0.03, len(X))
    best = curve_fit(law, X, scores, (1, 0.4, 5), sigma=1 / X)[0]
    assert trends(scores)[0, 1, :7] == pytest.approx(law(2 ** KNOTS[:7], *best), abs=0.02)
