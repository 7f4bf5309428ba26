"""The trained network as a value, which turns a batch of curves into a distribution."""

import os
import zipfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jax
import numpy as np

from postacc_jax.curves import Curves, require_curves
from postacc_jax.errors import InputError
from postacc_jax.files import user_path
from postacc_jax.forecasts.distribution import Distribution, parts_of
from postacc_jax.forecasts.features import MIN_OBSERVATIONS, summarise
from postacc_jax.parallel import in_blocks, in_parallel
from postacc_kernels import backend
from postacc_kernels.forecast.combiner import LEVELS, Network, predict
from postacc_kernels.forecast.extrapolants import KNOTS

WEIGHTS = Path(__file__).with_name("weights.npz")


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """The weights that forecasts are made with. Every call that forecasts takes one as `forecaster`."""

    network: Network

    @staticmethod
    @cache
    def shipped() -> "Forecaster":
        """The default."""
        return Forecaster.load(WEIGHTS)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Forecaster":
        """Reads plain arrays, and never runs code from the file."""
        try:
            with np.load(user_path(path), allow_pickle=False) as arrays:
                return cls(
                    Network(*(jax.device_put(arrays[name].astype(np.float32)) for name in Network._fields))
                )
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read a forecaster from {path}: {error}") from None

    def predict(self, curves: Curves) -> Distribution:
        """Runs the network, which is most of any answer's work."""
        require_curves(curves)
        rows, kind, facts = np.arange(len(curves)), curves.scale, np.full((5, len(curves)), np.nan)
        z = np.full((len(curves), len(LEVELS), len(KNOTS)), np.nan, np.float32)
        usable, run = (
            (curves.layout.count >= MIN_OBSERVATIONS) & ~curves.diverged,
            partial(predict, self.network),
        )
        # Wide blocks take a quarter less time, but are compiled apart.
        block = backend.tuning().block >> (7 if len(curves) >= 5000 else 10)

        def fill(part: slice) -> None:
            if not len(chosen := rows[part][usable[part]]):
                return
            kept = curves if len(chosen) == len(curves) else curves[chosen]
            summary = summarise(kept)
            z[chosen] = in_blocks(run, [summary.series], block)
            # No accuracy is under 0. A word error rate may pass 100, which a curve that has done so shows.
            lowest = np.minimum.reduceat(kind.mirror(kept.score), kept.layout.start)
            floor = np.where((kind.top is not None) & (lowest >= 0), 0, -np.inf)
            ceiling = np.where(summary.bounded, kind.target, np.inf)
            facts[:, chosen] = summary.origin, summary.unit, kept.size[kept.layout.last], floor, ceiling

        in_parallel(fill, parts_of(curves.layout))
        return Distribution(curves, rows, z, *facts)


def distribution_of(curves: Curves | Distribution, forecaster: Forecaster | None = None) -> Distribution:
    if not isinstance(forecaster, Forecaster | None):
        raise InputError(f"`forecaster` must be a Forecaster, not a {type(forecaster).__name__}")
    if not isinstance(curves, Distribution):
        return (forecaster or Forecaster.shipped()).predict(curves)
    if forecaster is not None:
        raise InputError("a Distribution is already forecast: give its curves to use another forecaster")
    return curves
