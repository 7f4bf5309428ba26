"""The answers that a report shows, all read from one distribution of the store's curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, Within, find_groups
from postacc_jax.decisions import Comparison, Gain, Verdicts, compare, gain, judge
from postacc_jax.forecasts import distribution_of
from postacc_jax.report.labels import without_rounding
from postacc_jax.store import Store

MULTIPLES = (2, 10)  # of a curve's last size, whose gains are given


@dataclass(frozen=True)
class Predictions:
    comparison: Comparison  # without crossings
    gain: Gain  # at MULTIPLES
    verdicts: Verdicts
    at: float | None  # the size of every comparison, unless each group has its default

    @property
    def curves(self) -> Curves:
        return self.comparison.curves

    @cached_property
    def gains(self) -> Float[np.ndarray, "3 curve multiple"]:
        """The medians, the low ends and the high ends."""
        bands = np.array([self.gain.value, self.gain.low, self.gain.high])
        return without_rounding(bands, self.curves.kind, self.curves.last_score[:, None])

    @cached_property
    def scores(self) -> Float[np.ndarray, "3 curve"]:
        """The same for the comparison's forecasts. That of a curve which stays at 0 is 0, not rounding."""
        bands = np.array([self.comparison.value, self.comparison.low, self.comparison.high])
        return np.where(self.curves.last_score == 0, without_rounding(bands, self.curves.kind, 0), bands)

    @cached_property
    def winners(self) -> Int[np.ndarray, " group"]:
        """The leaders that have a rival, group by group."""
        result = self.comparison
        return result.order[(result.leads & (result.rivals > 0))[result.order]]

    @cached_property
    def leaders_first(self) -> Int[np.ndarray, " curve"]:
        """The order in which curves are listed, since decisions are about the leaders."""
        order = self.comparison.order
        return order[np.argsort(~self.comparison.leads[order], kind="stable")]


def _swept_size(store: Store) -> float | None:
    """The sweep's largest `at`, if it lies ahead of every curve."""
    size = max((size for size in store.settings.get("at", ()) if np.isfinite(size)), default=0)
    return size if size > np.nanmax(store.curves.last_size, initial=0) else None


def predict(store: Store, at: float | None, within: Within, coverage: float, min_gain: float) -> Predictions:
    if isinstance(within, str) and within == "auto":
        within = store.settings.get("within") or "auto"
    find_groups(store.curves.keys, within)  # refuses a wrong column before the work
    at = _swept_size(store) if at is None else at
    distribution = distribution_of(store.curves)
    last_size = np.nan_to_num(store.curves.last_size, nan=1.0)[:, None]
    return Predictions(
        comparison=compare(distribution, at, coverage, within, crossings=False),
        gain=gain(distribution, last_size * MULTIPLES, coverage),
        verdicts=judge(distribution, min_gain, coverage),
        at=at,
    )
