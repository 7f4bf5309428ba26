"""Reduces curves of any length, kind and units to series of one fixed shape."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import Curves
from postacc_jax.forecasts.interpolation import last_up_to, scatter
from postacc_kernels.forecast.extrapolants import Series

MIN_OBSERVATIONS = 3
_BINS = 32
_EDGES = -np.expm1(np.arange(_BINS - 1, 0, -1) * np.log1p(8.1) / (_BINS - 0.01)) / 8.1  # shares of the span
_TILE = 1 << 13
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


def _bin_starts(curves: Curves, span: PerCurve) -> Int[np.ndarray, " bin"]:
    """Where the bins that hold an observation begin, on the flat axis."""
    last = curves.layout.last[:, None]
    edges = curves.size[last] * np.exp2(span[:, None] * _EDGES)
    later = np.minimum(last_up_to(curves, np.indices(edges.shape)[0], edges) + 1, last)
    starts = np.hstack([curves.layout.start[:, None], later]).ravel()
    return starts[np.diff(starts, prepend=-1) > 0]


def _binned(curves: Curves, span: PerCurve) -> Float[np.ndarray, "4 curve bin"]:
    """Each bin's doublings from the last size, rise on the last score, jitter and mass."""
    layout, first, last = curves.layout, curves.layout.start, curves.layout.last
    # One allocation and passes in tiles: a long curve's time would otherwise go to faulting in fresh memory.
    t, y, jitter, mass = flat = np.empty((4, layout.total))
    np.log2(np.divide(curves.size, layout.spread(curves.size[last]), out=t), out=t)
    np.maximum(t, _OLDEST, out=t)
    score = curves.scale.mirror(curves.score)
    np.subtract(score, layout.spread(score[last]), out=y)  # so that a constant curve stays exactly constant
    for start in range(0, layout.total - 2, _TILE):
        tile = slice(start, start + _TILE + 2)
        mass[tile][1:-1], jitter[tile][1:-1] = (t[tile][2:] - t[tile][:-2]) / 2, scatter(t[tile], y[tile])
    mass[first], mass[last] = t[first + 1] - t[first], -t[last - 1]
    jitter[first], jitter[last] = jitter[first + 1], jitter[last - 1]
    mass += 1e-12
    if curves.weight is not None:
        mass *= np.maximum(curves.weight / layout.spread(np.maximum.reduceat(curves.weight, first)), 1e-12)
    flat[:3] *= mass

    starts = _bin_starts(curves, span)
    sums = np.add.reduceat(flat, starts, axis=1)
    sums[:3] /= sums[3]
    used, places = np.bincount(np.searchsorted(layout.end, starts, "right"))[:, None], np.arange(_BINS)
    bins = sums[:, np.cumsum(used)[:, None] - used + np.minimum(places, used - 1)]
    bins[3] *= places < used
    return bins


@np.errstate(all="ignore")  # differences across the border of two curves are computed, then replaced
def summarise(curves: Curves) -> Summary:
    """Averages each curve in bins of log size that narrow towards its end. Each needs three observations."""
    layout, kind, first, last = curves.layout, curves.scale, curves.layout.start, curves.layout.last
    span = np.minimum(np.log2(curves.size[last] / curves.size[first]), -_OLDEST)
    t, y, jitter, mass = _binned(curves, span)
    origin, y = kind.mirror(curves.score[last]) + y[:, -1], y - y[:, -1:]

    # A loss that has been positive is taken to stay so. A reward, or a loss that has not, has no ceiling.
    gap = np.maximum((kind.target - origin)[:, None] - y, 0)
    bounded = (kind.top is not None) | ((kind.sign < 0) & (np.minimum.reduceat(curves.score, first) >= 0))
    recent = mass * np.exp2(3 * t)
    # The cushion keeps a perfect score's logarithm finite.
    cushion = 0.03 * (recent * gap).sum(axis=1) / recent.sum(axis=1)
    unit = np.where(bounded, gap[:, -1] + cushion, np.ptp(y, axis=1))
    unit = np.maximum(unit, 1e-9 * np.abs(origin) + 1e-300)
    has_top = np.full(len(curves), kind.top is not None)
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
