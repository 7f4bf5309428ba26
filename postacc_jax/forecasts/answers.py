"""The score at a size, the gain from going there, and the size that reaches a score."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves, pick
from postacc_jax.errors import InputError
from postacc_jax.forecasts.distribution import AHEAD, Bands, Distribution, PerCurve, band_odds, long_enough
from postacc_jax.forecasts.lines import last_up_to
from postacc_jax.traces import checked_sizes

Table = Float[np.ndarray, "curve at"]


def checked_numbers(values: ArrayLike, name: str) -> Float[np.ndarray, "..."]:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be numbers, not {values!r:.40}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"`{name}` must be finite, not {numbers[~np.isfinite(numbers)].flat[0]:g}")
    return numbers


def size_table(sizes: ArrayLike, count: int, name: str) -> Table:
    """One size or a list for all curves, or a row for each, as (curve, at)."""
    table = np.atleast_2d(checked_sizes(checked_numbers(sizes, name)))
    if table.ndim > 2 or len(table) not in (1, count):
        raise InputError(
            f"`{name}` has shape {table.shape}: give a list of sizes, or a row for each of {count} curves"
        )
    return np.broadcast_to(table, (count, table.shape[1]))


def in_users_units(bands: Bands, curves: Curves) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, and the low and high ends."""
    value, worse, better = curves.scale.mirror(bands)
    return (value, worse, better) if curves.scale.sign > 0 else (value, better, worse)


def statuses(curves_usable: np.ndarray, value: np.ndarray) -> Shaped[np.ndarray, "..."]:
    return np.where(np.isnan(value), np.where(curves_usable, "out_of_range", "too_few"), "ok")


@dataclass(frozen=True, repr=False, eq=False)
class Result(ABC):
    curves: Curves

    @property
    def keys(self) -> pd.Index:
        return self.curves.keys

    def __len__(self) -> int:
        return len(self.curves)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        table = self.to_frame().to_string(max_rows=8, index=False, float_format="{:.6g}".format)
        return f"<{type(self).__name__}: {len(self)} curve{'s' * (len(self) != 1)} of kind {self.curves.kind}>\n{table}"


@dataclass(frozen=True, repr=False, eq=False)
class Forecast(Result):
    """Medians and central intervals, as (curve, at), in the curves' units.

    They are NaN where `status` is "too_few" (under three observations) or "out_of_range" (before the first
    size, or more than 20 doublings beyond the last).
    """

    at: Table
    value: Table
    low: Table
    high: Table
    coverage: float = field(kw_only=True)

    @property
    def status(self) -> Shaped[np.ndarray, "curve at"]:
        return statuses(long_enough(self.curves)[:, None], self.value)

    def to_frame(self) -> pd.DataFrame:
        """One row for each curve and size."""
        columns = {name: getattr(self, name).ravel() for name in ("at", "value", "low", "high", "status")}
        return self.curves.key_frame(columns, np.repeat(np.arange(len(self)), self.at.shape[1]))


class Gain(Forecast):
    """Improvements on the present score, in the curves' units. A falling loss or error is a positive gain."""


@dataclass(frozen=True, repr=False, eq=False)
class SizeFor(Result):
    """The size at which each curve reaches its target, with a central interval. Infinity means never.

    `status` is "reached" (an observation did, at that size), "expected", "probably_never" or "too_few".
    """

    target: PerCurve
    value: PerCurve
    low: PerCurve
    high: PerCurve
    coverage: float = field(kw_only=True)

    @property
    def status(self) -> Shaped[np.ndarray, " curve"]:
        last = pick(self.curves.size[:], self.curves.layout.last)
        cases = [np.isnan(self.value), np.isinf(self.value), self.high <= last]
        return np.select(cases, ["too_few", "probably_never", "reached"], "expected")

    def to_frame(self) -> pd.DataFrame:
        return self.curves.key_frame(
            {n: getattr(self, n) for n in ("target", "value", "low", "high", "status")}
        )


