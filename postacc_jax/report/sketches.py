"""The points of a small chart for every run. The page's script only joins them.

They are 16-bit positions in each curve's frame, from 0 to `UNIT`, which keeps the file small.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import pick
from postacc_jax.report.canvas import falls_far
from postacc_jax.report.findings import BAND, Findings
from postacc_jax.report.runs import Runs
from postacc_jax.report.tables import packed
from postacc_jax.solvers import Family
from postacc_jax.traces import scores_at

UNIT = 10_000
MISSING = -32768
STEPS = 24  # points of a trend, evenly spaced across the frame
_OBSERVATIONS = 1_000_000  # in all; each curve gets from 16 to 300 of them


def _frames(found: Findings) -> Float[np.ndarray, "5 curve"]:
    """The ends of each curve's two axes, as logarithms on a log axis, and whether that of the scores is one."""
    curves, layout = found.curves, found.curves.layout
    first, low, high = np.full((3, len(curves)), np.nan)
    starts = layout.start[begun := layout.count > 0]
    first[begun] = curves.size[starts]
    low[begun], high[begun] = (f.reduceat(curves.score, starts) for f in (np.minimum, np.maximum))
    log = falls_far(curves.scale, low, high)
    ends = np.array([low, high, found.band.low.min(axis=1), found.band.high.max(axis=1)])
    low, high, worst, best = np.where(log, np.log10(ends), ends)
    span = np.where(high > low, high - low, np.maximum(np.abs(high) / 100, 1e-12))
    low, high = np.fmin(low, np.maximum(worst, low - span)), np.fmax(high, np.minimum(best, high + span))
    return np.array(
        [np.log10(first), np.log10(found.last_size * BAND[-1]), low - span / 20, high + span / 20, log]
    )


def _heights(scores: Float[np.ndarray, "row point"], frames: Float[np.ndarray, "5 row"]) -> str:
    low, high, log = frames[2:, :, None]
    share = (np.where(log, np.log10(np.maximum(scores, 0)), scores) - low) / (high - low)
    return packed(np.nan_to_num(np.clip(share, -3, 3) * UNIT, nan=MISSING).round(), "i2")


def _trends(found: Findings, runs: Runs, frames: Float[np.ndarray, "5 run"]) -> Float[np.ndarray, "run step"]:
    sizes = 10 ** np.linspace(frames[0], frames[1], STEPS, axis=1)
    scores, kind = np.full_like(sizes, np.nan), found.curves.scale
    for name, rows in runs.table.groupby("pattern").indices.items():
        if (pattern := runs.patterns.get(name)) and pattern.applies_to(kind.name):
            params = [runs.table[f"param_{n}"].to_numpy()[rows, None] for n in pattern.names]
            scores[rows] = scores_at(Family.of(pattern, kind), kind, params, sizes[rows])
    return scores


@np.errstate(all="ignore")
def sketches(found: Findings, runs: Runs) -> dict[str, Any]:
    curves, layout, frames = found.curves, found.curves.layout, _frames(found)
    most = int(np.clip(_OBSERVATIONS // len(curves), 16, 300))
    # A long curve keeps its first observation in each stretch of log size, and its last.
    start, last = frames[0], np.log10(pick(curves.size, layout.last))
    ahead = np.log10(curves.size) - layout.spread(start)
    cell = (ahead * layout.spread((most - 1) / (last - start))) // 1
    kept = (cell != np.roll(cell, 1)) | layout.spread(layout.count <= most)
    kept[layout.last[layout.count > 0]] = True
    drawn = layout.keep(kept)
    own, by_run = frames[:, drawn.owner], np.tile(frames, len(runs.table) // len(curves))
    band = np.concatenate([found.band.value, found.band.low, found.band.high], axis=1)
    return {
        "unit": UNIT,
        "missing": MISSING,
        "frames": packed(frames.T, "f8"),
        "starts": packed(np.append(0, drawn.end), "u4"),
        "x": packed((ahead[kept] / (own[1] - own[0]) * UNIT).round(), "i2"),
        "y": _heights(curves.score[kept, None], own),
        "bands": _heights(band, frames),
        "trends": _heights(_trends(found, runs, by_run), by_run),
    }
