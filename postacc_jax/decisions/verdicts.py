"""Whether more is worth it, decided from the observations so far."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from postacc_jax.curves import Curves, Kind, Within
from postacc_jax.forecasts import (
    AHEAD,
    Answer,
    Distribution,
    Forecaster,
    PerCurve,
    band_odds,
    distribution_of,
)
from postacc_jax.traces import Limit
from postacc_jax.wording import amount
from postacc_jax.wording import score as format_score

RISK = 0.12  # the chance that more is at stake than a stop allows for
_SHARE = 0.3  # of its rise so far, which a loss or a reward may give up
_LUCKY = [math.log((1 - RISK) / RISK)]
# In doublings: the next, and how far off that luck may come. Far forecasts of a reward are too wide ever to stop on.
_NEXT, _FAR, _FAR_REWARD = np.searchsorted(AHEAD, np.array([1, 8, 3]) - 1e-9)


@dataclass(frozen=True, repr=False, eq=False)
class Verdicts(Answer):
    """For each curve at its last observation. `value`, `low` and `high` are for twice its last size.

    `state` is "continue", "converged", "worsening" or "diverged", and `gain` is that of the next doubling, in
    points. `best_score` was observed at `best_size`.
    """

    ADVICE: ClassVar = {
        "continue": "more may still pay, so go on",
        "converged": "more of the same is unlikely to pay, so stop",
        "worsening": "the scores are getting worse, so stop and keep the best",
        "diverged": "the run has blown up, so stop and go back to the best",
    }

    state: Shaped[np.ndarray, " curve"]
    gain: PerCurve  # of the next doubling, in points
    value: PerCurve
    low: PerCurve
    high: PerCurve
    best_size: PerCurve
    best_score: PerCurve
    min_gain: float

    @property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        return self.state

    def columns(self) -> dict[str, Shaped[np.ndarray, " curve"]]:
        return {
            name: getattr(self, name)
            for name in ("state", "gain", "value", "low", "high", "best_size", "best_score")
        }

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(self.columns() | {"status": self.state})

    def lines(self, curve: int) -> list[str]:
        state, gain = self.state[curve], self.gain[curve]
        text = f"{state.capitalize()}: {self.ADVICE[state]}"
        if state in ("worsening", "diverged"):
            best = format_score(self.best_score[curve], self.curves.kind)
            return [f"{text}, {best} at size {amount(self.best_size[curve])}."]
        text += f". The next doubling should gain {gain:z.2f} points, against a min_gain of {self.min_gain:g}"
        return [
            text
            + (", but that is not sure enough yet." if state == "continue" and gain < self.min_gain else ".")
        ]


def _allowance(kind: Kind, min_gain: float, point: PerCurve, rise: PerCurve) -> PerCurve:
    """The most that a stop may give up with luck: 10 times the limit, but seldom over 5 points.

    A loss or a reward has no scale that says how much is a lot, so it may give up a share of what it has gained.
    That keeps a run going until its learning has begun.
    """
    if kind.top is None:
        return np.minimum(rise * _SHARE, 20 * min_gain * point)
    return point * min(10 * min_gain, max(5, 3 * min_gain))


def _verdicts(distribution: Distribution, min_gain: float, coverage: float) -> np.ndarray:
    """For curves that have observations: the place of the state in `ADVICE`, and the other columns, rising."""
    curves = distribution.curves
    kind, layout = curves.scale, curves.layout
    score, first, last = kind.mirror(curves.score), layout.start, layout.last
    at_best = layout.first(score == layout.spread(np.maximum.reduceat(score, first)))
    best, bands = score[at_best], distribution.bands(coverage)
    start = np.sort(score[np.minimum(first[:, None] + np.arange(3), last[:, None])], axis=1)[:, 1]
    median, now = bands[0], bands[0, :, 0]
    point, rounding = kind.point(now, best - start), 1e-9 * np.abs(now) + 1e-300
    gain, limit = median[:, _NEXT] - now, min_gain * point + rounding

    far = _FAR_REWARD if kind.name == "reward" else _FAR
    lucky_best = distribution.later_best(score[last]).paths(_LUCKY)[0, :, far]
    # On a bounded scale, the way back from a dip is at stake too.
    at_stake = lucky_best - (score[last] if kind.top else best)
    slow = median[:, : _NEXT + 1].max(axis=1) - now < limit
    stop = slow & (at_stake <= _allowance(kind, min_gain, point, best - start))
    # The best score is partly luck, so a fall counts only beyond the noise of the next measurement.
    noise = np.maximum(distribution.paths(_LUCKY)[0, :, 0] - now, 0)
    fallen = (score[last] < best) & (best - median[:, _NEXT] > 2 * noise + rounding)
    previous = score[np.maximum(last - 1, first)]
    # A reward's points measure its rise, which may be mere noise, so no finite reward counts as ruin.
    ruin = start - np.maximum(best - start, 50 * kind.point(start, 0)) - rounding
    ruined = (
        (np.maximum(previous, median[:, _NEXT]) < ruin) & (score[last] <= previous) & (kind.name != "reward")
    )

    state = np.select([ruined, stop & fallen, stop], [3, 2, 1])
    points = np.where(point == 0, 0 * gain, gain / point)
    return np.vstack([state, points, curves.size[at_best], curves.score[at_best], bands[:, :, _NEXT]])


def judge(
    curves: Curves | Distribution,
    min_gain: float = 1.0,
    coverage: float = 0.9,
    *,
    within: Within = "auto",
    history: Curves | None = None,
    context: bool = True,
    forecaster: Forecaster | None = None,
) -> Verdicts:
    """Whether to go on with each curve: with `context=False`, what a `Monitor` says after its last observation.

    Args:
        min_gain: the points that the next doubling of size must be forecast to bring.
    """
    limit = Limit.checked(None, min_gain).min_gain or 1.0
    band_odds(coverage)  # refuses a wrong one before the first observation too
    distribution = distribution_of(curves, within, history, context, forecaster)
    curves = distribution.curves

    def verdicts(part: Distribution, own: slice) -> np.ndarray:
        table, begun = np.full((7, len(part)), np.nan), curves.layout.count[own] > 0
        if begun.any():
            table[:, begun] = _verdicts(part.for_curves(begun), limit, coverage)
        return table

    state, gain, best_size, best_score, *bands = distribution.in_parts(verdicts)
    value, low, high = distribution.in_users_units(np.array(bands))
    return Verdicts(
        curves,
        state=np.where(
            curves.diverged, "diverged", np.array(list(Verdicts.ADVICE))[np.nan_to_num(state).astype(int)]
        ),
        gain=gain,
        value=value,
        low=low,
        high=high,
        best_size=best_size,
        best_score=best_score,
        min_gain=limit,
        distribution=distribution,
        coverage=coverage,
    )
