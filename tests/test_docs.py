"""The examples in the manual and in docstrings run."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

from tests.taggers.language import as_columns, invent

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if EXAMPLE.search(page.read_text("utf-8"))
]
MODULES = [file for file in sorted(ROOT.glob("postacc_jax/**/*.py")) if ">>> " in file.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus.tsv").write_text(as_columns(invent(4000)))
    exec(compile("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), page.name, "exec"), {})


@pytest.mark.parametrize("file", MODULES, ids=lambda file: file.name)
def test_docstrings(file):
    results = doctest.testmod(importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts)))
    assert results.attempted and not results.failed
