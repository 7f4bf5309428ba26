"""What all plots share: the axis, the choice of curves, the observations and the finish."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D

from postacc_jax.curves import Curves, Kind
from postacc_jax.errors import InputError
from postacc_jax.report.fonts import literal, set_fonts
from postacc_jax.report.labels import SCORES, compact
from postacc_jax.report.names import short_names, shorten
from postacc_jax.traces import PlausibleScores
from postacc_jax.wording import amount

Points = Float[np.ndarray, " point"]

FIGURE = (7.0, 4.2)  # inches
GREY, RED = "0.4", "#c0392b"
OVERLAID = 8  # curves on one axis, unless more are asked for
ROWS = 40  # of a plot with a row for each curve
_DRAWN = 2000  # points of one curve


def require(result: object, kind: type | tuple[type, ...], source: str) -> None:
    if not isinstance(result, kind):
        raise InputError(f"this plot takes {source}, not a {type(result).__name__}")


def axis(ax: Axes | None, rows: int = 0) -> Axes:
    """The given axis, or that of a new figure that has room for so many rows."""
    if ax is not None:
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib axis, not a {type(ax).__name__}")
        return ax
    from matplotlib import pyplot  # chooses a back end, which a given axis does not need

    height = 1.5 + 0.23 * rows if rows else FIGURE[1]
    return pyplot.subplots(figsize=(FIGURE[0], height), layout="constrained")[1]


def choose(curves: Curves, curve: Any, most: int) -> Int[np.ndarray, " chosen"]:
    """The positions that `curve` selects, or else the first `most`."""
    if not len(curves):
        raise InputError("there is no curve to plot")
    if curve is None:
        return np.arange(min(len(curves), most))
    positions = np.arange(len(curves))

    def find(which: Any) -> np.ndarray:
        if isinstance(which, str | tuple):  # `get_loc` would warn about unsorted keys
            parts = which if isinstance(which, tuple) else (which,)
            equal = [curves.keys.get_level_values(i) == part for i, part in enumerate(parts)]
            return positions[np.all(equal, axis=0)] if equal else positions[:0]
        if isinstance(which, list) and any(isinstance(item, str | tuple) for item in which):
            found = list(map(find, which))
            return np.concatenate(found) if all(map(len, found)) else positions[:0]
        return np.ravel(positions[which])

    try:
        chosen = find(curve)
    except (IndexError, TypeError, ValueError):
        chosen = positions[:0]
    if not len(chosen):
        raise InputError(
            f"there is no curve {curve!r:.60}: give a position under {len(curves)}, "
            f"or a key such as {curves.keys[:1].tolist()[0]!r:.60}"
        )
    return chosen


def choose_one(curves: Curves, curve: Any) -> tuple[int, str]:
    """The position of one curve, by default the first, and a title that names it."""
    first, *others = choose(curves, curve, 1).tolist()
    if others:
        raise InputError(f"this plot shows one curve, and {curve!r:.60} selects {len(others) + 1}")
    return first, heading(curves, [first], curve)


def heading(curves: Curves, chosen: Sequence[int] | np.ndarray, curve: Any) -> str:
    """A lone curve's name, and a note if curves were left out without being asked."""
    unnamed = len(curves) == 1 and curves.keys.tolist() == [0]
    name = short_names(curves.keys, chosen, 48)[0] if len(chosen) == 1 and not unnamed else ""
    if curve is not None or len(chosen) == len(curves):
        return name
    return (
        f"{name} (first of {len(curves):,} curves)"
        if name
        else f"First {len(chosen)} of {len(curves):,} curves"
    )


