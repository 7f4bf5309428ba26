"""The examples in the manual and in docstrings run, and the manual names what exists."""

import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import pytest

import postacc_jax as pa
from postacc_jax.cli import main
from tests.taggers.language import as_columns, invent

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "postacc_jax", ROOT / "kernels/postacc_kernels"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [file for file in sorted(ROOT.glob("postacc_jax/**/*.py")) if ">>> " in file.read_text("utf-8")]

NUMBER = r"[+-]?\d+(?:,\d{3})*(?:\.\d+)?"
FROM_THE_FORECAST = [
    rf"{NUMBER} {NUMBER} to {NUMBER}",  # a value and its interval, in a table
    rf"(?<=about ){NUMBER}",
    rf"{NUMBER} to {NUMBER}(?=\))",
    rf"(?<=should gain ){NUMBER}",
    rf"(?:over |under )?\b{NUMBER}%(?! interval)",  # a chance
]


def masked(line):
    """Without the forecast's digits, and the widths and decimal places that follow from them."""
    line = re.sub("|".join(FROM_THE_FORECAST), "#", " ".join(line.split()))
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):g}", line)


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
        printed = list(map(masked, "".join(capsys.readouterr()).splitlines()))
        assert [line for line in map(masked, shown) if line not in printed] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("160,000   95.72  95.52 to 95.89  +1.12  -0.92 to +1.29   4,000", "160,000 # # 4,000"),
        (
            "hmm  93.40  95.32  94.63 to 95.93  under 1%  passed near 18,200",
            "hmm 93.4 # # passed near 18,200",
        ),
        ("96 takes about 201,000 (90% interval: 172,000 to 272,000)", "96 takes about # (90% interval: #)"),
        (
            "should gain 1.12 points, against a min_gain of 0.5.",
            "should gain # points, against a min_gain of 0.5.",
        ),
        ("crf  2  stopped  80,000  99.21  -  -", "crf 2 stopped 80,000 99.21 - -"),
    ],
)
def test_only_the_forecast_is_masked(line, expected):
    assert masked(line) == expected


def test_the_reference_is_current():
    written = (ROOT / "docs/reference.md").read_text("utf-8")
    assert written == runpy.run_path(str(ROOT / "docs/reference.py"))["page"](), "run `make docs`"
    assert [name for name in pa.__all__ if not re.search(rf"^### `{name}[`.]", written, re.MULTILINE)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert {ROOT / path for path in listed} == set(PAGES[1:])


def test_the_architecture_names_every_package_and_only_files_that_exist():
    named, missing = set(), []
    for line in (ROOT / "docs/architecture.md").read_text("utf-8").splitlines():
        paths = re.findall(r"`([\w./]+(?:/|\.(?:pyi?|html|npz|toml)))`", line)
        folders = [ROOT, *PACKAGES]
        if line.startswith("| `"):  # the row of a package, whose files are named without it
            own, *paths = paths
            folders = [package / own for package in PACKAGES if (package / own).exists()]
            named.update(folders)
            missing += [] if folders else [own]
        missing += [path for path in paths if not any((folder / path).exists() for folder in folders)]
    assert missing == []
    assert {file.parent for package in PACKAGES for file in package.glob("*/__init__.py")} <= named


def test_the_version_is_the_changelogs_newest(capsys):
    newest = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[0]
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"postacc {newest}\n"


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
