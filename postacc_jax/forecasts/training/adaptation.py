"""Adapts a forecaster to a user's finished curves."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from postacc_jax.curves import Curves, Within, require_curves
from postacc_jax.errors import InputError
from postacc_jax.forecasts.context import relate
from postacc_jax.forecasts.forecaster import Forecaster, checked_forecaster
from postacc_jax.forecasts.training.descent import Prepared, Recipe, descend, losses
from postacc_jax.forecasts.training.episodes import draw_at_least
from postacc_jax.forecasts.training.tasks import Source, Task, cost_kind, tasks_of

LEAST_CURVES = 8
RECIPE = Recipe(steps=250, batch=96, rate=4e-4, decay=0.0)
_EXAMPLES, _CHECKS = 8000, 2048
_MOST_BATCHES = 500  # bounds the time where each batch has few examples
_MARGIN = 0.01  # of the loss; a smaller gain may be luck


def _split(tasks: list[Task], rng: np.random.Generator) -> tuple[list[Task], list[Task]]:
    """A quarter is held out: of the tasks if there are several, and else of each one's runs."""
    if len(tasks) >= 4:
        shuffled = [tasks[i] for i in rng.permutation(len(tasks))]
        return shuffled[len(tasks) // 4 :], shuffled[: len(tasks) // 4]
    held = np.split(
        rng.permutation(sum(len(task.cost) for task in tasks)) % 4 == 0,
        np.cumsum([len(task.cost) for task in tasks]),
    )
    pairs = list(zip(tasks, held, strict=False))
    return [task.select(~out) for task, out in pairs if not out.all()], [
        task.select(out) for task, out in pairs if out.any()
    ]


def train_forecaster(
    curves: Curves, *, within: Within = "auto", seed: int = 0, forecaster: Forecaster | None = None
) -> Forecaster:
    """Adapts the shipped weights, or those of `forecaster`, to finished curves. It takes under a minute.

    A quarter of the curves is held out. If the new weights are no better there, the result has the old ones.
    Printing it says which. Pass it as `forecaster` to any call that forecasts, and keep it with `save`.
    """
    require_curves(curves)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed is a whole number from 0, not {seed!r:.40}")
    start = checked_forecaster(forecaster)
    tasks = tasks_of(curves, relate(curves.keys, None, within), np.full(len(curves), -1))
    if (count := sum(len(task.cost) for task in tasks)) < LEAST_CURVES:
        raise InputError(
            f"training needs {LEAST_CURVES} curves with 4 observations or more, and there are {count}"
        )
    known, held = (
        Source("own", cost_kind(curves.scale), curves.axis, part)
        for part in _split(tasks, np.random.default_rng(seed))
    )
    data = Prepared.of(draw_at_least(known, _EXAMPLES, [seed, 0], _MOST_BATCHES, disguise=False))
    checks = Prepared.of(draw_at_least(held, _CHECKS, [seed, 1], _MOST_BATCHES, disguise=False, vary=False))
    size, members = len(data.examples.mate), len(start.network.centre)
    trained = descend(start.network, data, np.ones(size), np.ones((members, size)), RECIPE, seed)
    trained = jax.tree.map(
        lambda v: v.astype(jnp.float16).astype(jnp.float32), trained
    )  # as `save` keeps them
    before, after = losses(start.network, trained, checks, min(_CHECKS, len(checks.examples.mate)))
    change = f"its loss on held-out curves is {after / before:.0%} of the old weights'"
    if after < (1 - _MARGIN) * before:
        return Forecaster(trained, f"adapted to {count:,} curves; {change}")
    return replace(start, note=f"the old weights, since adapting did not help; {change}")
