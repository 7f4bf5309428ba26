import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import postacc_jax as pa
from postacc_jax.decisions.chances import ODDS, lead_probabilities

SIZES = np.geomspace(1000, 16000, 17)
# Errors of 12 and 24 points that are equal at 32 times the first size.
SIMPLE, HUNGRY = 100 - 12 * (SIZES / 1000) ** -0.1, 100 - 24 * (SIZES / 1000) ** -0.3


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(0.02, 3), st.floats(0, 0.9)), min_size=1, max_size=8))
def test_lead_probabilities_match_simulation(scores):
    mean, spread, shared = np.array(scores).T
    quantiles = stats.norm.ppf(stats.logistic.cdf(ODDS), mean[:, None], spread[:, None])
    correlation = np.where(np.eye(len(mean)), 1, np.outer(shared, shared))
    draws = mean + spread * np.random.default_rng(0).multivariate_normal(0 * mean, correlation, 40_000)
    expected = np.bincount(draws.argmax(axis=1), minlength=len(mean)) / len(draws)
    assert lead_probabilities(quantiles, shared, np.zeros(len(mean), int)) == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize("kind", ["percent", "percent_error"])
def test_the_lead_changes_where_the_laws_cross(kind):
    scores = np.array([SIMPLE, HUNGRY])
    curves = pa.Curves(SIZES, scores if kind == "percent" else 100 - scores, kind)
    early, late = pa.compare(curves, 17_000), pa.compare(curves, 200_000)
    assert (early.leader.tolist(), late.leader.tolist()) == ([0, 0], [1, 1])
    assert early.probability[0] > 0.9
    assert late.probability[1] > 0.8
    assert [early.overtakes_at[1], late.overtaken_at[0]] == pytest.approx([32_000] * 2, rel=0.15)
    assert np.isnan([*early.overtaken_at, late.overtaken_at[1]]).all()


def test_an_observed_crossing_is_found():
    result = pa.compare(pa.Curves([100, 400, 1600], [[70, 72, 73], [60, 70, 75]]), 2000)
    assert result.overtaken_at[0] == pytest.approx(800, rel=0.01)


@pytest.mark.parametrize("scores", [HUNGRY, np.full(len(SIZES), 100.0)])
def test_equal_curves_share_the_chance(scores):
    result = pa.compare(pa.Curves(SIZES, [scores, scores, scores - 40]), 32_000)
    assert result.probability[0] == pytest.approx(result.probability[1], abs=0.005)
    assert result.probability[2] < 0.03


def test_groups_are_separate_and_short_curves_stand_aside():
    keys = pd.MultiIndex.from_tuples(
        [("a", 1), ("b", 1), ("a", 2), ("a", 3), ("c", 1)], names=["corpus", "n"]
    )
    short = np.ma.masked_where(SIZES > 1300, np.full(len(SIZES), 99))
    result = pa.compare(
        pa.Curves(SIZES, [SIMPLE, SIMPLE - 9, HUNGRY, short, short], keys=keys),
        2e5,
        within="corpus",
        context=False,
    )
    assert result.leader.tolist() == [2, 1, 2, 2, -1]
    assert [result.probability[1], result.probability[[0, 2]].sum()] == pytest.approx([1, 1])
    assert result.to_frame()["status"].tolist() == ["ok"] * 3 + ["too_few"] * 2
    assert np.isnan(pa.compare(pa.Curves(SIZES, short), 2e5).probability).all()


def test_crossings_can_be_left_out():
    pair = pa.Curves([1000, 2000, 4000, 8000], [[85, 86, 86.5, 86.7], [70, 77, 82, 86]])
    full, quick = (pa.compare(pair, at=64000, crossings=wanted) for wanted in (True, False))
    assert full.overtaken_at[0] > 8000 and np.isnan(quick.overtaken_at).all()
    np.testing.assert_array_equal(quick.probability, full.probability)
