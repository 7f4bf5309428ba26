"""Arrays and curves that stay on disk until a part of them is asked for."""

from functools import cached_property
from typing import Any

import h5py
import numpy as np
import pandas as pd

from postacc_jax.curves import Curves, Kind, Ragged
from postacc_jax.errors import InputError

_GAP = 4096


def still_open(item: h5py.HLObject) -> Any:
    if not item:
        raise InputError("the store is closed: read what you need first, or copy it into memory with [:]")
    return item


class Stretch:
    """Consecutive elements of a variable."""

    def __init__(self, variable: h5py.Dataset, start: int, length: int) -> None:
        self.variable, self.start, self.length = variable, start, length

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        if isinstance(index, slice):
            first, stop, _ = index.indices(self.length)
            return still_open(self.variable)[self.start + first : self.start + stop]
        # Near elements are read as one slice, of at most a million: a read costs as much as thousands of them.
        order = np.argsort(index, kind="stable")
        rising, values = index[order], np.empty(len(index), still_open(self.variable).dtype)
        cuts = np.flatnonzero((np.diff(rising) > _GAP) | (np.diff(rising >> 20) > 0)) + 1
        for run, places in zip(np.split(rising, cuts), np.split(order, cuts), strict=True):
            if len(run):
                values[places] = self[run[0] : run[-1] + 1][run - run[0]]
        return values


class StoredCurves(Curves):
    def __init__(self, group: h5py.Group, scale: Kind, keys: pd.Index) -> None:
        self.layout, self.scale, self.keys = Ragged(group["count"][:]), scale, keys
        self._group, self.diverged_at = group, np.full(len(keys), np.nan)

    def _read(self, name: str, index: Any = slice(None)) -> Any:
        return (
            Stretch(self._group[name], 0, self.layout.total)[index]
            if name in still_open(self._group)
            else None
        )

    size = cached_property(lambda self: self._read("size"))  # type: ignore[assignment]
    score = cached_property(lambda self: self._read("score"))  # type: ignore[assignment]
    weight = cached_property(lambda self: self._read("weight"))  # type: ignore[assignment]

    def subset(self, layout: Ragged, index: Any, rows: Any = slice(None)) -> Curves:
        if isinstance(index, np.ndarray) and index.dtype == bool:
            return super().subset(layout, index, rows)
        size, score, weight = (self._read(name, index) for name in ("size", "score", "weight"))
        return self._with_observations(layout, size, score, weight, rows)
