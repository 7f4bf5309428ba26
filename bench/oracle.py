"""Compares trends with SciPy's. The tests use it on a small sample, and bench/accuracy.py on a large one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bench.peers import PEERS, Problem
from postacc_jax import Traces


class Comparison(NamedTuple):
    sse: float  # ours, recomputed from `predict`
    best: float  # SciPy's
    spread: float  # the sum of (score - bound)^2
    forecast_gap: float  # between the two at twice the size, in points

    def excess(self, share: float) -> float:
        """Our error's excess, in units of `share` of SciPy's plus 1e-9 of the spread."""
        return np.nan_to_num(
            (self.sse - self.best) / (share * self.best + 1e-9 * self.spread + 1e-300), nan=np.inf
        )


def compare(
    traces: Traces, levels: list[int], starts: int, known: dict | None = None
) -> Iterator[Comparison]:
    """For one curve of a bounded kind. `known` remembers SciPy's fits."""
    curves, peer = traces.curves, PEERS[traces.pattern.name]
    anchor, recency = traces.settings.anchor, traces.settings.recency
    x, top, mirror = curves.size, curves.scale.top, curves.scale.mirror
    y, known = mirror(curves.score), {} if known is None else known
    fitted, doubled = (mirror(traces.predict(sizes)[0]) for sizes in (np.append(x, np.inf), 2 * x))
    for n in levels:
        problem = Problem(peer, np.log(x[:n] / x[0]), x[0], y[:n], top, anchor, recency)
        key = repr((traces.pattern.name, anchor, recency, starts, n, float(x[:n].sum()), float(y[:n].sum())))
        if key not in known:
            known[key] = problem.best(starts).tolist()
        sse = (x[:n] / x[n - 1]) ** recency @ (y[:n] - fitted[n - 1, :n]) ** 2
        sse += 0 if peer.limit is None else anchor * (top - fitted[n - 1, -1]) ** 2
        forecast = peer.curve(known[key], np.log(2 * x[n - 1 : n] / x[0]), x[0], top)[0][0]
        gap = abs(forecast - doubled[n - 1, n - 1]) * 100 / top
        yield Comparison(sse, problem.sse(np.array(known[key])), np.square(y[:n] - top).sum(), gap)


def random_trends(traces: Traces, count: int, seed: int = 0) -> Iterator[tuple[Traces, list[int]]]:
    """Curves and their levels, for `count` trends drawn evenly from all."""
    layout = traces.curves.layout
    exist = np.flatnonzero(layout.level >= len(traces.pattern.names))
    chosen = np.sort(np.random.default_rng(seed).permutation(exist)[:count])
    for curve in np.unique(layout.owner[chosen]):
        yield traces[curve], layout.level[chosen[layout.owner[chosen] == curve]].tolist()