def thinned(size: Points, values: Points, most: int = _DRAWN) -> Int[np.ndarray, " kept"]:
    """At most `most` points that keep a line's look: its ends, and the extremes of each stretch of log size."""
    if len(size) <= most:
        return np.arange(len(size))
    edges = np.unique(np.searchsorted(size, np.geomspace(size[0], size[-1], most // 2)[1:-1]))
    kept: list[Any] = [0, len(size) - 1]
    for start, part in zip([0, *edges], np.split(values, edges), strict=True):
        kept += [start + part.argmin(), start + part.argmax()] if len(part) else []
    return np.unique(kept)


def plausible_part(
    curves: Curves,
    rows: Int[np.ndarray, "*trend 1"],
    sizes: Float[np.ndarray, "*trend point"],
    trends: Float[np.ndarray, "*trend point"],
) -> Float[np.ndarray, "*trend point"]:
    """Trends of the curves at `rows`, within the bounds. Each ends where it first contradicts a flat end."""
    plausible = PlausibleScores.of(curves)
    bounded, estimate = plausible.clip(rows, trends), plausible.estimate(rows, sizes, trends)
    wrong = np.isfinite(estimate) & (estimate != bounded)
    wrong |= curves.diverged[rows] & (sizes > curves.last_size[rows])
    return np.where(np.logical_or.accumulate(wrong, axis=-1), np.nan, bounded)


def observations(ax: Axes, size: Points, score: Points, label: str = "", **style: Any) -> Line2D:
    """Dots, or a thin line where dots would merge."""
    kept = thinned(size, score)
    look: dict[str, Any] = {"linewidth": 0.8, "zorder": 3}
    if len(size) <= 400:
        look |= {"marker": "o", "markersize": 4 if len(size) <= 30 else 3, "linestyle": "none"}
    return ax.plot(size[kept], score[kept], label=literal(label), **look | style)[0]


def mark_size(ax: Axes, size: float, label: str, color: Any = RED, style: str = "--") -> None:
    ax.axvline(size, color=color, linestyle=style, linewidth=1.1, label=label)


def mark_divergence(ax: Axes, one: Curves, color: Any, named: bool = True) -> None:
    """A cross at the size where a curve's scores became NaN or infinite, level with its last score."""
    if one.diverged[0]:
        label = f"diverged at {amount(one.diverged_at[0])}" * named
        ax.plot(one.diverged_at, one.last_score, "X", color=color, markersize=8, label=label, zorder=5)


def logarithmic(scale: Axis, sizes: bool = True) -> None:
    """A log scale with plain numbers, at 1, 2 and 5 where there is room."""
    scale.axes.set(**{f"{scale.axis_name}scale": "log"})  # type: ignore[attr-defined]

    def major(value: float, _: float) -> str:
        return compact(value) if sizes else f"{value:g}"

    def minor(value: float, position: float) -> str:
        low, high = sorted(scale.get_view_interval())
        shown = high / low < 6 or (high / low < 2000 and f"{value:e}"[0] in "25")
        return major(value, position) if shown else ""

    scale.set_major_formatter(major)
    scale.set_minor_formatter(minor)
    scale.set_tick_params(which="minor", pad=5)  # in line with the labels of the longer major ticks


def size_axis(ax: Axes) -> None:
    """Logarithmic, unless the sizes drawn span less than tenfold."""
    if ax.dataLim.x1 >= 10 * ax.dataLim.x0 > 0:
        logarithmic(ax.xaxis)
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.set_xlabel("size")


def falls_far(kind: Kind, low: Any, high: Any) -> Any:
    """Whether scores in this range are errors or losses that span orders of magnitude."""
    return (kind.sign < 0) & (low > 0) & (high > 30 * low)


def wants_log(curves: Curves) -> bool:
    return bool(len(curves.score) and falls_far(curves.scale, curves.score.min(), curves.score.max()))


def score_axes(ax: Axes, curves: Curves) -> None:
    size_axis(ax)
    if wants_log(curves):
        logarithmic(ax.yaxis, sizes=False)
    ax.set_ylabel(SCORES[curves.kind])


def row_font(ax: Axes, rows: int) -> float:
    """The size in points at which so many rows of text fit."""
    return min(8.5, 0.8 * 72 * ax.bbox.height / ax.figure.dpi / (rows + 2))


def annotate_rows(ax: Axes, notes: Sequence[str]) -> None:
    """A column of text to the right of the axis."""
    place, size = ax.get_yaxis_transform(), row_font(ax, len(notes))
    for row, note in enumerate(notes):
        ax.text(1.01, row, note, transform=place, va="center", fontsize=size, color=GREY)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """From the top down."""
    ax.set_yticks(range(len(names)), list(map(literal, shorten(names))), fontsize=row_font(ax, len(names)))
    ax.set_ylim(len(names) - 0.4, -0.6)
    set_fonts(ax.get_yticklabels())


def finish(ax: Axes, *title: str, **legend: Any) -> Axes:
    """Adds the title, a line for each part that is not empty, and the legend."""
    texts = [ax.set_title(literal("\n".join(filter(None, title))), fontsize="medium", wrap=False)]
    if ax.get_legend_handles_labels()[0]:
        options = {"loc": "best", "fontsize": "small", "labelspacing": 0.3, "edgecolor": "none"} | legend
        texts += ax.legend(**options).get_texts()
    set_fonts([*texts, ax.xaxis.label, ax.yaxis.label])
    ax.grid(True, color="0.5", alpha=0.18, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
