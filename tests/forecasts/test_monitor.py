import json

import numpy as np
import pytest

import postacc_jax as pa
from postacc_kernels.forecast.network import predict

EPOCHS = np.arange(1.0, 201)


def first_stop(sizes, scores, **settings):
    monitor = pa.Monitor(**settings)
    for size, score in zip(sizes, scores, strict=True):
        if monitor.update(size, score).state != "continue":
            break
    return monitor, size


def answers(monitor):
    return {name: value for name, value in vars(monitor).items() if isinstance(value, str | float)}


def test_converges_once_the_true_gain_is_under_the_limit():
    def law(size):
        return 90 - 30 * size**-0.7

    sizes = 2 ** np.arange(0, 14, 0.5)
    monitor, size = first_stop(sizes, law(sizes), kind="percent", min_gain=0.5)
    assert monitor.state == "converged"
    assert 0.1 < law(2 * size) - law(size) < 0.55


def test_a_noisy_dense_curve_that_still_gains_continues():
    sizes = np.arange(1.0, 401)
    losses = 1 + 3 * sizes**-0.3 + np.random.default_rng(0).normal(0, 0.03, len(sizes))
    assert first_stop(sizes, losses, kind="loss")[0].state == "continue"


@pytest.mark.parametrize("noise", [0, 0.003])
def test_overfitting_is_caught_within_patience(noise):
    losses = (
        0.3 + 2 / EPOCHS + 0.002 * (EPOCHS / 5) ** 3 + np.random.default_rng(1).normal(0, noise, len(EPOCHS))
    )
    monitor, epoch = first_stop(EPOCHS, losses, kind="loss")
    assert (monitor.state, monitor.best_size) == ("worsening", EPOCHS[losses.argmin()])
    assert monitor.best_score == losses.min()
    assert epoch <= monitor.best_size + 10


@pytest.mark.parametrize("end", [[np.nan], [np.inf], [40, 900]])
def test_divergence(end):
    losses = [2, 1.5, 1.2, 1.0, 0.9, *end]
    monitor, epoch = first_stop(EPOCHS[: len(losses)], losses, kind="loss")
    assert (monitor.state, monitor.best_size, epoch) == ("diverged", 5, len(losses))


def test_one_spike_is_not_divergence():
    losses = 1 + 3 / np.sqrt(EPOCHS[:30])
    losses[12] = 50
    assert first_stop(EPOCHS[:30], losses, kind="loss")[0].state == "continue"


def test_agrees_with_the_batch_resumes_and_never_recompiles(taggers):
    curve = taggers[0].scheme(step=20_000)
    monitor = pa.Monitor("percent", axis=taggers.axis, sizes=curve.size[:3], scores=curve.score[:3])
    compiled = predict._cache_size()
    for size, score in zip(curve.size[3:], curve.score[3:], strict=True):
        monitor.update(size, score)
    assert predict._cache_size() == compiled
    batch = pa.forecast(taggers[:3].scheme(step=20_000), 2 * curve.size[-1], context=False)
    assert [monitor.low, monitor.value, monitor.high] == pytest.approx(
        [batch.low[0, 0], batch.value[0, 0], batch.high[0, 0]]
    )
    resumed = pa.Monitor(**json.loads(json.dumps(monitor.saved())))
    assert answers(resumed.update(9e5, 93)) == answers(monitor.update(9e5, 93))


def test_repeated_late_and_missing_observations_are_tidied_as_curves_are():
    sizes, scores = [1, 2, 2, 8, 4, 9, 16], [50, 60, 62, 75, 70, np.nan, 77]
    monitor = pa.Monitor("percent")
    for observation in zip(sizes, scores, strict=True):
        monitor.update(*observation)
    assert monitor.curves.scores.tolist() == [[50, 61, 70, 75, 77]]
    assert answers(monitor) == answers(pa.Monitor("percent", sizes=sizes, scores=scores))


