"""The score that each curve will have at some sizes, and what all answers from a forecast share."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from numpy.typing import ArrayLike

from postacc_jax import wording
from postacc_jax.curves import Curves, Result, Within
from postacc_jax.forecasts.arguments import Table, size_table
from postacc_jax.forecasts.distribution import Distribution
from postacc_jax.forecasts.forecaster import Forecaster, distribution_of
from postacc_jax.wording import NO_FORECAST, SHOWN, amount, cell, span

MULTIPLES = (2, 4, 10)  # of the last size, where no size is asked for


@dataclass(frozen=True, repr=False, eq=False)
class Answer(Result):
    """A result that was read from a distribution. It keeps that, so later questions need no new forecast."""

    ADVICE: ClassVar = {
        "ok": "the interval is as likely to hold the score as its coverage says",
        **NO_FORECAST,
    }

    distribution: Distribution = field(kw_only=True)
    coverage: float = field(kw_only=True)

    @property
    def interval_name(self) -> str:
        return f"{wording.percent(self.coverage)} interval"

    def _status(self, value: Float[np.ndarray, "curve ..."]) -> Shaped[np.ndarray, "curve ..."]:
        """ "ok", or why a value is NaN."""
        own = self.distribution.status.reshape(-1, *[1] * (value.ndim - 1))
        return np.where((own == "ok") & np.isnan(value), "out_of_range", own)

    @abstractmethod
    def lines(self, curve: int) -> list[str]:
        """The answer for the curve at a position, as text."""

    def __str__(self) -> str:
        return describe(self)


def describe(*answers: Answer) -> str:
    """Several answers about the same curves, curve by curve."""
    curves, paragraphs = answers[0].curves, []
    first = curves[:SHOWN]
    for i, (key, count) in enumerate(zip(first.keys, first.layout.count, strict=True)):
        head = (
            f"{wording.curve_name(key)}: " * (len(answers[0].distribution.batch) > 1)
            + f"{count:,} observation{'s' * int(count != 1)}"
        )
        if count:
            last = cell(first.last_score[i], _score_format(answers[0], i))
            head += f", the last {last} at size {amount(first.last_size[i])}"
        if first.diverged[i]:
            head += f"; diverged at size {amount(first.diverged_at[i])}"
        status = answers[0].distribution.status[i]
        body = (
            [line for answer in answers for line in answer.lines(i)]
            if status == "ok"
            else [NO_FORECAST[status]]
        )
        paragraphs.append("\n  ".join([head, *body]))
    if len(curves) > SHOWN:
        paragraphs.append(f"... and {len(curves) - SHOWN:,} more curves: --json or to_frame() gives all")
    return "\n\n".join(paragraphs) or "no curves"


def _score_format(answer: Answer, curve: int) -> str:
    """As fine as the interval for the next doubling."""
    own = answer.distribution[curve]
    return wording.common_places(own.curves.kind, *own.scores(2 * own.last_size[:, None], answer.coverage))


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Answer):
    """Medians and central intervals, as (curve, at), in the curves' units.

    They are NaN unless `status` is "ok". It may be "too_few", "diverged", or "out_of_range": before the first
    size, or more than 20 doublings beyond the last.
    """

    at: Table
    value: Table
    low: Table
    high: Table

    @property
    def status(self) -> Shaped[np.ndarray, "curve at"]:
        return self._status(self.value)

    def columns(self) -> dict[str, Shaped[np.ndarray, "curve at"]]:
        return {name: getattr(self, name) for name in ("at", "value", "low", "high", "status")}

    def to_frame(self) -> pd.DataFrame:
        """One row for each curve and size."""
        columns = {name: values.ravel() for name, values in self.columns().items()}
        return self.curves.key_frame(columns, np.repeat(np.arange(len(self)), self.at.shape[1]))

    def score_format(self, curve: int) -> str:
        return wording.common_places(self.curves.kind, self.value[curve], self.low[curve], self.high[curve])

    def cells(self, curve: int) -> dict[str, list[str]]:
        """The columns of one curve's printed table."""
        spec = self.score_format(curve)
        return {
            "size": list(map(amount, self.at[curve])),
            "forecast": [cell(value, spec) for value in self.value[curve]],
            self.interval_name: [
                span(*ends, spec) for ends in zip(self.low[curve], self.high[curve], strict=True)
            ],
        }

    def lines(self, curve: int) -> list[str]:
        missed = self.at[curve][np.isnan(self.value[curve])]
        notes = [f"{amount(size)}: {NO_FORECAST['out_of_range']}" for size in missed]
        return wording.table(self.cells(curve), 0).splitlines() + notes


def sizes_or_default(distribution: Distribution, sizes: ArrayLike | None, name: str) -> Table:
    if sizes is None:  # a curve without a forecast has no answer at any size
        return np.nan_to_num(distribution.curves.last_size, nan=1.0)[:, None] * np.array([MULTIPLES])
    return size_table(sizes, len(distribution), name)


def forecast(
    curves: Curves | Distribution,
    at: ArrayLike | None = None,
    coverage: float = 0.9,
    *,
    within: Within = "auto",
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> Forecast:
    """The score that each curve will have at some sizes, with an interval.

    Args:
        curves: or the `distribution` of an earlier answer, which saves forecasting again.
        at: a size, a list of sizes, or a 2-D array with a row of sizes for each curve. By default 2, 4 and 10
            times each curve's last size.
        coverage: the chance that the interval holds the score measured there.
        within: the keys in which the runs on one task agree. "auto" is corpus, dataset, task or benchmark; without
            such a key, or with None, all curves are one group. A forecast uses the other curves of its group,
            and those that have its name in other groups.
        history: curves that inform and are not forecast: finished runs of the same groups, or the same learners
            in other groups.
        context: False forecasts each curve alone.
        forecaster: one from `train_forecaster`, in place of the shipped weights.

    >>> curves = Curves([1000, 2000, 4000, 8000, 16000], [80, 84, 87, 89.2, 90.8])
    >>> f = forecast(curves, at=[64000])
    >>> bool(90.8 < f.value.item() < 95), bool(f.low < f.value < f.high)
    (True, True)
    """
    distribution = distribution_of(curves, within, history, context, forecaster)
    at = sizes_or_default(distribution, at, "at")
    return Forecast(
        distribution.curves,
        at,
        *distribution.scores(at, coverage),
        distribution=distribution,
        coverage=coverage,
    )
