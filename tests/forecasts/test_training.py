import jax
import numpy as np
import pytest

import postacc_jax as pa
from postacc_jax.forecasts.training import adaptation, synthetic
from postacc_jax.forecasts.training.episodes import draw_at_least
from postacc_jax.forecasts.training.tasks import Source

EPOCHS = np.arange(1.0, 31)


def turning(count, seed):
    """Losses that turn upwards at epoch 12."""
    rng = np.random.default_rng(seed)
    losses = rng.uniform(0.5, 1, (count, 1)) * (1 + 1 / EPOCHS + 0.05 * np.maximum(EPOCHS - 12, 0))
    return pa.Curves(EPOCHS, losses + rng.normal(0, 0.003, losses.shape), "loss", axis="steps")


@pytest.fixture
def quick(monkeypatch):
    """One member, and a few steps."""
    monkeypatch.setattr(adaptation, "RECIPE", adaptation.RECIPE._replace(steps=80, batch=32, rate=1e-3))
    monkeypatch.setattr(adaptation, "_MOST_BATCHES", 60)
    return pa.Forecaster(jax.tree.map(lambda v: v[:1], pa.Forecaster.shipped().network))


def test_adapted_weights_learn_a_habit_and_are_saved(quick, tmp_path):
    mine, new = pa.train_forecaster(turning(24, 0), forecaster=quick), turning(10, 1)
    before, after = (pa.forecast(new.up_to(8), 30, context=False, forecaster=f).value for f in (quick, mine))
    assert "adapted to 24 curves" in repr(mine)
    assert (
        np.abs(after.ravel() - new.last_score).mean() < 0.7 * np.abs(before.ravel() - new.last_score).mean()
    )

    mine.save(path := tmp_path / "mine.npz")
    again = pa.forecast(new.up_to(8), 30, context=False, forecaster=pa.Forecaster.load(path))
    assert np.array_equal(again.value, after)
    with pytest.raises(pa.InputError, match="exists"):
        mine.save(path)


def test_weights_that_got_worse_are_not_kept(quick, monkeypatch):
    monkeypatch.setattr(adaptation, "descend", lambda network, *_: network._replace(out=network.out + 0.05))
    kept = pa.train_forecaster(turning(24, 0), forecaster=quick)
    assert kept.network is quick.network and "did not help" in repr(kept)


def test_too_few_curves_are_refused():
    with pytest.raises(pa.InputError, match="there are 3"):
        pa.train_forecaster(turning(3, 0))


@pytest.mark.parametrize("damage", ["text", "cut", "shape", "absent"])
def test_a_wrong_file_is_refused(damage, tmp_path):
    path, network = tmp_path / "weights.npz", pa.Forecaster.shipped().network
    if damage != "absent":
        pa.Forecaster(network._replace(out=network.out[:, 1:]) if damage == "shape" else network).save(path)
    if damage in ("text", "cut"):
        path.write_bytes(b"hello" if damage == "text" else path.read_bytes()[:100_000])
    with pytest.raises(pa.InputError, match=r"weights\.npz"):
        pa.Forecaster.load(path)


@pytest.mark.parametrize(
    ("kind", "tasks"),
    [
        ("error", synthetic.data_curves),
        ("loss", synthetic.loss_runs),
        ("error", synthetic.error_runs),
        ("reward", synthetic.reward_runs),
    ],
)
def test_examples_are_seeded_and_their_targets_lie_ahead(kind, tasks):
    one, two = (draw_at_least(Source("invented", kind, "steps", tasks), 1, [7]) for _ in range(2))
    assert jax.tree.all(jax.tree.map(np.array_equal, one, two))
    assert (one.ahead[:, :-1] > 0).all() and (one.ahead[:, -1] == 0).all()
    assert (one.best >= one.z).all()
