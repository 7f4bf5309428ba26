"""Arrays and curves that stay on disk until a part of them is asked for, and are checked when it is."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from postacc_jax.curves import Curves, Kind, Ragged
from postacc_jax.errors import InputError
from postacc_jax.store.layout import OPTIONAL
from postacc_jax.wording import printable

_GAP = 4096


@contextlib.contextmanager
def reading(path: Path, file: h5py.HLObject) -> Iterator[None]:
    """Turns what a closed or damaged store causes into one line. HDF5 raises errors of almost every type."""
    if not file:
        raise InputError("the store is closed: read what you need first, or copy it into memory with [:]")
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        RuntimeError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        ArithmeticError,
    ) as error:
        cause = printable(" ".join(str(error).split()))
        raise InputError(f"{path} is damaged ({cause:.100}): copy it again, or repeat its sweep") from error


class StoredArray:
    """Consecutive elements of a variable: by default all of them."""

    def __init__(self, path: Path, variable: h5py.Dataset, start: int = 0, length: int | None = None) -> None:
        self.path, self.variable, self.start = path, variable, start
        self.length = len(variable) if length is None else length
        if not 0 <= start <= len(variable) - self.length:
            raise ValueError(f"{variable.name} is too short")
        self._codes = variable.attrs.get("flag_values")

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        with reading(self.path, self.variable):
            values = self._slice(index) if isinstance(index, slice) else self._scattered(index)
            if self._codes is not None and ((values < self._codes[0]) | (values > self._codes[-1])).any():
                raise ValueError(f"{self.variable.name} has an unknown code")
            return values

    def _slice(self, index: slice) -> np.ndarray:
        first, stop, _ = index.indices(self.length)
        return self.variable[self.start + first : self.start + stop]

    def _scattered(self, index: np.ndarray) -> np.ndarray:
        """Near elements are read as one slice, of at most a million: a read costs as much as thousands of them."""
        order = np.argsort(index, kind="stable")
        rising, values = index[order], np.empty(len(index), self.variable.dtype)
        cuts = np.flatnonzero((np.diff(rising) > _GAP) | (np.diff(rising >> 20) > 0)) + 1
        for run, places in zip(np.split(rising, cuts), np.split(order, cuts), strict=True):
            if len(run):
                values[places] = self._slice(slice(run[0], run[-1] + 1))[run - run[0]]
        return values


class StoredCurves(Curves):
    """The curves of the group `observations`, or a scheme's picks of them."""

    def __init__(self, path: Path, group: h5py.Group, scale: Kind, keys: pd.Index) -> None:
        self._path, self._group, self.scale, self.keys = path, group, scale, keys
        self.layout = layout = Ragged(group["count"][:])
        if len(layout) != len(keys) or layout.total != len(group["size"]) or (layout.count < 0).any():
            raise ValueError("the curves' lengths do not add up")
        whole = group.file["observations"]  # format 1 has neither divergence nor an axis
        self.diverged_at = whole["diverged_at"][:] if "diverged_at" in whole else np.full(len(keys), np.nan)
        self.axis = whole.attrs.get("axis")

    def _read(self, name: str, layout: Ragged, index: Any = slice(None)) -> Any:
        with reading(self._path, self._group):
            if name in OPTIONAL and name not in self._group:
                return None
            values = StoredArray(self._path, self._group[name], 0, self.layout.total)[index]
            sound = np.isfinite(values) & (~self.scale.beyond(values) if name == "score" else values > 0)
            if name == "stderr":
                sound = ~(values < 0)
            if name == "size":
                sound[1:] &= (values[1:] > values[:-1]) | (layout.level[1:] == 1)
            if not sound.all():
                raise ValueError(f"a {name} is impossible")
            return values

    size = cached_property(lambda self: self._read("size", self.layout))  # type: ignore[assignment]
    score = cached_property(lambda self: self._read("score", self.layout))  # type: ignore[assignment]
    weight = cached_property(lambda self: self._read("weight", self.layout))  # type: ignore[assignment]
    stderr = cached_property(lambda self: self._read("stderr", self.layout))  # type: ignore[assignment]

    def subset(self, layout: Ragged, index: Any, rows: Any = slice(None)) -> Curves:
        if isinstance(index, np.ndarray) and index.dtype == bool:
            return super().subset(layout, index, rows)
        return self._with_observations(
            layout, {name: self._read(name, layout, index) for name in ("size", "score", *OPTIONAL)}, rows
        )
