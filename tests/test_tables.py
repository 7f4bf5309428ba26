import contextlib
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import postacc_jax as pa

CLEAN = """\
tagger,size,accuracy
añejo,5000,80.5
añejo,10000,84.125
añejo,20000,87.0
crf,5000,82.25
crf,10000,86.5
crf,20000,89.75
"""
FRAME = pd.read_csv(io.StringIO(CLEAN))
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="curves.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pa.read_curves(tmp_path / name, **options)

    return read


def assert_clean(curves):
    assert (curves.kind, list(curves.keys)) == ("percent", ["añejo", "crf"])
    assert_array_equal(curves.sizes, [[5000, 10000, 20000]] * 2)
    assert_array_equal(curves.scores, [[80.5, 84.125, 87], [82.25, 86.5, 89.75]])


def with_header(header):
    return CLEAN.replace("tagger,size,accuracy", header)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("\n", "\r\n"),
        *(CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")),
        SEMICOLONS,
        SEMICOLONS.replace("000;", ".000;"),
        SEMICOLONS.replace("000;", "\xa0000;").replace("\n", " %\n").replace("accuracy %", "accuracy"),
        CLEAN.replace("000,", "k,"),
        FRAME.assign(size=FRAME["size"].map("{:,}".format)).to_csv(index=False),
        "Accuracy, by size\nrun 3,,\n\n" + CLEAN.replace("crf,5000", ",,\n\ncrf,5000") + "\nmade on Monday\n",
        with_header("Tagger,Words,Acc"),
        with_header("model,n_train,Test accuracy (%)"),
        with_header("model,Training set size (words),valAcc"),
        FRAME.to_csv(),
        FRAME[::-1].to_csv(index=False),
        FRAME.assign(seconds=[1, 1, 2, 1, 2, 2], cost=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6]).to_csv(index=False),
        FRAME.assign(train_accuracy=99.0, accuracy_std=0.1, sentence_accuracy=40.0).to_csv(index=False),
        FRAME.assign(sentences=FRAME["size"] // 20, notes=["redo", *[""] * 5]).to_csv(index=False),
        pd.concat(FRAME.assign(fold=i, accuracy=FRAME["accuracy"] + i) for i in (-1, 1)).to_csv(index=False),
        FRAME.assign(coverage=[1, None, 1, 1, 2, 1]).to_csv(index=False),
        CLEAN + "# crf,30000,10\n",
        CLEAN + "crf,40000,\ncrf,80000,n/a\n",
        "Accuracy\n" + FRAME.pivot(index="size", columns="tagger", values="accuracy").to_csv(),
    ],
)
def test_files_as_people_save_them(read, content):
    assert_clean(read(content))


def test_other_containers(read):
    assert_clean(pa.read_curves(FRAME))
    assert_clean(pa.read_curves(FRAME.set_index(["tagger", "size"])))
    assert_clean(pa.read_curves(FRAME.astype({"tagger": "category", "size": "Int32", "accuracy": "float32"})))
    assert_clean(read(gzip.compress(CLEAN.encode()), "curves.csv.gz"))
    assert_clean(read(FRAME.to_parquet(), "curves.parquet"))
    assert_clean(read(FRAME.to_json(orient="records", lines=True), "curves.jsonl"))


def test_workbooks_with_merged_names_or_a_sheet_for_each_curve(read):
    FRAME.set_index(["tagger", "size"]).to_excel(
        book := io.BytesIO(), startrow=2, startcol=1, merge_cells=True
    )
    assert_clean(read(book.getvalue(), "curves.xlsx"))
    with pd.ExcelWriter(book := io.BytesIO()) as sheets:
        for name, frame in FRAME.groupby("tagger"):
            frame.drop(columns="tagger").to_excel(sheets, sheet_name=name)
    assert_clean(read(book.getvalue(), "curves.xlsx"))


