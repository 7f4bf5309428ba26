import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import postacc_jax as pa
from postacc_jax.curves.ragged import Ragged

NAN = np.nan


def test_one_grid_serves_a_batch():
    curves = pa.Curves([1, 2, 4], [[50, 60, 70], [55, 65, 75]])
    assert_array_equal(curves.sizes, [[1, 2, 4], [1, 2, 4]])
    assert list(curves.keys) == [0, 1]


def test_ragged_curves_are_padded_on_access():
    curves = pa.Curves([[1, 2, 4], [], [3]], [[50, 60, 70], [], [55]], keys=["a", "b", "c"])
    assert_array_equal(curves.scores, [[50, 60, 70], [NAN] * 3, [55, NAN, NAN]])
    assert_array_equal(curves["c"].sizes, [[3]])
    assert_array_equal(curves[[2, 0]].scores, [[55, NAN, NAN], [50, 60, 70]])


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, lambda v: np.ma.masked_invalid(np.array(v))])
def test_missing_scores_are_dropped(wrap):
    curves = pa.Curves(wrap([1, 2, 3, 4]), wrap([50, NAN, np.inf, 70]))
    assert_array_equal(curves.sizes, [[1, 4]])


def test_curves_own_their_values():
    scores = np.array([[50.0, 60.0]])
    curves = pa.Curves([1, 2], scores)
    scores[:] = curves.scores[:] = 0
    assert_array_equal(curves.scores, [[50, 60]])


@given(st.lists(st.tuples(st.integers(1, 6), st.floats(0, 100)), min_size=1), st.randoms())
def test_any_order_gives_the_mean_at_each_size(rows, random):
    expected = pd.DataFrame(rows).groupby(0)[1].mean()
    curves = pa.Curves(*zip(*rows, strict=True), "percent")
    assert_array_equal(curves.size, expected.index)
    assert_allclose(curves.score, expected, atol=1e-12)
    random.shuffle(rows)
    assert_array_equal(pa.Curves(*zip(*rows, strict=True), "percent").score, curves.score)


def test_repeats_are_averaged_by_their_weights():
    curves = pa.Curves([1, 1, 2, 3], [10, 20, 30, 40], weights=[1, 3, 5, 0])
    assert_allclose([curves.score, curves.weight], [[17.5, 30], [2, 5]])


@given(st.sets(st.integers(1, 200), min_size=1), st.integers(1, 60), st.integers(1, 40))
def test_a_scheme_picks_the_first_size_at_or_beyond_each_mark(sizes, kernel, step):
    sizes = sorted(sizes)
    expected = sorted({min(s for s in sizes if s >= mark) for mark in range(kernel, sizes[-1] + 1, step)})
    picked = pa.Curves(sizes, np.ones((2, len(sizes)))).scheme(kernel, step)
    assert picked.size.tolist() == expected * 2


@given(st.lists(st.lists(st.integers(-9, 9), max_size=9), min_size=1))
def test_running_sums_stay_within_each_series(series):
    flat = np.array([v for values in series for v in values], int)
    expected = [v for values in series for v in np.cumsum(values)]
    assert Ragged([len(values) for values in series]).accumulate(np.add, flat).tolist() == expected


def test_each_curve_may_be_cut_at_its_own_size():
    curves = pa.Curves([1, 2, 3], np.ones((2, 3)))
    assert curves.up_to([1, 2]).layout.count.tolist() == [1, 2]
    with pytest.raises(pa.InputError, match="one for each of the 2 curves"):
        curves.up_to([1, 2, 3])


def test_thinning_spreads_evenly():
    assert Ragged([2, 0, 9]).thin(3)[1].tolist() == [0, 1, 2, 5, 8]


