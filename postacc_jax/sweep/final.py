"""The pass over the stored runs for what compares them with each other: DMR, and the patterns' ranks."""

from functools import partial

import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.solvers import Family
from postacc_jax.store import Writer
from postacc_jax.sweep.grid import Grid
from postacc_jax.sweep.holdout import ranks
from postacc_jax.sweep.scoring import Rivals
from postacc_jax.traces import scores_at


def compare_runs(writer: Writer, curves: Curves, grid: Grid, rivals: Rivals) -> None:
    count, limits, patterns = len(curves), len(grid.limits), len(grid.patterns)

    def start(block: int, limit: int = 0) -> int:
        return (block * limits + limit) * count

    def read(name: str, first: int) -> np.ndarray:
        return writer.variable(f"runs/{name}")[first : first + count]

    def estimate(family: Family, params: list[np.ndarray], runs: np.ndarray, size: np.ndarray) -> np.ndarray:
        return scores_at(family, curves.scale, [p[runs, None] for p in params], size)

    for first in range(0, len(grid.blocks), patterns):
        errors = [read("holdout_error", start(first + i)) for i in range(patterns)]
        rank = ranks(np.array([*errors, read("last_value_error", start(first))]))
        for i, pattern in enumerate(grid.patterns):
            for at in (start(first + i, limit) for limit in range(limits)):
                writer.write([("runs/rank", at, rank[i]), ("runs/last_value_rank", at, rank[-1])])
                if rivals.compared.any():
                    params = [read(f"param_{name}", at) for name in pattern.names]
                    trend = partial(estimate, Family.of(pattern, curves.scale), params)
                    writer.write([("runs/dmr", at, rivals.dmr(read("clevel", at), grid.window, trend))])
