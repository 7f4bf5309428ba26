"""Reduces curves of any length, kind and units to series of one fixed shape."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import Curves
from postacc_jax.curves.ragged import Ragged
from postacc_jax.forecasts.lines import scatter
from postacc_kernels.extrapolants import Series

MIN_OBSERVATIONS = 3
_BINS = 32
_OLDEST = -40.0  # doublings before the last size; keeps the powers of a size finite

PerCurve = Float[np.ndarray, " curve"]


class Summary(NamedTuple):
    """A rising score is `origin + unit * u`, with u as in the series."""

    series: Series
    origin: PerCurve
    unit: PerCurve

    @property
    def bounded(self) -> Bool[np.ndarray, " curve"]:
        return np.isfinite(self.series.ceiling)


def _bin_starts(t: Float[np.ndarray, " flat"], layout: Ragged, span: PerCurve) -> Int[np.ndarray, " bin"]:
    """Where each curve's bins that hold an observation begin."""
    age = layout.spread((span + 1e-300) / -8.1)
    np.log1p(np.divide(t, age, out=age), out=age)
    age *= (_BINS - 0.01) / np.log1p(8.1)
    number, opens = age.astype(np.int8), np.empty(len(t), bool)
    opens[1:], opens[layout.start] = number[1:] != number[:-1], True
    return np.flatnonzero(opens)


@np.errstate(all="ignore")  # differences across the border of two curves are computed, then replaced
def summarise(curves: Curves) -> Summary:
    """Averages each curve in bins of log size that narrow towards its end. Each needs three observations."""
    layout, kind = curves.layout, curves.scale
    first, last, count = layout.start, layout.end - 1, len(curves)
    t = layout.spread(curves.size[last])
    np.maximum(np.log2(np.divide(curves.size, t, out=t), out=t), _OLDEST, out=t)
    y, span = kind.mirror(curves.score), -t[first]

    mass, jitter = np.empty_like(t), np.empty_like(t)
    jitter[1:-1] = scatter(t, y)
    np.multiply(np.subtract(t[2:], t[:-2], out=mass[1:-1]), 0.5, out=mass[1:-1])
    mass[first], mass[last] = t[first + 1] - t[first], -t[last - 1]
    jitter[first], jitter[last] = jitter[first + 1], jitter[last - 1]
    mass += 1e-12
    if curves.weight is not None:
        mass *= np.maximum(curves.weight / layout.spread(np.maximum.reduceat(curves.weight, first)), 1e-12)

    opens = _bin_starts(t, layout, span)
    owner, total = np.searchsorted(layout.end, opens, "right"), np.add.reduceat(mass, opens)
    used = np.bincount(owner, minlength=count)[:, None]
    places = np.arange(_BINS)
    index = np.cumsum(used)[:, None] - used + np.minimum(places, used - 1)
    base = y[last]  # subtracted first, so that a constant curve stays exactly constant
    t, y, jitter = (
        (np.add.reduceat(mass * v, opens) / total)[index] for v in (t, y - layout.spread(base), jitter)
    )
    mass = total[index] * (places < used)
    origin, y = base + y[:, -1], y - y[:, -1:]

    # A loss that has been positive is taken to stay so. A reward, or a loss that has not, has no ceiling.
    gap = np.maximum((kind.target - origin)[:, None] - y, 0)
    bounded = (kind.top is not None) | ((kind.sign < 0) & (np.minimum.reduceat(curves.score, first) >= 0))
    recent = mass * np.exp2(3 * t)
    cushion = (
        0.03 * (recent * gap).sum(axis=1) / recent.sum(axis=1)
    )  # keeps a perfect score's logarithm finite
    unit = np.where(bounded, gap[:, -1] + cushion, np.ptp(y, axis=1))
    unit = np.maximum(unit, 1e-9 * np.abs(origin) + 1e-300)
    has_top = np.full(count, kind.top is not None)
    facts = [
        bounded,
        has_top,
        has_top * np.log(unit / (kind.top or unit) + 1e-4),
        has_top * np.minimum(unit / (kind.top or unit), 1.5),
        has_top * np.minimum(gap.max(axis=1) / (kind.top or unit), 1.5),
        np.log(np.clip(span, 0.1, 16)),
        np.log(np.minimum(layout.count, 300)),
        np.log(np.clip(np.log2(curves.size[last] / curves.size[last - 1]), 0.005, 4)),
    ]
    ceiling = np.where(bounded, gap[:, -1] / unit, np.inf)
    fields = (t, y / unit[:, None], mass, jitter / unit[:, None], ceiling, np.stack(facts, axis=1))
    return Summary(Series._make(fields), origin, unit)
