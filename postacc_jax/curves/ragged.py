"""Series of different lengths, laid end to end on one flat axis."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, Shaped

Index = Int[np.ndarray, " chosen"]  # of series, or into the flat axis


class Ragged:
    """Where each series lies on the flat axis."""

    def __init__(self, count: Int[np.ndarray, " series"]) -> None:
        self.count = np.asarray(count, np.int64)
        self.end = np.cumsum(self.count)
        self.start = self.end - self.count
        self.total = int(self.end[-1]) if len(self.count) else 0

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def owner(self) -> Int[np.ndarray, " flat"]:
        """The series of each element."""
        return self.spread(np.arange(len(self)))

    @cached_property
    def level(self) -> Int[np.ndarray, " flat"]:
        """The place of each element in its series, from 1."""
        return np.arange(1, self.total + 1) - self.spread(self.start)

    def spread(self, values: Shaped[np.ndarray, " series"]) -> Shaped[np.ndarray, " flat"]:
        return np.repeat(values, self.count, axis=0)

    def pad(
        self, flat: Shaped[np.ndarray, "flat ..."], fill: float = np.nan, copy: bool = True
    ) -> Shaped[np.ndarray, "series level ..."]:
        longest = int(self.count.max(initial=0))
        shape = (len(self), longest, *flat.shape[1:])
        if self.total == len(self) * longest:
            return flat.reshape(shape).copy() if copy else flat.reshape(shape)
        padded = np.full(shape, fill, flat.dtype)
        padded[np.arange(longest) < self.count[:, None]] = flat
        return padded

    def select(
        self, series: Int[np.ndarray, " chosen"], count: Any = None
    ) -> tuple["Ragged", Int[np.ndarray, " flat"]]:
        """The layout of some series, cut to `count` elements if given, and where their elements lie here."""
        chosen = Ragged(self.count[series] if count is None else count)
        return chosen, np.arange(chosen.total) + chosen.spread(self.start[series] - chosen.start)

    def thin(self, most: int) -> tuple["Ragged", Int[np.ndarray, " flat"]]:
        """At most `most` evenly spread elements of each series, and where they lie here."""
        kept = Ragged(np.minimum(self.count, most))
        return kept, kept.spread(self.start) + (kept.level - 1) * kept.spread(self.count) // kept.spread(
            kept.count
        )

    def keep(self, mask: Bool[np.ndarray, " flat"]) -> "Ragged":
        """The layout of the elements where `mask` is set."""
        where = np.flatnonzero(mask)
        return Ragged(np.searchsorted(where, self.end) - np.searchsorted(where, self.start))

    def first(self, mask: Bool[np.ndarray, " flat"]) -> Int[np.ndarray, " series"]:
        """The flat index of each series' first set element, or -1."""
        where = np.append(np.flatnonzero(mask), self.total)
        found = where[np.searchsorted(where, self.start)]
        return np.where(found < self.end, found, -1)

    def accumulate(self, ufunc: np.ufunc, flat: Shaped[np.ndarray, " flat"]) -> Shaped[np.ndarray, " flat"]:
        """`ufunc.accumulate` within each series. Series within twice each other's length go together."""
        if self.total == len(self) * self.count.max(initial=0):
            return ufunc.accumulate(self.pad(flat, copy=False), axis=1).ravel()
        out = np.empty_like(flat)
        octave = np.frexp(self.count)[1]
        for series in (np.flatnonzero(octave == value) for value in np.unique(octave)):
            group, index = self.select(series)
            running = ufunc.accumulate(group.pad(flat[index], 0), axis=1)
            out[index] = running[np.arange(running.shape[1]) < group.count[:, None]]
        return out

    def sum(self, flat: Shaped[np.ndarray, " flat"]) -> Shaped[np.ndarray, " series"]:
        sums = np.zeros(len(self))
        sums[self.count > 0] = np.add.reduceat(flat, self.start[self.count > 0], dtype=float)
        return sums

    @property
    def last(self) -> Int[np.ndarray, " series"]:
        """The flat index of each series' last element, or -1."""
        return np.where(self.count > 0, self.end - 1, -1)

    def cuts(self, parts: int) -> Int[np.ndarray, " parts+1"]:
        """The series that start `parts` consecutive groups of about equal length, then the number of series."""
        middles = self.start + self.count / 2
        inner = np.searchsorted(middles, np.arange(1, parts) * self.total / parts)
        return np.concatenate([[0], inner, [len(self)]])

    def groups(self, parts: int) -> list[slice]:
        """At most `parts` consecutive groups of series, of about equal length."""
        cuts = np.unique(self.cuts(max(parts, 1))).tolist()
        return [slice(*pair) for pair in pairwise(cuts)]

    def span(self, series: slice) -> slice:
        """The elements of a non-empty run of consecutive series."""
        return slice(int(self.start[series.start]), int(self.end[series.stop - 1]))


def pick(
    flat: Shaped[np.ndarray, "flat ..."], index: Int[np.ndarray, "..."], fill: float = np.nan
) -> np.ndarray:
    """`flat[index]`, with `fill` where the index is -1."""
    source = flat if len(flat) else np.zeros((1, *flat.shape[1:]), flat.dtype)
    picked = np.asarray(source.take(index, axis=0), np.result_type(flat.dtype, fill))
    picked[index < 0] = fill
    return picked
