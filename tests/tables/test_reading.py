import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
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
WIDE = FRAME.pivot(index="size", columns="tagger", values="accuracy")
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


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
        CLEAN + "Total,70000,510.125\n,,\n",
        CLEAN + "crf,40000,\ncrf,80000,n/a\n",
        "Accuracy\n" + WIDE.to_csv(),
        "Accuracy\n" + WIDE.assign(mean=WIDE.mean(axis=1), cost=[70, 80, 90]).to_csv(),
        "Accuracy\n" + WIDE.T.to_csv(),
        WIDE.T.rename_axis("Accuracy").rename(columns=lambda size: f"{size // 1000}k").to_csv(),
        "Accuracy\n" + pd.concat([(WIDE + i).add_suffix(f"_seed{i + 1}") for i in (-1, 1)], axis=1).to_csv(),
        "".join(f"{name}\n{WIDE[name].rename('accuracy').to_csv()}\n" for name in WIDE),
        "size,accuracy\n" + "".join(f"# {name}\n{WIDE[name].to_csv(header=False)}" for name in WIDE),
        CLEAN.replace("añejo,10", ",10")
        .replace("añejo,20", ",20")
        .replace("crf,10", ",10")
        .replace("crf,20", ",20"),
        FRAME.to_string(index=False),
        pytest.param("# a setting\n" * 150 + CLEAN, id="long preamble"),
        CLEAN.replace("\n", ",\n").replace("accuracy,", "accuracy"),
        with_header("tagger,size,accuracy,note").replace("86.5", "86.5,redo"),
        with_header('tagger,"Training\nsize",accuracy'),
        with_header("TAGGER,TRAINSIZE,VALACC"),
        with_header("tagger,Words (thousands),F-score").replace("000,", ","),
        with_header("tagger,size (k),accuracy").replace("000,", "k,"),
        CLEAN.replace("86.5", "86.5 ± 0.3") + "crf,40000,#DIV/0!\n",
        FRAME.assign(made=["2024-01-01", "2024-01-02", "2024-01-02"] * 2, status=list("aabbba")).to_csv(),
        FRAME.assign(n=5, tokens=FRAME["size"]).to_csv(columns=["tagger", "n", "tokens", "accuracy"]),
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
    assert_clean(read(FRAME.to_json(orient="records", indent=2), "curves.json"))
    nested = [
        {"run": {"tagger": name}, "size": size, "test": {"acc": acc}} for name, size, acc in FRAME.to_numpy()
    ]
    assert_clean(read("\r".join(map(json.dumps, nested)), "curves.jsonl"))
    assert list(read(CLEAN.replace("añejo", "Łódź").encode("cp1250"), encoding="cp1250").keys) == [
        "crf",
        "Łódź",
    ]


def test_workbooks_with_merged_names_or_a_sheet_for_each_curve(read):
    FRAME.set_index(["tagger", "size"]).to_excel(
        book := io.BytesIO(), startrow=2, startcol=1, merge_cells=True
    )
    assert_clean(read(book.getvalue(), "curves.xlsx"))
    with pd.ExcelWriter(book := io.BytesIO()) as sheets:
        for name, frame in FRAME.groupby("tagger"):
            frame.drop(columns="tagger").to_excel(sheets, sheet_name=name)
    assert_clean(read(book.getvalue(), "curves.xlsx"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "old" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_workbooks_with_notes_hidden_sheets_and_cells_shown_as_percent(read):
    table = [["size", "Accuracy (%)"], [1.125, 0.5], [2.125, 0.75]]
    curves = read(workbook(notes=[["words", "are tokens"], ["seed", 3]], new=table, old=table), "curves.xlsx")
    assert (curves.kind, curves.size.tolist(), curves.score.tolist()) == (
        "fraction",
        [1.125, 2.125],
        [0.5, 0.75],
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["size", "error (%)"], [1, 0.3], [2, 0.2]], "says percent and its values are at most 1"),
        ([["size", "acc"], [1, 70], [2, "#REF!"]], "sheet a, row 3: '#REF!' in the column 'acc'"),
        ([["size", "acc"], [1, 70], *[[]] * 3000, {3000: "stray"}], "nearly all empty"),
    ],
)
def test_refusals_of_workbooks(read, rows, message):
    with pytest.raises(pa.InputError, match=message):
        read(workbook(a=rows), "curves.xlsx")


def test_sizes_are_whole_where_nothing_shows_the_mark(read):
    assert read("size\tacc\n1.000\t70\n2.500\t80\n").size.tolist() == [1000, 2500]


