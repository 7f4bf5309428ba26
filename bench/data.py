"""Curves for the benchmarks."""

from pathlib import Path

import numpy as np

from bench.peers import PEERS
from postacc_jax.curves import Curves

PAPER = {"anchor": 1, "recency": 0}
RECENT = {"anchor": 0.001, "recency": 2}
PLAIN = {"anchor": 0, "recency": 0}  # ordinary least squares

_TYPICAL = {  # in the peers' parameters
    "pow2": (-18, 0.3),
    "exp3": (97, -15, 3),
    "ilog2": (115, -300),
    "ilog3": (99, -18, 3),
    "log2": (82, -2.5),
    "pow4": (98, -16, 0.5, 0.7),
    "mmf4": (98, -25, 0.8, 0.7),
    "wbl4": (97, -30, 0.4, 0.7),
    "logpower3": (98, 0.6, -2.5),
    "vap3": (4.48, -0.08, 0.015),
    "bnsl": (98, -16, 0.25, 2.3, 0.15, 0.5),
}


def synthetic(count: int, levels: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Noisy power laws like the paper's, from 5,000 to 800,000 words, each curve on its own sizes."""
    rng = np.random.default_rng(seed)
    sizes = np.linspace(5e3, 8e5, levels) + rng.uniform(0, min(30, 4e5 / levels), (count, levels))
    top, drop, power = (rng.uniform(*ends, (count, 1)) for ends in ((96, 99.5), (10, 20), (0.3, 0.6)))
    return sizes, top - drop * (sizes / 5e3) ** -power + rng.normal(0, 0.05, sizes.shape)


def sample(curves: Curves, count: int, seed: int = 0) -> Curves:
    return curves[np.sort(np.random.default_rng(seed).permutation(len(curves))[:count])]


def lcdb(folder: Path, version: str) -> Curves:
    """LCDB "10" or "11", from the folder that holds lcdb10.csv.gz and lcdb11.csv.gz."""
    from postacc_jax.tables.table import read_curves

    return read_curves(folder / f"lcdb{version}.csv.gz")


def training_split(curves: Curves) -> Curves:
    """The LCDB curves that may be tuned on."""
    return curves[curves.keys.get_level_values("dataset") % 3 != 0]


def test_split(curves: Curves) -> Curves:
    """The LCDB curves that may only be scored."""
    return curves[curves.keys.get_level_values("dataset") % 3 == 0]


def from_family(name: str, count: int, levels: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Noisy curves of one family on the sizes of `synthetic`, so that an unbounded solver has an optimum."""
    sizes, scores = synthetic(count, levels, seed)
    if name == "pow3":
        return sizes, scores
    rng = np.random.default_rng(seed)
    for x, y in zip(sizes, scores, strict=True):
        p = np.array(_TYPICAL[name]) * rng.uniform(0.98, 1.0, len(_TYPICAL[name]))
        y[:] = PEERS[name].curve(p, np.log(x / x[0]), x[0], 100.0)[0] + rng.normal(0, 0.05, levels)
    return sizes, scores
