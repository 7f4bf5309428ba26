"""The monitor's targets. `bench.forecast` prints them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import data
from bench.forecast_networks import EPOCHS, overfitting_losses
from postacc_jax.curves import Curves
from postacc_jax.decisions.verdicts import judge


def stops(curves: Curves, min_gain: float) -> np.ndarray:
    """The flat index of the observation at which a monitor first says other than "continue", or -1."""
    layout = curves.layout
    prefixes = curves.subset(*layout.select(layout.owner, layout.level), layout.owner)
    return layout.first(judge(prefixes, min_gain).state != "continue")


def on_lcdb(curves: Curves) -> Iterator[tuple[str, bool]]:
    layout, sizes, scores = curves.layout, curves.sizes, 100 * curves.scores
    stop = stops(curves, 0.5)
    ending = np.where(sizes >= np.nanmax(sizes, axis=1, keepdims=True) / 4.001, scores, np.nan)
    plateau = (np.nanmax(ending, axis=1) - np.nanmin(ending, axis=1) <= 0.5) & (layout.count >= 3)
    to_come = (np.fmax.accumulate(scores[:, ::-1], axis=1)[:, ::-1] - scores)[np.isfinite(scores)]
    found, costly = (stop >= 0)[plateau].mean(), (to_come[stop[stop >= 0]] >= 5).mean()
    yield f"monitor on LCDB 1.0: stops {found:.1%} of {plateau.sum()} plateaus (target 90%)", found >= 0.9
    yield f"    {costly:.1%} of {(stop >= 0).sum()} stops leave 5 points (target under 3%)", costly < 0.03


def with_patience(losses: np.ndarray, patience: int = 10) -> int:
    """The index of the epoch at which plain early stopping ends."""
    return next((i for i in range(len(losses)) if i - losses[: i + 1].argmin() >= patience), len(losses) - 1)


def on_networks(losses: np.ndarray) -> Iterator[tuple[str, bool]]:
    curves = Curves(np.arange(1, EPOCHS + 1), losses, "loss")
    stop = stops(curves, 1.0)
    ours = np.where(stop < 0, EPOCHS - 1, stop - curves.layout.start)
    theirs = np.array([with_patience(row) for row in losses])
    kept, rival = (np.minimum.accumulate(losses, axis=1)[np.arange(len(losses)), i] for i in (ours, theirs))
    epochs = f"stops at epoch {ours.mean() + 1:.1f} on average; patience 10 at {theirs.mean() + 1:.1f}"
    yield (
        f"monitor on {len(losses)} networks: {epochs}; later on {(ours > theirs).sum()}",
        (ours <= theirs).all(),
    )
    named = f"the named epoch's loss is {kept.mean():.5f}; patience 10 has {rival.mean():.5f}"
    yield (
        f"    {named}; worse on {(kept > rival).sum()}, by at most {(kept / rival).max() - 1:.2%}",
        (kept <= rival).all(),
    )


def checks(folder: Path, tuning: bool) -> Iterator[tuple[str, bool]]:
    yield from on_lcdb((data.training_split if tuning else data.test_split)(data.lcdb(folder, "10")))
    yield from on_networks(overfitting_losses(100, seed=1 if tuning else 0))
