import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import postacc_jax as pa

RESTART = """\
epoch,val_accuracy
0,0.35
1,0.418
2,0.4465
3,0.4629
4,0.4739
0,0.67
1,0.7721
2,0.8148
3,0.8394
4,0.8558
5,0.8676
"""


def log(*attempts, size="epoch"):
    """The loss says which attempt wrote it."""
    rows = [(step, i + 1.0) for i, steps in enumerate(attempts) for step in steps]
    return pd.DataFrame(rows, columns=[size, "loss"])


@pytest.mark.parametrize("text", [RESTART, RESTART.replace("0,0.67", "epoch,val_accuracy\n0,0.67")])
def test_a_restart_keeps_the_last_run(read, text):
    curves = read(text)
    assert curves.size.tolist() == [1, 2, 3, 4, 5, 6]
    assert curves.score.tolist() == [0.67, 0.7721, 0.8148, 0.8394, 0.8558, 0.8676]
    assert curves.notes[1:] == ("the steps start again, so only the last run is read: val_accuracy",)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("attempts", "scores", "note"),
    [
        ([range(1, 6), range(4, 8)], [1, 1, 1, 2, 2, 2, 2], "resumed.*: loss from 4"),
        ([range(1, 9), range(4, 6)], [1, 1, 1, 2, 2], "resumed"),
        ([range(1, 4), range(3, 6)], [1, 1, 2, 2, 2], "resumed"),
        ([range(1, 5), range(1, 5)], [2, 2, 2, 2], "start again"),
        ([range(1, 9), range(1, 5), range(3, 6)], [2, 2, 3, 3, 3], "start again"),
        ([range(1, 5)] * 3, [2, 2, 2, 2], "averaged as folds"),
    ],
)
def test_restarts_resumes_and_folds(attempts, scores, note, order):
    curves = pa.read_curves(log(*attempts)[::order])
    assert (curves.size.tolist(), curves.score.tolist()) == (list(range(1, len(scores) + 1)), scores)
    assert pd.Series(curves.notes).str.contains(note).any()


@given(st.lists(st.tuples(st.integers(2, 9), st.integers(5, 12)), min_size=1, max_size=3))
def test_resumes_agree_with_replaying_the_log(jobs):
    attempts, kept = [range(1, 13)], {}
    for back, length in jobs:
        start = max(attempts[-1].stop - back, 2)
        attempts.append(range(start, start + length))
    table = log(*attempts)
    for step, loss in table.to_numpy():
        kept = {earlier: value for earlier, value in kept.items() if earlier < step} | {step: loss}
    curves = pa.read_curves(table)
    assert dict(zip(curves.size, curves.score, strict=True)) == kept


def test_folds_are_averaged():
    twice = log(range(1, 5), range(1, 5))
    for curves in (
        pa.read_curves(twice.assign(seed=twice["loss"])),
        pa.read_curves(twice.assign(model="m", run=list("aaaabbbb")), by="model"),
        pa.read_curves(twice.rename(columns={"epoch": "words"})),
        pa.read_curves(twice, axis="data"),
        pa.read_curves(twice.sort_values("epoch")),
        pa.read_curves(twice.iloc[[2, 4, 7, 1, 6, 0, 3, 5]]),
        pa.read_curves([twice[:4], twice[4:]], by=[]),
    ):
        assert curves.score.tolist() == [1.5] * 4


def test_each_curve_and_seed_has_its_own_history():
    whole, again = log(range(1, 5)), log(range(1, 4), range(1, 5))
    table = pd.concat(
        [whole.assign(run="a", seed=0), again.assign(run="b", seed=0), whole.assign(run="b", seed=1)]
    )
    curves = pa.read_curves(table.sort_index(kind="stable"))
    assert curves.scores.tolist() == [[1] * 4, [1.5] * 4]
    assert curves.notes[1].endswith("last run is read: b")


def test_a_resume_may_change_the_learning_rate_and_the_date():
    table = log(range(1, 9), range(6, 11))
    table = table.assign(lr=0.1 / table["loss"], date=["2024-01-01"] * 8 + ["2024-01-02"] * 5)
    assert pa.read_curves(table).scores.tolist() == [[1] * 5 + [2] * 5]


@pytest.mark.parametrize("cell", ["nan", ""])
def test_a_resume_undoes_a_divergence(read, cell):
    curves = read(
        "epoch,loss\n1,4\n2,3\n3,9\n" + "".join(f"{i},{cell}\n" for i in range(4, 9)) + "3,2\n4,1\n"
    )
    assert (curves.score.tolist(), curves.diverged.any()) == ([4, 3, 2, 1], False)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("first", [0, 1])
