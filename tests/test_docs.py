"""The examples in the manual and in docstrings run."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from postacc_jax.cli import main
from tests.taggers.language import as_columns, invent

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [file for file in sorted(ROOT.glob("postacc_jax/**/*.py")) if ">>> " in file.read_text("utf-8")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("corpus.tsv").write_text(as_columns(invent(4000)))
    Path("curves.csv").write_text(*blocks(ROOT / "docs/start.md", "csv"))


@pages_with("python")
def test_python_examples(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@pages_with("console")
def test_commands_print_what_is_shown(page, capsys):
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = example.splitlines()
        assert main(shlex.split(command.replace("python -m postacc_jax.", "postacc "))[1:]) == 0
        printed = "".join(capsys.readouterr()).splitlines()
        assert [line for line in shown if line not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, section in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("file", MODULES, ids=lambda file: file.name)
def test_docstrings(file):
    results = doctest.testmod(importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts)))
    assert results.attempted and not results.failed
