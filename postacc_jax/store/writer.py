"""Fills `OUT.partial` chunk by chunk, and renames it when it is whole."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from time import monotonic
from typing import Any, TextIO

import filelock
import h5py
import numpy as np
import pandas as pd

from postacc_jax.errors import InputError
from postacc_jax.store.layout import Layout, Writes

_COMMIT_SECONDS = 1.0  # of work that a kill may cost, beyond the chunks in flight


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def check_output(path: Path, force: bool) -> None:
    with writing(path):
        irregular = beside(path.absolute(), ".partial").is_dir() if path.name else True
        irregular |= path.exists() and not path.is_file()
    if irregular:
        raise InputError(f"cannot write {path}: it is not a regular file")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another name, or replace it with --force (force=True)")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {path.parent} is not writable")


@contextlib.contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Turns a failure of the disk into one line."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
        raise InputError(f"cannot write {path}: {cause}{advice}") from error


def inert(text: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return text.mask(
        text.str.match(r"\s*[=+\-@]|[\t\r]") & pd.to_numeric(text, errors="coerce").isna(), "'" + text
    )


@contextlib.contextmanager
def whole_text(path: Path) -> Iterator[TextIO]:
    """A text file that appears whole or not at all."""
    new = beside(path, ".new.partial")  # `.partial` may hold the work that this file comes from
    try:
        with writing(path), new.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def progress(partial: Path) -> tuple[str, np.ndarray] | None:
    """The fingerprint and the finished chunks of a partial store. None if it never got as far as a chunk."""
    try:
        with h5py.File(partial, "r") as file:
            done = file["progress/done"][:]
            return (file.attrs["fingerprint"], done) if done[0] else None
    except (FileNotFoundError, KeyError, RuntimeError):
        return None
    except OSError as error:
        if error.errno:  # the system's refusal, not a damaged file
            raise
        return None


class Writer:
    """An open partial store. Its first mark says that it is laid out, and its last that it is complete."""

    def __init__(self, partial: Path) -> None:
        self.partial, self.file = partial, h5py.File(partial, "r+")
        self._variables: dict[str, h5py.Dataset] = {}
        self._unmarked: list[int] = []
        self._committed = monotonic()
        self.done = self.file["progress/done"][1:-1].astype(bool)

    def variable(self, name: str) -> h5py.Dataset:
        if name not in self._variables:
            self._variables[name] = self.file[name]
        return self._variables[name]

    def write(self, writes: Writes, chunk: int | None = None) -> None:
        for name, start, values in writes:
            self.variable(name)[start : start + len(values)] = values
        self._unmarked += [] if chunk is None else [chunk + 1]
        if monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def commit(self, *marks: int) -> None:
        """Marks chunks as done only once their values are on the disk."""
        self.file.flush()
        os.fsync(self.file.id.get_vfd_handle())
        self.variable("progress/done")[sorted([*self._unmarked, *marks])] = 1
        self.file.flush()
        self._unmarked, self._committed = [], monotonic()


def _create(
    partial: Path, layout: Layout, settings: Mapping[str, Any], chunks: int, fingerprint: str
) -> None:
    partial.unlink(missing_ok=True)
    free = shutil.disk_usage(partial.parent).free
    if layout.size > free:
        raise InputError(
            f"cannot write {partial}: it needs {layout.size / 1e6:,.1f} MB, and {free / 1e6:,.1f} are free"
        )
    try:
        layout.create(partial, settings, chunks + 2)
        with h5py.File(partial, "r+") as file:
            file.attrs["fingerprint"] = fingerprint
            file["progress/done"][:] = 0
        with partial.open("r+b") as raw:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(raw.fileno(), 0, partial.stat().st_size)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def open_writer(
    out: Path,
    force: bool,
    layout: Layout,
    settings: Mapping[str, Any],
    chunks: int = 0,
    fingerprint: str = "",
    before_rename: Callable[[Path], None] = lambda partial: None,
) -> Iterator[Writer]:
    """Starts a store, or resumes the one with this fingerprint. It becomes `out` if the block ends well."""
    partial = beside(out, ".partial")
    check_output(out, force)
    with writing(out), alone(out):
        check_output(out, force)
        found = progress(partial)
        resumed = bool(fingerprint) and found is not None and found[0] == fingerprint
        if found is not None and not resumed and found[1][1:].any() and not force:
            raise InputError(
                f"{partial} holds part of a sweep with other input or settings; "
                "run that one again to finish it, or discard it with --force"
            )
        if not resumed:
            _create(partial, layout, settings, chunks, fingerprint)
        with writing(out, "; run the same command again to resume"):
            writer = Writer(partial)
            with writer.file:
                writer.commit(0)
                try:
                    yield writer
                    writer.commit(chunks + 1)
                except (KeyboardInterrupt, InputError):
                    writer.commit()
                    raise
            _sync(partial)
            before_rename(partial)
            partial.replace(out)


@contextlib.contextmanager
def alone(out: Path) -> Iterator[None]:
    """The system frees this lock when its process dies, so a killed sweep never blocks the next."""
    path = beside(out, ".lock")
    lock = filelock.FileLock(path, blocking=False)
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
