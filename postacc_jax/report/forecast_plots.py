"""Plots of forecasts, and of the decisions that follow from them."""

import textwrap
from typing import Any, Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from postacc_jax.curves import Curves
from postacc_jax.decisions import Comparison, Gain, Monitor, SizeFor, Verdicts, gain
from postacc_jax.errors import InputError
from postacc_jax.forecasts import REACH, Answer, Forecast, forecast, size_table
from postacc_jax.report import canvas
from postacc_jax.report.canvas import GREY, RED
from postacc_jax.report.fonts import literal
from postacc_jax.report.labels import SCORES, compact, estimate, gain_estimate, without_rounding
from postacc_jax.report.names import short_names, shorten
from postacc_jax.traces import Stop
from postacc_jax.wording import CLEAR, NO_FORECAST, amount, chance, printable, rough, score


@runtime_checkable
class Measured(Protocol):
    """A `Measurement`, whose layer is beside this one."""

    corpus_size: int
    verdicts: Verdicts
    stop: Stop


def _band(ax: Axes, result: Answer, i: int, to: float, color: Any, named: bool) -> Any:
    """A curve's median and interval from its last size on. Gives the colour, which may have been None."""
    own = result.distribution[i]
    last = np.nan_to_num(own.last_size[0], nan=to)
    grid = np.geomspace(last, np.clip(to, last, last * 2**REACH), 64)
    path = (gain if isinstance(result, Gain) else forecast)(own, grid, result.coverage)
    bands = np.concatenate([path.value, path.low, path.high])
    if isinstance(result, Gain):
        bands = without_rounding(bands, own.curves.kind, own.curves.last_score)
    median, low, high = bands
    drawn = bool(named and to > last and np.isfinite(median).any())
    color = ax.plot(grid, median, color=color, linewidth=1.8, label="forecast" * drawn)[0].get_color()
    label = result.interval_name * drawn
    ax.fill_between(grid, low, high, color=color, alpha=0.2 if named else 0.12, linewidth=0, label=label)
    return color


def _curve_and_forecast(ax: Axes, result: Answer, i: int, to: float, name: str | None = None) -> Any:
    """The legend gets the `name`, or without one explains the parts."""
    style: dict[str, Any] = {"label": "observed"} if name is None else {"label": name, "linestyle": "-"}
    one = result.curves[i]
    color = canvas.observations(ax, one.size, one.score, **style).get_color()
    canvas.mark_divergence(ax, one, color, named=name is None)
    return _band(ax, result, i, to, color, name is None)


def _bars(ax: Axes, at: ArrayLike, value: Any, low: Any, high: Any, color: Any) -> None:
    ax.vlines(at, low, high, color=color, linewidth=1.2)
    ax.plot(at, value, "D", color=color, markersize=4.5, zorder=4)


def _furthest(result: Forecast, i: int) -> float:
    return result.at[i].max(initial=result.curves[i].size.max(initial=1e-300))


def _legend_names(curves: Curves, chosen: np.ndarray) -> list[str]:
    names = short_names(curves.keys, chosen)
    return [
        f"{name}: diverged" if curves.diverged[i] else name for i, name in zip(chosen, names, strict=True)
    ]


def _in_words(result: Forecast, i: int) -> str:
    """A curve's answer at its largest size."""
    if not result.at.shape[1]:
        return ""
    j, one = result.at[i].argmax(), result.curves[i]
    if (status := result.status[i, j]) != "ok":
        return NO_FORECAST[status]
    value, low, high = band = np.array([result.value[i, j], result.low[i, j], result.high[i, j]])
    if isinstance(result, Gain):
        return f"{gain_estimate(band, one.kind, one.last_score[0])} at {amount(result.at[i, j])}"
    return f"{estimate(value, low, high, one.kind)} at {amount(result.at[i, j])}"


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
    for i, name in zip(chosen, _legend_names(curves, chosen), strict=True):
        color = _curve_and_forecast(ax, result, i, _furthest(result, i), None if alone else name)
        _bars(ax, result.at[i], result.value[i], result.low[i], result.high[i], color)
        if actual is not None:
            full = actual[i]
            later = full.size > curves[i].size.max(initial=0)
            label = "observed later" * bool(i == chosen[-1])
            canvas.observations(
                ax, full.size[later], full.score[later], label, color=GREY, alpha=0.55, markeredgewidth=0
            )
    canvas.score_axes(ax, curves[chosen])
    detail = _in_words(result, chosen[0]) if alone else f"forecasts with {result.interval_name}s"
    return canvas.finish(ax, canvas.heading(curves, chosen, curve), detail)


