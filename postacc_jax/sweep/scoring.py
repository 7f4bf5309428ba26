"""MAPE and DMR for many runs at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax import metrics
from postacc_jax.curves import Curves, Index, Ragged, find_groups, pick
from postacc_jax.forecasts import last_up_to
from postacc_jax.solvers import Family
from postacc_jax.traces import (
    AnyCurves,
    PlausibleScores,
    Stop,
    Traces,
    beside_curves,
    fetch,
    flat_axis,
    scores_at,
    send,
)
from postacc_kernels.backend import AnyArray

# DMR compares every pair of curves at every level, which these bound.
MAX_RIVALS = 300
_MAX_LEVELS = 160  # the paper has about 100
_BATCH = 1 << 20  # comparisons at a time

PerCurve = Float[np.ndarray, " curve"]
Window = tuple[float, float] | None


def control_levels(curves: Curves, clevel: PerCurve, window: Window) -> tuple[Index, Index]:
    """Where the observations inside the window and beyond each CLevel begin and end, on the flat axis.

    A run that did not stop has none.
    """
    which = np.arange(len(curves))
    if window is None:
        before, end = clevel, curves.layout.end
    else:
        before = np.maximum(clevel, np.nextafter(window[0], -1))
        end = last_up_to(curves, which, np.full(len(curves), window[1])) + 1
    return np.where(np.isnan(clevel), end, np.minimum(last_up_to(curves, which, before) + 1, end)), end


class _Runs(NamedTuple):
    """What MAPE needs of each run."""

    params: list[AnyArray]
    begin: AnyArray
    end: AnyArray
    low: AnyArray
    high: AnyArray


@beside_curves("family")
def _mape(curves: AnyCurves, family: Family, runs: _Runs) -> Float[AnyArray, " run"]:
    """`metrics.mape` of each run's trend, within the bounds."""
    axis = flat_axis(curves)
    xp, levels = axis.xp, axis.terms(runs.begin, runs.end)
    estimate = scores_at(
        family, curves.scale, list(map(levels.spread, runs.params)), levels.take(curves.size)
    )
    estimate = xp.minimum(xp.maximum(estimate, levels.spread(runs.low)), levels.spread(runs.high))
    observed = levels.take(curves.score)
    total, count = levels.sum(xp.abs((estimate - observed) / observed), ~xp.isnan(estimate) & (observed != 0))
    return 100 * total / count


def scores(curves: Curves, traces: Traces, stop: Stop, window: Window) -> dict[str, PerCurve]:
    """MAPE and the first control level, of traces that saw some of these curves' observations."""
    (begin, end), plausible = control_levels(curves, stop.size, window), PlausibleScores.of(traces.curves)
    params = [pick(values, stop.trend) for values in traces.trends.params]
    runs = _Runs(params=params, begin=begin, end=end, low=plausible.low, high=plausible.high)
    return {
        "mape": fetch(curves, _mape(curves, family=traces.family, runs=send(curves, runs))),
        "scored_from": pick(curves.size, np.where(begin < end, begin, -1)),
    }


class Rivals:
    """The curves that each is compared with: those with an equal value in the column `within`."""

    def __init__(self, curves: Curves, within: str | None) -> None:
        self.curves = curves
        self.group = find_groups(curves.keys, within).index
        self.members, self.groups = np.argsort(self.group, kind="stable"), Ragged(np.bincount(self.group))
        self.size = self.groups.count[self.group]
        self.compared = (self.size > 1) & (self.size <= MAX_RIVALS)
        if self.compared.any():
            # All curves on one rising axis: one `interp` takes half the time of `forecasts.observed` here.
            logs = np.log(curves.size)
            self._gap = np.ptp(logs) + 1
            self._axis = logs + self._gap * curves.layout.owner

    def observed(
        self, rivals: Int[np.ndarray, "run rival"], size: Float[np.ndarray, "run level"]
    ) -> np.ndarray:
        """As (run, rival, level): linear in log size between a rival's observations, and NaN outside them."""
        curves, layout = self.curves, self.curves.layout
        last = layout.last[rivals]
        low, high = (
            pick(curves.size, index)[..., None] for index in (np.minimum(layout.start[rivals], last), last)
        )
        scores = np.interp(np.log(size)[:, None] + self._gap * rivals[..., None], self._axis, curves.score)
        return np.where((size[:, None] >= low) & (size[:, None] <= high), scores, np.nan)

    def dmr(
        self,
        clevel: Float[np.ndarray, " curve"],
        window: Window,
        estimate: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Float[np.ndarray, " curve"]:
        """`estimate(curves, sizes)` gives the runs' trends at sizes of shape (run, level)."""
        out = np.full(len(self.curves), np.nan)
        begin, end = control_levels(self.curves, np.where(self.compared, clevel, np.nan), window)
        levels = flat_axis(self.curves).stretches(begin, end, _MAX_LEVELS)
        layout, index, scored = levels.layout, levels.at, np.flatnonzero(levels.count)
        # Runs go together if they have as many rivals, and within twice as many levels.
        alike = np.stack([self.size[scored], np.frexp(layout.count[scored])[1]], axis=1)
        for rivals, octave in set(map(tuple, alike.tolist())):
            runs = scored[(alike[:, 0] == rivals) & (alike[:, 1] == octave)]
            for batch in np.array_split(runs, min(len(runs), 1 + (len(runs) * rivals << octave) // _BATCH)):
                part, at = layout.select(batch)
                size, observed = (part.pad(flat[index[at]]) for flat in (self.curves.size, self.curves.score))
                others = self.members[self.groups.start[self.group[batch], None] + np.arange(rivals)]
                out[batch] = metrics.dmr(estimate(batch, size), observed, self.observed(others, size))
        return out
