import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy import inf
from numpy.testing import assert_array_equal

import postacc_jax as pa

MINE = pa.Pattern(
    "mine",
    lambda x, a, b, c: 2 * c - a * x**-b,
    {"a": (0, inf), "b": (0.1, 2), "c": (-inf, inf)},
    asymptote=lambda a, b, c: 2 * c,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.h5"


def test_traces_come_back_as_they_were(taggers, path):
    traces = [pa.fit_traces(taggers, anchor=1), pa.fit_traces(taggers), pa.fit_traces(taggers, "log2")]
    pa.save(path, traces)
    with pa.load(path) as store:
        loaded = [store.traces("pow3", anchor=1), store.traces("pow3", anchor=0), store.traces("log2")]
        pd.testing.assert_frame_equal(store.curves.to_frame(), taggers.to_frame())
        for before, after in zip(traces, loaded, strict=True):
            pd.testing.assert_frame_equal(after.to_frame(), before.to_frame())
            assert_array_equal(after[[30, 2]].predict(8e5), before[[30, 2]].predict(8e5))
            assert_array_equal(after.stop().size, before.stop().size)
        with pytest.raises(pa.InputError, match=r"2 of the pattern's traces .* anchor in \[1.0, 0.0\]"):
            store.traces("pow3")
    assert [file.name for file in path.parent.iterdir()] == ["store.h5"]


def test_weights_empty_curves_and_odd_names_survive(path):
    keys = pd.MultiIndex.from_tuples([("a/b", 1), ("=ü\n", 2), ("", 3)], names=["x/y", "size"])
    curves = pa.Curves([[1, 2], [], [3]], [[5, 4], [], [3]], "loss", [[1, 2], [], [3]], keys)
    pa.save(path, curves)
    with pa.load(path) as store:
        assert store.curves.keys.equals(keys) and store.curves.kind == "loss" and store.runs.empty
        pd.testing.assert_frame_equal(store.curves.to_frame(), curves.to_frame())


def test_xarray_sees_named_flat_axes(taggers, path):
    with pa.run_sweep(taggers, path, steps=[None, 20_000]) as store:
        expected = store.traces(step=20_000)[4].params["b"][0]
    with xarray.open_datatree(path, engine="h5netcdf") as tree:
        group = tree["traces/pow3"]
        assert group["param_b"].dims == ("trend",) and tree["runs"]["clevel"].dims == ("run",)
        assert group.sizes["trend"] == len(taggers.size) + len(taggers.scheme(step=20_000).size)
        start, count = (int(group[name][33 + 4]) for name in ("start", "count"))
        assert_array_equal(group["param_b"][start : start + count], expected)


def test_a_users_family_opens_without_its_code(taggers, path):
    traces = pa.fit_traces(taggers[:2].up_to(3e4), MINE)
    pa.save(path, traces)
    with pa.load(path) as store:
        assert_array_equal(store.traces().asymptote, 2 * traces.params["c"])
        pd.testing.assert_frame_equal(store.traces().to_frame(), traces.to_frame())
        with pytest.raises(pa.InputError, match="patterns="):
            store.traces().predict(1e5)
    with pa.load(path, patterns=[MINE]) as store:
        assert_array_equal(store.traces().predict(1e5), traces.predict(1e5))


def test_one_curve_reads_only_its_own_values(taggers, path, monkeypatch):
    pa.save(path, pa.fit_traces(taggers))
    lengths, read = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(
        h5py.Dataset,
        "__getitem__",
        lambda *args, **options: lengths.append(np.size(v := read(*args, **options))) or v,
    )
    with pa.load(path) as store:
        store.traces()[0].stop()
    assert max(lengths) == taggers.layout.count[0]


def test_scattered_curves_come_in_the_order_asked_for(path):
    scores = np.random.default_rng(0).normal(size=(400, 3000))
    pa.save(path, pa.Curves(np.arange(1, 3001), scores, "reward", keys=pd.CategoricalIndex(range(400))))
    with pa.load(path) as store:
        for chosen in ([399, 0, 7, 7, 5], list(range(0, 400, 2)), []):
            assert_array_equal(store.curves[chosen].score, scores[chosen].ravel())
            assert store.curves[chosen].keys.tolist() == chosen


def test_other_results_are_not_saved(taggers, path):
    with pytest.raises(pa.InputError, match=r"not a Stop.*to_frame"):
        pa.save(path, pa.fit_traces(taggers).stop())


def test_a_closed_store_says_so(taggers, path):
    pa.save(path, pa.fit_traces(taggers))
    with pa.load(path) as store:
        traces = store.traces()
    for read in (lambda: traces.sse, lambda: traces.curves.sizes, lambda: store.runs):
        with pytest.raises(pa.InputError, match="closed"):
            read()


def test_a_file_is_replaced_only_by_force(taggers, path):
    path.write_text("precious")
    with pytest.raises(pa.InputError, match="exists"):
        pa.save(path, taggers)
    assert path.read_text() == "precious"
    with pytest.raises(pa.InputError, match="not a whole HDF5 file"):
        pa.load(path)
    pa.save(path, taggers, force=True)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3
    with pytest.raises(pa.InputError, match="upgrade"):
        pa.load(path)


def test_an_output_that_is_a_link_is_followed(taggers, path):
    target = path.parent / "elsewhere" / "real.h5"
    target.parent.mkdir()
    path.symlink_to(target)
    pa.save(path, taggers)
    with pa.load(target) as store:
        assert path.is_symlink() and len(store) == 33


def read_everything(path):
    with pa.load(path) as store:
        store.curves.to_frame(), store.runs, store.ranking, store.advice, str(store), str(store[0])
        for fit in store.fits():
            store.traces(**fit).to_frame()


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_store_gives_one_line(path, seed):
    """The damage may also go unseen, if it falls in a number or in unused space."""
    rng, content = np.random.default_rng(seed), np.fromfile(Path(__file__).with_name("store_v2.h5"), np.uint8)
    if seed % 10:
        content[rng.choice(np.flatnonzero(content), 2)] ^= 255
    else:
        content = content[: rng.integers(len(content))]
    content.tofile(path)
    try:
        read_everything(path)
    except pa.InputError as error:
        assert "\n" not in str(error)
    else:
        assert seed % 10


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("observations/count", 1 << 50),
        ("observations/size", -1),
        ("runs/status", 99),
        ("traces/pow3/status", -3),
    ],
)
def test_impossible_values_are_damage(path, variable, value):
    shutil.copy(Path(__file__).with_name("store_v2.h5"), path)
    with h5py.File(path, "r+") as file:
        file[variable][1] = value
    with pytest.raises(pa.InputError, match="is damaged"):
        read_everything(path)


