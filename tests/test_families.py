"""One table of families through the same tests."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from numpy import exp, inf, log
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit, least_squares

import postacc_jax as pa
from bench.data import PAPER, PLAIN, RECENT
from bench.oracle import compare, random_trends
from postacc_jax.curves import KINDS

FAMILIES = {
    "pow3": (lambda x, a, b, c: c - a * x**-b, (300, 0.5, 97)),
    "pow2": (lambda x, a, b: 100 - a * x**-b, (120, 0.3)),
    "exp3": (lambda x, a, c, d: c - a * exp(-x / d), (30, 95, 900)),
    "ilog2": (lambda x, a, c: c - a / log(x), (150, 105)),
    "ilog3": (lambda x, a, b, c: c - a / log(x) ** b, (600, 2, 99)),
    "log2": (lambda x, a, c: c + a * log(x), (3, 60)),
    "pow4": (lambda x, a, b, c, d: c - a * (x + d) ** -b, (500, 0.5, 97, 150)),
    "mmf4": (lambda x, a, b, c, d: c - a / (1 + (x / d) ** b), (40, 0.9, 96, 300)),
    "wbl4": (lambda x, a, b, c, d: c - a * exp(-((x / d) ** b)), (45, 0.6, 95, 400)),
    "logpower3": (lambda x, b, c, d: c / (1 + (x / d) ** -b), (0.7, 97, 30)),
    "vap3": (lambda x, p, q, r: exp(p + q / x + r * log(x)), (4.3, -20, 0.02)),
    "bnsl": (
        lambda x, a, b, c, d, e, s: c - a * x**-b * (1 + (x / d) ** (1 / s)) ** (-e * s),
        (90, 0.2, 96, 700, 0.5, 0.4),
    ),
}
every_family = pytest.mark.parametrize("name", FAMILIES)
both_settings = pytest.mark.parametrize("settings", [PAPER, RECENT], ids=["paper", "recent"])
X = np.geomspace(100, 10_000, 16)
NOISE = np.random.default_rng(0).normal(0, 0.1, 16)


def exact(name, x=X):
    return FAMILIES[name][0](x, *FAMILIES[name][1])


def last(values):
    return [v[0, -1] for v in values.values()]


def test_the_table_is_complete():
    assert list(FAMILIES) == list(pa.PATTERNS)


@every_family
def test_known_parameters_are_recovered(name):
    traces = pa.fit_traces(pa.Curves(X, exact(name)), name, **PLAIN)
    assert_allclose(last(traces.params), FAMILIES[name][1], rtol=1e-4)
    count = len(traces.params)
    assert (traces.status[0, : count - 1] == pa.Status.TOO_FEW).all()
    assert np.isnan(traces.predict(1e4)[0, : count - 1]).all()
    assert traces.status[0, -1] == pa.Status.OK


@every_family
def test_slopes_match_finite_differences(name):
    traces = pa.fit_traces(pa.Curves(X, exact(name) + NOISE), name)
    low, high = (np.diag(traces.predict(X * factor)[0]) for factor in (1 - 1e-5, 1 + 1e-5))
    assert_allclose(traces.slope[0], (high - low) / (2e-5 * X), rtol=1e-5, atol=1e-9)


@every_family
def test_a_trend_ignores_later_observations_and_its_batch(name):
    y = exact(name) + NOISE
    batch = pa.fit_traces(pa.Curves([X, X, X[:3]], [y[::-1], y, y[:3]]), name)
    alone = pa.fit_traces(pa.Curves(X[:11], y[:11]), name)
    assert_allclose(batch.predict(2e4)[1, :11], alone.predict(2e4)[0], rtol=1e-10)


@every_family
@both_settings
def test_tagger_trends_are_as_good_as_scipys(taggers, name, settings):
    traces = pa.fit_traces(taggers[::8].up_to(4e4), name, **settings)
    assert (
        max(c.excess(1e-3) for trace, levels in random_trends(traces, 2) for c in compare(trace, levels, 3))
        <= 1
    )


@pytest.mark.parametrize("params", [(40, 0.9, 96, 300), (40, 4.5, 96, 2000)], ids=["smooth", "sharp knee"])
def test_long_traces_equal_fits_to_all_their_observations(params):
    rng, fn = np.random.default_rng(0), FAMILIES["mmf4"][0]
    x, weights = np.arange(100, 7000, 10.0), rng.uniform(0.5, 2, 690)
    y = fn(x, *params) + rng.normal(0, 0.01, len(x))
    traces = pa.fit_traces(pa.Curves(x, y, weights=weights), "mmf4", anchor=0, recency=1)
    for n in (200, 333, 690):
        root = np.sqrt(weights[:n] * x[:n] / x[n - 1])
        best = least_squares(lambda p, n=n, root=root: root * (fn(x[:n], *p) - y[:n]), params, x_scale="jac")
        ours = np.square(root * (traces.predict(x[:n])[0, n - 1] - y[:n])).sum()
        assert ours <= 2 * best.cost * (1 + 1e-5)
        assert_allclose(traces.sse[0, n - 1], ours, rtol=1e-3)
    assert_array_equal(
        pa.fit_traces(pa.Curves(x, y, weights=weights).up_to(3000), "mmf4", 0, 1).sse[0], traces.sse[0, :291]
    )


@pytest.mark.parametrize(
    ("name", "kind", "first"),
    [
        ("ilog2", "percent", 1),
        ("ilog3", "percent", 0.5),
        ("pow2", "reward", 9),
        ("vap3", "loss", 9),
        ("logpower3", "reward", 9),
    ],
)
def test_a_pattern_that_does_not_apply_says_so(name, kind, first):
    traces = pa.fit_traces(pa.Curves(X / X[0] * first, exact("pow3"), kind), name)
    assert (traces.status == pa.Status.NOT_APPLICABLE).all()
    assert traces.stop().status[0] == "not_applicable"


def test_a_falling_kind_reports_its_own_units():
    traces = pa.fit_traces(pa.Curves(X, 100 - exact("mmf4"), "percent_error"), "mmf4", **PLAIN)
    assert_allclose(last(traces.params), [40, 0.9, 4, 300], rtol=1e-6)
    assert_allclose(traces.predict([5e4, inf])[0, -1], [100 - exact("mmf4", 5e4), 4], rtol=1e-6)


@pytest.mark.parametrize("name", ["pow3", "mmf4"])
def test_weights_and_standard_errors_match_curve_fit(name):
    y, weights = exact(name) + NOISE, np.linspace(0.2, 3, 16)
    params, covariance = curve_fit(FAMILIES[name][0], X, y, FAMILIES[name][1], weights**-0.5, ftol=1e-14)
    traces = pa.fit_traces(pa.Curves(X, y, weights=weights), name, **PLAIN)
    assert_allclose(last(traces.params), params, rtol=1e-4)
    assert_allclose(last(traces.stderr), np.sqrt(np.diag(covariance)), rtol=1e-3)


def test_huber_matches_scipy_and_resists_an_outlier():
    fn, truth = FAMILIES["pow3"]
    curves = pa.Curves(X, exact("pow3") + NOISE - 15 * (np.arange(16) == 12))
    tight = {"ftol": 1e-14, "xtol": 1e-14, "x_scale": "jac"}
    best = least_squares(lambda p: fn(X, *p) - curves.score, truth, loss="huber", f_scale=0.3, **tight)
    assert_allclose(last(pa.fit_traces(curves, **PLAIN, loss="huber", delta=0.3).params), best.x, rtol=1e-4)
    robust, plain = (
        pa.fit_traces(curves, **PLAIN, loss=loss).predict(2e4)[0, -1] for loss in ("huber", "squared")
    )
    assert abs(robust - exact("pow3", 2e4)) < 0.2 < 2 < abs(plain - exact("pow3", 2e4))


def test_a_users_copy_of_a_family_gives_the_same_trends():
    ranges = {"top": (-inf, inf), "power": (0.01, 5), "drop": (0, inf)}
    mine = pa.Pattern("mine", lambda x, top, power, drop: top - drop / x**power, ranges, asymptote="top")
    curves = pa.Curves(X, exact("pow3") + NOISE)
    assert_allclose(pa.fit_traces(curves, mine).predict(1e5), pa.fit_traces(curves).predict(1e5), rtol=1e-9)


def test_bounded_linear_parameters_stop_at_their_limits():
    fn, low, high = FAMILIES["pow3"][0], [0, 0.01, 0], [250, 5, 96]
    mine = pa.Pattern("boxed", fn, dict(zip("abc", zip(low, high, strict=True), strict=True)), "ac", "c")
    y = exact("pow3") + NOISE
    best = least_squares(lambda p: fn(X, *p) - y, [100, 0.4, 90], bounds=(low, high), ftol=1e-15, xtol=1e-15)
    traces = pa.fit_traces(pa.Curves(X, y), mine, **PLAIN)
    assert_allclose(last(traces.params), best.x, rtol=1e-6)
    assert traces.status[0, -1] == pa.Status.AT_LIMIT


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        (lambda x, a: a * x, {}, "must take a size and a, b"),
        (lambda x, a, b: a * x**b, {"linear": ["a", "b"]}, "not jointly linear"),
        (lambda x, a, b: a * np.exp(-b * x), {}, "with jax.numpy"),
        (lambda x, a, b: a * (x / x[0]) ** b, {}, "on that size alone"),
        (lambda x, a, b: 95 - a / x**b, {"asymptote": 95}, "its asymptote must be"),
        (lambda x, a, b: a * x**b, {"asymptote": "c"}, "'c' is not one of its parameters"),
    ],
)
def test_a_wrong_declaration_is_refused(fn, options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.fit_traces(
            pa.Curves(X, exact("pow3")), pa.Pattern("mine", fn, {"a": (0, 9), "b": (0.1, 2)}, **options)
        )


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"name": None}, "name takes letters"),
        ({"fn": "a * x"}, "its function must take"),
        ({"ranges": [(0, 9), (0, 2)]}, "ranges must be a dict"),
        ({"ranges": {"a": 9, "b": (0, 2)}}, r"must be \(low, high\)"),
        ({"ranges": {"a": (0, 1, 9), "b": (0, 2)}}, r"must be \(low, high\)"),
        ({"ranges": {"a": ("0", "9"), "b": (0, 2)}}, "must be two numbers"),
        ({"ranges": {"a": (np.nan, 9), "b": (0, 2)}}, "is empty"),
        ({"linear": None}, "linear must be a list"),
        ({"linear": "top"}, "'top' is not one of"),
        ({"relative": [1]}, "1 is not one of"),
        ({"start": [1, 2]}, "start must be a dict"),
        ({"start": {"b": np.nan}}, "finite number"),
        ({"starts": 2.5}, "whole number"),
        ({"tolerance": "tight"}, "the tolerance"),
        ({"sizes_above": None}, "sizes_above"),
        ({"kinds": ["accuracy"]}, "unknown kind 'accuracy'"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(wrong, message):
    right = {"name": "mine", "fn": lambda x, a, b: a * x**b, "ranges": {"a": (0, 9), "b": (0.1, 2)}}
    with pytest.raises(pa.InputError, match=message):
        pa.Pattern(**right | wrong)


@pytest.mark.parametrize(
    "wrong", [{"pattern": 3}, {"start": 0.5}, {"start": {"b": "half"}}, {"start": {"a": 1}}]
)
def test_a_wrong_pattern_or_start_is_refused(wrong):
    with pytest.raises(pa.InputError, match="pattern"):
        pa.fit_traces(pa.Curves(X, exact("pow3")), **wrong)


@pytest.mark.parametrize("kind", KINDS)
def test_one_name_needs_no_list(kind):
    ranges = {"top": (0, 9), "p": (0.1, 2)}
    mine = pa.Pattern("mine", lambda x, top, p: top * x**p, ranges, linear="top", kinds=kind)
    assert mine.linear == ("top",)
    assert [other for other in KINDS if mine.applies_to(other)] == [kind]


NIST = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": lambda x, b1, b2: b1 * (1 - jnp.exp(-b2 * x)),
    "Misra1a": lambda x, b1, b2: b1 * (1 - jnp.exp(-b2 * x)),
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1c": lambda x, b1, b2: b1 * (1 - (1 + 2 * b2 * x) ** -0.5),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + jnp.exp(b2 - b3 * x)),
    "Rat43": lambda x, b1, b2, b3, b4: b1 / (1 + jnp.exp(b2 - b3 * x)) ** (1 / b4),
}


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(shared, name):
    text = (shared / "nist" / f"{name}.dat").read_text()
    *starts, certified, deviations = np.loadtxt(re.findall(r"^\s+b\d =(.*)", text, re.MULTILINE)).T
    y, x = np.loadtxt(text.splitlines()[60:]).T
    names = [f"b{i + 1}" for i in range(len(certified))]
    pattern = pa.Pattern(name, NIST[name], dict.fromkeys(names, (-inf, inf)))
    for start in (*(dict(zip(names, values, strict=True)) for values in starts), None):
        traces = pa.fit_traces(pa.Curves(x, y, "reward"), pattern, **PLAIN, start=start)
        assert_allclose(last(traces.params), certified, rtol=1e-6)
    assert_allclose(last(traces.stderr), deviations, rtol=1e-4)
