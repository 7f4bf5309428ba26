"""`from_sklearn` on what scikit-learn really returns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_iris
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import learning_curve
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import postacc_jax as pa


def run(model, data, **options):
    return learning_curve(model, *data(return_X_y=True), cv=3, shuffle=True, random_state=0, **options)


def test_estimators_are_compared_on_their_mean_test_scores():
    results = {
        "nb": run(GaussianNB(), load_iris, return_times=True),
        "knn": run(KNeighborsClassifier(), load_iris),
    }
    curves = pa.from_sklearn(results)
    assert (curves.kind, list(curves.keys)) == ("fraction", ["nb", "knn"])
    assert_array_equal(curves.sizes, [result[0] for result in results.values()])
    assert_allclose(curves.scores, [result[2].mean(axis=1) for result in results.values()])


@pytest.mark.parametrize(("kind", "expected", "sign"), [(None, "loss", -1), ("reward", "reward", 1)])
def test_a_negated_scorer(kind, expected, sign):
    result = run(Ridge(), load_diabetes, scoring="neg_mean_squared_error")
    curves = pa.from_sklearn(result, kind)
    assert curves.kind == expected
    assert_allclose(curves.score, sign * result[2].mean(axis=1))


@pytest.mark.parametrize("model", [Ridge(alpha=30), DummyRegressor()])
def test_r2_rises_towards_one_even_where_it_is_negative(model):
    result = run(model, load_diabetes)
    assert result[2].min() < 0
    curves = pa.from_sklearn(result)
    assert curves.kind == "fraction"
    assert_allclose(curves.score, result[2].mean(axis=1))


def test_a_perfect_fit_of_the_training_set_is_still_a_loss():
    result = run(KNeighborsRegressor(1), load_diabetes, scoring="neg_mean_absolute_error")
    assert not result[1].any()
    assert pa.from_sklearn(result).kind == "loss"


@pytest.mark.filterwarnings("ignore:Scoring failed")
def test_sizes_at_which_every_fold_failed_are_left_out():
    result = run(KNeighborsClassifier(20), load_iris)
    assert np.isnan(result[2][0]).all()
    assert_array_equal(pa.from_sklearn(result).size, result[0][1:])


def test_incremental_learning():
    result = run(GaussianNB(), load_iris, exploit_incremental_learning=True, train_sizes=[30, 60, 90])
    assert_allclose(pa.from_sklearn(result).score, result[2].mean(axis=1))
