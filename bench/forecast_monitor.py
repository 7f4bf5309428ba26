"""The monitor's targets. `bench.forecast` prints them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import postacc_jax as pa
from bench import data
from bench import forecast_protocols as protocols
from bench.forecast_networks import EPOCHS, overfitting_losses
from postacc_jax.forecasts.training.shipped import RUN_FILES


def stops(curves: pa.Curves, min_gain: float) -> np.ndarray:
    """The flat index of the observation at which a monitor first says other than "continue", or -1."""
    layout, found = curves.layout, np.full(len(curves), -1)
    for level in range(3, layout.count.max() + 1):
        going = np.flatnonzero((found < 0) & (layout.count >= level))
        seen = curves.subset(*layout.select(going, np.full(len(going), level)), going)
        stopped = going[pa.judge(seen, min_gain, context=False).state != "continue"]
        found[stopped] = layout.start[stopped] + level - 1
    return found


def on_lcdb(curves: pa.Curves, min_gain: float) -> Iterator[tuple[str, bool]]:
    layout, sizes, scores = curves.layout, curves.sizes, 100 * curves.scores
    stop = stops(curves, min_gain)
    ending = np.where(sizes >= np.nanmax(sizes, axis=1, keepdims=True) / 4.001, scores, np.nan)
    plateau = (np.nanmax(ending, axis=1) - np.nanmin(ending, axis=1) <= 0.5) & (layout.count >= 3)
    to_come = (np.fmax.accumulate(scores[:, ::-1], axis=1)[:, ::-1] - scores)[np.isfinite(scores)]
    found, costly = (stop >= 0)[plateau].mean(), (to_come[stop[stop >= 0]] >= 5).mean()
    name = f"monitor on LCDB 1.0, min_gain {min_gain}"
    yield f"{name}: stops {found:.1%} of {plateau.sum()} plateaus (target 90%)", found >= 0.9
    yield f"    {costly:.1%} of {(stop >= 0).sum()} stops leave 5 points (target under 2%)", costly < 0.02


def on_runs(name: str, curves: pa.Curves) -> tuple[str, bool]:
    """A run's rise is from its first score to its best. A stop leaves what the best so far lacks of that."""
    layout, stop = curves.layout, stops(curves, 1.0)
    best, stopped = layout.accumulate(np.maximum, curves.scale.mirror(curves.score)), stop >= 0
    costly = (best[layout.last] - best[stop] > 0.25 * (best[layout.last] - best[layout.start]))[stopped].sum()
    share = costly / max(stopped.sum(), 1)
    line = f"monitor on {name}: stops {stopped.sum()} of {len(curves)} runs"
    return f"{line}; {share:.1%} of stops leave a quarter of the rise (target under 5%)", share < 0.05


def with_patience(losses: np.ndarray, patience: int = 10) -> int:
    """The index of the epoch at which plain early stopping ends."""
    return next((i for i in range(len(losses)) if i - losses[: i + 1].argmin() >= patience), len(losses) - 1)


def on_networks(losses: np.ndarray) -> tuple[str, bool]:
    curves = pa.Curves(np.arange(1, EPOCHS + 1), losses, "loss")
    stop = stops(curves, 1.0)
    ours = np.where(stop < 0, EPOCHS - 1, stop - curves.layout.start)
    theirs = np.array([with_patience(row) for row in losses])
    kept, rival = (np.minimum.accumulate(losses, axis=1)[np.arange(len(losses)), i] for i in (ours, theirs))
    return (
        f"monitor on {len(losses)} networks that overfit: stops at epoch {ours.mean() + 1:.1f} on average, with a best "
        f"loss of {kept.mean():.4f}; patience 10 at {theirs.mean() + 1:.1f}, with {rival.mean():.4f}",
        kept.mean() <= 1.005 * rival.mean(),
    )


def checks(folder: Path, tuning: bool) -> Iterator[tuple[str, bool]]:
    lcdb = (data.training_split if tuning else data.test_split)(data.lcdb(folder, "10"))
    for min_gain in (0.5, 1):
        yield from on_lcdb(lcdb, min_gain)
    for name in RUN_FILES:
        curves = protocols.runs(folder, name, "train" if tuning else "test")
        yield on_runs(name, data.sample(curves, 300) if tuning else curves)
    yield on_networks(overfitting_losses(100, seed=1 if tuning else 0))
