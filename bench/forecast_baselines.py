"""The three baselines, and the protocols that cut a curve into a seen stretch and targets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.traces import fit_traces


class Task(NamedTuple):
    seen: Curves
    at: np.ndarray  # (curve, target), padded with NaN
    truth: np.ndarray
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray]  # each curve's error, given forecast and truth

    def error(self, forecast: np.ndarray) -> float:
        return float(self.measure(forecast, self.truth).mean())

    def select(self, which: np.ndarray) -> "Task":
        return Task(self.seen[which], self.at[which], self.truth[which], self.measure)


def points(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 100 * np.abs(forecast - truth)[:, 0]


def mape(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 100 * np.mean(np.abs(forecast / truth - 1), axis=1, where=np.isfinite(truth))


def log_rms(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.log(forecast / truth) ** 2, axis=1, where=np.isfinite(truth)))


def cut(curves: Curves, share: float, start: float = 1.0, measure: Callable = points) -> Task:
    """Sizes up to `share` of the last are seen, if five or more, and those from `start` of it are targets."""
    last = curves.size[curves.layout.last]
    seen, wanted = curves.up_to(1.01 * share * last), curves.size >= start * curves.layout.spread(last)
    at, truth = (curves.layout.keep(wanted).pad(v[wanted]) for v in (curves.size, curves.score))
    return Task(seen, at, truth, measure).select(seen.layout.count >= 5)


def last_value(task: Task) -> np.ndarray:
    return np.broadcast_to(task.seen.score[task.seen.layout.last][:, None], task.at.shape)


def paper(task: Task) -> np.ndarray:
    return fit_traces(task.seen).evaluate(task.seen.layout.last[:, None], task.at)


def weighted_power_law(task: Task) -> np.ndarray:
    """No anchor, weights (x / last x)^2 times the spacing in log x, and an asymptote within the bound."""
    seen, last = task.seen, task.seen.layout.last
    spacing = np.concatenate([np.gradient(v) for v in np.split(np.log(seen.size), seen.layout.start[1:])])
    seen = Curves.from_flat(seen.layout, seen.size, seen.score, spacing, seen.scale, seen.keys)
    free, held = (fit_traces(seen, name, anchor=0, recency=2) for name in ("pow3", "pow2"))
    beyond = seen.scale.mirror(free.flat_asymptote[last]) > seen.scale.target
    return np.where(
        beyond[:, None], held.evaluate(last[:, None], task.at), free.evaluate(last[:, None], task.at)
    )


BASELINES = {"last value": last_value, "paper": paper, "weighted power law": weighted_power_law}
