"""Unfinished work is resumed by the tagger that did it and by no other, wherever the output points."""

import copy
import importlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from postacc_jax import InputError
from postacc_jax.files import alone
from postacc_jax.measure import journal, measure_curve
from postacc_jax.measure.fingerprint import fingerprint
from postacc_jax.taggers import ShellTagger

from .language import invent

RELEASED = Path(__file__).with_name("released")  # left by version 0.1.0 after 4 runs of `measure`
measure = partial(measure_curve, invent(400), kernel=300, step=600, folds=3, out="c.csv")
MODULE = """
import re, threading
import settings
SEEN, LOCK, STOP_WORDS, PATTERN = [], threading.Lock(), {"the", "a", "an", "of"}, re.compile("a")
class Tagger:
    def train(self, sentences):
        import lazily
        with LOCK:
            SEEN.append((len(STOP_WORDS), PATTERN, lazily.MORE, "weights.txt"))
    def tag(self, words):
        return [settings.TAG] * len(words)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    files = {
        "mine.py": MODULE,
        "settings.py": "TAG = 'DET'\n",
        "lazily.py": "MORE = 1\n",
        "weights.txt": "1\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    importlib.invalidate_caches()
    yield
    forget_modules()


def forget_modules():
    for name in ("mine", "settings", "lazily"):
        sys.modules.pop(name, None)


def interrupt(tagger="thede-harper", **options):
    """Measures until 4 runs are done."""
    get, calls = journal.Journal.get, []

    def counted(*args):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return get(*args)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal.Journal, "get", counted)
        measure(tagger, **options)


def edit(name, old, new):
    assert old in Path(name).read_text()
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize("restart", [False, True])
def test_a_tagger_that_only_changed_its_own_state_resumes(restart):
    interrupt("mine:Tagger")
    if restart:
        forget_modules()
    assert measure("mine:Tagger").resumed == 4


def test_a_tagger_is_the_same_in_another_process():
    program = (
        "import mine, nltk.tag.tnt as tnt; from postacc_jax.measure.fingerprint import fingerprint\n"
        "print(fingerprint([mine.Tagger(), tnt.TnT(), lambda: mine.STOP_WORDS]))"
    )
    path = os.pathsep.join(sys.path)
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": path}
        )
        for seed in "12"
    )
    assert first == second and b"lazily.py" in first


@pytest.mark.parametrize(
    "change",
    [
        ("mine.py", "settings.TAG", "'VERB'"),
        ("settings.py", "DET", "VERB"),
        ("lazily.py", "1", "2"),
        ("weights.txt", "1", "2"),
    ],
)
def test_an_edited_module_is_not_resumed(change):
    interrupt("mine:Tagger")
    edit(*change)
    forget_modules()
    with pytest.raises(InputError, match=f"{change[0]} has changed.*--force.*--resume"):
        measure("mine:Tagger")
    assert measure("mine:Tagger", resume=True).resumed == 4


def test_force_mixes_no_two_curves():
    interrupt("mine:Tagger")
    edit("settings.py", "DET", "VERB")
    forget_modules()
    assert measure("mine:Tagger", force=True).resumed == 0
    assert (
        pd.read_csv("c.csv")["accuracy"].nunique() == 1
    )  # one tag for all words scores the same at every size


PARAMETERS = st.recursive(
    st.none() | st.integers() | st.text() | st.binary() | st.frozensets(st.text()),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def state(parameters):
    return fingerprint(partial(dict, parameters=parameters)).state


@given(PARAMETERS, PARAMETERS)
def test_fingerprints_are_equal_when_the_parameters_are(one, other):
    assert state(one) == state(copy.deepcopy(one))
    assert (state(one) == state(other)) == (one == other)


CELL = """
import numpy as np
OPTIONS = {"tag": "DET"}
def pick(default="."):
    return OPTIONS.get("tag", default)
class Base:
    rate = 0.5
    @property
    def choice(self):
        return pick()