def test_long_files_keep_their_thousands(read):
    sizes = np.arange(10, 3000, 10)
    rows = "".join(f"{size:,};{size % 7 + 0.5}\n".translate(str.maketrans(",.", ".,")) for size in sizes)
    assert_array_equal(read("size;loss\n" + rows).size, sizes)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run-a-tag-val_loss.csv", "Wall time,Step,Value\n1.5,0,3.0\n2.5,1,2.0\n3.5,2,1.5\n"),
        ("wandb.csv", "Step,a - loss,a - loss__MIN,a - loss__MAX\n0,3,3,3\n1,2,2,2\n2,1.5,1.5,1.5\n"),
        ("metrics.csv", "epoch,step,train_loss,val_loss\n0,4,9,\n0,9,,3\n1,14,8,\n1,19,,2\n2,29,,1.5\n"),
    ],
)
def test_training_logs_count_from_zero(read, name, content):
    curves = read(content, name)
    assert (curves.kind, curves.sizes.tolist(), curves.scores.tolist()) == (
        "loss",
        [[1, 2, 3]],
        [[3, 2, 1.5]],
    )


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("dataset", [3, 11]),
        ("epochs", [1, 5]),
        ("split", ["test", "train"]),
        ("id", ["007", "NA"]),
        ("lr", [0.01, 0.1]),
    ],
)
def test_a_setting_names_curves_and_is_not_averaged(read, column, values):
    frame = FRAME.drop(columns="tagger").assign(**{column: np.repeat(values, 3)})
    assert list(read(frame.to_csv(index=False)).keys) == values


@pytest.mark.parametrize(
    ("column", "values", "kind"),
    [
        ("accuracy", [0.5, 1.0], "fraction"),
        ("F1", [50, 90], "percent"),
        ("error", [0.5, 0.1], "error"),
        ("test_error", [12, 0.8], "percent_error"),
        ("mean_squared_error", [12, 8], "loss"),
        ("neg_mean_squared_error", [-9, -5], "reward"),
        ("return", [-5, 300], "reward"),
    ],
)
def test_the_kind_follows_from_name_and_range(column, values, kind):
    curves = pa.read_curves(pd.DataFrame({"size": [1, 2], column: values}))
    assert curves.kind == kind
    assert f"kind: {kind} (inferred)" in curves.notes[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"max_depth": [2, 10], "min_samples_leaf": [1, 5]},
        {"max_depth": [2, 10], "epochs": [1, 5]},
        {"min_samples_split": [2, 20]},
        {"text_rep": ["bert", "tfidf"]},
        {"split": ["in_domain", "ood"]},
    ],
)
@pytest.mark.parametrize("size", ["size", "step"])
def test_a_grid_of_settings_is_averaged_over_seeds_alone(settings, size):
    index = pd.MultiIndex.from_product(
        [*settings.values(), [0, 1], [10, 20, 40]], names=[*settings, "seed", size]
    )
    curves = pa.read_curves(pd.DataFrame({"acc": np.linspace(50, 90, len(index))}, index))
    assert (list(curves.keys.names), curves.layout.count.tolist()) == (
        list(settings),
        [3] * 2 ** len(settings),
    )


def test_measurements_in_a_log_name_no_curve():
    step = np.arange(1, 9001)
    log = {"step": step, "train_loss": 1 / step, "val_loss": np.where(step % 1500, np.nan, 2 / step)}
    curves = pa.read_curves(pd.DataFrame(log).assign(gpu_mem=3.71 + step % 2 / 100, is_best=step % 3 == 0))
    assert curves.sizes.tolist() == [list(range(1500, 9001, 1500))]


def test_models_on_different_sizes_stay_apart():
    table = pd.DataFrame({"params": np.repeat([10, 100], 3), "tokens": [50, 100, 200, 500, 1000, 2000]})
    assert list(pa.read_curves(table.assign(loss=[5, 4, 3.5, 4.5, 3, 2])).keys) == [10, 100]


def test_a_wide_table_keeps_every_learner():
    rise = np.arange(15)
    table = {
        "size": 10 + rise,
        "svm": 70 + rise,
        "nb": 72 + rise // 4,
        "Time Series Forest": 75 + rise,
        "seconds": 70 + rise,
    }
    assert list(pa.read_curves(pd.DataFrame(table), kind="percent").keys) == [
        "Time Series Forest",
        "nb",
        "svm",
    ]


