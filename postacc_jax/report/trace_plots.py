"""Plots of curves, their trends and their stops.

`curve` is a position or a key, as in `traces[curve]`. Only that curve is read from a store.
"""

import math
import textwrap
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves, pick
from postacc_jax.errors import InputError
from postacc_jax.forecasts import size_table
from postacc_jax.report import canvas
from postacc_jax.report.canvas import GREY, RED, Points
from postacc_jax.report.labels import compact
from postacc_jax.report.names import short_names, shorten
from postacc_jax.solvers import Status
from postacc_jax.traces import REASONS, Limit, PlausibleScores, Stop, Traces
from postacc_jax.wording import amount, score

_TRENDS = 40  # of a trace


def plot_curves(curves: Curves, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """The observations of some curves: by default the first 8."""
    canvas.require(curves, Curves, "Curves")
    chosen, ax = canvas.choose(curves, curve, canvas.OVERLAID), canvas.axis(ax)
    for i, name in zip(chosen, short_names(curves.keys, chosen), strict=True):
        one = curves[i]
        label = f"{name}: diverged" if one.diverged[0] else name
        line = canvas.observations(ax, one.size, one.score, label * (1 < len(chosen) <= 12), linestyle="-")
        canvas.mark_divergence(ax, one, line.get_color(), named=len(chosen) == 1)
    canvas.score_axes(ax, curves[chosen])
    return canvas.finish(ax, canvas.heading(curves, chosen, curve))


def _one(traces: Traces, curve: Any) -> tuple[Traces, str]:
    canvas.require(traces, Traces, "the result of fit_traces")
    i, title = canvas.choose_one(traces.curves, curve)
    return traces[i], title


def _verdict(stop: Stop) -> str:
    if stop.status[0] == "stopped":
        return f"the trend settles at {amount(stop.size[0])}, level {stop.level[0]:,.0f}"
    if stop.status[0] == "diverged":
        return "no CLevel: the run diverged"
    return textwrap.fill(f"no CLevel: {REASONS[stop.status[0]]}", 56)


def _bounded(one: Traces, trends: np.ndarray, sizes: ArrayLike) -> np.ndarray:
    return PlausibleScores.of(one.curves).clip(np.array(0), one.evaluate(trends, sizes))


def _mark_stop(ax: Axes, stop: Stop) -> None:
    if np.isfinite(stop.size[0]):
        canvas.mark_size(ax, stop.size[0], f"CLevel {amount(stop.size[0])}")


def _include(ax: Axes, curves: Curves, size: ArrayLike, value: ArrayLike, most: float) -> None:
    """Widens the view for estimates, by `most` of its height: a wild one would flatten the observations."""
    low, high = curves.score.min(), curves.score.max()
    least = low * (low / high) ** (most / 2) if canvas.wants_log(curves) else low - most * (high - low)
    size, value = np.broadcast_arrays(
        size, np.clip(np.nan_to_num(value, nan=low), least, high + most * (high - low))
    )
    ax.update_datalim(np.column_stack([size.ravel(), value.ravel()]))
    ax.autoscale_view()


def plot_trend(
    traces: Traces,
    curve: Any = None,
    *,
    threshold: float | None = None,
    min_gain: float | None = None,
    level: int | None = None,
    to: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A curve's observations, its CLevel and the trend there: the paper's Figure 1.

    A run that does not stop shows its last trend, and says why. The trend stays within the bounds, and ends
    where it would contradict observations that have become flat.

    Args:
        threshold, min_gain: the limit, as in `Traces.stop`.
        level: draw all of this level's trend instead, and the CLevel only if a limit is given.
        to: the size that the trend is drawn to, if beyond the last.
    """
    one, title = _one(traces, curve)
    curves, stop = one.curves, one.stop(threshold, min_gain)
    size, end = curves.size, 0.0 if to is None else size_table(to, 1, "to").max(initial=0)
    if level is not None and not (isinstance(level, Real) and level in range(1, len(size) + 1)):
        raise InputError(f"the level must be a whole number from 1 to {len(size)}, not {level!r:.40}")
    seen, ax = int(stop.trend[0] + 1 if level is None else level), canvas.axis(ax)
    color = canvas.observations(ax, size[:seen], curves.score[:seen], "fitted", alpha=0.6).get_color()
    if seen < len(size):
        canvas.observations(ax, size[seen:], curves.score[seen:], "observed later", color="0.6")
    if seen and np.isfinite(one.trends.sse[seen - 1]):
        grid = np.geomspace(size[0], max(size[-1], end), 200)
        trend = _bounded(one, np.array([seen - 1]), grid)
        if level is None:
            trend = canvas.plausible_part(curves, np.array([0]), grid, trend)
        (limit,) = one.estimate_asymptote(np.array([seen - 1]))
        label = f"{one.pattern.name} trend of level {seen:,}"
        label += f", asymptote {score(limit, curves.kind)}" if np.isfinite(limit) else ""
        ax.add_artist(Line2D(grid, trend, color=color, linewidth=1.6, label=label, zorder=4))
        _include(ax, curves, grid[-1], trend[-1], 1)
    canvas.mark_divergence(ax, curves, color)
    canvas.score_axes(ax, curves)
    if level is not None and threshold is None and min_gain is None:
        return canvas.finish(ax, title)
    _mark_stop(ax, stop)
    return canvas.finish(ax, title, _verdict(stop))


def _shown_trends(one: Traces) -> np.ndarray:
    """Trends that exist, spread evenly over log size."""
    exist = np.flatnonzero(np.isfinite(one.trends.sse))
    if len(exist) <= _TRENDS:
        return exist
    size = one.curves.size[exist]
    return exist[np.unique(np.searchsorted(size, np.geomspace(size[0], size[-1], _TRENDS)))]


def plot_trace(
    traces: Traces,
    curve: Any = None,
    *,
    at: ArrayLike | None = None,
    zoom: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """A curve's trends, and their instantaneous configurations: the paper's Figure 2.

    At most 40 trends are drawn, the first and the last among them.

    Args:
        at: the sizes of the configurations. By default the last size and twice that.
        zoom: add a detail of the later trends around those sizes.
    """
    one, title = _one(traces, curve)
    curves, shown = one.curves, _shown_trends(one)
    sizes = curves.size[-1:] * np.array([[1], [2]]) if at is None else size_table(at, 1, "at")
    sizes, ax = np.ravel(sizes), canvas.axis(ax)
    canvas.observations(ax, curves.size, curves.score, "observed", color=GREY)
    canvas.mark_divergence(ax, curves, GREY)
    if not len(shown):
        canvas.score_axes(ax, curves)
        status = Status(one.trends.status[-1]) if len(curves.size) else Status.TOO_FEW
        return canvas.finish(ax, title, f"no trend: {REASONS.get(status.name.lower(), 'none was found')}")

    colors = colormaps["viridis"](np.linspace(0.9, 0, len(shown)))
    configurations = _bounded(one, shown[:, None], sizes)

    def draw(on: Axes, grid: Points) -> None:
        lines = np.stack(np.broadcast_arrays(grid, _bounded(one, shown[:, None], grid)), axis=2)
        on.add_collection(LineCollection(list(lines), colors=colors, linewidths=0.8), autolim=False)
        for size, values in zip(sizes, configurations.T, strict=True):
            on.axvline(size, color=RED, linewidth=0.8, linestyle=":")
            on.add_artist(
                Line2D(np.full(len(shown), size), values, color=RED, marker=".", markersize=4, ls="none")
            )

    span = np.concatenate([curves.size[[0, -1]], sizes])
    grid = np.geomspace(span.min(), span.max() * 1.25, 200)
    draw(ax, grid)
    _include(ax, curves, grid[-1], _bounded(one, shown, grid[-1]), 0.25)
    for i in dict.fromkeys([0, len(shown) - 1]):
        ax.plot([], [], color=colors[i], label=f"trend of level {shown[i] + 1:,}")
    if len(sizes):
        (listed,) = shorten([", ".join(map(compact, sizes))], 24)
        ax.plot([], [], ".:", color=RED, linewidth=0.8, label=f"configuration at {listed}")
    canvas.score_axes(ax, curves)

    rising, later = curves.scale.sign > 0, configurations[len(shown) // 2 :]
    later = later[np.isfinite(later)]
    if zoom and len(later) and np.ptp(later) > 1e-9 * np.abs(later).max():
        inset = ax.inset_axes((0.64, 0.09 if rising else 0.57, 0.34, 0.38), zorder=6)
        grid, margin = np.linspace(sizes.min() / 1.15, sizes.max() * 1.08, 50), 0.1 * np.ptp(later)
        draw(inset, grid)
        inset.set(xlim=grid[[0, -1]], ylim=(later.min() - margin, later.max() + margin))
        inset.set_xticks(sizes[[sizes.argmin(), sizes.argmax()]], map(compact, (sizes.min(), sizes.max())))
        inset.tick_params(labelsize="x-small", length=2)
        inset.locator_params("y", nbins=4)
    # The legend keeps clear of the inset, and of a curve of the usual shape.
    place: dict[str, Any] = {"loc": "upper left" if rising else "lower left"}
    if not rising and not canvas.wants_log(curves):
        place = {"loc": "upper right", "bbox_to_anchor": (0.57, 1)}
    return canvas.finish(ax, title, f"{one.pattern.name} trace", **place)


def plot_slope(
    traces: Traces,
    curve: Any = None,
    *,
    threshold: float | None = None,
    min_gain: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The slope of each trend against the limit, in the limit's unit: degrees, or points for each doubling."""
    one, title = _one(traces, curve)
    limit, stop = Limit.checked(threshold, min_gain), one.stop(threshold, min_gain)
    size, slope, ax = one.curves.size, one.gain[0], canvas.axis(ax)
    if limit.threshold:
        slope = np.degrees(np.arctan(slope / (size * math.log(2))))
    valid, rising = one.trends.status == Status.OK, np.isfinite(slope) & (slope > 0)
    canvas.observations(ax, size[valid & rising], slope[valid & rising], "slope of the trend", linestyle="-")
    if (others := rising & ~valid).any():
        canvas.observations(
            ax, size[others], slope[others], "trend not valid", color="0.6", marker="x", linestyle="none"
        )
    name, value = ("threshold", limit.threshold) if limit.threshold else ("min_gain", limit.min_gain)
    ax.axhline(value or 0, color=GREY, linewidth=1.1, label=f"{name} {value:g}")
    if np.isfinite(level := stop.prediction_level[0]):
        canvas.mark_size(ax, size[int(level) - 1], f"level of prediction, {level:,.0f}", GREY, ":")
    _mark_stop(ax, stop)
    ax.update_datalim(np.array([(x, value) for x in [*size[:1], *size[-1:]] or [1.0]]))
    canvas.size_axis(ax)
    canvas.logarithmic(ax.yaxis, sizes=False)
    ax.set_ylabel("slope (degrees)" if limit.threshold else "points for each doubling")
    ax.autoscale_view()
    if ax.get_ylim()[0] < (floor := (value or 0) / 1e4):  # an exponential's slope vanishes
        ax.set_ylim(floor, 3 * ax.dataLim.y1)
    return canvas.finish(ax, title, _verdict(stop))


def plot_stop(stop: Stop, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """A row for each curve, by default the first 40: the sizes that were measured, and the CLevel."""
    canvas.require(stop, Stop, "the result of traces.stop()")
    chosen = canvas.choose(stop.curves, curve, canvas.ROWS)
    curves, clevel, rows = stop.curves[chosen], stop.size[chosen], np.arange(len(chosen))
    first, last = (
        pick(curves.size, i)
        for i in (np.minimum(curves.layout.start, curves.layout.last), curves.layout.last)
    )
    ax = canvas.axis(ax, len(chosen) + 1)
    ax.hlines(rows, first, last, color="0.8", linewidth=4, label="measured")
    ax.hlines(rows, first, clevel, color="C0", linewidth=4, label="until the trend settled")
    ax.plot(clevel, rows, "o", color=RED, markersize=5, label="CLevel")
    outcomes = zip(clevel, stop.status[chosen], strict=True)
    canvas.annotate_rows(ax, [compact(at) if at > 0 else why.replace("_", " ") for at, why in outcomes])
    canvas.size_axis(ax)
    canvas.name_rows(ax, short_names(stop.curves.keys, chosen))
    title = canvas.heading(stop.curves, chosen, curve) if len(chosen) > 1 else ""
    canvas.finish(
        ax,
        title,
        f"{np.isfinite(clevel).sum()} of {len(chosen)} runs reach a CLevel",
        loc="upper left",
        ncols=3,
    )
    ax.set_ylim(top=-1.5 - len(chosen) / 20)  # room for the legend
    return ax
