"""A measured curve, and what it says about more annotation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves, Result
from postacc_jax.decisions import Verdicts, gain, judge
from postacc_jax.errors import InputError
from postacc_jax.measure.summary import summary
from postacc_jax.traces import Limit, Stop, fit_traces
from postacc_jax.wording import printable

_NAMES = ("corpus", "tagger", "tagset")


def curves_of(rows: pd.DataFrame) -> Curves:
    """The curves of a table that goes level by level."""
    names = rows[[name for name in _NAMES if name in rows]].drop_duplicates()
    accuracy = rows["accuracy"].to_numpy().reshape(-1, len(names)).T
    sizes = rows["size"].to_numpy()[:: len(names)]
    return Curves(sizes, accuracy, "percent", keys=pd.MultiIndex.from_frame(names), axis="data")


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Result):
    """The result of `measure_curve`: one curve, or three with a tag map.

    `status` is the forecast's verdict on doubling each curve's last size. `stop` answers another question:
    where the slope of a fitted trend fell under the limit.
    """

    ADVICE: ClassVar[dict[str, str]] = {
        "continue": "more words may still pay",
        "converged": "further doublings are unlikely to reach the minimum gain",
        "worsening": "accuracy falls as words are added; check the tagger and the annotation",
        "diverged": "accuracy has collapsed; check the tagger's training",
        "too_few": "too few levels for a forecast; take a smaller kernel and step",
    }

    rows: pd.DataFrame  # level by level
    limit: Limit
    corpus_size: int  # in words
    planned: Int[np.ndarray, " level"]  # the sizes of the whole scheme
    split: str
    folds: int  # that were measured
    resumed: int  # training runs that an interrupted call had finished
    unit_cost: float | None = None  # of a word beyond the corpus
    notes: tuple[str, ...] = ()  # on files of the corpus that were skipped

    def __getitem__(self, which: Any) -> Self:
        layout, index, chosen = self.curves.locate(which)
        rows = self.rows.iloc[self._places()[:, chosen].ravel()]
        return replace(self, curves=self.curves.subset(layout, index, chosen), rows=rows)

    def _places(self) -> Int[np.ndarray, "level curve"]:
        return np.arange(len(self.rows)).reshape(self.levels, len(self))

    @cached_property
    def verdicts(self) -> Verdicts:
        """What the forecast says of the next doubling, against `min_gain` or else 1 point."""
        return judge(self.curves, self.limit.min_gain or 1.0)

    @property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        return np.where(np.isnan(self.verdicts.gain), "too_few", self.verdicts.state)

    @cached_property
    def stop(self) -> Stop:
        """The CLevel: by the paper's method under a threshold, and otherwise that of the default trend."""
        method = "default" if self.limit.threshold is None else "paper"
        return fit_traces(self.curves, method=method).stop(*self.limit)

    @property
    def stopped(self) -> bool:
        """Whether every curve has met the limit: a threshold by the paper's rule, a gain by the forecast."""
        if self.limit.threshold is not None:
            return bool(np.isfinite(self.stop.size).all())
        return not np.isin(self.status, ["continue", "too_few"]).any()

    @property
    def levels(self) -> int:
        """How many sizes were measured."""
        return int(self.curves.layout.count.max(initial=0))

    @property
    def work_saved(self) -> float:
        """The percentage of the scheme's training words that stopping early left out."""
        return float(100 * self.planned[self.levels :].sum() / self.planned.sum())

    def outlook(self, at: ArrayLike | None = None) -> pd.DataFrame:
        """The forecast, with a 90% interval, for the full corpus and at `at`: by default 2 and 4 times that.

        With a `unit_cost`, the column `cost` charges for the words beyond the corpus.
        """
        try:
            more = self.corpus_size * np.array([2, 4]) if at is None else np.asarray(at, float)
        except (TypeError, ValueError):
            raise InputError(f"`at` must be sizes in words, not {at!r:.40}") from None
        sizes = np.unique(np.append(more, self.corpus_size))
        gains = gain(self.verdicts.distribution, sizes, unit_cost=self.unit_cost, have=self.corpus_size)
        found = gains.forecast
        value = found.value
        columns = {
            "size": sizes,
            "accuracy": value,
            "low": found.low,
            "high": found.high,
            "gain": gains.value,
        }
        if gains.cost is not None:
            columns["cost"] = gains.cost
        flat = {name: np.broadcast_to(column, value.shape).ravel() for name, column in columns.items()}
        return self.curves.key_frame(flat, np.repeat(np.arange(len(value)), len(sizes)))

    def to_frame(self) -> pd.DataFrame:
        """A row for each curve and level, as in the output file."""
        return self.rows.iloc[self._places().T.ravel()].dropna(axis=1, how="all").reset_index(drop=True)

    def summary(self, at: ArrayLike | None = None) -> str:
        """What `postacc measure` prints: the last scores, the `outlook` and the verdict."""
        return summary(self, at) if len(self) else "no curves"

    def __str__(self) -> str:
        return "\n".join([*map(printable, self.notes), self.summary()])
