import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from postacc_jax import metrics


def printed(table_1):
    rows = table_1.dropna(subset="ac_800000")
    return rows, rows.filter(regex="^eac_").to_numpy(), rows.filter(regex="^ac_").to_numpy()


def test_percentage_errors():
    assert_allclose(metrics.pe([99, 51, 1], [100, 50, 0]), [-1, 2, np.nan])
    assert_allclose(metrics.mape([[99, 51, 7]], [[100, 50, np.nan]]), [1.5])


def test_pandas_series_go_by_position():
    estimate, observed = pd.Series([99, 51]), pd.Series([100, 50], index=[7, 8])
    assert metrics.mape(estimate, observed) == 1.5
    assert metrics.rer(estimate, observed, pd.Series([99.5, 40], index=[1, 0])) == 50
    assert metrics.crosses(observed, estimate)


def test_mape_is_table_1s(table_1):
    rows, estimate, observed = printed(table_1)
    assert_allclose(metrics.mape(estimate, observed), rows["mape_to_800000"], atol=0.03)


def test_the_two_forms_of_re():
    observed, other = [90, 90, 90, 90], [91, 91, 89, np.nan]
    estimate, other_estimate = [90.5, 91.5, 88, 90], [90, 92, 87, 90]
    assert_array_equal(metrics.re(estimate, observed, other), [1, 0, 0, np.nan])
    assert_array_equal(metrics.re(estimate, observed, other, other_estimate), [0, 1, 1, np.nan])
    assert_allclose(metrics.rer(estimate, observed, other, other_estimate), 200 / 3)


def test_dmr_is_table_1s_but_where_curves_cross_between_printed_levels(table_1):
    rows, estimate, observed = printed(table_1)
    found = [
        metrics.dmr(estimate[i], observed[i], observed[rows["corpus"] == corpus])
        for i, corpus in enumerate(rows["corpus"])
    ]
    assert rows["dmr_to_800000"].count() == 18
    wrong = rows[np.abs(found - rows["dmr_to_800000"]) > 0.01]
    assert wrong[["tagger", "corpus"]].to_numpy().tolist() == [["fnTBL", "Penn"]]