def forecast(curves: Curves | Distribution, at: ArrayLike, coverage: float = 0.9) -> Forecast:
    """The score that each curve will have at some sizes, with an interval.

    Args:
        at: a size, a list of sizes, or a 2-D array with a row of sizes for each curve.
        coverage: the chance that the interval holds the score measured there.

    >>> curves = Curves([1000, 2000, 4000, 8000, 16000], [80, 84, 87, 89.2, 90.8])
    >>> f = forecast(curves, at=[64000])
    >>> f.value.round(), bool(f.low < f.value < f.high)
    (array([[93.]]), True)
    """
    outlook = Distribution.of(curves)
    at = size_table(at, len(outlook), "at")
    bands = outlook.in_parts(lambda part: part.bands_at(at[part.rows], coverage))
    return Forecast(outlook.curves, at, *in_users_units(bands, outlook.curves), coverage=coverage)


def gain(curves: Curves | Distribution, to: ArrayLike, coverage: float = 0.9) -> Gain:
    """What going to some sizes buys: the forecast there less the forecast at the last size.

    The latter is the last score with its noise taken out. `to` has the forms of `forecast`'s `at`.
    """
    outlook = Distribution.of(curves)
    to = size_table(to, len(outlook), "to")

    def gains(part: Distribution) -> np.ndarray:
        bands = part.bands(coverage)
        return part.read(bands, band_odds(coverage), to[part.rows]) - bands[:1, :, :1]

    return Gain(outlook.curves, to, *outlook.in_parts(gains), coverage=coverage)


def first_crossing(
    ahead: Float[np.ndarray, "*any node"], margin: Float[np.ndarray, "*any node"]
) -> np.ndarray:
    """Where a piecewise linear margin is first at or above 0, or infinity."""
    met = margin >= 0
    i = met.argmax(axis=-1)[..., None]
    (a, b), (under, over) = (
        [np.take_along_axis(np.broadcast_to(v, met.shape), j, -1)[..., 0] for j in (np.maximum(i - 1, 0), i)]
        for v in (ahead, margin)
    )
    share = np.divide(over, over - under, out=np.zeros_like(over), where=over > under)
    return np.where(met.any(axis=-1), b - share * (b - a), np.inf)


def _first_reaching(curves: Curves, goal: PerCurve) -> Int[np.ndarray, " curve"]:
    """The first score that reaches a rising goal, or -1. So must the mean within 5% of its size: noise alone may."""
    layout = curves.layout
    over = curves.scale.mirror(curves.score) - layout.spread(goal)
    total, reaches = layout.accumulate(np.add, over), over >= 0
    at = np.flatnonzero(reaches)
    before, last = (last_up_to(curves, layout.owner[at], curves.size[at] * share) for share in (0.95, 1.05))
    earlier = np.where(before >= layout.start[layout.owner[at]], total[before], 0.0)
    reaches[at] = total[last] >= earlier
    return layout.first(reaches)


def size_for(curves: Curves | Distribution, target: ArrayLike, coverage: float = 0.9) -> SizeFor:
    """The size at which each curve reaches a score: where its forecast does, and both ends of the interval.

    `target` is one score, or one for each curve. A score that is not reached within 20 doublings has the
    size infinity.
    """
    outlook, targets = Distribution.of(curves), checked_numbers(target, "target")
    curves, count = outlook.curves, len(outlook)
    if targets.shape not in ((), (1,), (count,)):
        raise InputError(
            f"`target` has shape {targets.shape}: give one score, or one for each of {count} curves"
        )
    kind, targets = curves.scale, np.broadcast_to(targets, count)
    for score in targets[kind.beyond(targets)][:1]:
        raise InputError(f"the target {score:g} is beyond {kind.bound:g}, the bound of the kind {kind.name}")

    goal = kind.mirror(targets)
    ahead = outlook.in_parts(lambda part: first_crossing(AHEAD, part.bands(coverage) - goal[part.rows, None]))
    past = pick(curves.size, _first_reaching(curves, goal))
    value, high, low = np.where(np.isnan(past), outlook.last_size * np.exp2(ahead), past)
    return SizeFor(curves, targets, value, low, high, coverage=coverage)
