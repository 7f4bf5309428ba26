"""The data and the recipe of the shipped weights."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from postacc_jax.curves import Curves
from postacc_jax.forecasts.context import relate
from postacc_jax.forecasts.training import synthetic
from postacc_jax.forecasts.training.descent import Prepared, Recipe, descend
from postacc_jax.forecasts.training.episodes import Examples, draw_at_least, joined
from postacc_jax.forecasts.training.networks import network_tasks
from postacc_jax.forecasts.training.tasks import Source, cost_kind, tasks_of
from postacc_jax.tables import example_curves, read_curves
from postacc_kernels.forecast.network import Network, initial

MEMBERS, HIDDEN, PEER = 5, 192, 48
RUN_FILES = {"lcbench": "loss", "taskset": "loss", "dopamine": "reward", "dreamer": "reward"}
SHARES = {  # of the examples
    "lcdb10": 0.18,
    "lcdb11": 0.11,
    "taggers": 0.07,
    "lcbench": 0.07,
    "taskset": 0.04,
    "dopamine": 0.08,
    "dreamer": 0.09,
    "network losses": 0.07,
    "network errors": 0.02,
    "data curves": 0.14,
    "loss runs": 0.05,
    "error runs": 0.05,
    "reward runs": 0.03,
}
RECIPE = Recipe(steps=11_000, batch=256, rate=3e-3, decay=0.1)
NETWORK_TASKS = 150
EXAMPLES = 800_000


def read_runs(folder: Path, name: str, split: str) -> Curves:
    table = pd.read_csv(folder / f"{name}.csv.gz").query("split == @split").drop(columns="split")
    return read_curves(table, "size", "score", ["task", "run"], RUN_FILES[name], axis="steps")


def training_curves(folder: Path) -> Iterator[tuple[str, Curves]]:
    """The real curves that may be trained on. LCDB's datasets whose number is divisible by 3 may not."""
    for name in ("lcdb10", "lcdb11"):
        curves = read_curves(folder / f"{name}.csv.gz")
        yield name, curves[curves.keys.get_level_values("dataset") % 3 != 0]
    yield "taggers", example_curves()
    for name in RUN_FILES:
        yield name, read_runs(folder, name, "train")


def folds(curves: Curves) -> Int[np.ndarray, " curve"]:
    """The member that never sees each curve. It is the same for a dataset in both versions of LCDB."""
    tasks = curves.keys.get_level_values(0)
    if tasks.name == "dataset":
        return np.asarray(tasks) // 3 % MEMBERS
    # The two tag sets of Brown are one text.
    return np.unique([task.removesuffix("_univ") for task in tasks], return_inverse=True)[1] % MEMBERS


def sources(folder: Path, seed: int) -> list[Source]:
    found = [
        Source(
            name,
            cost_kind(curves.scale),
            curves.axis,
            tasks_of(curves, relate(curves.keys, None, "auto"), folds(curves)),
        )
        for name, curves in training_curves(folder)
    ]
    losses, errors = network_tasks(NETWORK_TASKS, seed)
    return [
        *found,
        Source("network losses", "loss", "steps", losses),
        Source("network errors", "error", "steps", errors),
        Source("data curves", "error", "data", synthetic.data_curves),
        Source("loss runs", "loss", "steps", synthetic.loss_runs),
        Source("error runs", "error", "steps", synthetic.error_runs),
        Source("reward runs", "reward", "steps", synthetic.reward_runs),
    ]


def examples(found: list[Source], count: int, seed: int) -> tuple[Examples, Int[np.ndarray, " example"]]:
    """With each one's source. They are drawn on all cores, and do not depend on how many there are."""
    jobs = [
        (i, part)
        for i, source in enumerate(found)
        for part in range(max(round(100 * SHARES[source.name]), 1))
    ]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(draw_at_least, found[i], count // 100, [seed, i, part]) for i, part in jobs]
        parts = [future.result() for future in futures]
    return joined(parts), np.repeat([i for i, _ in jobs], [len(part.mate) for part in parts])


def untrained(data: Prepared, count: int, seed: int) -> Network:
    rows = np.random.default_rng(seed).integers(len(data.examples.mate), size=8192)
    survey, peers, _ = jax.jit(Prepared.batch)(data, rows)
    return jax.vmap(lambda key: initial(key, survey, peers, HIDDEN, PEER))(
        jax.random.split(jax.random.key(seed), count)
    )


def chances(found: list[Source], source: Int[np.ndarray, " example"]) -> Float[np.ndarray, " example"]:
    return (np.array([SHARES[one.name] for one in found]) / np.bincount(source))[source]


def train(folder: Path, seed: int, without: Sequence[str] = ()) -> Network:
    found = [source for source in sources(folder, seed) if source.name not in without]
    drawn, source = examples(found, EXAMPLES, seed)
    data, counted = Prepared.of(drawn), drawn.fold != np.arange(MEMBERS)[:, None]
    return descend(untrained(data, MEMBERS, seed), data, chances(found, source), counted, RECIPE, seed)
