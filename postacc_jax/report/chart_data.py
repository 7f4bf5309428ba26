"""The points of a small chart for every run. The page's script only joins them.

They are 16-bit positions in each curve's frame, from 0 to `UNIT`, which keeps the file small.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import Curves
from postacc_jax.forecasts import PerCurve, forecast
from postacc_jax.report.canvas import falls_far, plausible_part
from postacc_jax.report.predictions import MULTIPLES, Predictions
from postacc_jax.report.runs import Runs
from postacc_jax.report.tables import packed
from postacc_jax.solvers import Family
from postacc_jax.store import param_columns
from postacc_jax.traces import scores_at

UNIT = 10_000
MISSING = -32768
STEPS = 24  # points of a trend, evenly spaced across the observations
BAND_STEPS = 8  # points of a forecast, evenly spaced from there to the end of the frame
_OBSERVATIONS = 1_000_000  # in all; each curve gets from 16 to 300 of them


def _frames(
    found: Predictions, end: PerCurve, bands: Float[np.ndarray, "curve point"]
) -> Float[np.ndarray, "5 curve"]:
    """The ends of each curve's two axes, as logarithms on a log axis, and whether that of the scores is one.

    A frame holds all the observations and all of the forecast's band.
    """
    curves, layout = found.curves, found.curves.layout
    first, low, high = np.full((3, len(curves)), np.nan)
    starts = layout.start[begun := layout.count > 0]
    first[begun] = curves.size[starts]
    low[begun], high[begun] = (f.reduceat(curves.score, starts) for f in (np.minimum, np.maximum))
    result = found.comparison
    log = falls_far(curves.scale, low, high) & ~(result.value <= 0)
    scores = np.column_stack([low, high, bands, result.value])
    heights = np.where(log[:, None], np.log10(np.where(scores > 0, scores, np.nan)), scores)
    low, high = np.fmin.reduce(heights, axis=1), np.fmax.reduce(heights, axis=1)
    level = np.where(log | (curves.last_score == 0), 1, np.abs(curves.last_score))
    margin = np.maximum(
        (high - low) / 20, np.where(high - low < level * 1e-4, level / 100, 0)
    )  # a flat curve needs a frame too
    return np.array([np.log10(first), np.log10(end), low - margin, high + margin, log])


def _heights(
    scores: Float[np.ndarray, "row point"], frames: Float[np.ndarray, "5 row"], beyond: float = 0
) -> str:
    """Only a trend may go `beyond` the frame. A band that reaches 0 on a log axis ends at the frame's foot."""
    low, high, log = frames[2:, :, None]
    share = (np.where(log, np.log10(np.maximum(scores, 0)), scores) - low) / (high - low)
    return packed(np.nan_to_num(np.clip(share, -beyond, 1 + beyond) * UNIT, nan=MISSING).round(), "i2")


def _trends(curves: Curves, runs: Runs, first: PerCurve) -> Float[np.ndarray, "run step"]:
    """Across the observations only: what lies beyond them is for the forecast to say."""
    curve = runs.order.curve(np.arange(len(runs.table)))
    sizes = np.minimum(10 ** np.linspace(first, np.log10(curves.last_size), STEPS), curves.last_size).T[curve]
    scores, kind = np.full_like(sizes, np.nan), curves.scale
    for name, rows in runs.table.groupby("pattern").indices.items():
        if (pattern := runs.patterns.get(name)) and pattern.applies_to(kind.name):
            params = [runs.table[column].to_numpy()[rows, None] for column in param_columns(pattern)]
            scores[rows] = scores_at(Family.of(pattern, kind), kind, params, sizes[rows])
    return plausible_part(curves, curve[:, None], sizes, scores)


@np.errstate(all="ignore")
def chart_data(found: Predictions, runs: Runs) -> dict[str, Any]:
    curves, layout, result = found.curves, found.curves.layout, found.comparison
    last_size = np.nan_to_num(curves.last_size, nan=1.0)
    end = np.maximum(last_size * MULTIPLES[-1], np.where(np.isfinite(result.value), result.at, 0))
    path = forecast(result.distribution, np.geomspace(last_size, end, BAND_STEPS, axis=1), result.coverage)
    bands = np.concatenate([path.value, path.low, path.high], axis=1)
    frames = _frames(found, end, bands)
    most = int(np.clip(_OBSERVATIONS // len(curves), 16, 300))
    # A long curve keeps its first observation in each stretch of log size, and its last.
    start, last = frames[0], np.log10(last_size)
    ahead = np.log10(curves.size) - layout.spread(start)
    cell = (ahead * layout.spread((most - 1) / (last - start))) // 1
    kept = (cell != np.roll(cell, 1)) | layout.spread(layout.count <= most)
    kept[layout.last[layout.count > 0]] = True
    drawn = layout.keep(kept)
    own, by_run = frames[:, drawn.owner], frames[:, runs.order.curve(np.arange(len(runs.table)))]
    return {
        "unit": UNIT,
        "missing": MISSING,
        "frames": packed(frames.T, "f8"),
        "starts": packed(np.append(0, drawn.end), "u4"),
        "x": packed((ahead[kept] / (own[1] - own[0]) * UNIT).round(), "i2"),
        "y": _heights(curves.score[kept, None], own),
        "bands": _heights(bands, frames),
        "trends": _heights(_trends(curves, runs, start), by_run, beyond=2),
    }
