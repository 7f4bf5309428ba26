"""Any file gives a result or an InputError, and a table reads back from any dialect.

These runs are short and seeded. For a campaign, multiply them: FUZZ=200 pytest tests/test_fuzz.py
"""

import bz2
import csv
import gzip
import io
import os
import zipfile
from contextlib import suppress
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import postacc_jax as pa
from postacc_jax.taggers import read_corpus, read_tag_map
from tests.tables.test_reading import CLEAN, FRAME, SEMICOLONS, WIDE
from tests.taggers.test_reading import COLUMNS, CONLLU, SLASH

TIMES = int(os.environ.get("FUZZ", "1"))
PIECES = [
    *"\0\t\n\r \"#%',-./0;|_eké{}[]\ufeff",
    *("", "\n\n", "# ", "1e999", "-1e308", "9" * 30, "1.000", "1,5", "nan", "null", "true", "\\ud800", " - "),
    *(
        "size",
        "epoch",
        "step",
        "acc",
        "loss",
        "fold",
        "weight",
        "value",
        "tag",
        "score",
        "learner",
        "heading",
    ),
]


def excel(frame):
    frame.to_excel(book := io.BytesIO(), startrow=1, merge_cells=True)
    return book.getvalue()


TABLES = {
    "long.csv": CLEAN.encode(),
    "titled.csv": f"Results;;\n\n{SEMICOLONS}# end\n".encode("cp1252"),
    "wide.tsv": WIDE.add_prefix("acc_").to_csv(sep="\t", quoting=csv.QUOTE_ALL).encode("utf-16"),
    "accuracy.csv": WIDE.T.to_csv().encode(),
    "log.csv": b"epoch,step,lr,loss,val_loss\n0,4,0.1,9,\n0,9,,,3\n1,14,0.1,8,\n1,19,,,2\n2,29,,,1.5\n",
    "long.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
    "long.csv.bz2": bz2.compress(CLEAN.encode()),
    "long.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "long.parquet": FRAME.set_index("tagger").to_parquet(compression=None),
    "long.xlsx": excel(FRAME.set_index(["tagger", "size"])),
}
CORPORA = {
    "corpus.tsv": COLUMNS.encode(),
    "corpus.txt": SLASH.encode(),
    "corpus.conllu": CONLLU.encode(),
    "corpus.tsv.gz": gzip.compress(COLUMNS.encode(), mtime=0),
}


def damaged(data, random):
    """A few edits. Most edits of an archive fail its checksum, so half of them go to a file inside."""
    if data.startswith(b"PK") and random.random() < 0.5:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(saved := io.BytesIO(), "w") as new:
            victim = random.choice([name for name in old.namelist() if "sheet" in name or "work" in name])
            for name in old.namelist():
                new.writestr(name, damaged(old.read(name), random) if name == victim else old.read(name))
        return saved.getvalue()
    for _ in range(random.randint(1, 4)):
        at, other = random.randint(0, len(data)), random.randint(0, len(data))
        new = random.choice([random.choice(PIECES).encode(), random.randbytes(1), data[other : other + 20]])
        data = data[:at] + new + data[at + random.choice([0, len(new), len(new), 9]) :]
    return data


def check_table(table, **options):
    with suppress(pa.InputError):
        curves = pa.read_curves(table, **options)
        assert np.isfinite(curves.score).all() and (curves.size > 0).all() and np.isfinite(curves.size).all()
        assert not (np.diff(curves.sizes) <= 0).any() and curves.keys.is_unique and curves.notes


@pytest.mark.parametrize("name", TABLES)
def test_a_damaged_table_gives_curves_or_a_message(tmp_path, name):
    for seed in range(30 * TIMES):
        (tmp_path / name).write_bytes(damaged(TABLES[name], Random(seed)))
        check_table(tmp_path / name)


@pytest.mark.parametrize("name", CORPORA)
def test_a_damaged_corpus_gives_sentences_or_a_message(tmp_path, name):
    for seed in range(100 * TIMES):
        (tmp_path / name).write_bytes(damaged(CORPORA[name], Random(seed)))
        with suppress(pa.InputError):
            assert all(
                s and all(word and tag for word, tag in s) for s in read_corpus(tmp_path / name).tagged()
            )
        with suppress(pa.InputError):
            assert all(fine and coarse for fine, coarse in read_tag_map(tmp_path / name).items())


