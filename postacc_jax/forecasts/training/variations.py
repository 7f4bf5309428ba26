"""Random changes to a task that leave it plausible. There are too few real tasks to learn from them as they are."""

import numpy as np

from postacc_jax.forecasts.training.tasks import Rng, Runs, Source, Task, log_uniform


def _at_places(values: Runs, places: np.ndarray) -> Runs:
    low = np.minimum(places.astype(int), values.shape[1] - 2)
    return values[:, low] + (places - low) * (values[:, low + 1] - values[:, low])


def _retimed(rng: Rng, task: Task, axis: str | None) -> Task:
    """Observed more or less often, or learning at another pace."""
    size, cost, levels = task.size, task.cost, task.cost.shape[1]
    if axis == "steps" and rng.random() < 0.5 and (size == size[:1]).all():
        count = max(int(levels * log_uniform(rng, 0.25, 1.5)), 6)
        done = (np.arange(1, count + 1) / count) ** np.exp(rng.normal(0, 0.15))
        places = np.maximum(done * levels - 1, np.arange(count) / count)
        cost = _at_places(cost, places)
        return task._replace(size=np.broadcast_to(np.arange(1.0, count + 1), cost.shape), cost=cost)
    step = min(
        rng.choice([1, 1, 1, 1, 2, 2, 3, 4, 8] if levels > 40 else [1] * 12 + [2, 2, 3]), max(levels // 5, 1)
    )
    kept = slice(step - 1 if axis == "steps" else rng.integers(step), None, step)
    size, cost = size[:, kept], cost[:, kept]
    if axis != "steps" and rng.random() < 0.6:
        centre = np.median(size)
        size = centre * (size / centre) ** np.exp(rng.normal(0, 0.1))
    return task._replace(size=size, cost=cost)


def _at_another_pace(rng: Rng, cost: Runs, t: Runs) -> Runs:
    """The trend speeds up and slows down at random, much alike in all runs."""
    log, width = np.log(cost), np.sqrt(np.diff(t, prepend=t[:, :1]))
    draws = rng.normal(size=cost.shape[1]) + 0.4 * rng.normal(size=cost.shape)
    pace = np.cumsum(width * draws, axis=1) * rng.uniform(0, 0.15)
    pace -= np.median(pace, axis=1, keepdims=True)
    return np.exp(log + np.cumsum(np.diff(log, prepend=log[:, :1]) * np.expm1(pace), axis=1))


def varied(rng: Rng, task: Task, source: Source) -> Task:
    if callable(source.tasks):
        return task
    task = _retimed(rng, task, source.axis)
    cost, runs = task.cost, len(task.cost)
    if rng.random() < 0.3:  # each run is blended with another on the same sizes
        other = rng.permutation(runs)
        alike = (task.size[other] == task.size).all(axis=1, keepdims=True)
        cost = cost + alike * rng.uniform(0, 0.4, (runs, 1)) * np.clip(
            cost[other] - cost, -np.abs(cost), np.abs(cost)
        )
    if source.kind != "reward" and cost.min() > 0:
        if rng.random() < 0.6:
            cost = (
                np.median(cost)
                * (cost / np.median(cost)) ** np.exp(rng.normal(0, 0.15))
                * np.exp(rng.normal(0, 0.15))
            )
        if source.kind == "loss" and rng.random() < 0.4:
            cost = cost - cost.min() * rng.uniform(-1, 0.9)
        if rng.random() < (0.9 if len(source.tasks) < 10 else 0.3):  # few tasks show too few futures
            cost = _at_another_pace(rng, cost, np.log2(task.size))
    elif source.kind == "reward" and rng.random() < 0.4:
        cost = -((cost.max() - cost) ** np.exp(rng.normal(0, 0.25)))
    if rng.random() < 0.1:
        cost = cost + np.median(np.ptp(cost, axis=1)) * log_uniform(rng, 0.002, 0.1) * rng.normal(
            size=cost.shape
        )
    limits = {"error": (0, max(task.cost.max(), 1)), "loss": (min(task.cost.min(), 0), np.inf)}
    return task._replace(cost=np.clip(cost, *limits.get(source.kind, (-np.inf, np.inf))))


def as_kind(rng: Rng, task: Task, kind: str, shown: str) -> Task:
    """The task with costs that suit another kind. An error is a loss as it is, and either is a negated reward."""
    cost = task.cost
    if kind == shown or shown == "reward" or kind == "error":
        return task
    if kind == "loss":
        return task._replace(
            cost=np.minimum(cost / (np.median(cost[:, 0]) + 1e-300) * rng.uniform(0.2, 0.95), 1)
        )
    share = (cost.max() - cost) / (np.ptp(cost) + 1e-300)
    worst = rng.choice([1, rng.uniform(0.4, 1)])
    return task._replace(cost=worst * (1 - share * rng.uniform(0.2, 1)))


def mean_of_seeds(rng: Rng, task: Task) -> tuple[Task, Runs]:
    """At times each learner's seeds are averaged. With the standard errors of those means, or NaN."""
    _, first, family, count = np.unique(
        task.family, return_index=True, return_inverse=True, return_counts=True
    )
    if rng.random() > 0.35 or count.max() < 2 or (task.size != task.size[first][family]).any():
        return task, np.full(task.cost.shape, np.nan)
    shares = (family == np.arange(len(first))[:, None]) / count[:, None]
    mean = shares @ task.cost
    stderr = np.sqrt(shares @ (task.cost - mean[family]) ** 2 / (count[:, None] - 1))
    return task.select(first)._replace(cost=mean), stderr