@pytest.mark.parametrize(
    ("steps", "sizes"),
    [([0, 100, 200], [100, 200]), ([49, 99, 149], [50, 100, 150]), ([5, 10, 15], [5, 10, 15])],
)
def test_steps_become_amounts_of_training(steps, sizes):
    assert pa.read_curves(pd.DataFrame({"step": steps, "loss": [3, 2, 1]})).size.tolist() == sizes


def test_columns_of_any_pandas_type_can_be_present():
    odd = {
        "bin": pd.cut([1] * 6, [0, 2]),
        "half": np.float16(1),
        "sparse": pd.arrays.SparseArray([0] * 6),
        "z": 1j,
    }
    assert pa.read_curves(FRAME.assign(**odd)).scores.tolist() == pa.read_curves(FRAME).scores.tolist()


def test_curves_of_one_row_are_not_averaged():
    assert pa.read_curves(FRAME[::3]).scores.tolist() == [[80.5], [82.25]]


def test_files_name_their_curves_where_nothing_else_does(tmp_path):
    for name, frame in FRAME.groupby("tagger"):
        frame.drop(columns="tagger").to_csv(tmp_path / f"{name}.csv", index=False)
    assert_clean(pa.read_curves(sorted(tmp_path.iterdir())))
    assert_clean(pa.read_curves([FRAME[:2], FRAME[2:]]))
    assert len(pa.read_curves([FRAME, FRAME])) == 4


def test_options_override_inference(read):
    text = with_header("who,how much,how good")
    assert_clean(read(text, size="How much", score="how good", by="who", kind="percent"))
    assert read("size;reward\n1.000;1.250\n2.000;1.500\n", decimal=",").score.tolist() == [1250, 1500]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "curves.csv is empty"),
        ("size,accuracy\n", "no observations"),
        ("tagger,accuracy\na,1\n", "no size column.*--size"),
        ("tagger,size\na,1\n", "no score column.*--score"),
        (
            "Title\n\n" + CLEAN.replace("86.5", "high"),
            "line 8: 'high' in the column 'accuracy' is not a number",
        ),
        (CLEAN.replace("crf,5000", "# a remark\ncrf,0"), "line 6: the size is 0"),
        (CLEAN.replace("86.5", "186.5"), "line 6: the score 186.5 is beyond 100"),
        (CLEAN.replace("86.5", "86,5"), "line 6: 4 fields, but the header has 3"),
        (CLEAN.replace("crf,10000", ",10000"), "line 6: 'tagger' is empty"),
        (CLEAN.replace("crf,10000", "CRF,10000"), "line 6: 'CRF' in 'tagger' is nearly 'crf'"),
        (with_header("tagger,size,score"), "does not say whether higher is better; give --kind"),
        ("size,accuracy\n1,0.5\n2,0.7\n3,80\n", "neither a fraction nor a percentage"),
        ("size,val_acc,val_loss\n1,0.5,2\n", "could be 'val_acc' or 'val_loss'; choose with --score"),
        ("size;reward\n1;1.250\n2;1.500\n", "line 2: '1.250' in 'reward' can be read two ways"),
        ('step,perplexity\n1,"12,500"\n2,450\n', "line 2: '12,500' in 'perplexity' can be read two ways"),
        ("size;acc\n500;80.5\n1.000;84.1\n", "line 3: '1.000' in 'size' can be read two ways"),
        (b"\x89PNG\0\0\1", "not text"),
    ],
)
def test_refusals_name_cause_and_place(read, content, message):
    with pytest.raises(pa.InputError, match=message):
        read(content)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text('0,;."\n\t%-eé #', max_size=3), st.integers(0, 9)),
        max_size=4,
    )
)
def test_a_damaged_file_gives_curves_or_a_message(tmp_path_factory, edits):
    text, path = CLEAN, tmp_path_factory.getbasetemp() / "damaged.csv"
    for at, new, removed in edits:
        text = text[:at] + new + text[at + removed :]
    path.write_text(text, "utf-8")
    with contextlib.suppress(pa.InputError):
        curves = pa.read_curves(path)
        assert (curves.size > 0).all() and np.isfinite(curves.score).all()