@pytest.mark.parametrize(
    ("sizes", "scores", "options", "message"),
    [
        ([1, 0], [1, 2], {}, "curve 0, observation 2: the size is 0"),
        ([1, NAN], [1, 2], {}, "the size is missing"),
        ([1, 2], [[1, 2], [NAN, 101]], {}, "curve 1, observation 2: the score 101 is beyond 100"),
        ([1, 2], [0.1, -0.1], {"kind": "error"}, "beyond 0"),
        ([1, 2], [1, 2, 3], {}, "2 sizes and 3 scores"),
        ([1, 2], ["a", "b"], {}, "scores must be numbers"),
        ([1, 2], {1: 50, 2: 60}, {}, "scores must be numbers.*not a dict"),
        ("12", [50, 60], {}, "sizes must be numbers.*not a str"),
        ([1, 2], [1j, 2], {}, "not complex"),
        ([1, 10**400], [1, 2], {}, "sizes must be numbers"),
        ([1, 2], 5, {}, "scores must be numbers"),
        ([1, 2], [1, 2], {"kind": "accuracy"}, "unknown kind"),
        ([1, 2], [1, 2], {"kind": ["loss"]}, "unknown kind"),
        ([1, 2], [1, 2], {"axis": "time"}, "the axis is"),
        ([1, 2], [1, 2], {"keys": "a"}, "keys must be a list"),
        ([1, 2], [1, 2], {"weights": [1, -1]}, "the weight is -1"),
    ],
)
def test_refusals(sizes, scores, options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.Curves(sizes, scores, **options)


@pytest.mark.parametrize(
    ("scores", "kind"),
    [([0.5, 1, np.inf], "fraction"), ([0.5, np.nan, 1.1], "percent"), ([0.5] * 99 + [2], "percent")],
)
def test_an_accuracy_without_a_kind_has_the_unit_of_its_range(scores, kind):
    assert pa.Curves(np.arange(len(scores)) + 1, scores).kind == kind


@pytest.mark.parametrize("kind", ["loss", "fraction"])
@pytest.mark.parametrize("failure", [NAN, np.inf])
def test_a_run_diverges_where_its_finite_scores_end(kind, failure):
    curves = pa.Curves([5, 4, 3, 2, 1], [failure, failure, 0.3, failure, 0.5], kind)
    assert (curves.diverged_at.tolist(), curves.size.tolist()) == ([4], [1, 3])
    assert not pa.Curves([1, 2, 3], [0.5, failure, 0.3], kind).diverged.any()


def test_padding_is_not_divergence():
    padded = np.array([[0.5, 0.6, 0.7], [0.5, 0.6, NAN]])
    assert not pa.Curves([1, 2, 3], padded).diverged.any()
    assert not pa.Curves([1, 2, 3], np.ma.masked_invalid(padded), "loss").diverged.any()
    assert not pa.Curves([1, 2, 3], list(np.ma.masked_invalid(padded)), "loss").diverged.any()
    assert pa.Curves([1, 2, 3], padded, "loss").diverged.tolist() == [False, True]
    ragged = pa.Curves([[1, 2, 3], [], [1]], [[3, 2, 1], [], [3]], "loss")
    again = pa.Curves(ragged.sizes, ragged.scores, "loss")
    assert (again.diverged.any(), again.layout.count.tolist()) == (False, [3, 0, 1])


def test_divergence_and_the_axis_travel_with_the_curve():
    curves = pa.Curves([1, 2, 3], [[3, 2, 1], [3, 2, NAN]], "loss", keys=["a", "b"], axis="steps")
    assert (curves["b"].diverged_at.tolist(), curves["b"].axis) == ([3], "steps")
    assert curves[::-1].scheme(step=2).diverged.tolist() == [True, False]
    assert [curves.up_to(size).diverged[1] for size in (2, 3, [3, 2])] == [False, True, False]


def test_cuts_and_schemes_refuse_what_is_no_size():
    curves = pa.Curves([1, 2], [50, 60])
    for call in (lambda: curves.up_to("far"), lambda: curves.up_to(None), lambda: curves.scheme("5k")):
        with pytest.raises(pa.InputError, match="number"):
            call()