def test_a_percent_sign_means_hundredths_of_a_fraction(read):
    assert read("size,error\n1,25%\n2,0.125\n3,0.5%\n", kind="error").score.tolist() == [0.25, 0.125, 0.005]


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
        ("run-focal_acc-tag-val_loss.csv", "Wall time,Step,Value\n1.5,0,3.0\n2.5,1,2.0\n3.5,2,1.5\n"),
        (
            "scalars.csv",
            "tag,step,value\n" + "".join(f"lr,{i},0.1\nloss,{i},{v}\n" for i, v in enumerate([3, 2, 1.5])),
        ),
        ("metrics.csv", "epoch,step,test_loss,train_loss\n0,9,,3\n1,19,,2\n2,29,,1.5\n3,30,1.7,\n"),
    ],
)
def test_training_logs_count_from_zero(read, name, content):
    curves = read(content, name)
    assert (curves.kind, curves.sizes.tolist(), curves.scores.tolist()) == (
        "loss",
        [[1, 2, 3]],
        [[3, 2, 1.5]],
    )


def test_a_lightning_log_with_a_learning_rate_monitor(read):
    epochs = (
        f",0.1,{100 * i},,,\n{i},,{100 * i + 49},9,,\n{i},,{100 * i + 99},8,,\n{i},,{100 * i + 99},,0.5,{loss}\n"
        for i, loss in enumerate([3, 2, 1.5])
    )
    log = "epoch,lr-Adam,step,train_loss,val_acc,val_loss\n" + "".join(epochs)
    assert read(log, score="val_loss").sizes.tolist() == [[1, 2, 3]]
    assert not read(log + ",0.1,300,,,\n3,,349,7,,\n", score="val_loss").diverged.any()
    assert read(log, score="val_loss", size="step").sizes.tolist() == [[100, 200, 300]]
    assert read(log, score="train_loss").sizes.tolist() == [[50, 100, 150, 200, 250, 300]]
    assert read("epoch,step,val_loss\n1,125,3\n3,251,2\n5,377,1.5\n").sizes.tolist() == [[2, 4, 6]]


def test_a_weights_and_biases_chart_with_two_runs_and_two_metrics(read):
    metrics = {"_step": [3, 7, 11], "val/loss": [3, 2, 1.5], "test/loss": [9, 8, 7]}
    chart = {
        f"{run} - {metric}{band}": np.add(values, shift)
        for shift, run in enumerate(["dry-sun-1", "test-time"])
        for metric, values in metrics.items()
        for band in ("", "__MIN", "__MAX")
    }
    export = pd.DataFrame(chart).rename_axis("epoch").to_csv(quoting=1)
    with pytest.raises(pa.InputError, match="could be 'val/loss' or 'test/loss'; choose with --score"):
        read(export)
    curves = read(export, score="val/loss")
    assert (list(curves.keys), curves.scores.tolist()) == (
        ["dry-sun-1", "test-time"],
        [[3, 2, 1.5], [4, 3, 2.5]],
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
    "name", ["Max Entropy", "SD-net", "Index tagger", "Model S", "self-training", "Memory based", "words"]
)
def test_a_learner_may_have_any_name(name):
    table = WIDE.rename(columns={"crf": name})
    assert set(pa.read_curves(table, kind="percent").keys) == {"añejo", name}


@pytest.mark.parametrize(
    "text",
    [
        "svm\nsize,acc\n1,50\n3,60\nnb\nsize,acc\n2,70\n4,80\n",
        "gpu,size,acc\nsvm,1,50\nsvm,3,60\nnb,2,70\nnb,4,80\n",
        "svm\nsize,acc\n1,49\n1,51\n3,60\nnb\n2,70\n4,79\n4,81\n",
    ],
)
def test_blocks_whose_sizes_start_again_stay_apart(read, text):
    curves = read(text)
    assert (list(curves.keys), curves.scores.tolist()) == (["nb", "svm"], [[70, 80], [50, 60]])


def test_a_remark_between_folds_names_no_curve(read):
    text = "fold,size,acc\n1,1,50\n1,2,60\n# resumed\n2,1,52\n2,2,62\n"
    assert read(text).scores.tolist() == [[51, 61]]


def test_sizes_in_a_row(read):
    curves = read("words,100,200,400\naccuracy,70.5,80,85\n")
    assert (curves.kind, curves.size.tolist(), curves.score.tolist()) == (
        "percent",
        [100, 200, 400],
        [70.5, 80, 85],
    )
    for text in ("Menge,1,2,4\n100,70,60,50\n200,80,70,60\n", "svm,1,100,180\nsvm,1,200,85\n"):
        with pytest.raises(pa.InputError, match="no size column"):
            read(text, kind="reward")


def test_a_learner_named_after_its_loss_does_not_set_the_kind(read):
    table = WIDE.set_axis(["focal loss", "baseline"], axis=1).to_csv()
    assert read("Accuracy\n" + table).kind == "percent"
    for text in (table, "Accuracy\n" + table.replace("baseline", "hinge loss")):
        with pytest.raises(pa.InputError, match="give --kind"):
            read(text)


@pytest.mark.parametrize("names", [("train", "test"), ("train_scores_mean", "test_scores_mean")])
def test_training_scores_are_left_out(names):
    table = WIDE.set_axis(names, axis=1)
    assert pa.read_curves(table, kind="percent").scores.tolist() == [[82.25, 86.5, 89.75]]


