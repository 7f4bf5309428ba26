"""The trained network as a value, which turns a batch of curves into a distribution."""

import os
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Int
from numpy.lib.npyio import NpzFile

from postacc_jax.curves import Curves, Ragged, Within, find_groups, require_curves
from postacc_jax.errors import InputError
from postacc_jax.files import check_output, user_path, whole_text
from postacc_jax.forecasts.context import in_kind_of, relate
from postacc_jax.forecasts.distribution import Distribution, parts_of
from postacc_jax.forecasts.features import MIN_OBSERVATIONS, Summary, summarise
from postacc_jax.forecasts.peers import Pool, Relations
from postacc_jax.parallel import in_blocks, in_parallel
from postacc_kernels import backend
from postacc_kernels.forecast.network import Network, predict
from postacc_kernels.forecast.peers import Peers

WEIGHTS = Path(__file__).with_name("weights.npz")


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """The weights that forecasts are made with. Every call that forecasts takes one as `forecaster`."""

    network: Network
    note: str = ""  # where the weights come from

    @staticmethod
    @cache
    def shipped() -> "Forecaster":
        """The default."""
        return replace(Forecaster.load(WEIGHTS), note="the shipped weights")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Forecaster":
        """Reads plain arrays, and never runs code from the file."""
        path = user_path(path)
        try:
            with path.open("rb") as file, NpzFile(file) as arrays:
                network = Network._make(arrays[name].astype(np.float32) for name in Network._fields)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"cannot read a forecaster from {path}: {getattr(error, 'strerror', None) or error}"
            ) from None
        fits = path == WEIGHTS or all(
            mine.shape[1:] == usual.shape[1:] and len(mine) == len(network.centre) > 0
            for mine, usual in zip(network, cls.shipped().network, strict=True)
        )
        if not (fits and all(np.isfinite(weights).all() for weights in network)):
            raise InputError(f"{path} does not hold the weights of this version's forecaster: train it again")
        return cls(jax.device_put(network), f"the weights in {path}")

    def __repr__(self) -> str:
        return f"<Forecaster: {self.note or 'unnamed weights'}>"

    def save(self, path: str | os.PathLike[str], force: bool = False) -> None:
        """Writes the weights as a NumPy archive. An existing file is replaced only with `force`."""
        check_output(path := user_path(path), force)
        arrays: dict[str, Any] = {
            name: np.asarray(v, np.float16) for name, v in self.network._asdict().items()
        }
        with whole_text(path) as file:
            np.savez_compressed(file.buffer, **arrays)

    def predict(
        self, curves: Curves, *, within: Within = "auto", history: Curves | None = None, context: bool = True
    ) -> Distribution:
        """The distribution of the later scores of all the curves. The arguments are those of `forecast`."""
        require_curves(curves)
        if not isinstance(context, bool | np.bool_):
            raise InputError(f"`context` is True or False, not {context!r:.40}: other curves go in `history`")
        if history is not None and not context:
            raise InputError("context=False forecasts each curve alone, so it cannot use a history")
        if within != "auto":
            find_groups(curves.keys, within)  # refuses a wrong key, with context or not
        empty = Distribution.empty(curves)
        batches = [curves] if history is None else [curves, in_kind_of(history, curves)]
        usable = [(batch.layout.count > 0) & ~batch.diverged for batch in batches]
        if not (context and sum(mask.sum() for mask in usable) > 1 and usable[0].any()):
            return self._alone(empty, usable[0] & (curves.layout.count >= MIN_OBSERVATIONS))
        relations = relate(curves.keys, None if history is None else history.keys, within)
        relations = Relations._make(label[np.concatenate(usable)] for label in relations)
        pool = Pool(
            [
                batch if mask.all() else batch[mask]
                for batch, mask in zip(batches, usable, strict=True)
                if mask.any()
            ],
            relations,
        )
        rows = np.flatnonzero(usable[0])

        def fill(part: slice) -> None:
            places = np.arange(len(rows))[part]
            peers, informed = pool.peers(places)
            summary, peers = (
                jax.tree.map(lambda v: v[part][informed], pool.summary),
                jax.tree.map(lambda v: v[informed], peers),
            )
            if informed.any():
                self._fill(empty, rows[part][informed], summary, peers if peers.pairs.stretch.any() else None)

        in_parallel(fill, parts_of(Ragged(np.ones(len(rows), int))))
        return empty

    def _alone(self, empty: Distribution, usable: Bool[np.ndarray, " curve"]) -> Distribution:
        curves, rows = empty.batch, np.arange(len(empty))

        def fill(part: slice) -> None:
            if len(chosen := rows[part][usable[part]]):
                self._fill(
                    empty, chosen, summarise(curves if len(chosen) == len(curves) else curves[chosen]), None
                )

        in_parallel(fill, parts_of(curves.layout))
        return empty

    def _fill(
        self, out: Distribution, rows: Int[np.ndarray, " curve"], summary: Summary, peers: Peers | None
    ) -> None:
        # Wide blocks take a quarter less time, but are compiled apart.
        block = 1 if len(out) == 1 else backend.tuning().block >> (7 if len(out) >= 2000 else 9)
        found = in_blocks(partial(predict, self.network), [summary.series, peers], block)
        out.z[rows], out.best_z[rows], out.shared[rows] = found
        out.origin[rows], out.unit[rows], out.last_size[rows] = (
            summary.origin,
            summary.unit,
            summary.last_size,
        )
        out.ceiling[rows] = np.where(np.isfinite(summary.series.ceiling), out.batch.scale.target, np.inf)


def checked_forecaster(forecaster: Forecaster | None) -> Forecaster:
    if not isinstance(forecaster, Forecaster | None):
        raise InputError(f"`forecaster` must be a Forecaster, not a {type(forecaster).__name__}")
    return forecaster or Forecaster.shipped()


def distribution_of(
    curves: Curves | Distribution,
    within: Within = "auto",
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> Distribution:
    """Forecasts the curves, unless that is done."""
    if not isinstance(curves, Distribution):
        return checked_forecaster(forecaster).predict(curves, within=within, history=history, context=context)
    if forecaster is not None or history is not None or not context:
        raise InputError(
            "a Distribution is already forecast: give its curves to use another forecaster or context"
        )
    return curves