def test_a_run_resumed_in_another_file(first, order):
    table = log(range(first, first + 5), range(first + 3, first + 7)).assign(run="a")
    curves = pa.read_curves([table[:5], table[5:]][::order])
    assert (curves.sizes.tolist(), curves.score.tolist()) == ([list(range(1, 8))], [1, 1, 1, 2, 2, 2, 2])


@pytest.mark.parametrize("form", ["as written", "shuffled", "without a column"])
def test_folds_that_differ_by_a_few_words(form):
    levels, extra = np.array([500, 1000, 2000, 16000]), np.array([[0, 4, 20, 0], [21, 0, 1, 3], [9, 2, 0, 6]])
    table = pd.DataFrame(
        {"fold": np.repeat([0, 1, 2], 4), "words": (levels + extra).ravel(), "acc": np.arange(70, 82)}
    )
    table = table.sample(frac=1, random_state=0) if form == "shuffled" else table
    curves = pa.read_curves(table.drop(columns="fold") if form == "without a column" else table)
    assert curves.size.tolist() == [510, 1002, 2007, 16003]
    assert_allclose(curves.score, [74, 75, 76, 77])


@pytest.mark.parametrize(
    ("size", "folds"),
    [
        ("words", [range(16000, 16060, 6), range(16003, 16060, 6)]),
        ("words", [[1000, 2000, 4000], [1100, 2200, 4400]]),
        ("words", [[n] for n in range(16000, 16010)]),
        ("step", [[1000, 2000, 4000], [1003, 2003, 4003]]),
    ],
)
def test_distinct_sizes_stay_apart(size, folds):
    table = log(*folds, size=size)
    assert pa.read_curves(table.assign(fold=table["loss"])).size.tolist() == sorted(table[size])


@pytest.mark.parametrize(
    ("second", "kept", "note"),
    [(range(64, 700, 64), 0, "start again"), (range(550, 1200, 100), 5, "resumed.* from 550")],
)
def test_an_attempt_that_repeats_no_step(second, kept, note):
    first = range(100, 900, 100)
    curves = pa.read_curves(log(first, second, size="step"))
    assert curves.size.tolist() == [*first[:kept], *second]
    assert pd.Series(curves.notes).str.contains(note).any()


@pytest.mark.parametrize(
    ("steps", "noise"),
    [
        (sorted(range(1000, 31000, 1000), key=str), 1),
        ([*range(11, 21), *range(1, 11)], 1),
        ([*range(10, 200, 10), 15], 1),
        ([*range(10, 100, 10), *range(5, 100, 10)], 0),
    ],
)
def test_rows_of_one_run_out_of_order_are_all_kept(steps, noise):
    loss = 1 / np.array(steps) + noise * np.random.default_rng(0).random(len(steps))
    assert pa.read_curves(pd.DataFrame({"step": steps, "loss": loss})).size.tolist() == sorted(steps)


@pytest.mark.parametrize(
    ("attempts", "scores"),
    [
        ([range(1, 6), range(3, 8)], [1, 1, 2, 2, 2, 2, 2]),
        ([range(1, 4), range(1, 6)], [2] * 5),
        ([range(1, 5)] * 2, [1.5] * 4),
    ],
)
def test_a_loss_over_tokens_is_a_log_unless_its_passes_are_alike(attempts, scores):
    assert pa.read_curves(log(*attempts, size="tokens")).score.tolist() == scores


@pytest.mark.parametrize("epochs", [range(3), range(1, 7)])
@pytest.mark.parametrize("steps", [[100, 200, 300, 400], [0, 1, 2, 3]])
def test_steps_that_start_again_in_each_epoch_count_on(epochs, steps):
    table = pd.DataFrame([(e, s) for e in epochs for s in steps], columns=["epoch", "step"])
    done = np.arange(1, len(table) + 1)
    curves = pa.read_curves(table.assign(loss=1 / done))
    assert curves.sizes.tolist() == [(done * (steps[1] - steps[0])).tolist()]
    assert_allclose(curves.score, 1 / done)


def test_runs_of_several_epochs_and_losses_at_distinct_budgets_are_no_log():
    runs = log(range(1, 5), range(1, 9), size="step")
    assert pa.read_curves(runs.assign(epoch=runs["loss"])).last_size.tolist() == [4, 8]
    budgets = log(range(10, 90, 10), range(15, 90, 10), size="tokens")
    assert len(pa.read_curves(budgets).size) == len(budgets)
