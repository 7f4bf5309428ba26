"""Turns trends into small least-squares problems of a few fixed sizes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.solvers.blocks import run_kernel
from postacc_kernels import backend
from postacc_kernels.general import panels
from postacc_kernels.general.projection import Problems

OCTAVE = math.log(2)
_ONE = panels.PanelNodes._make([np.zeros(panels.NODES)] * 3 + [np.zeros(())] * 2 + [np.zeros((), bool)])


class ProblemBatch(NamedTuple):
    """Problems of one size, as (problem, point)."""

    trends: Int[np.ndarray, " problem"]  # on the flat axis
    problems: Problems
    leftover: Float[np.ndarray, " problem"]  # the part of the squared error that no smooth fit removes
    quartic: Float[np.ndarray, "problem panel"]

    def select(self, rows: np.ndarray) -> "ProblemBatch":
        problems = Problems._make(v[rows] for v in self.problems)
        return ProblemBatch(self.trends[rows], problems, self.leftover[rows], self.quartic[rows])

    @property
    def capacity(self) -> int:
        return capacity(self.problems.y.shape[1])


def capacity(points: int) -> int:
    """How many problems of this size one call of a kernel takes."""
    return max(4 * backend.tuning().general.group // max(points, 48), 16)


def _bucket(count: Int[np.ndarray, " trend"]) -> Int[np.ndarray, " trend"]:
    """Panel counts rounded up to 5, 12, 24, 48, ..., since each size is compiled."""
    return np.where(count <= 5, 5, 12 * 2 ** np.ceil(np.log2(np.maximum(count, 12) / 12)).astype(int))


class CompressedPrefixes:
    """The panels of all prefixes of some curves. With `span` 0 the points are the observations themselves."""

    def __init__(self, curves: Curves, anchor: float, recency: float, span: float = OCTAVE) -> None:
        self.curves, self.anchor, self.recency = curves, anchor, recency
        self.panel = run_kernel(curves, panels.step, panels.start, 1, _ONE, (recency, span))
        self.number = np.cumsum(self.panel.opens) - 1  # of each observation's panel
        self.last = np.append(np.flatnonzero(self.panel.opens)[1:], curves.layout.total) - 1  # of each panel
        self.log_size = np.log(curves.size)

    def batches(
        self, trends: Int[np.ndarray, " trend"], breaks: np.ndarray | None = None
    ) -> Iterator[ProblemBatch]:
        """The problems of the trends, in order within each size. Batches start only at `breaks`."""
        layout = self.curves.layout
        first = layout.start[layout.owner[trends]]
        buckets = _bucket(self.number[trends] - self.number[first] + 1)
        for width in np.unique(buckets):
            chosen = np.flatnonzero(buckets == width)
            size = capacity(width * panels.NODES + 1)
            while len(chosen):
                stop = size
                if breaks is not None and len(chosen) > size:
                    stop -= int(breaks[chosen[size:0:-1]].argmax())
                part, chosen = chosen[:stop], chosen[stop:]
                yield self._batch(trends[part], first[part], width)

    def _batch(
        self, trends: Int[np.ndarray, " problem"], first: Int[np.ndarray, " problem"], width: int
    ) -> ProblemBatch:
        number = self.number[first][:, None] + np.arange(width + 1)
        used = number <= self.number[trends][:, None]
        index = np.minimum(self.last.take(number, mode="clip"), trends[:, None])
        points = width * panels.NODES + 1  # the spare panel holds the anchor

        def gather(field: np.ndarray) -> np.ndarray:
            return field.take(index, axis=0).reshape(len(trends), -1)[:, :points]

        log_x, y, weight = map(gather, (self.panel.log_x, self.panel.y, self.panel.weight))
        weight = weight * np.repeat(used, panels.NODES, axis=1)[:, :points]
        scale = used[:, :-1]
        if self.recency:
            now = self.log_size[trends][:, None]
            weight *= np.exp(self.recency * (log_x - now))
            scale = scale * np.exp(self.recency * (self.log_size[index[:, :-1]] - now))
        y[:, -1], weight[:, -1] = self.curves.scale.target, self.anchor
        leftover, quartic = (
            field[index[:, :-1]] * scale for field in (self.panel.leftover, self.panel.quartic)
        )
        problems = Problems(log_x, y, np.sqrt(weight, out=weight), self.curves.size[first])
        return ProblemBatch(trends, problems, leftover.sum(axis=1), quartic)
