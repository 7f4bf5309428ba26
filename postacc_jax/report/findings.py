"""The forecasts and comparisons that a report rests on."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, find_groups, pick
from postacc_jax.decisions import HORIZON, Comparison, compare, largest_sizes
from postacc_jax.forecasts import Distribution, Forecast, Gain, forecast, gain
from postacc_jax.store import Store

GROWTH = (2, 10)  # the multiples of a curve's last size whose gains are given
BAND = np.geomspace(1, GROWTH[-1], 6)  # those at which its band is drawn


@dataclass(frozen=True)
class Findings:
    curves: Curves
    last_size: Float[np.ndarray, " curve"]
    last_score: Float[np.ndarray, " curve"]
    within: str | None
    group: Int[np.ndarray, " curve"]
    comparison: Comparison  # without crossings
    gain: Gain  # at GROWTH
    band: Forecast  # at BAND

    @property
    def rivals(self) -> Int[np.ndarray, " curve"]:
        """How many other curves of its group have a forecast."""
        known = np.isfinite(self.comparison.value)
        return np.bincount(self.group[known], minlength=self.group.max() + 1)[self.group] - known

    @property
    def ranked(self) -> Int[np.ndarray, " curve"]:
        """The curves group by group, each from its best forecast down."""
        return np.lexsort((-self.curves.scale.sign * self.comparison.value, self.group))

    @property
    def featured(self) -> Int[np.ndarray, " curve"]:
        """The leaders first, since decisions are about them."""
        ranked = self.ranked
        return ranked[np.argsort(~self.comparison.leads[ranked], kind="stable")]


def find(store: Store, at: float | None, within: str | None, coverage: float) -> Findings:
    curves = store.curves
    groups = find_groups(curves.keys, within or store.settings.get("within") or "auto")
    group, within = groups.index, next(iter(groups.columns), None)
    largest = largest_sizes(curves, group)[group]
    swept = max((size for size in store.settings.get("at", ()) if np.isfinite(size)), default=0)
    sizes = np.where(swept > largest, swept, HORIZON * largest) if at is None else at
    size, score = (pick(flat, curves.layout.last) for flat in (curves.size, curves.score))
    start = np.nan_to_num(size, nan=1.0)[:, None]
    outlook = Distribution.of(curves)
    comparison = compare(outlook, sizes, coverage, groups.columns, crossings=False)
    gains, band = gain(outlook, start * GROWTH, coverage), forecast(outlook, start * BAND, coverage)
    return Findings(curves, size, score, within, group, comparison, gains, band)