@pytest.mark.parametrize("models", [["125M", "1B"], ["large", "small"]])
def test_size_may_be_that_of_the_model(models):
    table = FRAME.rename(columns={"size": "tokens", "tagger": "size"}).assign(size=np.repeat(models, 3))
    curves = pa.read_curves(table)
    assert (list(curves.keys), curves.sizes.tolist()) == (models, [[5000, 10000, 20000]] * 2)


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


def test_curves_do_not_share_memory_with_the_frame():
    table = FRAME.astype({"size": float})
    curves = pa.read_curves(table)
    curves.size[:] = curves.score[:] = 1
    assert_clean(pa.read_curves(table))


def test_columns_may_be_numbered():
    assert_clean(pa.read_curves(FRAME.set_axis([0, 1, 2], axis=1), size=1, score=2, by=0, kind="percent"))


def test_a_learner_with_one_score_is_kept():
    table = pd.DataFrame({"size": [1, 2], "acc_a": [50, 60], "acc_b": [None, 70], "steps": [31, 72]})
    assert pa.read_curves(table).layout.count.tolist() == [2, 1]


def test_two_sizes_beat_the_steps_that_each_run_took():
    table = pd.DataFrame({"size": [100, 100, 200, 200], "steps": [31, 35, 72, 80], "acc": [50, 52, 60, 62]})
    assert pa.read_curves(table).scores.tolist() == [[51, 61]]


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
        ("size;loss\n1;7,5\n2;3.125\n3;2,2\n", "line 3: '3.125' in 'loss' can be read two ways"),
        ("size,acc\n1,70%\n2,0.8\n", "only some of its values have a percent sign; give --kind"),
        ('size,acc,note\n1,70,"redo\n2,80,\n3,85,\n', "line 2: a quotation mark is not closed"),
        (CLEAN.replace("crf,5000", '"crf,5000'), "line 5: a quotation mark is not closed"),
        ("size,epoch,acc\n" + "".join(f"{n},{e},50\n" for n in "123" for e in "1234"), "'size' or 'epoch'"),
        ("size,reward\n1,1.7e308\n1,-1.7e308\n", "too large to average"),
        (b"\x89PNG\0\0\1", "not text"),
    ],
)
def test_refusals_name_cause_and_place(read, content, message):
    with pytest.raises(pa.InputError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["\u03b5-greedy", "\u03c3=2", "\u00b5", "\u00d72", "Łódź", "模型", "é"])
def test_unicode_is_never_taken_for_another_encoding(read, name, encoding):
    curves = read(f"run,step,reward\n{name},1,2\n{name},2,3\n".encode(encoding))
    assert list(curves.keys) == [name] and "encoding" not in curves.notes[0]


def test_another_encoding_is_named_or_refused(read, caplog):
    assert read(CLEAN.encode("cp1252")).notes[0].startswith("encoding: windows-1252; size")
    assert read(CLEAN.encode("cp1252"), encoding="cp1250").notes[0].startswith("encoding: cp1250")
    with pytest.raises(pa.InputError, match="not text in UTF-8, UTF-16 or Windows-1252"):
        read(CLEAN.replace("añejo", "ťah").encode("cp1250"))
    assert not caplog.records


def test_a_tensorboard_run_does_not_give_its_name_to_the_kind(read):
    log = "Wall time,Step,Value\n1.5,1,0.5\n2.5,2,0.7\n"
    with pytest.raises(pa.InputError, match="give --kind"):
        read(log, "focal_loss.csv")
    assert read(log, "run-focal_loss-tag-accuracy.csv").kind == "fraction"
    assert list(read(log, "focal_loss.csv", kind="fraction").keys) == ["focal_loss"]
    assert read(WIDE.to_csv(), "accuracy.csv").kind == "percent"


@pytest.mark.parametrize(
    ("axis", "columns"),
    [
        ("steps", ["epoch", "global_step", "Iteration", "episodes", "total_timesteps", "tokens_seen"]),
        ("data", ["size", "words", "n_train", "Training set size (tokens)", "num_samples"]),
        (None, ["tokens", "x", "flops"]),
    ],
)
def test_the_axis_follows_from_the_size_column(axis, columns):
    for name in columns:
        table = pd.DataFrame({name: [1, 2], "loss": [3, 2]})
        curves = pa.read_curves(table, size=name)
        assert (curves.axis, list(curves.keys)) == (axis, ["loss"])
        assert pa.read_curves(table, size=name, axis="data").axis == "data"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": "time"}, "the axis is"),
        ({"kind": ["loss"]}, "unknown kind"),
        ({"score": ["accuracy"]}, "score takes the name of a column, not a list"),
        ({"by": [["tagger"]]}, "by takes the name of a column"),
        ({"encoding": 8}, "the encoding is a name"),
        ({"decimal": np.zeros(2)}, "the decimal mark"),
        ({"source": {"size": [1]}}, "not a dict"),
        ({"source": None}, "not a NoneType"),
        ({"source": []}, "no table"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.read_curves(**{"source": FRAME} | options)
