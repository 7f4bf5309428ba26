import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import postacc_jax as pa
from bench.data import synthetic
from postacc_jax.sweep import chunks, final, grid
from postacc_jax.sweep.verification import verify

WINDOW = (1e5, 8e5)


@pytest.fixture(scope="module")
def store(taggers, tmp_path_factory):
    settings = {
        "patterns": ["pow3", "log2"],
        "steps": [None, 1e4],
        "anchors": [1, 0],
        "thresholds": [5e-4],
        "min_gains": [1, 2],
    }
    with pa.run_sweep(
        taggers,
        tmp_path_factory.mktemp("sweep") / "a.h5",
        at=[3e5],
        window=WINDOW,
        chunk_size=1500,
        **settings,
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
        ({"method": "best"}, "default or paper"),
        ({"patterns": [3]}, "a name or a Pattern"),
        ({"patterns": [["pow3"]]}, "flat list"),
        ({"chunk_size": "big"}, "chunk size"),
        ({"verify": -1}, "a number of trends"),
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
    with pa.run_sweep(curves, tmp_path / "good.h5", method="paper", recencies=1, verify=4) as store:
        assert len(store.verification) == 4 and store.verification["shortfall"].max(skipna=False) < 1e-6
    monkeypatch.setattr(
        chunks, "fit_traces", lambda curves, pattern, **settings: pa.fit_traces(curves, pattern, anchor=0)
    )
    with pa.run_sweep(curves, tmp_path / "bad.h5", method="paper", recencies=1) as store:
        assert verify(store, 4)["shortfall"].min(skipna=False) > 0.1


def test_all_settings_are_ranked_together_on_the_same_cases(store):
    ranking = store.ranking
    assert sorted(ranking["pattern"]) == ["forecast", "last value", *["log2"] * 4, *["pow3"] * 4]
    assert ranking["mean_rank"].is_monotonic_increasing and ranking["mean_rank"].mean() == pytest.approx(5.5)
    runs = store[0].to_frame().query("min_gain == 1")
    errors = [*runs["holdout_error"], runs["last_value_error"].iloc[0], runs["forecaster_error"].iloc[0]]
    assert runs["last_value_error"].nunique() == 1
    assert runs["rank"].tolist() == pd.Series(errors).round(6).rank()[:8].tolist()


def test_the_baselines_errors_by_their_definition(tmp_path):
    x = np.arange(1.0, 101)
    y = 90 - 30 * x**-0.4
    later = {cut: cut + np.ceil((100 - cut) * np.arange(1, 9) / 8).astype(int) for cut in (10, 20, 40)}
    curves = pa.Curves(x, y)
    forecasts = [np.abs(pa.forecast(curves.up_to(cut), at).value - y[at - 1]) for cut, at in later.items()]
    with pa.run_sweep(curves, tmp_path / "a.h5", recencies=[0, 2]) as store:
        assert_allclose(store.runs["forecaster_error"], np.mean(forecasts))
        assert_allclose(
            store.runs["last_value_error"], np.mean([y[at - 1] - y[cut - 1] for cut, at in later.items()])
        )


def test_one_wild_fit_does_not_ruin_a_ranking(tmp_path):
    line = pa.Pattern("line", lambda x, a, c: c + a * x**3, {"a": (0, np.inf), "c": (-np.inf, np.inf)})
    x = np.geomspace(1, 1e4, 12)
    with pa.run_sweep(
        pa.Curves(x, 50 - 40 / x**0.2, "reward"), tmp_path / "a.h5", patterns=[line, "pow3"]
    ) as store:
        assert store.traces("line").predict(1e4)[0, 8] > 1000
        assert store.ranking.set_index("pattern")["mean_error"]["line"] == 100


def test_forecasts_are_of_the_whole_batch_and_only_where_needed(taggers, tmp_path, monkeypatch):
    counts = []

    def counted(curves, *args, **options):
        counts.append(len(curves))
        return pa.forecast(curves, *args, **options)

    monkeypatch.setattr(final, "forecast", counted)
    pa.run_sweep(taggers, tmp_path / "a.h5", min_gains=[1, 2], chunk_size=300).close()
    assert counts == []
    pa.run_sweep(taggers, tmp_path / "b.h5", recencies=[0, 1], at=1e6, forecast=True, chunk_size=300).close()
    assert counts == [33] * (3 + 2)  # the three cuts, and the two settings' stops


def test_many_curves_rank_the_forecast_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "_FORECAST_CURVES", 1)
    curves = pa.Curves(*synthetic(3, 30))
    for asked in (False, True):
        with pa.run_sweep(
            curves, tmp_path / f"{asked}.h5", recencies=[0, 2], at=1e6, forecast=asked
        ) as store:
            assert ("forecast" in store.ranking["pattern"].tolist()) == asked


