"""Related curves inform a forecast, and unrelated ones do little harm."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import postacc_jax as pa
from postacc_jax.cli import main
from postacc_jax.forecasts.context import relate

EPOCHS = np.arange(1.0, 41)


def stepped(count, seed):
    """Losses that drop by a third at epoch 25, which no first stretch foretells."""
    rng = np.random.default_rng(seed)
    losses = rng.uniform(0.8, 1.2, (count, 1)) + rng.uniform(1, 2, (count, 1)) * EPOCHS**-0.7
    return losses * np.where(EPOCHS < 25, 1, 0.67) * np.exp(rng.normal(0, 0.004, losses.shape))


def runs(losses, **options):
    return pa.Curves(EPOCHS, losses, "loss", axis="steps", **options)


def bands(result):
    return np.array([result.low, result.value, result.high])


@pytest.mark.parametrize("seen", [1, 2, 10])
def test_finished_runs_foretell_a_drop(seen):
    losses = stepped(10, 0)
    informed = pa.forecast(runs(losses).up_to(seen), 40, history=runs(stepped(30, 1)))
    alone = pa.forecast(runs(losses).up_to(10), 40, context=False)
    error, alone_error = (np.abs(f.value - losses[:, -1:]).mean() for f in (informed, alone))
    assert error < (0.35 if seen == 10 else 0.8) * alone_error


def test_finished_runs_of_the_batch_count_like_a_history():
    losses, finished = stepped(4, 0), stepped(8, 1)
    together = runs(np.vstack([losses, finished])).up_to([10] * 4 + [40] * 8)
    apart = pa.forecast(runs(losses).up_to(10), 40, history=runs(finished, keys=range(4, 12)))
    assert bands(pa.forecast(together, 40)[:4]) == pytest.approx(bands(apart), rel=1e-4)


def test_a_learner_on_other_datasets_foretells_its_late_rise():
    rng, sizes = np.random.default_rng(0), 100 * 2 ** np.arange(0, 8.1, 0.5)
    keys = pd.MultiIndex.from_product([range(30), ["late", "early"]], names=["dataset", "learner"])
    falls = np.tile([1 - 0.5 / (1 + (sizes / 6000) ** -3), 1 + 0 * sizes], (30, 1))
    errors = rng.uniform(0.2, 0.4, (60, 1)) * (1 + 5 * sizes**-0.4) / 2 * falls
    curves = pa.Curves(sizes, errors + rng.normal(0, 0.001, errors.shape), "error", keys=keys, axis="data")
    history = pa.Curves(sizes, 100 - 100 * curves[10:].scores, "percent", keys=keys[10:])
    informed, alone = (pa.forecast(curves[:10].up_to(1200), sizes[-1], history=h) for h in (history, None))
    error, alone_error = (np.abs(f.value - errors[:10, -1:]).mean() for f in (informed, alone))
    assert error < 0.7 * alone_error


@given(st.integers(0, 99), st.sampled_from(["loss", "reward"]), st.floats(-6, 6))
def test_order_and_units_do_not_matter(seed, kind, unit):
    rng = np.random.default_rng(seed)
    scores, cuts = stepped(9, seed) * (1 if kind == "loss" else -1), rng.integers(1, 41, 9)
    cuts[0], order = 40, rng.permutation(9)
    plain = pa.forecast(pa.Curves(EPOCHS, scores, kind).up_to(cuts), 60)
    moved = pa.Curves(7 * EPOCHS, 10**unit * scores[order], kind).up_to(7 * cuts[order])
    assert bands(pa.forecast(moved, 420)) / 10**unit == pytest.approx(bands(plain)[:, order], rel=2e-3)


def test_other_groups_and_diverged_runs_do_not_inform():
    keys = pd.MultiIndex.from_tuples([("a", "x"), ("b", "y"), ("a", "z")], names=["task", "run"])
    losses = stepped(3, 0)
    losses[2, -1] = np.nan
    curves = runs(losses, keys=keys).up_to([10, 40, 40])
    alone = bands(pa.forecast(curves[0], 40))
    assert bands(pa.forecast(curves, 40)[0]) == pytest.approx(alone, rel=1e-4)
    assert pa.forecast(curves, 40, within=None).value[0] < 0.97 * alone[1]
    assert bands(pa.forecast(curves, 40, within=None, context=False)[0]) == pytest.approx(alone, rel=1e-4)


def test_unrelated_curves_do_little_harm(taggers):
    rng = np.random.default_rng(0)
    sizes = 5000 * 2 ** np.arange(0, 7.1, 0.5)
    errors = rng.uniform(2, 40, (200, 1)) * (
        1 + rng.uniform(0.5, 1.5, (200, 1)) * (sizes / 5000) ** -rng.uniform(0.2, 0.8, (200, 1))
    )
    curves = pa.Curves(sizes, errors * np.exp(rng.normal(0, 0.01, errors.shape)), "percent_error").up_to(
        60_000
    )
    mixed, alone = (
        np.abs(pa.forecast(curves, sizes[-1], context=c).value / errors[:, -1:] - 1).mean()
        for c in (True, False)
    )
    assert mixed < 1.1 * alone


def test_short_curves_alone_have_no_forecast():
    assert set(pa.forecast(runs(stepped(5, 0)).up_to(2), 40).status.ravel()) == {"too_few"}


def test_repeats_tell_the_noise():
    rng, sizes = np.random.default_rng(0), 1000 * 2.0 ** np.arange(5)
    noise = rng.normal(size=(40, 3, 5))
    noise -= noise.mean(axis=1, keepdims=True)  # so the means are the same at any spread

    def width(spread):
        curves = pa.Curves(
            np.tile(sizes, 3), (90 - 200 * sizes**-0.35 + spread * noise).reshape(40, -1), "percent"
        )
        assert curves.stderr == pytest.approx(spread * noise.std(axis=1, ddof=1).ravel() / 3**0.5)
        f = pa.forecast(curves, 32_000, context=False)
        return (f.high - f.low).mean()

    assert width(2.0) > 1.05 * width(0.02)


def test_names_relate_curves():
    keys = pd.MultiIndex.from_tuples(
        [(1, "dqn/0"), (1, "dqn/1"), (1, "c51/0"), (2, "dqn/0")], names=["task", "run"]
    )
    history = pd.MultiIndex.from_tuples([("c51/0", "2"), ("c51_seed7", "3")], names=["Run", "Task"])
    assert [list(label) for label in relate(keys, history, "auto")] == [
        [0, 0, 0, 1, 1, 2],
        [0, 1, 2, 0, 2, 3],
        [0, 0, 1, 0, 1, 1],
    ]
    new = relate(pd.Index(["c51/0"], name="run"), history, "auto")
    assert (new.group.tolist(), new.learner.tolist()) == ([0, 1, 2], [0, 0, 1])


def test_the_commands_take_the_same_context(tmp_path, capsys):
    curves, history = runs(stepped(2, 0)).up_to(2), runs(stepped(9, 1))
    for name, batch in (("new.csv", curves), ("old.csv", history)):
        batch.to_frame().set_axis(["run", "epoch", "loss"], axis=1).to_csv(tmp_path / name, index=False)
    arguments = [str(tmp_path / "new.csv"), "--at", "40", "--json", "--history", str(tmp_path / "old.csv")]
    assert main(["forecast", *arguments]) == 0
    values = [curve["forecasts"][0]["value"] for curve in json.loads(capsys.readouterr().out)["curves"]]
    assert values == pytest.approx(pa.forecast(curves, 40, history=history).value.ravel())
    assert main(["compare", *arguments, "--objective", "best"]) == 0
    assert main(["compare", *arguments, "--no-context"]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": pa.Curves(EPOCHS, EPOCHS, "reward")}, "kind reward"),
        ({"history": "old.csv"}, "expected Curves"),
        ({"history": pa.Curves(EPOCHS, EPOCHS, "loss")}, "history needs that key"),
        ({"context": "old.csv"}, "True or False"),
        ({"within": "model", "context": False}, "named by task"),
    ],
    ids=str,
)
def test_refusals(options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.forecast(runs(stepped(2, 0), keys=pd.Index(["a", "b"], name="task")), 50, **options)


def test_scales_far_apart_leave_no_curve_without_a_forecast():
    keys = pd.MultiIndex.from_tuples(
        [("a", 1), ("a", 2), ("b", 1), ("b", 3), ("b", 4)], names=["task", "run"]
    )
    losses = stepped(5, 0) * np.array([[0], [1], [1], [1e-40], [1e40]])
    assert set(pa.forecast(runs(losses, keys=keys)).status.ravel()) == {"ok"}