def make(depth):
    class Tagger(Base):
        def train(self, sentences):
            self.depth = depth
        def tag(self, words):
            return [self.choice] * len(words)
    return Tagger()
tagger = make(3)
tagger.weights = np.ones(5000) * 7
"""


@pytest.mark.parametrize(
    "change",
    [
        ("DET", "VERB"),
        ('"."', '"X"'),
        ("0.5", "0.6"),
        ("pick()", "pick().upper()"),
        ("(3)", "(4)"),
        ("* 7", "* 8"),
    ],
)
def test_a_tagger_changed_in_a_notebook_is_not_resumed(change):
    def run(cell):
        exec(cell, namespace := {"__name__": "notebook"})
        return namespace["tagger"]

    interrupt(run(CELL))
    with pytest.raises(InputError, match="code or parameters have changed"):
        measure(run(CELL.replace(*change)))
    assert measure(run(CELL)).resumed == 4


@pytest.mark.parametrize("name", ["my tools/fit.sh", "my tools/inner.sh", "tag.sed", "weights.txt"])
def test_an_edited_script_is_not_resumed(name):
    Path("my tools").mkdir()
    Path("my tools/fit.sh").write_text('sh "$(dirname "$0")/inner.sh"\n')
    Path("my tools/inner.sh").write_text("echo trained\n")
    Path("tag.sed").write_text("s/..*/DET/\n")
    Path("train.log").write_text("an earlier run\n")
    tagger = ShellTagger("sh 'my tools/fit.sh' --init=weights.txt {train} >> train.log", "sed -f tag.sed")
    interrupt(tagger)
    edit(name, "\n", "\n# new\n")
    with pytest.raises(InputError, match=f"{Path(name).name} has changed"):
        measure(tagger)
    edit(name, "\n# new\n", "\n")
    assert measure(tagger).resumed == 4


def test_a_forced_measurement_resumes_without_force_over_the_same_old_file():
    Path("c.csv").write_text("old")
    interrupt(force=True)
    Path("c.csv").write_text("put here since")
    with pytest.raises(InputError, match="exists"):
        measure()
    Path("c.csv").write_text("old")
    assert measure().resumed == 4


@pytest.mark.parametrize("link", [False, True])
def test_a_journal_of_the_release_resumes(link):
    if link:
        Path("c.csv").symlink_to("target.csv")
    Path("c.csv.partial").write_bytes((RELEASED / "thede-harper.journal").read_bytes())
    assert measure().resumed == 4
    pd.testing.assert_frame_equal(pd.read_csv("c.csv"), measure(out=None).to_frame())
    assert not Path("c.csv.partial").exists()


def test_a_journal_of_the_release_needs_the_users_word_on_their_tagger():
    tagger = ShellTagger("cp {train} {model}", "sed 's/..*/DET/'")
    Path("c.csv.partial").write_bytes((RELEASED / "command.journal").read_bytes())
    with pytest.raises(InputError, match="does not say which version"):
        measure(tagger)
    assert measure(tagger, resume=True).resumed == 4


@pytest.mark.parametrize("exists", [False, True])
def test_an_output_that_is_a_link_is_followed(exists):
    target = Path("disk/curve.csv")
    target.parent.mkdir()
    Path("c.csv").symlink_to(target)
    if exists:
        target.write_text("old")
    with alone(target), pytest.raises(InputError, match="another process"):
        measure(force=True)
    interrupt(force=exists)
    assert Path("disk/curve.csv.partial").exists()
    assert measure().resumed == 4
    assert Path("c.csv").is_symlink() and list(target.parent.iterdir()) == [target]
    assert len(pd.read_csv(target)) == 2


@pytest.mark.parametrize(
    ("target", "message"), [("c.csv", "symbolic links"), ("absent/c.csv", "does not exist")]
)
def test_a_link_that_leads_nowhere_is_refused_and_kept(target, message):
    Path("c.csv").symlink_to(target)
    with pytest.raises(InputError, match=message):
        measure(force=True)
    assert Path("c.csv").readlink() == Path(target)
