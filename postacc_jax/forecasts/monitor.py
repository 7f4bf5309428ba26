"""Whether more is worth it, decided inside a loop from the observations so far."""

import math
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves
from postacc_jax.curves.kinds import find_kind
from postacc_jax.curves.ragged import pick
from postacc_jax.errors import InputError
from postacc_jax.forecasts.answers import Forecast, PerCurve, Result, forecast
from postacc_jax.forecasts.outlook import AHEAD, Outlook, checked_coverage, in_parts
from postacc_jax.forecasts.summary import scatter
from postacc_jax.traces.recent import Recent
from postacc_jax.traces.stopping import Limit

STATES = np.array(["continue", "converged", "worsening", "diverged"])
PATIENCE = 10  # observations without a new best
_NEXT, _FAR = np.searchsorted(AHEAD, [1 - 1e-9, 4 - 1e-9])


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Result):
    """For each curve at its last observation. `value`, `low` and `high` are for twice its last size."""

    state: Shaped[np.ndarray, " curve"]
    gain: PerCurve  # of the next doubling, in points
    value: PerCurve
    low: PerCurve
    high: PerCurve
    best_size: PerCurve
    best_score: PerCurve

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame({name: v for name, v in vars(self).items() if name != "curves"})


def _judge(outlook: Outlook, min_gain: float, coverage: float) -> np.ndarray:
    """The numbers of `Verdicts`, with the state as an index of `STATES` and the scores rising."""
    curves, kind, layout = outlook.curves, outlook.curves.scale, outlook.curves.layout
    if not layout.total:
        return np.vstack([np.zeros(len(curves)), np.full((6, len(curves)), np.nan)])
    recent, bands = Recent(curves), outlook.bands(coverage)
    score, last, now = recent.score, layout.last, bands[0, :, 0]
    best = pick(layout.accumulate(np.maximum, score), last)
    at_best = layout.first(score == layout.spread(best))
    stale, start = last - at_best, pick(recent.origin, last)
    point = kind.point(now, np.maximum(best - start, 0))
    gain, limit = bands[0, :, _NEXT] - now, min_gain * point + 1e-9 * np.abs(now) + 1e-300

    # The last observations, oldest first, and their noise.
    window = np.maximum(last[:, None] + np.arange(-PATIENCE, 1), layout.start[:, None])
    tail = pick(score, np.minimum(window, last[:, None]))
    noise = scatter(np.arange(PATIENCE + 1.0)[:, None], tail.T).mean(axis=0)
    drop = tail[:, 1:6].mean(axis=1) - tail[:, 6:].mean(axis=1)

    # A flat stretch may be a pause. It is believed if the sizes span eightfold, the last doubling agrees,
    # and even a lucky sixteenfold would not bring ten times the limit.
    slow = gain < limit
    steady = (pick(recent.doublings, last) >= 3 - 1e-9) & (np.abs(pick(recent.change, last)) < 2 * limit + 4 * noise * (layout.count > 30))
    converged = slow & steady & (outlook.path(0.95)[:, _FAR] - now < 10 * limit)
    falling = drop > 3 * noise + 1e-9 * np.abs(now)
    patient = stale >= PATIENCE
    fallen = best - now > 4 * noise + 1e-9 * np.abs(now)
    worsening = patient & (falling | (slow & fallen))
    worsening |= (stale >= PATIENCE // 2) & slow & falling & (np.diff(tail[:, 5:]) < 0).all(axis=1) & (best - now > 2 * limit)
    converged |= patient & slow & (pick(curves.size, last) >= 1.1 * pick(curves.size, at_best))
    ruin = np.maximum(best - start, 50 * kind.point(start, best - start))
    diverged = (layout.count >= 5) & (start - tail[:, -2:].max(axis=1) > ruin + 1e-9 * np.abs(start)) & (ruin > 0)
    state = np.select([diverged, worsening, converged], [3, 2, 1])
    points = np.where(point == 0, 0, gain / point)
    return np.vstack([state, points, bands[:, :, _NEXT], pick(curves.size, at_best), best])


def judge(curves: Curves, min_gain: float = 1.0, coverage: float = 0.9) -> Verdicts:
    """What a `Monitor` says after the last observation of each curve."""
    Outlook.count(curves)
    limit, coverage, kind = Limit.checked(None, min_gain).min_gain or 1.0, checked_coverage(coverage), curves.scale
    state, gain, *band, best_size, best = in_parts(curves, lambda outlook, _: _judge(outlook, limit, coverage))
    value, *ends = map(kind.mirror, band)
    low, high = ends[:: kind.sign]
    best_score = pick(curves.score[:], curves.layout.first(curves.size[:] == curves.layout.spread(best_size)))
    return Verdicts(curves, STATES[state.astype(int)], gain, value, low, high, best_size, best_score)


class Monitor:
    """Follows one curve inside a training or annotation loop.

    Its answers depend on its observations alone, so `Monitor(**monitor.saved())` resumes it.

    Args:
        min_gain: the points that the next doubling of size must be forecast to bring.
        sizes, scores: earlier observations.

    >>> monitor = Monitor(kind="loss")
    >>> for epoch in range(1, 100):
    ...     if monitor.update(epoch, 1 / epoch + epoch / 100).state != "continue":
    ...         break
    >>> monitor.state, monitor.best_size
    ('worsening', 10.0)
    """

    state: str  # "continue", "converged", "worsening" or "diverged"
    gain: float  # of the next doubling, in points
    value: float  # the forecast for twice the last size, within `low` and `high`
    low: float
    high: float
    best_size: float
    best_score: float

    def __init__(
        self,
        kind: str = "percent",
        min_gain: float = 1.0,
        coverage: float = 0.9,
        sizes: ArrayLike = (),
        scores: ArrayLike = (),
    ) -> None:
        self.kind, self.min_gain, self.coverage = find_kind(kind).name, float(min_gain), float(coverage)
        self._sizes, self._scores = array("d", np.ravel(sizes).tolist()), array("d", np.ravel(scores).tolist())
        self._refresh()

    @property
    def curves(self) -> Curves:
        return Curves(np.array([self._sizes]), np.array([self._scores]), self.kind)

    def _refresh(self) -> None:
        verdicts = vars(judge(self.curves, self.min_gain, self.coverage))
        vars(self).update({name: v[0].item() for name, v in verdicts.items() if name != "curves"})
        if self._scores and not math.isfinite(self._scores[-1]):
            self.state = "diverged"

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
            self._refresh()
        except InputError:
            del self._sizes[-1], self._scores[-1]
            raise
        return self

    def forecast(self, at: ArrayLike) -> Forecast:
        return forecast(self.curves, at, self.coverage)

    def saved(self) -> dict[str, Any]:
        """The arguments that rebuild this monitor, as plain numbers and text."""
        settings = {"kind": self.kind, "min_gain": self.min_gain, "coverage": self.coverage}
        return settings | {"sizes": self._sizes.tolist(), "scores": self._scores.tolist()}

    def __repr__(self) -> str:
        expected = f"next doubling {self.value:.5g} ({self.low:.5g} to {self.high:.5g})"
        best = f"best {self.best_score:.5g} at {self.best_size:g}"
        return f"<Monitor: {self.state} after {len(self._sizes)} observations, {expected}, {best}>"