def plot_gain(result: Gain, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """The gain on the present score as the size grows, with its band. By default 8 curves."""
    canvas.require(result, Gain, "the result of gain")
    curves, chosen = result.curves, canvas.choose(result.curves, curve, canvas.OVERLAID)
    ax, alone = canvas.axis(ax), len(chosen) == 1
    for i, name in zip(chosen, _legend_names(curves, chosen), strict=True):
        color = _band(ax, result, i, _furthest(result, i), None, alone)
        if not alone:
            ax.lines[-1].set_label(literal(name))
        bands = np.array([result.value[i], result.low[i], result.high[i]])
        value, low, high = without_rounding(bands, curves.kind, curves[i].last_score)
        _bars(ax, result.at[i], value, low, high, color)
    ax.axhline(0, color=GREY, linewidth=0.8)
    canvas.size_axis(ax)
    ax.set_ylabel(f"{'gain' if curves.scale.sign > 0 else 'fall'} in {SCORES[curves.kind]}")
    detail = _in_words(result, chosen[0]) if alone else f"gains with {result.interval_name}s"
    return canvas.finish(ax, canvas.heading(curves, chosen, curve), detail)


def plot_size_for(result: SizeFor, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """Where a curve's forecast and the ends of its band meet the target."""
    canvas.require(result, SizeFor, "the result of size_for")
    i, title = canvas.choose_one(result.curves, curve)
    one, ax, target = result.curves[i], canvas.axis(ax), result.target[i]
    value, low, high = sizes = np.array([result.value[i], result.low[i], result.high[i]])
    last = one.size[-1] if len(one.size) else 1.0
    end = max(2 * last if np.isfinite(value) else 64 * last, 1.5 * sizes[np.isfinite(sizes)].max(initial=0))
    _curve_and_forecast(ax, result, i, end)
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
    curves, groups = result.curves, result.groups
    asked = canvas.choose(curves, curve, len(curves))
    if curve is not None and (count := len(set(groups.index[asked]))) > 1:
        raise InputError(f"this plot shows one group, and {curve!r:.60} selects curves of {count}")
    group, ax = groups.index[asked[np.argmax(result.status[asked] == "ok")]], canvas.axis(ax)
    members = result.order[groups.index[result.order] == group]
    shown, best = members[: canvas.OVERLAID], members[0]
    names = short_names(curves.keys[members], np.arange(len(shown)), 30, groups.columns)
    for i, name in zip(shown, names, strict=True):
        odds = {"ok": chance(result.probability[i]), "diverged": "diverged"}.get(
            result.status[i], "no forecast"
        )
        color = _curve_and_forecast(ax, result, i, result.at[i], f"{name}: {odds}")
        ax.plot(result.at[i], result.value[i], "D", color=color, markersize=4.5, zorder=4)
    canvas.mark_size(ax, result.at[best], "", GREY, ":")
    canvas.score_axes(ax, curves[shown])
    count = len(np.unique(groups.index))
    others = (printable(groups.name(other)) for other in range(min(len(groups), canvas.ROWS)))
    notes = [
        *shorten([printable(groups.name(group))], among=others),
        f"first of {count:,} groups" * (curve is None and count > 1),
        f"best {len(shown)} of {len(members):,} curves" * (len(shown) < len(members)),
    ]
    if not result.leads[best]:
        verdict = NO_FORECAST.get(result.status[best], "the leader is not among these")
    elif not result.rivals[best]:
        verdict = f"{names[0]} has no rival"
    else:
        verdict = (
            f"{names[0]} {'leads' if result.probability[best] >= CLEAR else 'is ahead, but the lead is open'}"
        )
    return canvas.finish(
        ax,
        ", ".join(filter(None, notes)),
        textwrap.fill(f"at {compact(result.at[best])}, {verdict}", 56),
        title="chance to lead",
        title_fontsize="small",
    )


def plot_monitor(monitor: Monitor | Verdicts, curve: Any = None, *, ax: Axes | None = None) -> Axes:
    """What a monitor has seen, its best score and the next doubling. It also takes the result of `judge`."""
    canvas.require(monitor, (Monitor, Verdicts), "a Monitor or the result of judge")
    verdicts = monitor.verdicts if isinstance(monitor, Monitor) else monitor
    i, title = canvas.choose_one(verdicts.curves, curve)
    one, ax = verdicts.curves[i], canvas.axis(ax)
    value, best_size, best_score = verdicts.value[i], verdicts.best_size[i], verdicts.best_score[i]
    color = canvas.observations(ax, one.size, one.score, "observed", linestyle="-").get_color()
    canvas.mark_divergence(ax, one, color)
    if np.isfinite(value):
        ax.plot(one.size[-1] * np.array([1, 2]), [one.score[-1], value], ":", color=color)
        _bars(ax, 2 * one.size[-1], value, verdicts.low[i], verdicts.high[i], color)
        ax.lines[-1].set_label(f"next doubling: {verdicts.gain[i]:+z.2f} points")
    if len(one.size):
        label = f"best: {score(best_score, one.kind)} at {amount(best_size)}"
        ax.plot(best_size, best_score, "o", color=RED, fillstyle="none", markersize=10, label=label, zorder=5)
    canvas.score_axes(ax, one)
    return canvas.finish(ax, title, f"state: {verdicts.state[i]}")


def plot_measurement(measurement: Measured, *, to: float | None = None, ax: Axes | None = None) -> Axes:
    """A measured curve with its CLevel, and its forecast up to `to`: by default 4 times the corpus."""
    canvas.require(measurement, Measured, "the result of measure_curve")
    sizes = size_table(4 * measurement.corpus_size if to is None else to, 1, "to")
    result = forecast(measurement.verdicts.distribution, sizes)
    ax = plot_forecast(result, ax=ax)
    canvas.mark_size(ax, measurement.corpus_size, "whole corpus", GREY, ":")
    for size in np.unique(measurement.stop.size[np.isfinite(measurement.stop.size)]):
        canvas.mark_size(ax, size, f"CLevel {amount(size)}: where the trend settled")
    ax.set(xlabel="training words", ylabel="accuracy (%)")
    return canvas.finish(ax, ax.get_title().replace(r"\$", "$"))
