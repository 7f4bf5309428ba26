"""Curves that are easy to get wrong. `networks.csv` holds real runs that the forecaster was not trained on."""

from pathlib import Path

import numpy as np
import pytest

import postacc_jax as pa
from bench.forecast_protocols import cut, mape, member
from postacc_jax.forecasts.training.shipped import folds


def case(name, **options):
    return pa.read_curves(Path(__file__).with_name("cases") / f"{name}.csv", **options)


def states(curves, axis):
    monitor = pa.Monitor(curves.kind, axis=axis)
    return [monitor.update(size, score).state for size, score in zip(curves.size, curves.score, strict=True)]


def test_twice_perfect_stays_near_perfect():
    f = pa.forecast(case("perfect_twice"), 32_000)
    assert 92 < f.low < 99.9 and f.high == pytest.approx(100, abs=0.01)


def test_once_perfect_is_as_uncertain_as_its_noise():
    f = pa.forecast(case("perfect_once"), 1280)
    assert 2.5 < f.high - f.low < 12


def test_a_rival_with_two_observations_counts():
    result = pa.compare(case("rival_left_out"))
    assert result.keys[result.leads].tolist() == ["new"]
    assert result["new"].high - result["new"].low > 1.5


@pytest.mark.parametrize("axis", [None, "steps"])
@pytest.mark.parametrize("name", ["monitor_zero_start", "monitor_rl_wobble"])
def test_the_monitor_waits(name, axis):
    assert set(states(case(name), axis)) == {"continue"}


SUDDEN = pytest.mark.xfail(
    strict=True, reason="overfitting that has not begun is underrated: 60% are covered"
)


@pytest.mark.parametrize("score", [pytest.param("val_loss", marks=SUDDEN), "val_acc"])
def test_real_runs_that_overfit(score):
    curves = case("networks", score=score)
    final = curves.up_to(50).last_score
    result = pa.compare(curves.up_to(10), 50)
    assert ((result.low <= final) & (final <= result.high)).mean() >= 0.75
    assert result.probability[(curves.scale.sign * final).argmax()] > 0.01
    assert np.abs(result.value - final).mean() < np.abs(curves.up_to(10).last_score - final).mean()


def test_the_best_checkpoint_can_win_where_the_last_score_loses():
    epochs = np.arange(1.0, 31)
    pair = pa.Curves(epochs, [0.3 + 1 / epochs + 0.0005 * epochs**2, 0.6 + 1 / epochs], "loss", axis="steps")
    last, best = (pa.compare(pair, 40, objective=objective) for objective in ("last", "best"))
    assert (last.leads.tolist(), best.leads.tolist()) == ([False, True], [True, False])
    assert best.high[0] == pytest.approx(0.45) and best.probability[0] > 0.9
    assert pa.compare(pair, 20, objective="best").value == pytest.approx([0.45, 0.65], abs=1e-3)


def test_a_resumed_run_may_stay_at_its_last_score():
    steps = np.arange(100_000, 101_001, 20.0)
    losses = 2 + 30 * steps**-0.37 + np.random.default_rng(0).normal(0, 0.01, (40, len(steps)))
    f = pa.forecast(pa.Curves(steps, losses, "loss", axis="steps"), [101_020, 202_000], context=False)
    truth = 2 + 30 * f.at**-0.37
    assert ((f.low <= losses[:, -1:]) & (losses[:, -1:] <= f.high)).mean(axis=0).min() >= 0.8
    assert ((f.low <= truth) & (truth <= f.high)).mean() >= 0.85


def test_a_corpus_that_a_member_never_saw_is_forecast_far_better_than_by_the_last_value(taggers):
    errors, fold = [], folds(taggers)
    for i in np.unique(fold):
        task = cut(taggers[fold == i], 0.1, 0.375, mape)
        value = pa.forecast(
            task.seen, np.nan_to_num(task.at, nan=1), forecaster=member(pa.Forecaster.shipped(), i)
        ).value
        errors.append([task.error(value), task.error(task.last_value)])
    ours, last_value = np.mean(errors, axis=0)
    assert ours < 0.2 * last_value


def test_identical_noisy_learners_seldom_get_a_clear_lead():
    sizes, rng = 1000 * 2.0 ** np.arange(7), np.random.default_rng(1)
    scores = 90 - 25 * (sizes / 1000) ** -0.45 + rng.normal(0, 1.5, (400, len(sizes)))
    keys = [(i // 2, i) for i in range(400)]
    result = pa.compare(pa.Curves(sizes, scores, "percent", keys=keys), within="key_0")
    assert (result.probability[result.leads] > 0.9).mean() <= 0.15