def test_an_anchor_alone_names_the_traces_that_it_fits(taggers, tmp_path):
    default, unanchored = pa.fit_traces(taggers[:2]), pa.fit_traces(taggers[:2], anchor=0)
    pa.save(tmp_path / "both.h5", [default, unanchored])
    with pa.load(tmp_path / "both.h5") as store:
        assert store.traces("pow3", anchor=0).settings == unanchored.settings != default.settings


def test_reading_some_runs_and_refusing_wrong_arguments(taggers, path):
    with pa.run_sweep(taggers[:3], path) as store:
        assert store.read_runs(1, "clevel").equals(store.read_runs([1], ["clevel"]))
        assert_array_equal(store.read_runs(1, "clevel")["clevel"], store.runs["clevel"][1:2])
        assert store.read_runs([]).empty
        for rows in ([[1]], slice("a"), 3, [1, [2]]):
            with pytest.raises(pa.InputError, match="rows are a slice"):
                store.read_runs(rows)
        with pytest.raises(pa.InputError, match="no column 5"):
            store.read_runs(columns=5)
        with pytest.raises(pa.InputError, match="anchor is one value"):
            store.traces(anchor=np.array([0, 1]))
    with pytest.raises(pa.InputError, match="a pattern is a name"):
        pa.load(path, patterns=5)


def test_a_forecast_from_the_clevel_says_so(taggers, path):
    with pa.run_sweep(taggers[:3], path, at=1e6, forecast=True) as store:
        assert "forecast saw only the sizes up to its CLevel" in str(store)
