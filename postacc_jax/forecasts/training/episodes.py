"""Training examples: tasks that are varied at random, cut short, and given some context or none."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import KINDS, Curves, Ragged
from postacc_jax.forecasts.peers import Pool, Relations
from postacc_jax.forecasts.training.tasks import Rng, Runs, Source, Task, log_uniform
from postacc_jax.forecasts.training.variations import as_kind, mean_of_seeds, varied
from postacc_kernels.backend import AnyArray
from postacc_kernels.forecast.extrapolants import KNOTS, Series, to_z
from postacc_kernels.forecast.peers import Pairs

TARGETS = 8  # the run's last observation, the next one, random later ones, and the last that was seen
_FROM_A_TASK = 12  # examples at most, so that large groups do not outweigh small ones
_TASKS = 120  # in one batch, at most


class Examples(NamedTuple):
    """Of several batches, `chosen` and `mate` are renumbered by `joined`."""

    series: Series
    chosen: Int[AnyArray, "example slot"]  # rows of `profile`
    pairs: Pairs
    ahead: Float[AnyArray, "example target"]  # in doublings
    z: Float[AnyArray, "example target"]
    best: Float[AnyArray, "example target"]  # the highest z since the cut
    spread: Float[AnyArray, " example"]  # of the last z among the runs of a real task, or infinite
    mate: Int[AnyArray, " example"]  # another example of its group, or itself
    fold: Int[AnyArray, " example"]
    profile: Float[AnyArray, "curve column"]


class _Cut(NamedTuple):
    task: Task
    stderr: Runs
    seen: Bool[np.ndarray, "run level"]
    later: Bool[np.ndarray, "run level"]


def _cut(rng: Rng, task: Task, stderr: Runs, finished: float, axis: str | None) -> _Cut:
    """`finished` is the share of the runs that are seen whole."""
    runs, levels = task.size.shape
    real = np.diff(task.size, prepend=0) > 0
    sizes = task.size[0]
    sizes = sizes[np.diff(sizes, prepend=0) > 0]

    def limit() -> float:
        if rng.random() < 0.05:
            return sizes[rng.integers(min(2, len(sizes)))]
        if axis != "steps" and rng.random() < 0.5:
            return sizes[rng.integers(min(2, len(sizes) - 1), max(len(sizes) - 1, 3)) % len(sizes)]
        share = log_uniform(rng, 0.07, 0.5) if rng.random() < 0.55 else log_uniform(rng, 0.008, 0.95)
        return max(
            share * sizes[-1], sizes[min(rng.integers(2, 5), len(sizes) - 1)] if len(sizes) > 5 else sizes[0]
        )

    limits = np.full(runs, limit()) if rng.random() < 0.75 else rng.choice([limit() for _ in range(4)], runs)
    limits[rng.random(runs) < finished] = np.inf
    before = task.size <= limits[:, None]
    seen = real & before
    if rng.random() < 0.1:  # a log that starts late, as after a resume
        count = seen.sum(axis=1, keepdims=True)
        kept = max(int(log_uniform(rng, 0.01, 1) * count.min()), 3)
        seen &= np.arange(levels) >= count.min() - kept
    return _Cut(task, stderr, seen, real & ~before)


def _targets(rng: Rng, cut: _Cut, runs: np.ndarray) -> Float[np.ndarray, "3 run target"]:
    """Sizes, costs and the lowest costs since the cut."""
    size, cost, later = cut.task.size[runs], cut.task.cost[runs], cut.later[runs]
    first, count = later.argmax(axis=1)[:, None], later.sum(axis=1, keepdims=True)
    shares = rng.random((len(runs), TARGETS - 3))
    # Half are spread evenly over the observations, and half favour the near ones.
    offsets = np.where(np.arange(TARGETS - 3) % 2, shares * count, (count + 1) ** shares - 1).astype(int)
    at = first + np.hstack([count - 1, 0 * count, offsets, 0 * count - 1])
    lowest = np.minimum.accumulate(np.where(later, cost, np.inf), axis=1)
    return np.stack([np.take_along_axis(v, at, 1) for v in (size, cost, np.minimum(lowest, cost))])


def _spread(task: Task, source: Source) -> float:
    """How much a real task's last costs differ: their interquartile range, or 10 points for learning curves."""
    if source.axis == "data" and source.kind == "error":
        return np.inf if callable(source.tasks) else 0.1
    if callable(source.tasks) or len(task.cost) < 5:
        return np.inf
    return float(np.diff(np.quantile(task.cost[:, -1], [0.25, 0.75]))[0]) or np.inf


