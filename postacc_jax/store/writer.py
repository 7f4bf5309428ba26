"""Fills `OUT.partial` chunk by chunk, and renames it when it is whole."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import h5py
import numpy as np

from postacc_jax.errors import InputError
from postacc_jax.files import alone, beside, check_output, writing
from postacc_jax.store.layout import VERSION, StoreLayout, Writes

_COMMIT_SECONDS = 1.0  # of work that a kill may cost, beyond the chunks in flight
_COMMIT_BYTES = 1 << 25  # the disk takes them while later chunks are fitted, and not all at the end


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


class Progress(NamedTuple):
    version: int  # of the format
    fingerprint: str
    done: np.ndarray


def progress(partial: Path) -> Progress | None:
    """Of a partial store. None if it never got as far as a chunk, or is damaged."""
    try:
        with h5py.File(partial, "r") as file:
            done, attrs = file["progress/done"][:], file.attrs
            found = Progress(
                version=attrs["format_version"].item(), fingerprint=attrs["fingerprint"], done=done
            )
            return found if done[0] else None
    except (FileNotFoundError, LookupError, RuntimeError, ValueError, TypeError):
        return None
    except OSError as error:
        if error.errno:  # the system's refusal, not a damaged file
            raise
        return None


def _holds(partial: Path, expected: Iterable[Writes]) -> bool:
    with h5py.File(partial, "r") as file:
        parts = (part for writes in expected for part in writes)
        return all(np.array_equal(file[name][at : at + len(values)], values) for name, at, values in parts)


class Writer:
    """An open partial store. Its first mark says that it is laid out, and its last that it is complete."""

    def __init__(self, partial: Path) -> None:
        self.partial, self.file = partial, h5py.File(partial, "r+")
        self._variables: dict[str, h5py.Dataset] = {}
        self._unmarked: list[int] = []
        self._committed, self._unsynced_bytes = monotonic(), 0
        self.done = self.file["progress/done"][1:-1].astype(bool)

    def variable(self, name: str) -> h5py.Dataset:
        if name not in self._variables:
            self._variables[name] = self.file[name]
        return self._variables[name]

    def write(self, writes: Writes, chunk: int | None = None) -> None:
        for name, start, values in writes:
            piece = _COMMIT_BYTES // values.itemsize
            for done in range(0, len(values), piece):
                self._put(name, int(start) + done, values[done : done + piece])
                if self._unsynced_bytes >= _COMMIT_BYTES:
                    self.commit()
        self._unmarked += [] if chunk is None else [chunk + 1]
        if monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def _put(self, name: str, start: int, values: np.ndarray) -> None:
        """Through the low-level interface, which takes a tenth of the time of a slice."""
        variable, shape = self.variable(name).id, (len(values),)
        place = variable.get_space()
        place.select_hyperslab((start,), shape)
        variable.write(h5py.h5s.create_simple(shape), place, np.ascontiguousarray(values))
        self._unsynced_bytes += values.nbytes

    def commit(self, *marks: int) -> None:
        """Marks chunks as done only once their values are on the disk."""
        self.file.flush()
        os.fsync(handle := self.file.id.get_vfd_handle())
        if self._unsynced_bytes >= _COMMIT_BYTES and hasattr(os, "posix_fadvise"):
            # The system then reuses these pages for the next chunks, instead of filling its memory with the store.
            os.posix_fadvise(handle, 0, 0, os.POSIX_FADV_DONTNEED)
        self.variable("progress/done")[sorted([*self._unmarked, *marks])] = 1
        self.file.flush()
        self._unmarked, self._committed, self._unsynced_bytes = [], monotonic(), 0


def _create(
    partial: Path, layout: StoreLayout, settings: Mapping[str, Any], chunks: int, fingerprint: str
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
    layout: StoreLayout,
    settings: Mapping[str, Any],
    chunks: int = 0,
    fingerprint: str = "",
    before_rename: Callable[[Path], None] = lambda partial: None,
    inputs: Callable[[np.ndarray], Iterable[Writes]] = lambda done: (),
) -> Iterator[Writer]:
    """Starts a store, or resumes the one with this fingerprint. It becomes `out` if the block ends well.

    `inputs(done)` gives what the finished chunks were computed from, which the store must hold to be resumed.
    Comparing that then costs less than hashing it for every store.
    """
    partial = beside(out, ".partial")
    check_output(out, force)
    with writing(out), alone(out):
        check_output(out, force)
        found = progress(partial)
        resumed = (
            found is not None
            and bool(fingerprint)
            and found.fingerprint == fingerprint
            and _holds(partial, inputs(found.done[1:-1]))
        )
        if found is not None and not resumed and found.done[1:].any() and not force:
            if found.version != VERSION:
                raise InputError(
                    f"{partial} holds part of a sweep by another release of postacc_jax; "
                    "finish it with that release, or discard it with --force"
                )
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
