"""The report's plots, as images that need no other file."""

import base64
import io
import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import matplotlib
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from postacc_jax.forecasts import forecast
from postacc_jax.report.forecast_plots import plot_comparison, plot_forecast
from postacc_jax.report.predictions import Predictions
from postacc_jax.report.ranking_plot import plot_ranking
from postacc_jax.report.runs import Runs
from postacc_jax.report.trace_plots import plot_slope, plot_trace, plot_trend
from postacc_jax.traces import Limit

MAX_GROUPS = 6

Plot = partial[Axes]


class Image(NamedTuple):
    source: str
    description: str


def _image(plot: Plot) -> Image:
    # Text stays text, so that the browser finds fonts for names that matplotlib has none for.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "postacc"}
    with style.context("default"), matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure, out = Figure((5.6, 3.9)), io.BytesIO()
        if plot.func is plot_ranking:  # its margins depend on the names; finding them doubles the time
            figure.set_layout_engine("constrained")
        else:
            figure.subplots_adjust(left=0.15, right=0.97, bottom=0.12, top=0.85)
        title = plot(ax=figure.subplots()).get_title()
        figure.savefig(
            out, format="svg", transparent=True, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    source = f"data:image/svg+xml;base64,{base64.b64encode(out.getvalue()).decode()}"
    return Image(source, title.replace("\n", ": ").replace(r"\$", "$"))


def _sections(found: Predictions, runs: Runs) -> Iterator[tuple[str, list[Plot]]]:
    result, leaders = found.comparison, found.winners
    if len(leaders):
        cut = f", in the first {MAX_GROUPS} of {len(leaders):,} groups" if len(leaders) > MAX_GROUPS else ""
        yield f"Who leads{cut}", [partial(plot_comparison, result, i) for i in leaders[:MAX_GROUPS]]

    first, limit = int(found.leaders_first[0]), runs.settings(Limit._fields)
    if not len(leaders):
        answer = forecast(result.distribution[first], result.at[first], result.coverage)
        yield "The forecast", [partial(plot_forecast, answer)]
    if (traces := runs.traces(first)) is not None:
        plots = [
            partial(plot_trend, traces, **limit),
            partial(plot_slope, traces, **limit),
            partial(plot_trace, traces, at=traces.curves.size[-1:]),
        ]
        yield "How one curve's trend settled, which does not say whether more data pays", plots

    if runs.ranking:
        yield "The families", [partial(plot_ranking, runs.store)]


def gallery(found: Predictions, runs: Runs) -> dict[str, list[Image]]:
    return {heading: list(map(_image, plots)) for heading, plots in _sections(found, runs)}
