"""Finished curves in the form that training draws on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, Kind, Ragged
from postacc_jax.forecasts.peers import Relations

Rng = np.random.Generator
Runs = Float[np.ndarray, "run level"]
_LONGEST = 400  # observations of a curve; a forecast reads a longer one through its bins anyway


class Task(NamedTuple):
    """Runs on one task. Lower is better: an error from 0 to 1, a loss, or a negated reward."""

    size: Runs  # a shorter run repeats its last size and its last cost
    cost: Runs
    learner: Int[np.ndarray, " run"]
    family: Int[np.ndarray, " run"]
    fold: int = -1  # the member of the ensemble that never sees it

    def select(self, runs: np.ndarray) -> "Task":
        return Task(self.size[runs], self.cost[runs], self.learner[runs], self.family[runs], self.fold)


class Source(NamedTuple):
    """Tasks of one origin: a list, or a function that invents one."""

    name: str
    kind: str  # "error", "loss" or "reward"
    axis: str | None
    tasks: list[Task] | Callable[[Rng], Task]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def cost_kind(kind: Kind) -> str:
    return kind.name if kind.top is None else "error"


def tasks_of(curves: Curves, relations: Relations, folds: Int[np.ndarray, " curve"]) -> list[Task]:
    """One for each group. A run that diverged counts as far as it is finite."""
    kind, (layout, index) = curves.scale, curves.layout.thin(_LONGEST)
    size, cost = curves.size[index], (kind.target - kind.mirror(curves.score[index])) / (kind.top or 1)
    usable = np.flatnonzero(layout.count >= 4)
    usable = usable[np.argsort(relations.group[usable], kind="stable")]
    tasks = []
    for runs in filter(len, np.split(usable, Ragged(np.bincount(relations.group[usable])).end)):
        count = layout.count[runs, None]
        at = layout.start[runs, None] + np.minimum(np.arange(count.max()), count - 1)
        tasks.append(
            Task(size[at], cost[at], relations.learner[runs], relations.family[runs], int(folds[runs[0]]))
        )
    return tasks