def test_any_cells_under_any_usual_names(tmp_path):
    names = [
        *PIECES[-12:],
        "words (k)",
        "a - loss",
        "b - loss",
        "acc_fold1",
        "model",
        "",
        "1",
        "2",
        "3",
        "split",
    ]
    cells = [["1", "2", "3", "4"], ["0", "1"], ["0.5", "80", "1.250", ""], ["a", "b", "acc", ""], PIECES]
    for seed in range(100 * TIMES):
        random = Random(seed)
        header = {
            *random.sample(names, random.randint(0, 4)),
            random.choice(names[:3]),
            random.choice(names[3:5]),
        }
        rows = random.randint(0, 12)
        frame = pd.DataFrame({name: random.choices(random.choice(cells), k=rows) for name in sorted(header)})
        options = {"size": names, "score": names, "by": names, "kind": ["fraction", "loss"], "decimal": ".,"}
        chosen = {name: random.choice(values) for name, values in options.items() if random.random() < 0.1}
        frame.to_csv(tmp_path / "table.csv", index=False, sep=random.choice(",;\t"), escapechar="\\")
        check_table(tmp_path / "table.csv", **chosen)
        check_table(frame.apply(pd.to_numeric, errors="coerce") if seed % 2 else frame, **chosen)


@st.composite
def tables(draw):
    """Learners, sizes, and scores in hundredths of a percent."""
    name = st.text("abcdfghjluvwz", min_size=3, max_size=6).map(lambda text: f"Xé{text}")
    learners = sorted(draw(st.sets(name, min_size=2, max_size=3)))
    sizes = sorted(draw(st.sets(st.integers(1, 20) | st.integers(1, 10**7), min_size=3, max_size=5)))
    row = st.lists(st.integers(101, 10000), min_size=len(sizes), max_size=len(sizes))
    return learners, sizes, [draw(row) for _ in learners]


@settings(max_examples=50 * TIMES)
@given(tables(), st.randoms(use_true_random=True))
def test_a_table_reads_back_from_any_dialect(tmp_path_factory, table, random):
    learners, sizes, scores = table
    pick = random.choice
    mark, percent, delimiter = pick(".,"), pick(["", "%", " %"]), pick(",;\t|")
    groups = pick(["", "\xa0", "'", ".,".replace(mark, "")])
    case = pick([str.lower, str.upper, str.title])
    size, score = case(pick(["size", "words", "n_train"])), case(pick(["acc", "accuracy", "val_acc", "f1"]))
    written = [f"{n:,}".replace(",", groups) if n % 1000 else f"{n // 1000}k" for n in sizes]
    cells = [[f"{v // 100}{mark}{v % 100:02}{percent}" for v in row] for row in scores]
    if wide := pick([False, True]):
        rows = [[size, *(f"{score} {name}" for name in learners)], *zip(written, *cells, strict=True)]
    else:
        rows = [
            [name, n, v]
            for name, row in zip(learners, cells, strict=True)
            for n, v in zip(written, row, strict=True)
        ]
        rows = [["model", size, score], *random.sample(rows, len(rows))]
    extras = [(0, "", range(len(rows))), (9, "seconds", (random.randint(1, 9) for _ in rows))]
    for at, name, values in random.sample(extras, pick([0, 1, 2])):
        rows = [[*row[:at], value, *row[at:]] for row, value in zip(rows, [name, *values], strict=False)]
    rows.insert(random.randint(0, len(rows)), pick([[], [""] * len(rows[0])]))
    rows = pick([[], [["My results"], []], [["Results", "run 3"]]]) + rows
    dialect = {"delimiter": delimiter, "lineterminator": pick(["\n", "\r\n"]), "quoting": pick([0, 1])}
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))

    curves = pa.read_curves(path)
    assert list(curves.keys) == [f"{score} {name}" if wide else name for name in learners]
    assert (curves.kind, curves.sizes.tolist()) == ("percent", [sizes] * len(learners))
    assert curves.scores.tolist() == (np.array(scores) / 100).tolist()
