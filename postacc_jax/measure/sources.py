"""The files behind a tagger: its scripts and modules, and in turn the files that those name or import."""

import ast
import hashlib
import os
import re
import shutil
import site
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

_LARGE = 1 << 26  # bytes from which a file is known by its size and time
_SHELL_SCRIPTS = (".sh", ".bash", ".bat", ".cmd", ".ps1")
_WORD = re.compile(r"""[^\s;|&<>()=,'"`]+""")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_PACKAGE = Path(__file__).resolve().parents[1]


class SourceFile(NamedTuple):
    path: Path
    digest: str
    modified: int  # in nanoseconds
    is_script: bool

    @property
    def is_output(self) -> bool:
        """Whether it has been written to since, like a log. Asked after the tagger has run."""
        return not self.is_script and (
            not self.path.exists() or self.path.stat().st_mtime_ns != self.modified
        )


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [_PACKAGE, *(Path(folder).resolve() for folder in folders)]


def is_installed(path: Path) -> bool:
    """Whether it is part of Python, of an installed package or of this one, and so not the user's own code."""
    return any(map(path.resolve().is_relative_to, _library_folders()))


def _modules(name: str, folder: Path) -> Iterator[Path]:
    """Where the files that `import name` or `python -m name` runs would be."""
    for part in name.split("."):
        if not part.isidentifier():
            return
        yield folder / f"{part}.py"
        folder /= part
        yield folder / "__init__.py"
    yield folder / "__main__.py"


def _named_in_shell(text: str, folder: Path) -> Iterator[Path]:
    words = {*_WORD.findall(text), *(inside for _, inside in _QUOTED.findall(text))}
    words = {os.path.expanduser(os.path.expandvars(word)) for word in words}  # noqa: PTH111
    entered = [Path(word) for word in words if os.path.isdir(word)]  # noqa: PTH112
    for word in words:
        yield folder / Path(word).name  # as in "$HERE/train.py"
        for start in (Path(), folder, *entered):
            yield start / word
            yield from _modules(word, start)


def _named_in_python(source: bytes, folder: Path) -> Iterator[Path]:
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):
        return
    root = folder
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (Path(node.value), folder / node.value)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            starts = [folder.joinpath(*[".."] * (level - 1))] if level else [root, folder, Path()]
            for alias in node.names:
                name = f"{module}.{alias.name}" if module else alias.name
                yield from (path for start in starts for path in _modules(name, start))


def _read(path: Path) -> tuple[SourceFile, Iterable[Path]]:
    """A file, and the paths that it may refer to."""
    status = path.stat()
    large = status.st_size >= _LARGE
    data = f"{status.st_size} {status.st_mtime_ns}".encode() if large else path.read_bytes()
    has_interpreter = data.startswith(b"#!")
    is_python = path.suffix == ".py" or (has_interpreter and b"python" in data.partition(b"\n")[0])
    is_script = is_python or has_interpreter or path.suffix in _SHELL_SCRIPTS
    file = SourceFile(
        path=path, digest=hashlib.sha256(data).hexdigest(), modified=status.st_mtime_ns, is_script=is_script
    )
    if not is_script or is_installed(path):
        return file, ()
    if is_python:
        return file, _named_in_python(data, path.parent)
    return file, _named_in_shell(data.decode(errors="replace"), path.parent)


def source_files(modules: Iterable[Path], commands: Iterable[str]) -> list[SourceFile]:
    """These modules, the programs and files that these shell commands name, and all that they lead to."""
    waiting = list(modules)
    for command in commands:
        waiting += _named_in_shell(command, Path())
        waiting += (Path(program) for word in _WORD.findall(command) if (program := shutil.which(word)))
    found: dict[Path, SourceFile] = {}
    while waiting:
        path = waiting.pop()
        # Unlike Path.is_file, this takes any text.
        if not (os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size):  # noqa: PTH113
            continue
        path = path.resolve()
        if path not in found and not path.is_relative_to(_PACKAGE):
            found[path], named = _read(path)
            waiting += named
    return sorted(found.values())
