"""Follows one curve inside a loop."""

import math
from array import array
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from postacc_jax.curves import KINDS, Curves, Ragged, accuracy_kind
from postacc_jax.decisions.verdicts import Verdicts, judge
from postacc_jax.errors import InputError
from postacc_jax.forecasts import Forecast, Forecaster, forecast


class Monitor:
    """Follows one curve inside a training or annotation loop.

    Its answers depend on its observations alone, so `Monitor(**monitor.saved())` resumes it.

    Args:
        kind: percent, fraction, percent_error, error, loss or reward.
        min_gain: the points that the next doubling of size must be forecast to bring.
        sizes, scores: earlier observations.
        axis: "steps" for the epochs or steps of one run, "data" for sizes of the training set.
        forecaster: one from `train_forecaster`. `saved` does not hold it, so give it again on resuming.

    >>> monitor = Monitor(kind="loss")
    >>> for epoch in range(1, 100):
    ...     if monitor.update(epoch, 1 / epoch + epoch / 100).state != "continue":
    ...         break
    >>> monitor.state, monitor.best_size
    ('worsening', 10.0)
    """

    curves: Curves  # the observations so far
    verdicts: Verdicts  # the same answers as `judge` gives
    state: str  # "continue", "converged", "worsening" or "diverged"
    gain: float  # of the next doubling, in points
    value: float  # the forecast for twice the last size, within `low` and `high`
    low: float
    high: float
    best_size: float
    best_score: float

    def __init__(
        self,
        kind: str | None = "",
        min_gain: float = 1.0,
        coverage: float = 0.9,
        sizes: ArrayLike = (),
        scores: ArrayLike = (),
        *,
        axis: str | None = None,
        forecaster: Forecaster | None = None,
    ) -> None:
        # Version 0.1 saved an accuracy whose unit follows its range as the kind None, with its lists.
        if kind == "" or (kind is None and not isinstance(sizes, list)):
            raise InputError(f"a monitor needs the kind of its scores: one of {', '.join(KINDS)}")
        self._kind, self._axis, self._forecaster = kind, axis, forecaster
        self.min_gain, self.coverage = min_gain, coverage
        try:
            self._sizes, self._scores = (array("d", np.ravel(v).tolist()) for v in (sizes, scores))
        except (TypeError, ValueError):
            raise InputError("a monitor's earlier sizes and scores must be two lists of numbers") from None
        self._follow(self._all_observations())

    @property
    def kind(self) -> str:
        return self.curves.kind

    def _all_observations(self) -> Curves:
        sizes, scores = np.array([self._sizes]), np.array([self._scores])
        return Curves(sizes, scores, self._kind or accuracy_kind(scores[0]).name, axis=self._axis)

    def _with(self, size: float, score: float) -> Curves:
        """An ordinary next observation needs no new check of the others."""
        old = self.curves
        if (
            not (math.isfinite(score) and (old.size[-1:] < size).all())
            or old.diverged[0]
            or old.scale.beyond(score)
        ):
            return self._all_observations()
        flat = np.append(old.size, size), np.append(old.score, score)
        stderr = None if old.stderr is None else np.append(old.stderr, np.nan)
        return Curves.from_flat(
            Ragged(old.layout.count + 1), *flat, None, old.scale, old.keys, axis=old.axis, stderr=stderr
        )

    def _follow(self, curves: Curves) -> None:
        self.verdicts = judge(curves, self.min_gain, self.coverage, forecaster=self._forecaster)
        self.curves = curves
        vars(self).update({name: values[0].item() for name, values in self.verdicts.columns().items()})

    @property
    def status(self) -> str:
        return self.state

    @property
    def advice(self) -> str:
        return Verdicts.ADVICE[self.state]

    def to_frame(self) -> pd.DataFrame:
        return self.verdicts.to_frame()

    def update(self, size: float, score: float) -> "Monitor":
        """Adds an observation. One that is refused leaves the monitor as it was."""
        try:
            size, score = float(size), float(score)
        except (TypeError, ValueError):
            raise InputError(f"an observation is two numbers, not {size!r:.30} and {score!r:.30}") from None
        if not 0 < size < math.inf:
            raise InputError(f"the size is {size:g}, and must be above 0 and finite: count epochs from 1")
        self._sizes.append(size)
        self._scores.append(score)
        try:
            self._follow(self._with(size, score))
        except InputError:
            del self._sizes[-1], self._scores[-1]
            raise
        return self

    def forecast(self, at: ArrayLike) -> Forecast:
        """The score at some sizes, from the observations so far."""
        return forecast(self.verdicts.distribution, at, self.coverage)

    def saved(self) -> dict[str, Any]:
        """The arguments that rebuild this monitor, as plain numbers and text."""
        settings = {
            "kind": self._kind,
            "min_gain": float(self.min_gain),
            "coverage": float(self.coverage),
            "axis": self._axis,
        }
        return settings | {"sizes": self._sizes.tolist(), "scores": self._scores.tolist()}

    def __repr__(self) -> str:
        return str(self.verdicts)