def test_long_curves_come_in_chunks_of_whole_blocks(tmp_path):
    x, y = synthetic(800, 150)
    with pa.run_sweep(pa.Curves(x, y), tmp_path / "a.h5", chunk_size=400 * 150, keep="runs") as store:
        runs = store.runs.query("status == 'stopped'")
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(file["progress/done"]) - 2 == 3  # 336, 336 and 128 curves
    a, b, c = (runs[f"param_{name}"].to_numpy()[:, None] for name in "abc")
    x, y = x[runs.index], y[runs.index]
    errors = np.where(x > runs["clevel"].to_numpy()[:, None], np.abs(c - a * x**-b - y) / y, np.nan)
    assert len(runs) > 700
    assert_allclose(runs["mape"], 100 * np.nansum(errors, axis=1) / (~np.isnan(errors)).sum(axis=1))


def test_a_diverged_run_has_no_estimate(tmp_path):
    x = np.arange(1.0, 101)
    curves = pa.Curves(x, [1 + 1 / x, np.where(x < 99, 0.5 + 1 / x, np.nan)], "loss", axis="steps")
    with pa.run_sweep(curves, tmp_path / "a.h5", at=200, forecast=True, summary=tmp_path / "a.csv") as store:
        assert store.status.tolist() == [["stopped"], ["diverged"]] and "1 diverged" in str(store)
    runs = pd.read_csv(tmp_path / "a.csv")
    estimates = runs[["clevel", "asymptote", "at_200", "forecast_200", "low_200"]]
    assert estimates.loc[0].notna().all() and estimates.loc[1].isna().all() and runs["diverged_at"][1] == 99


def test_a_store_behaves_like_other_results(taggers, store):
    assert len(store) == 33 and store.keys.equals(taggers.keys)
    assert store.status.shape == store.advice.shape == (33, 24)
    own = store.runs.query("corpus == 'brown' and tagger == 'nltk_tnt'").reset_index(drop=True)
    for chosen in (store["brown", "nltk_tnt"], store[[5, 1]][1]):
        pd.testing.assert_frame_equal(chosen.to_frame(), own)
        assert chosen.status[0].tolist() == store.status[1].tolist() == own["status"].tolist()
    assert str(store[1]).count("nltk_tnt") == 24 and "which the forecast decides" in str(store)


def test_a_dry_run_writes_nothing(taggers, tmp_path):
    size = pa.run_sweep(taggers, tmp_path / "a.h5", recencies=[0, 2], min_gains=[1, 2, 3], dry_run=True)
    assert (size.trends, size.runs) == (2 * 2757, 6 * 33) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("within", "columns"), [("auto", "corpus"), (None, "none"), ("none", "none"), ("Tagger", "tagger")]
)
def test_groups(taggers, tmp_path, within, columns):
    with pa.run_sweep(taggers, tmp_path / "a.h5", within=within) as store:
        assert store.settings["within"] == columns and store.runs["dmr"].notna().any()
