"""A sweep whose chunks stay on their device, as on a GPU, and the flat axis that its rule is written against."""

import types

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import postacc_jax as pa
from bench.data import synthetic
from postacc_jax.parallel import as_worker
from postacc_jax.solvers import ResidentCurves, long_curves, resident
from postacc_jax.sweep import executors, holdout
from postacc_jax.traces import beside_curves, fetch, flat_axis, send
from postacc_kernels import backend

GRID = {
    "recencies": [1, 2],
    "min_gains": [1, 2],
    "at": [3e3, 1e6],
    "window": (1e5, 6e5),
    "steps": [None, 2500],
}


@pytest.fixture(scope="module")
def curves():
    """From empty to tracked, from almost exact to noisy, with a leap in the sizes and a run that diverges."""
    rng, (x, y) = np.random.default_rng(0), synthetic(14, 400)
    y = np.minimum(y + rng.normal(0, 1, y.shape) * np.geomspace(0.003, 1, 14)[:, None], 100)
    x[4, 250:] *= 3
    y[5], y[6, 390:], y[7] = 98 - 900 * x[5] ** -0.47, -np.inf, 80
    counts = [0, 1, 2, 400, 400, 200, 400, 300, 30, 145, 400, 399, 350, 0]
    return pa.Curves(*([row[:n] for row, n in zip(values, counts, strict=True)] for values in (x, y)))


def test_a_resident_sweep_gives_the_hosts_results_and_uploads_once(curves, tmp_path, monkeypatch):
    monkeypatch.setattr(long_curves, "LEAST_TRACKED", 1)
    with pa.run_sweep(curves, tmp_path / "host.h5", **GRID) as store:
        runs, asymptotes = store.runs, store.traces(recency=2, step=None).asymptote
    assert runs["status"].nunique() > 4 and runs["mape"].notna().any()

    uploads, assemble = [], resident._assemble
    monkeypatch.setattr(resident, "_assemble", lambda *arrays: uploads.append(1) or assemble(*arrays))
    monkeypatch.setattr(backend, "CPU", backend.CPU._replace(widths=(8,), strides=(1,), resident=True))
    with pa.run_sweep(curves, tmp_path / "device.h5", **GRID) as store:
        pd.testing.assert_frame_equal(store.runs, runs, rtol=1e-6)
        assert_allclose(store.traces(recency=2, step=None).asymptote, asymptotes, rtol=1e-6)
    assert len(uploads) == 3  # all the observations for each scheme's scores, and the second scheme's picks


def test_the_general_solvers_runs_are_stopped_on_the_host(taggers, tmp_path, monkeypatch):
    expected = pa.fit_traces(taggers[:3], "logpower3").stop().size
    monkeypatch.setattr(backend, "CPU", backend.CPU._replace(resident=True))
    with pa.run_sweep(taggers[:3], tmp_path / "a.h5", patterns="logpower3") as store:
        assert_array_equal(store.runs["clevel"], expected)


@beside_curves()
def along_the_axis(curves, begin, end):
    axis = flat_axis(curves)
    terms, sample = axis.terms(begin, end), axis.stretches(begin, end, 5)
    peak = axis.running_max(lambda places: curves.score[places.at])
    first = axis.first(begin, end, curves.score > 0, lambda places: peak(places) > 2)
    return (
        *terms.sum(terms.take(curves.score), terms.take(curves.score) < 1),
        axis.reduce("minimum", curves.score, begin, end),
        sample.reduce("add", sample.take(curves.score)),
        first,
    )


def by_brute_force(score, start, begin, end):
    values = score[begin:end]
    passing = [i for i in range(begin, end) if score[i] > 0 and score[start : i + 1].max() > 2]
    sample = values[[i * len(values) // min(len(values), 5) for i in range(min(len(values), 5))]]
    return (
        values[values < 1].sum(),
        (values < 1).sum(),
        values.min(initial=np.inf),
        sample.sum(),
        [*passing, -1][0],
    )


@pytest.mark.parametrize("place", [lambda curves: curves, ResidentCurves.of], ids=["host", "device"])
@given(seed=st.integers(0, 1000), count=st.integers(1, 12))
def test_the_flat_axis_against_brute_force(place, seed, count):
    rng = np.random.default_rng(seed)
    lengths = np.diff([0, *np.sort(rng.choice([0, 1, 2, 300, 301, 500, 900], count - 1)), 900])
    plain = pa.Curves([np.arange(1, n + 1) for n in lengths], [rng.normal(size=n) for n in lengths], "reward")
    start = plain.layout.start
    begin, end = start + rng.integers(0, lengths // 3 + 1), start + rng.integers(0, lengths + 1)

    def compute():
        curves = place(plain)
        return fetch(curves, along_the_axis(curves, **send(curves, {"begin": begin, "end": end})))

    expected = [by_brute_force(plain.score, *edges) for edges in zip(start, begin, end, strict=True)]
    assert_allclose(np.transpose(as_worker(compute, backend.device())()), expected, atol=1e-10)


@given(st.integers(0, 1000))
def test_ranks_equal_those_of_pandas(seed):
    errors = np.random.default_rng(seed).choice([0, 1, 1 + 1e-8, 2.5, 100, np.nan], (1 + seed % 7, 9))
    assert_array_equal(holdout.ranks(errors), pd.DataFrame(errors.round(6)).rank())


def test_only_a_large_sweep_goes_to_a_gpu():
    gpus = [types.SimpleNamespace(platform="gpu")]
    assert executors.worthwhile(gpus, 10**6) == jax.local_devices(backend="cpu")[:1]
    assert executors.worthwhile(gpus, 10**11) == gpus
