import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import postacc_jax as pa
from postacc_jax.sweep import chunks
from postacc_jax.sweep.verification import verify

WINDOW = (1e5, 8e5)


@pytest.fixture(scope="module")
def store(taggers, tmp_path_factory):
    grid = {
        "patterns": ["pow3", "log2"],
        "steps": [None, 1e4],
        "anchors": [1, 0],
        "thresholds": [5e-4],
        "min_gains": [1, 2],
    }
    with pa.run_sweep(
        taggers, tmp_path_factory.mktemp("sweep") / "a.h5", at=[3e5], window=WINDOW, chunk_size=1500, **grid
    ) as store:
        yield store


def test_every_run_is_that_of_a_direct_fit(taggers, store):
    groups = store.runs.groupby(["pattern", "step", "anchor", "threshold", "min_gain"], dropna=False)
    assert len(groups) == 24
    for settings, runs in groups:
        pattern, step, anchor, *limit = (None if pd.isna(v) else v for v in settings)
        traces = pa.fit_traces(taggers.scheme(step=step), pattern, anchor)
        stop = traces.stop(*limit)
        level = np.where(np.isnan(stop.level), traces.curves.layout.count, stop.level).astype(int)
        assert runs["status"].tolist() == stop.status.tolist()
        assert_array_equal(runs["clevel"], stop.size)
        if pattern == "pow3":  # a straight line overshoots the flattest curves, and is overruled there
            assert_allclose(runs["at_300000"], traces.predict(3e5)[np.arange(33), level - 1], rtol=1e-10)
        assert_allclose(store.traces(pattern, step=step, anchor=anchor).sse, traces.sse, 1e-9, 1e-10)


def test_mape_and_dmr_by_their_definitions(taggers, store):
    observed = {key: part for key, part in taggers.to_frame().groupby(["corpus", "tagger"])}  # noqa: C416
    runs = store.runs.query("pattern == 'pow3' and status == 'stopped'").sample(60, random_state=0)
    for run in runs.dropna(subset="mape").itertuples():
        own = observed[run.corpus, run.tagger]
        own = own[own["size"].between(*WINDOW) & (own["size"] > run.clevel)]
        x, y = own["size"].to_numpy(), own["score"].to_numpy()
        estimate = run.param_c - run.param_a * x**-run.param_b
        others = [
            np.interp(np.log(x), np.log(o["size"]), o["score"])
            for key, o in observed.items()
            if key[0] == run.corpus
        ]
        kept = [((estimate > o) == (y > o)).all() for o in others if (y > o).all() or (y < o).all()]
        assert run.scored_from == x[0]
        assert_allclose([run.mape, run.dmr], [np.mean(np.abs(estimate - y) / y) * 100, 100 * np.mean(kept)])
    assert runs["dmr"].nunique() > 2


def test_the_true_family_ranks_first_for_each_curve(tmp_path):
    x = np.geomspace(100, 1e5, 25)
    curves = pa.Curves(x, [95 - 200 * x**-0.5, 50 + 3 * np.log(x), 80 + (x < 200)])
    with pa.run_sweep(curves, tmp_path / "a.h5", patterns=["log2", "pow3"], anchors=0) as store:
        rank = store.runs.pivot(index="curve", columns="pattern", values="rank")
        assert (rank.loc[0, "pow3"], rank.loc[1, "log2"], store.runs["last_value_rank"][2]) == (1, 1, 1)
        wins = store.ranking.set_index("pattern")["wins"].to_dict()
        assert wins == {"pow3": 1, "log2": 1, "last value": 1, "forecast": 0}


def test_the_forecast_sees_what_the_run_saw(taggers, tmp_path):
    with pa.run_sweep(taggers, tmp_path / "a.h5", at=8e5, forecast=True, min_gains=np.int64(1)) as store:
        expected = pa.forecast(taggers.up_to(store.runs["clevel"].fillna(np.inf)), 8e5)
        found = store.runs[["forecast_800000", "low_800000", "high_800000"]]
    assert_allclose(found, np.hstack([expected.value, expected.low, expected.high]))


def test_limits_share_one_fit(taggers, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(
        chunks, "fit_traces", lambda *args, **options: calls.append(1) or pa.fit_traces(*args, **options)
    )
    with pa.run_sweep(taggers, tmp_path / "a.h5", thresholds=[1e-3, 5e-4], min_gains=[1, 2]) as store:
        assert (len(calls), len(store.runs)) == (1, 4 * 33)


def test_keeping_runs_alone_changes_no_run(taggers, tmp_path):
    with (
        pa.run_sweep(taggers, tmp_path / "a.h5") as full,
        pa.run_sweep(taggers, tmp_path / "b.h5", keep="runs") as lean,
    ):
        pd.testing.assert_frame_equal(lean.runs, full.runs)
        with pytest.raises(pa.InputError, match="holds no traces"):
            lean.traces("pow3")


def test_a_bad_curve_is_a_status_in_its_row(taggers, tmp_path):
    x, y = taggers[0].size, taggers[0].score
    curves = pa.Curves(
        [[], x, x[:2], x, []], [[], y, y[:2], y[::-1], []], keys=pd.Index(list("abcde"), name="status")
    )
    with pa.run_sweep(curves, tmp_path / "a.h5", thresholds=5e-4, anchors=0, chunk_size=1) as store:
        assert store.runs["status"].tolist() == ["too_few", "stopped", "too_few", "not_improving", "too_few"]
        assert store.runs["curve_status"].tolist() == list("abcde")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"anchor": 0}, "choose from patterns, method, kernels"),
        ({"at": "far"}, "numbers"),
        ({"window": 5}, "two sizes"),
    ],
)
def test_wrong_settings(taggers, tmp_path, settings, message):
    with pytest.raises(pa.InputError, match=message):
        pa.run_sweep(taggers, tmp_path / "a.h5", **settings)


def test_the_observations_are_kept_whole_where_every_scheme_thins_them(taggers, tmp_path):
    with pa.run_sweep(taggers, tmp_path / "a.h5", steps=[1e4, 5e4], chunk_size=300) as store:
        pd.testing.assert_frame_equal(store.curves.to_frame(), taggers.to_frame())
        pd.testing.assert_frame_equal(
            store.traces(step=5e4).curves.to_frame(), taggers.scheme(step=5e4).to_frame()
        )


def test_verification_passes_good_trends_and_finds_spoiled_ones(taggers, tmp_path, monkeypatch):
    curves = taggers[:3].up_to(1e5)
    with pa.run_sweep(curves, tmp_path / "good.h5", method="paper", recencies=1) as store:
        assert verify(store, 4)["shortfall"].max(skipna=False) < 1e-6
    monkeypatch.setattr(
        chunks, "fit_traces", lambda curves, pattern, **settings: pa.fit_traces(curves, pattern, anchor=0)
    )
    with pa.run_sweep(curves, tmp_path / "bad.h5", method="paper", recencies=1) as store:
        assert verify(store, 4)["shortfall"].min(skipna=False) > 0.1
