"""All answers behave alike, keep their distribution, and carry divergence."""

import json

import numpy as np
import pandas as pd
import pytest

import postacc_jax as pa
from postacc_jax.cli import main

SIZES = 1000.0 * 2 ** np.arange(6)
LOSSES = 1 + np.array([[2.0], [3], [1], [4]]) * (SIZES / 1000) ** -0.4
KEYS = pd.MultiIndex.from_product([["x", "y"], ["a", "b"]], names=["dataset", "model"])
CALLS = {
    "forecast": lambda curves: pa.forecast(curves, 1e5),
    "gain": lambda curves: pa.gain(curves, 1e5, unit_cost=2),
    "size_for": lambda curves: pa.size_for(curves, 1.6),
    "compare": lambda curves: pa.compare(curves, 1e5),
    "judge": pa.judge,
}
calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def curves():
    return pa.Curves(SIZES, LOSSES, "loss", keys=KEYS)


@calls
def test_a_selection_keeps_its_answers(call, curves):
    whole = call(curves)
    for which, rows in ((2, [2]), (("x", "b"), [1]), (slice(1, 3), [1, 2]), ([3, 0], [3, 0]), ("y", [2, 3])):
        part = whole[which]
        assert (len(part), len(part.distribution), list(part.keys)) == (
            len(rows),
            len(rows),
            list(KEYS[rows]),
        )
        pd.testing.assert_frame_equal(part.to_frame(), whole.to_frame().iloc[rows].reset_index(drop=True))
        assert part.advice.shape == part.status.shape
        assert KEYS[rows[0]][1] in str(part)


@calls
def test_a_distribution_stands_for_its_curves(call, curves, monkeypatch):
    first = call(curves)
    monkeypatch.setattr(pa.Forecaster, "predict", None)
    pd.testing.assert_frame_equal(call(first.distribution).to_frame(), first.to_frame())


@calls
@pytest.mark.parametrize("end", [np.nan, np.inf])
def test_a_diverged_run_says_so(call, end):
    losses = LOSSES.copy()
    losses[0, -2:] = end
    curves = pa.Curves(SIZES, losses, "loss", keys=KEYS)
    result = call(curves)
    assert (result.status == "diverged").ravel().tolist() == [True, False, False, False]
    assert np.isnan(result.value[0]).all()
    assert "diverged" in str(result)
    assert "diverged" not in call(curves.up_to(SIZES[3])).status
    assert pa.read_curves(curves.to_frame(), kind="loss").diverged_at == pytest.approx(
        curves.diverged_at, nan_ok=True
    )


@pytest.mark.parametrize("which", [99, 1.5, "nope", ("x", "z"), [True], ["x", "nope"]], ids=str)
def test_a_wrong_selection_is_refused(which, curves):
    with pytest.raises(pa.InputError, match="no key, position or mask"):
        curves[which]


def test_keys_select_in_lists_and_all_keys_of_a_task_group(curves):
    assert list(curves[[("y", "b"), "x"]].keys) == [KEYS[3], KEYS[0], KEYS[1]]
    tasks = pa.Curves(SIZES, LOSSES, "loss", keys=KEYS.set_names(["dataset", "task"]))
    assert not pa.compare(tasks).rivals.any()


def test_a_diverged_run_cannot_lead_and_the_monitor_agrees():
    losses = [[2, 1, 0.5, 0.3, 0.2, np.nan], [2, 1.9, 1.8, 1.75, 1.7, 1.68]]
    result = pa.compare(pa.Curves(SIZES, losses, "loss"))
    assert (result.leads.tolist(), result.probability.tolist()) == ([False, True], [0, 1])
    monitor = pa.Monitor("loss", sizes=SIZES, scores=losses[0])
    assert (monitor.status, monitor.best_score) == ("diverged", 0.2)
    assert monitor.update(SIZES[-1] * 2, 0.1).state != "diverged"


def test_only_what_the_user_lacks_is_paid_for(curves):
    assert pa.gain(curves, 1e5, unit_cost=0.5).cost[0] == 34_000
    assert pa.gain(curves, [5e4, 1e5], unit_cost=0.5, have=60_000).cost[0].tolist() == [0, 20_000]
    assert pa.gain(curves, budget=1000, unit_cost=0.5, have=60_000).at[0] == 62_000
    assert pa.compare(curves, budget=1000, unit_cost=0.5, have=10).at[0] == 34_000
    need = pa.size_for(curves, 1.4, unit_cost=0.5, have=40_000)
    assert need.cost[0] == pytest.approx((need.value[0] - 40_000) / 2)


@pytest.mark.parametrize("within", ["auto", "none", "model", "dataset,model"])
def test_python_and_the_command_group_and_print_alike(within, curves, tmp_path, capsys):
    curves.to_frame().rename(columns={"score": "loss"}).to_csv(file := tmp_path / "in.csv", index=False)
    result = pa.compare(pa.read_curves(file), within=within)
    assert result.leads.sum() == {"auto": 2, "none": 1, "model": 2, "dataset,model": 4}[within]
    assert main(["compare", str(file), "--within", within]) == 0
    assert str(result) in capsys.readouterr().out
    assert (
        main(["compare", str(file), "--within", within, "--json", "--unit-cost", "2", "--have", "100k"]) == 0
    )
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert [group["cost"] for group in groups] == [56_000] * result.leads.sum()


@pytest.mark.parametrize(
    "options",
    [{"budget": 5}, {"unit_cost": -1}, {"unit_cost": "1"}, {"have": np.nan}, {"forecaster": "mine.npz"}],
    ids=str,
)
def test_wrong_options(options, curves):
    with pytest.raises(pa.InputError, match=next(iter(options))):
        pa.gain(curves, **options)