def _tasks(rng: Rng, source: Source) -> list[Task]:
    """No task twice: one copy would give away the other's future."""
    if callable(source.tasks):
        return [source.tasks(rng) for _ in range(_TASKS // 2)]
    count = _TASKS if rng.random() < 0.6 else int(log_uniform(rng, 4, _TASKS))
    return [source.tasks[i] for i in rng.permutation(len(source.tasks))[:count]]


@np.errstate(all="ignore")
def _draw(source: Source, seed: list[int], disguise: bool, vary: bool) -> Examples:
    """One batch of examples. With `disguise`, some are shown as another kind, or without their axis."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(["error", "loss", "reward"]) if disguise and rng.random() < 0.2 else source.kind
    axis = (
        rng.choice(np.array([source.axis, None, "data", "steps"]), p=[0.56, 0.32, 0.08, 0.04])
        if disguise
        else source.axis
    )
    other_tasks = rng.choice([0, 0.6])  # the share of tasks that are wholly finished
    cuts: list[_Cut] = []
    alone, mixed, common_seed = [], [], rng.integers(2**31)
    for task in _tasks(rng, source):
        most = 100 if rng.random() < 0.5 else int(log_uniform(rng, 2, 40))
        task = task.select(rng.permutation(len(task.cost))[:most])
        whole = len(cuts) > 0 and rng.random() < other_tasks
        # Tasks whose runs will be mixed are varied and cut alike, or that would give them away.
        mixed.append(not whole and rng.random() < 0.14)
        own = np.random.default_rng(common_seed) if mixed[-1] else rng
        cut_seed = own.integers(2**31)
        finished = 1.0 if whole else own.choice([0, 0, 0.5, own.uniform(0.03, 0.9)]) * (len(cuts) > 0)
        task = as_kind(rng, varied(own, task, source) if vary else task, source.kind, kind)
        cuts.append(_cut(np.random.default_rng(cut_seed), *mean_of_seeds(rng, task), finished, source.axis))
        alone.append(finished == 0 and not mixed[-1] and rng.random() < 0.5)

    # Numbers that no other curve has stand for no relation.
    counts = [len(cut.seen) for cut in cuts]
    owner, unique = Ragged(np.array(counts)).owner, 10**6 + np.arange(sum(counts))
    single, group = np.array(alone)[owner], owner.copy()
    group[np.array(mixed)[owner]] = rng.permutation(owner[np.array(mixed)[owner]])
    group = np.where(single, unique, group)
    learner, family = (
        np.concatenate([getattr(cut.task, name) for cut in cuts]) for name in ("learner", "family")
    )
    naming = rng.choice(["true", "none", "false"], p=[0.55, 0.35, 0.1])
    learner = np.where(
        single | (naming == "none"), unique, rng.permutation(learner) if naming == "false" else learner
    )
    family = np.where(
        rng.random(len(cuts))[owner] < 0.3, unique, rng.permutation(family) if naming == "false" else family
    )

    count = np.concatenate([cut.seen.sum(axis=1) for cut in cuts])
    size, cost, stderr = (
        np.concatenate([v[cut.seen] for cut, v in zip(cuts, arrays, strict=True)])
        for arrays in zip(*((cut.task.size, cut.task.cost, cut.stderr) for cut in cuts), strict=True)
    )
    scale, begun = KINDS[kind], count > 0
    curves = Curves.from_flat(
        Ragged(count[begun]),
        size,
        -scale.sign * cost,
        None,
        scale,
        pd.RangeIndex(begun.sum()),
        axis=axis,
        stderr=stderr,
    )
    pool = Pool(
        [curves], Relations._make(pd.factorize(label[begun])[0] for label in (group, learner, family))
    )

    places, rows, targets = np.cumsum(begun) - 1, [], []
    for start, cut in zip(Ragged(np.array(counts)).start, cuts, strict=True):
        runs = np.flatnonzero(cut.seen.any(axis=1) & cut.later.any(axis=1))[:_FROM_A_TASK]
        rows.append(start + runs)
        targets.append(_targets(rng, cut, runs))
    at = np.concatenate(rows)
    spreads = np.array([_spread(cut.task, source) for cut in cuts])[owner[at]]
    folds = np.array([cut.task.fold for cut in cuts])[owner[at]]
    return _examples(pool, places[at], np.concatenate(targets, axis=1), scale.target, folds, spreads)


def _examples(
    pool: Pool, rows: np.ndarray, targets: np.ndarray, bound: float, folds: np.ndarray, spreads: np.ndarray
) -> Examples:
    chosen, pairs = pool.choose(rows)
    kept = pool.informed(rows, chosen)
    rows, (size, *costs) = rows[kept], targets[:, kept]
    summary = jax.tree.map(lambda v: v[rows], pool.summary)
    z, best = (
        to_z(
            (bound - cost - summary.origin[:, None]) / summary.unit[:, None],
            summary.series.ceiling[:, None],
            np,
        )
        for cost in costs
    )
    steepness = np.exp(np.where(np.isfinite(summary.series.ceiling), np.maximum(z[:, 0], 0), 0))  # dz / du
    group, own = pool.relations.group[rows], np.arange(len(rows))
    neighbour = np.where(np.roll(group, -1) == group, np.roll(own, -1), np.roll(own, 1))
    return Examples(
        series=summary.series,
        chosen=chosen[kept].astype(np.int32),
        pairs=Pairs._make(v[kept] for v in pairs),
        ahead=np.clip(np.log2(size / summary.last_size[:, None]), 0, KNOTS[-1]).astype(np.float32),
        z=z.astype(np.float32),
        best=best.astype(np.float32),
        spread=(spreads[kept] / summary.unit * steepness + 1e-5).astype(np.float32),
        mate=np.where(group[neighbour] == group, neighbour, own).astype(np.int32),
        fold=folds[kept].astype(np.int32),
        profile=pool.profile,
    )


def joined(batches: list[Examples]) -> Examples:
    examples, profiles = (
        np.cumsum([0] + [len(getattr(b, name)) for b in batches]) for name in ("mate", "profile")
    )
    moved = [
        batch._replace(mate=batch.mate + int(first), chosen=np.maximum(batch.chosen, 0) + int(row))
        for batch, first, row in zip(batches, examples, profiles, strict=False)
    ]
    return jax.tree.map(lambda *v: np.concatenate(v), *moved)


def draw_at_least(
    source: Source,
    count: int,
    seed: list[int],
    most_batches: int = 10**9,
    disguise: bool = True,
    vary: bool = True,
) -> Examples:
    batches: list[Examples] = []
    while count > 0 and len(batches) < most_batches:
        batches.append(_draw(source, [*seed, len(batches)], disguise, vary))
        count -= len(batches[-1].mate)
    return joined(batches)
