"""A measured curve, and what it says about more annotation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves
from postacc_jax.forecasts import forecast, gain
from postacc_jax.traces import Limit, Stop, fit_traces

_NAMES = ("corpus", "tagger", "tagset")


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The result of `measure_curve`: one curve, or three with a tag map."""

    rows: pd.DataFrame  # level by level
    limit: Limit
    corpus_size: int  # in words
    planned: Int[np.ndarray, " level"]  # the sizes of the whole scheme
    split: str
    folds: int  # that were measured
    resumed: int  # training runs that an interrupted call had finished

    @cached_property
    def curves(self) -> Curves:
        names = self.rows[[name for name in _NAMES if name in self.rows]].drop_duplicates()
        accuracy = self.rows["accuracy"].to_numpy().reshape(-1, len(names)).T
        return Curves(
            self.planned[: accuracy.shape[1]], accuracy, "percent", keys=pd.MultiIndex.from_frame(names)
        )

    @cached_property
    def stop(self) -> Stop:
        """The paper's trace under the measurement's limit, or under the default one."""
        return fit_traces(self.curves).stop(*self.limit)

    @property
    def stopped(self) -> bool:
        return bool(np.isfinite(self.stop.size).all())

    @property
    def levels(self) -> int:
        return len(self.rows) // len(self.curves)

    @property
    def work_saved(self) -> float:
        """The percentage of the scheme's training words that stopping early left out."""
        return float(100 * self.planned[self.levels :].sum() / self.planned.sum())

    def outlook(self, at: ArrayLike | None = None) -> pd.DataFrame:
        """The forecast, with a 90% interval, for the full corpus and at `at`: by default 2 and 4 times that."""
        more = self.corpus_size * np.array([2, 4]) if at is None else np.ravel(at)
        sizes = np.unique(np.append(more, self.corpus_size))
        found = forecast(self.curves, sizes)
        value = found.value
        columns = {
            "size": sizes,
            "accuracy": value,
            "low": found.low,
            "high": found.high,
            "gain": gain(self.curves, sizes).value,
        }
        flat = {name: np.broadcast_to(column, value.shape).ravel() for name, column in columns.items()}
        return self.curves.key_frame(flat, np.repeat(np.arange(len(value)), len(sizes)))

    def to_frame(self) -> pd.DataFrame:
        """A row for each curve and level, as in the output file."""
        order = np.arange(len(self.rows)).reshape(self.levels, -1).T.ravel()
        return self.rows.iloc[order].dropna(axis=1, how="all").reset_index(drop=True)

    def __repr__(self) -> str:
        last = self.rows.iloc[-len(self.curves)]
        return (
            f"<Measurement: {last['tagger']} on {last['corpus']}, "
            f"{self.levels} of {len(self.planned)} levels, {last['accuracy']:.2f}% at {last['size']:,} words>"
        )
