"""Plots of forecasts, and of the decisions that follow from them."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves
from postacc_jax.decisions import Comparison, Monitor, Verdicts
from postacc_jax.errors import InputError
from postacc_jax.forecasts import REACH, Forecast, Gain, SizeFor, forecast, gain
from postacc_jax.report import canvas
from postacc_jax.report.canvas import GREY, RED
from postacc_jax.report.labels import SCORES, compact, curve_name, shorten
from postacc_jax.report.lettering import literal
from postacc_jax.traces import Stop
from postacc_jax.wording import CLEAR, NO_FORECAST, amount, chance, interval, percent, printable, rough, score


@runtime_checkable
class Measured(Protocol):
    """A `Measurement`, whose layer is beside this one."""

    corpus_size: int
    curves: Curves
    stop: Stop


def _band(
    ax: Axes, one: Curves, to: float, coverage: float, color: Any, named: bool, answer: Any = forecast
) -> Any:
    """The median and the interval from a curve's last size on. Gives the colour, which may have been None."""
    last = one.size[-1] if len(one.size) else to
    grid = np.geomspace(last, np.clip(to, last, last * 2**REACH), 64)
    path = answer(one, grid, coverage)
    drawn = bool(named and to > last and np.isfinite(path.value).any())
    color = ax.plot(grid, path.value[0], color=color, linewidth=1.8, label="forecast" * drawn)[0].get_color()
    label = f"{percent(coverage)} interval" * drawn
    ax.fill_between(
        grid, path.low[0], path.high[0], color=color, alpha=0.2 if named else 0.12, linewidth=0, label=label
    )
    return color


def _outlook(ax: Axes, one: Curves, to: float, coverage: float, name: str | None = None) -> Any:
    """A curve and its forecast. The legend gets the `name`, or without one explains the parts."""
    style: dict[str, Any] = {"label": "observed"} if name is None else {"label": name, "linestyle": "-"}
    color = canvas.observations(ax, one.size, one.score, **style).get_color()
    return _band(ax, one, to, coverage, color, name is None)


def _bars(ax: Axes, at: ArrayLike, value: Any, low: Any, high: Any, color: Any) -> None:
    ax.vlines(at, low, high, color=color, linewidth=1.2)
    ax.plot(at, value, "D", color=color, markersize=4.5, zorder=4)


def _answer(result: Forecast, i: int, sign: str = "") -> str:
    """A curve's forecast at its largest size, in words."""
    if not result.at.shape[1]:
        return ""
    j, kind = result.at[i].argmax(), result.curves.kind
    ends = interval(result.low[i, j], result.high[i, j], kind, sign)
    found = f"{score(result.value[i, j], kind, sign)} at {amount(result.at[i, j])} ({ends})"
    return NO_FORECAST.get(result.status[i, j], found)


def plot_forecast(
    result: Forecast, curve: Any = None, *, actual: Curves | None = None, ax: Axes | None = None
) -> Axes:
    """Observations, and the forecast with its band out to the largest size asked for. By default 8 curves.

    Args:
        actual: the same curves measured further, to draw what came later.
    """
    if isinstance(result, Gain):
        raise InputError("plot_forecast takes the result of forecast; plot_gain takes that of gain")
    canvas.require(result, Forecast, "the result of forecast")
    curves, chosen = result.curves, canvas.choose(result.curves, curve, canvas.OVERLAID)
    if actual is not None and not (isinstance(actual, Curves) and actual.keys.equals(curves.keys)):
        raise InputError("`actual` must be Curves with the same keys as those that were forecast")
    ax, alone = canvas.axis(ax), len(chosen) == 1
    for i in chosen:
        one, name = curves[i], None if alone else shorten(curve_name(curves, i))
        color = _outlook(
            ax, one, result.at[i].max(initial=one.size.max(initial=1e-300)), result.coverage, name
        )
        _bars(ax, result.at[i], result.value[i], result.low[i], result.high[i], color)
        if actual is not None:
            full = actual[i]
            later = full.size > one.size.max(initial=0)
            label = "observed later" * bool(i == chosen[-1])
            canvas.observations(
                ax, full.size[later], full.score[later], label, color=GREY, alpha=0.55, markeredgewidth=0
            )
    canvas.score_axes(ax, curves[chosen])
    detail = _answer(result, chosen[0]) if alone else f"forecasts with {percent(result.coverage)} intervals"
    return canvas.finish(ax, canvas.heading(curves, chosen, curve), detail)