def test_an_accuracy_stops_at_the_same_size_in_either_unit():
    scores = 90 - 89.5 / np.sqrt(EPOCHS[::2] ** 2)  # starts at half a percent
    (percent, size), (fraction, same) = (
        first_stop(EPOCHS[::2], scores / unit, kind=kind)
        for kind, unit in (("percent", 1), ("fraction", 100))
    )
    assert (percent.kind, fraction.kind, size) == ("percent", "fraction", same)
    assert 0.4 < 89.5 / size / 2 < 1.2


@pytest.mark.parametrize("observation", [(0, 50), (3, 101), (np.nan, 50), (3, None)])
def test_a_refused_observation_changes_nothing(observation):
    monitor = pa.Monitor("percent").update(1, 40).update(2, 45)
    with pytest.raises(pa.InputError):
        monitor.update(*observation)
    assert (monitor.saved()["sizes"], monitor.state, monitor.best_size) == ([1, 2], "continue", 2)


def test_a_flat_noisy_reward_has_not_diverged():
    rewards = np.random.default_rng(0).normal(size=(300, 12))
    assert "diverged" not in pa.judge(pa.Curves(EPOCHS[:12], rewards, "reward")).state


@pytest.mark.parametrize("arguments", [{}, {"kind": None}, {"sizes": [1, 2], "scores": [3, 2]}], ids=str)
def test_the_kind_is_required(arguments):
    with pytest.raises(pa.InputError, match="kind"):
        pa.Monitor(**arguments)


@pytest.mark.parametrize(
    ("scores", "kind"), [([], "fraction"), ([0.5, 0.7], "fraction"), ([9, 6, 4, 3], "percent")]
)
def test_a_monitor_saved_by_the_first_release_resumes(scores, kind):
    saved = {
        "kind": None,
        "min_gain": 1.0,
        "coverage": 0.9,
        "sizes": [1, 2, 3, 4][: len(scores)],
        "scores": scores,
    }
    monitor = pa.Monitor(**saved)
    assert (monitor.kind, monitor.curves.score.tolist()) == (kind, scores)
    assert pa.Monitor(**monitor.update(5, 40).saved()).kind == "percent"


@pytest.mark.parametrize(
    ("kind", "score"), [("percent", 70), ("percent", 100), ("loss", 0.3), ("loss", 0), ("reward", -21)]
)
def test_a_constant_never_worsens(kind, score):
    curves = pa.Curves(EPOCHS[:60], np.full((60, 60), score), kind).up_to(EPOCHS[:60])
    assert set(pa.judge(curves, context=False).state) <= {"continue", "converged"}


@pytest.mark.parametrize("noise", [0, 0.001, 0.01])
@pytest.mark.parametrize("kind", ["loss", "percent"])
def test_a_warm_up_is_waited_for(noise, kind):
    progress = np.cumsum(np.minimum(EPOCHS[:40] / 40, 1) ** 2) / 30
    losses = 0.5 + 1.8 / (1 + progress**2) + np.random.default_rng(0).normal(0, noise, (40, 40))
    curves = pa.Curves(EPOCHS[:40], losses if kind == "loss" else 100 - 39 * losses, kind).up_to(EPOCHS[:40])
    assert set(pa.judge(curves, context=False).state) == {"continue"}


@pytest.mark.parametrize("height", [1, 5, 50])
def test_a_spike_that_fades_is_waited_for(height):
    losses = 1 + 3 / np.sqrt(EPOCHS[:50]) + height * (EPOCHS[:50] >= 25) * 0.4 ** np.abs(EPOCHS[:50] - 25)
    assert first_stop(EPOCHS[:50], losses, kind="loss")[0].state == "continue"


@pytest.mark.parametrize("scores", [[3.1, 2.6, 2.4], 0.5 + 1 / EPOCHS + 0.02 * np.sin(EPOCHS)], ids=len)
def test_falling_scores_need_a_kind(scores):
    with pytest.raises(pa.InputError, match="give their kind"):
        pa.Curves(EPOCHS[: len(scores)], scores)
    assert pa.Curves(EPOCHS[: len(scores)], scores[::-1]).kind == "percent"


def test_a_reward_at_its_cap_has_converged():
    monitor, episode = first_stop(
        episodes := np.arange(1.0, 401), np.minimum(500, 10 * episodes), kind="reward"
    )
    assert monitor.state == "converged" and episode > 50
