import io
import json

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

import postacc_jax as pa
from tests.tables.test_reading import workbook

NAN = np.nan
LOG = pd.DataFrame({"epoch": range(1, 8), "val_loss": [1.3, 0.96, 0.82, 0.74, 0.68, NAN, NAN]})
WIDE = pd.DataFrame({"epoch": [1, 2, 3, 4], "loss_a": [4, 3, 2, 1.5], "loss_b": [4, 3, NAN, NAN]})


def parquet(columns):
    pyarrow.parquet.write_table(pyarrow.table(columns), saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("cell", ["nan", "NaN", " -nan", "inf", "Infinity", ""])
def test_a_log_that_ends_in_nan(read, cell):
    curves = read(LOG.to_csv(index=False, na_rep=cell))
    assert (curves.diverged_at.tolist(), curves.size.tolist()) == ([6], [1, 2, 3, 4, 5])
    assert curves.notes[1].startswith("diverged") and curves.notes[1].endswith("val_loss at 6")


def test_a_frame_cannot_tell_nan_from_blank(read):
    busy = LOG.assign(train_loss=LOG["val_loss"], lr=0.1, val_acc=0.1)
    for table in (
        LOG,
        LOG[::-1],
        LOG.iloc[[5, 2, 6, 0, 4, 1, 3]],
        busy,
        LOG.rename(columns={"epoch": "size"}),
    ):
        assert pa.read_curves(table, score="val_loss").diverged_at.tolist() == [6]
    assert read(LOG.to_parquet(), "log.parquet").diverged_at.tolist() == [6]


@pytest.mark.parametrize(("cell", "at"), [(NAN, 3), (np.inf, 3), (None, NAN)])
def test_formats_that_tell_nan_from_blank(read, cell, at):
    columns = WIDE.to_dict("list") | {"loss_b": [4.0, 3.0, cell, cell]}
    rows = list(zip(*columns.values(), strict=True))
    cells = [[str(value) if value is cell and cell else value for value in row] for row in rows]
    for name, content in {
        "a.json": json.dumps([dict(zip(columns, row, strict=True)) for row in rows]),
        "a.parquet": parquet(columns),
        "a.xlsx": workbook(a=[list(columns), *cells]),
    }.items():
        assert_array_equal(read(content, name).diverged_at, [NAN, at])


def test_what_was_never_measured_did_not_diverge(read):
    sparse = pd.DataFrame(
        {"step": range(1, 12), "val_loss": [NAN, NAN, NAN, 3, NAN, NAN, NAN, 2, NAN, NAN, NAN]}
    )
    for curves in (
        read(LOG.to_csv(index=False, na_rep="n/a")),
        read("size,loss\n100,3\n200,2\n400,\n"),
        read(sparse.to_csv(index=False, na_rep="nan")),
        pa.read_curves(sparse),
        pa.read_curves(LOG.assign(train_loss=1.0)),
        pa.read_curves(pd.DataFrame({"size": [1, 2, 3], "acc": [50, 60, NAN]})),
        pa.read_curves(WIDE),
        pa.read_curves(WIDE, score="loss_b"),
        pa.read_curves(WIDE.set_axis(["epoch", "a", "b"], axis=1), score="b", kind="loss"),
        pa.read_curves(WIDE.set_index("epoch").T.rename_axis("model"), kind="loss"),
    ):
        assert not curves.diverged.any()


def test_an_overdue_evaluation_in_a_sparse_log(read):
    sparse = pd.DataFrame(
        {"step": range(1, 15), "val_loss": [NAN, NAN, NAN, 3, NAN, NAN, NAN, 2, *[NAN] * 6]}
    )
    assert read(sparse.to_csv(index=False, na_rep="nan")).diverged_at.tolist() == [12]
    assert pa.read_curves(sparse).diverged.all()


def test_a_nan_that_recovers_is_missing(read):
    curves = read("epoch,loss\n1,3\n2,nan\n3,2\n")
    assert (curves.diverged.any(), curves.size.tolist()) == (False, [1, 3])
    assert curves.notes[1].endswith("goes on: loss (1)")


def test_a_seed_that_diverged_is_left_out_and_named(read):
    seeds = "seed,epoch,loss\n0,1,4\n0,2,3\n0,3,{}\n1,1,5\n1,2,900\n1,3,nan\n"
    wide = "epoch,loss_seed0,loss_seed1\n1,4,5\n2,3,900\n3,2,nan\n"
    for curves in (read(seeds.format(2)), read(wide)):
        assert (curves.diverged.any(), curves.score.tolist()) == (False, [4, 3, 2])
        assert curves.notes[1] == "seeds or folds that diverged are left out of the mean: loss (1 of 2)"
    assert read(seeds.format("nan")).diverged_at.tolist() == [3]


def test_a_curve_lives_while_one_of_its_folds_does(read):
    curves = read("fold,words,loss\n0,4000,3\n0,8000,2\n1,4003,4\n1,8003,nan\n")
    assert (curves.diverged.any(), curves.score.tolist()) == (False, [3, 2])


def test_a_run_that_diverged_at_once(read):
    with pytest.raises(pa.InputError, match="the run diverged at once, as 'loss' is NaN"):
        read("epoch,loss\n1,nan\n2,nan\n")
    with pytest.raises(pa.InputError, match="all NaN: the run diverged at once, or was never scored"):
        pa.read_curves(LOG[5:])
    for text in (
        "run,epoch,loss\na,1,3\na,2,2\nb,1,nan\nb,2,nan\n",
        "epoch,loss_a,loss_b\n1,3,nan\n2,2,nan\n",
        "Step,a - loss,b - loss\n1,3,NaN\n2,2,NaN\n",
    ):
        assert_array_equal(read(text).diverged_at, [NAN, 1])


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize(
    ("loss", "accuracy", "diverged_at"),
    [
        ([1, NAN, NAN], [0.8, 0.1, 0.1], 4),
        ([1, NAN, NAN], [0.8, 0.7, 0.7], 4),
        ([1, 1, NAN], [0.8, 0.8, 0.1], 5),
        ([1, NAN, NAN], [0.8, 0.81, 0.82], NAN),  # the loss overflows, and the run goes on learning
        ([NAN, 1, NAN], [0.8, 0.8, 0.1], NAN),  # the loss is logged less often
        ([1, 1, 1], [0.8, 0.1, 0.1], NAN),
    ],
)
def test_an_accuracy_that_is_stuck_beside_a_loss_of_nan(read, as_file, loss, accuracy, diverged_at):
    table = pd.DataFrame({"epoch": range(1, 6), "loss": [3, 2, *loss], "val_acc": [0.5, 0.6, *accuracy]})
    curves = read(table.to_csv(index=False, na_rep="nan")) if as_file else pa.read_curves(table)
    assert_array_equal(curves.diverged_at, [diverged_at])
    assert curves.size.tolist() == [epoch for epoch in range(1, 6) if not epoch >= diverged_at]