def plot_gain(result: Gain, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """The gain on the present score as the size grows, with its band. By default 8 curves."""
    canvas.require(result, Gain, "the result of gain")
    curves, chosen = result.curves, canvas.choose(result.curves, curve, canvas.OVERLAID)
    ax, alone = canvas.axis(ax), len(chosen) == 1
    for i in chosen:
        one = curves[i]
        color = _band(
            ax,
            one,
            result.at[i].max(initial=one.size.max(initial=1e-300)),
            result.coverage,
            None,
            alone,
            gain,
        )
        if not alone:
            ax.lines[-1].set_label(literal(shorten(curve_name(curves, i))))
        _bars(ax, result.at[i], result.value[i], result.low[i], result.high[i], color)
    ax.axhline(0, color=GREY, linewidth=0.8)
    canvas.size_axis(ax)
    ax.set_ylabel(f"{'gain' if curves.scale.sign > 0 else 'fall'} in {SCORES[curves.kind]}")
    detail = _answer(result, chosen[0], "+") if alone else f"gains with {percent(result.coverage)} intervals"
    return canvas.finish(ax, canvas.heading(curves, chosen, curve), detail)


def plot_size_for(result: SizeFor, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """Where a curve's forecast and the ends of its band meet the target."""
    canvas.require(result, SizeFor, "the result of size_for")
    i, title = canvas.choose_one(result.curves, curve)
    one, ax, target = result.curves[i], canvas.axis(ax), result.target[i]
    value, low, high = sizes = np.array([result.value[i], result.low[i], result.high[i]])
    last = one.size[-1] if len(one.size) else 1.0
    end = max(2 * last if np.isfinite(value) else 64 * last, 1.5 * sizes[np.isfinite(sizes)].max(initial=0))
    _outlook(ax, one, end, result.coverage)
    ax.axhline(target, color=GREY, linewidth=1.1, label=f"target {target:g}")
    if np.isfinite(low):
        ax.hlines(target, low, min(high, end), color=RED, linewidth=2.5, zorder=4)
    if np.isfinite(value):
        ax.plot(value, target, "D", color=RED, markersize=6, zorder=5)
    canvas.score_axes(ax, one)
    verdicts = {
        "reached": f"reached {target:g} at {amount(value)}",
        "expected": f"reaches {target:g} near {rough(value)} ({rough(low)} to {rough(high)})",
        "probably_never": f"probably never reaches {target:g}",
    }
    return canvas.finish(ax, title, (NO_FORECAST | verdicts)[result.status[i]])


def plot_comparison(result: Comparison, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """The best 8 curves of one group, with their forecasts and their chances to lead.

    `curve` is any curve of the group, or the start of its key: `"brown"` for `("brown", "nltk_tnt")`.
    """
    canvas.require(result, Comparison, "the result of compare")
    curves, leaders = result.curves, result.leader
    asked = leaders[canvas.choose(curves, curve, len(curves))]
    if curve is not None and len(set(asked)) > 1:
        raise InputError(f"this plot shows one group, and {curve!r:.60} selects curves of {len(set(asked))}")
    leader, ax = asked[np.argmax(asked >= 0)], canvas.axis(ax)
    if leader < 0:
        return canvas.finish(ax, NO_FORECAST[result.status[canvas.choose(curves, curve, 1)[0]]])
    members = np.flatnonzero(leaders == leader)
    ranked = members[np.argsort(-curves.scale.sign * result.value[members], kind="stable")][: canvas.OVERLAID]
    keys = curves.keys[members].to_frame(index=False)
    shared = next((n for n in keys if len(keys.columns) > 1 and keys[n].nunique() == 1), None)
    for i in ranked:
        odds = "no forecast" if np.isnan(result.value[i]) else chance(result.probability[i])
        name = f"{shorten(curve_name(curves, i, shared), 30)}: {odds}"
        color = _outlook(ax, curves[i], result.at[i], result.coverage, name)
        ax.plot(result.at[i], result.value[i], "D", color=color, markersize=4.5, zorder=4)
    canvas.mark_size(ax, result.at[leader], "", GREY, ":")
    canvas.score_axes(ax, curves[ranked])
    groups = len(set(leaders[leaders >= 0]))
    notes = [
        shorten(printable(f"{shared} {keys[shared][0]}")) if shared else "",
        f"first of {groups:,} groups" * (curve is None and groups > 1),
        f"best {len(ranked)} of {len(members):,} curves" * (len(ranked) < len(members)),
    ]
    rivals = np.isfinite(result.value[members]).sum() > 1
    verdict = "leads" if result.probability[leader] >= CLEAR else "is ahead, but the lead is open"
    detail = f"{shorten(curve_name(curves, leader, shared), 24)} {verdict if rivals else 'has no rival'}"
    return canvas.finish(
        ax,
        ", ".join(filter(None, notes)),
        f"at {compact(result.at[leader])}, {detail}",
        title="chance to lead",
        title_fontsize="small",
    )


def plot_monitor(monitor: Monitor | Verdicts, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """What a monitor has seen, its best score and the next doubling. It also takes the result of `judge`."""
    canvas.require(monitor, (Monitor, Verdicts), "a Monitor or the result of judge")
    curves = monitor.curves
    i, title = canvas.choose_one(curves, curve)
    one, ax = curves[i], canvas.axis(ax)
    fields = ("state", "gain", "value", "low", "high", "best_size", "best_score")
    state, points, value, low, high, *best = (np.ravel(getattr(monitor, name))[i] for name in fields)
    color = canvas.observations(ax, one.size, one.score, "observed", linestyle="-").get_color()
    if np.isfinite(value):
        ax.plot(one.size[-1] * np.array([1, 2]), [one.score[-1], value], ":", color=color)
        _bars(ax, 2 * one.size[-1], value, low, high, color)
        ax.lines[-1].set_label(f"next doubling: {points:+.2f} points")
    if len(one.size):
        label = f"best: {score(best[1], one.kind)} at {amount(best[0])}"
        ax.plot(*best, "o", color=RED, fillstyle="none", markersize=10, label=label, zorder=5)
    canvas.score_axes(ax, one)
    return canvas.finish(ax, title, f"state: {state}")


def plot_measurement(measurement: Measured, *, to: float | None = None, ax: Axes | None = None) -> Axes:
    """A measured curve with its CLevel, and its forecast up to `to`: by default 4 times the corpus."""
    canvas.require(measurement, Measured, "the result of measure_curve")
    result = forecast(measurement.curves, 4 * measurement.corpus_size if to is None else to)
    ax = plot_forecast(result, ax=ax)
    canvas.mark_size(ax, measurement.corpus_size, "whole corpus", GREY, ":")
    for size in np.unique(measurement.stop.size[np.isfinite(measurement.stop.size)]):
        canvas.mark_size(ax, size, f"CLevel {amount(size)}")
    ax.set(xlabel="training words", ylabel="accuracy (%)")
    return canvas.finish(ax, ax.get_title().replace(r"\$", "$"))
