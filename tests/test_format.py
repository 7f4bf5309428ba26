"""A store of each format version opens whole. Each fixture was written once, by `sweep` below: never rewrite one."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import postacc_jax as pa

FIXTURES = {version: Path(__file__).with_name(f"store_v{version}.h5") for version in (1, 2)}
KEYS = [("ñu", 1), ("ñu", 2), ("=b", 1)]
LAWS = [(400, 0.5, 95), (300, 0.5, 90), (90, 0.25, 99)]  # a, b and c of the made-up curves
SIZES = [1000 * 2.0 ** np.arange(count) for count in (9, 9, 4)]
SCORES = [c - a * x**-b for x, (a, b, c) in zip(SIZES, LAWS, strict=True)]
WEIGHTS = [np.arange(1.0, len(x) + 1) for x in SIZES]


def sweep(path):
    """The last curve diverges at 16,000, which version 1 did not keep."""
    keys = pd.MultiIndex.from_tuples(KEYS, names=["corpus", "n"])
    sizes, scores, weights = (
        [*rows[:2], np.append(rows[2], last)]
        for rows, last in ((SIZES, 16_000), (SCORES, np.nan), (WEIGHTS, 1))
    )
    curves = pa.Curves(sizes, scores, "percent", weights, keys, axis="data")
    return pa.run_sweep(curves, path, patterns=["pow3", "log2"], kernels=[None, 2000], anchors=0, at=1e6)


@pytest.fixture(params=[*FIXTURES, "new"], scope="module")
def store(request, tmp_path_factory):
    new = request.param == "new"
    with sweep(tmp_path_factory.mktemp("new") / "a.h5") if new else pa.load(FIXTURES[request.param]) as store:
        yield store


def test_divergence_and_the_axis(store):
    for curves in (store.curves, store.traces("pow3", kernel=2000)[:].curves):
        assert curves.axis == {1: None, 2: "data"}[store.version]
        assert_allclose(curves.diverged_at, [np.nan, np.nan, {1: np.nan, 2: 16_000}[store.version]])


def test_the_ranking(store):
    expected = {1: ["last value"] * 2, 2: ["forecast", "last value"]}[store.version]
    assert sorted(store.ranking["pattern"]) == [*expected, "log2", "log2", "pow3", "pow3"]
    assert store.ranking["pattern"][0] == "pow3" and store.ranking["mean_error"][0] < 1e-3


def test_no_impossible_estimate_is_shown(store):
    assert store.version > 1 or store.runs["at_1000000"].max() > 100
    assert store.plausible_runs()["at_1000000"].max() <= 100
    assert store[:].to_frame()["at_1000000"].max() <= 100


def test_observations(store):
    assert (store.kind, store.curves.keys.tolist(), store.curves.keys.names) == (
        "percent",
        KEYS,
        ["corpus", "n"],
    )
    expected = [np.concatenate(values) for values in (SIZES, SCORES, WEIGHTS)]
    assert_allclose([store.curves.size, store.curves.score, store.curves.weight], expected, rtol=1e-14)
    assert (store.settings["patterns"], store.settings["at"]) == (["pow3", "log2"], [1e6])


@pytest.mark.parametrize(("kernel", "skipped"), [(None, 0), (2000, 1)])
@pytest.mark.parametrize("curve", range(3))
def test_traces(store, kernel, skipped, curve):
    x, y, weight = (values[curve][skipped:] for values in (SIZES, SCORES, WEIGHTS))
    power, line = (store.traces(name, kernel=kernel)[curve] for name in ("pow3", "log2"))
    a, b, c = LAWS[curve]
    assert power.status[0].tolist() == [pa.Status.TOO_FEW] * 2 + [pa.Status.OK] * (len(x) - 2)
    assert_allclose(power.curves.sizes[0], x)
    for found, expected in (
        (power.params["b"], b),
        (power.asymptote, c),
        (power.slope, a * b * x[2:] ** (-b - 1)),
    ):
        assert_allclose(found[0, 2:], expected, rtol=1e-3)
    assert_allclose(power.predict(1e6)[0, 2:], c - a * 1e6**-b, rtol=1e-4)
    for level in range(3, len(x) + 1):
        fit, sse, *_ = np.polyfit(np.log(x[:level]), y[:level], 1, w=np.sqrt(weight[:level]), full=True)
        found = [v[0, level - 1] for v in (line.params["a"], line.params["c"], line.sse)]
        assert_allclose(found, [*fit, *sse], rtol=1e-6)


def test_runs(store):
    runs = store.runs
    assert runs["pattern"].tolist() == (["pow3"] * 3 + ["log2"] * 3) * 2
    assert runs["kernel"].fillna(0).tolist() == [0] * 6 + [2000] * 6
    assert list(zip(runs["corpus"], runs["n"], strict=True)) == KEYS * 4
    # A doubling gains a b x^-b ln 2, which is first under a point at 32,000 and at 16,000.
    assert runs["status"][:3].tolist() == [
        "stopped",
        "stopped",
        {1: "still_gaining", 2: "diverged"}[store.version],
    ]
    assert_allclose(runs["clevel"][:3], [32_000, 16_000, np.nan])
    alive = 3 if store.version == 1 else 2
    assert_allclose(runs["at_1000000"][:alive], [c - a * 1e6**-b for a, b, c in LAWS[:alive]], rtol=1e-4)
    assert_allclose(
        runs.loc[:1, ["mape", "dmr", "scored_from"]], [[0, 100, 64_000], [0, 100, 32_000]], atol=1e-3
    )
    assert store.ranking.groupby("kernel", dropna=False)["pattern"].first().tolist() == ["pow3"] * 2


def test_a_new_store_has_every_variable_and_attribute_of_the_old(store):
    def parts(path):
        with h5py.File(path) as file:
            names = ["/"]
            file.visit(names.append)
            public = {(name, key) for name in names for key in file[name].attrs if key.islower()}
            return public | {(name, str(getattr(file[name], "dtype", ""))) for name in names}

    assert parts(FIXTURES[store.version]) | parts(FIXTURES[1]) <= parts(store.path)
