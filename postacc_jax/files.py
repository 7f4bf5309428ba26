"""Users' paths and modules, and output that is written safely: whole or not at all, and by one process at a time."""

import contextlib
import os
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from postacc_jax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded where that is possible; `Path.expanduser` raises for an unknown user."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, not a {type(path).__name__}")
    return Path(os.path.expanduser(path))  # noqa: PTH111


def user_object(name: str, role: str) -> Any:
    """What `module:name` refers to. `role` says what it should be, for the message."""
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"cannot load the {role} {name}: {type(error).__name__}: {error}") from error


def followed(path: Path) -> Path:
    """Where an output that is a link points, so that the link survives the final rename."""
    if not os.path.islink(path):  # noqa: PTH114
        return path
    with writing(path), contextlib.suppress(FileNotFoundError):
        path.stat()  # refuses a loop of links; a link may point to a file that is yet to be made
    return Path(os.path.realpath(path))


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def check_output(path: Path, force: bool) -> None:
    """Refuses an output that cannot be written, or would be replaced unasked. A link stands for its target."""
    target = followed(path)
    with writing(path):
        irregular = beside(target.absolute(), ".partial").is_dir() if target.name else True
        irregular |= path.exists() and not path.is_file()
    if irregular:
        raise InputError(f"cannot write {path}: it is not a regular file")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or replace it with --force (force=True)")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {target.parent} is not writable")


@contextlib.contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Turns a failure of the disk into one line."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        raise InputError(f"cannot write {path}: {cause}{advice}") from error


def inert(text: "pd.Series") -> "pd.Series":
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number is harmless."""
    number = text.str.fullmatch(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
    formula = text.str.match("\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")  # also at full width
    return text.mask(formula & ~number, "'" + text)


@contextlib.contextmanager
def whole_text(path: Path) -> Iterator[TextIO]:
    """A text file that appears whole or not at all."""
    path = followed(path)
    new = beside(path, ".new.partial")  # `.partial` may hold the work that this file comes from
    try:
        with writing(path), new.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


@contextlib.contextmanager
def alone(out: Path) -> Iterator[None]:
    """The system frees this lock when its process dies, so a killed sweep never blocks the next."""
    import filelock  # slow to import, and only writers need it

    path = beside(followed(out), ".lock")  # one lock for all the names of a file
    lock = filelock.FileLock(path, blocking=False)
    with writing(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another process is writing {out}") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()
