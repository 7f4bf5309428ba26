"""MAPE and DMR for many runs at once."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float, Int

from postacc_jax import metrics
from postacc_jax.curves import Curves, Ragged, find_groups, pick

# DMR compares every pair of curves at every level, which these bound.
MAX_RIVALS = 300
_MAX_LEVELS = 160  # the paper has about 100
_BATCH = 1 << 20  # comparisons at a time

Window = tuple[float, float] | None


def control_levels(
    curves: Curves, clevel: Float[np.ndarray, " curve"], window: Window
) -> tuple[Ragged, Int[np.ndarray, " control"]]:
    """The observations inside the window and beyond each curve's CLevel. None for a run that did not stop."""
    inside = curves.size > curves.layout.spread(clevel)
    if window is not None:
        inside &= (curves.size >= window[0]) & (curves.size <= window[1])
    return curves.layout.keep(inside), np.flatnonzero(inside)


@np.errstate(all="ignore")
def mape(
    layout: Ragged, estimate: Float[np.ndarray, " control"], observed: Float[np.ndarray, " control"]
) -> Float[np.ndarray, " run"]:
    errors = np.abs(metrics.pe(estimate, observed))
    missing = np.isnan(errors)
    errors[missing] = 0
    return layout.sum(errors) / (layout.count - layout.keep(missing).count)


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
        layout, index = control_levels(self.curves, np.where(self.compared, clevel, np.nan), window)
        layout, kept = layout.thin(_MAX_LEVELS)
        index, scored = index[kept], np.flatnonzero(layout.count)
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
