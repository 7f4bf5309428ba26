"""Rebuilds the forecaster's weights: python -m bench.forecast_train FOLDER, which holds lcdb10.csv.gz.

Member i is trained without tagger corpus i and without fold i of the datasets of LCDB 1.0's training split.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench import data
from bench.forecast_examples import Examples, mixed_kinds, real_cases, synthetic_cases
from postacc_jax.curves import Curves
from postacc_jax.forecasts.forecaster import WEIGHTS
from postacc_jax.tables.table import example_curves
from postacc_kernels.forecast.combiner import LEVELS, MEDIAN, Network, output_sizes, quantiles
from postacc_kernels.forecast.extrapolants import KNOTS

MEMBERS = 5
HIDDEN = 128
STEPS = 11_000
BATCH = (160, 24, 72)  # examples of LCDB, of taggers and of synthetic curves
SOURCE_WEIGHTS = (1.0, 1.0, 1.5)
FEATURE_NOISE = 0.25  # in standard deviations; without it the network learns its datasets by heart
DECAY = 0.1  # of the weights
RATE = 3e-3
_LEVEL_WEIGHTS = np.where(np.arange(len(LEVELS)) == MEDIAN, 4, 1).astype(np.float32)


def corpus_folds(taggers: Curves) -> np.ndarray:
    """The member that never sees each tagger curve. The two tag sets of Brown are one text."""
    texts = [name.removesuffix("_univ") for name in taggers.keys.get_level_values("corpus")]
    return np.unique(texts, return_inverse=True)[1]


def dataset_folds(lcdb: Curves) -> np.ndarray:
    """The member that never sees each curve of the training split."""
    return np.unique(lcdb.keys.get_level_values("dataset"), return_inverse=True)[1] % MEMBERS


def gather(folder: Path, seed: int) -> list[Examples]:
    rng = np.random.default_rng(seed)
    lcdb, taggers = data.training_split(data.lcdb(folder, "10")), example_curves()
    datasets = np.unique(lcdb.keys.get_level_values("dataset"), return_inverse=True)[1]
    return [
        mixed_kinds(lambda n, _: real_cases(lcdb, datasets, n, rng, False), 160_000, (0.88, 0.06, 0.06)),
        mixed_kinds(
            lambda n, _: real_cases(taggers, corpus_folds(taggers), n, rng, True), 16_000, (0.9, 0.05, 0.05)
        ),
        mixed_kinds(lambda n, kind: synthetic_cases(n, kind, rng), 120_000, (0.6, 0.25, 0.15)),
    ]


def importance(examples: Examples, source: int) -> np.ndarray:
    """Weights that even out easy and hard targets. They depend on nothing unseen, so they bias no quantile."""
    weight = 1 / np.sqrt(examples.panel.scale[:, None] + 0.01) / (1 + examples.ahead / 3)
    if source == 0:
        weight *= np.sqrt(examples.unit[:, None] + 0.005)
    return (SOURCE_WEIGHTS[source] * weight / weight.mean()).astype(np.float32)


def pinball(network: Network, batch: Examples, weight: jax.Array) -> jax.Array:
    place = jnp.interp(batch.ahead, KNOTS.astype(np.float32), np.arange(len(KNOTS), dtype=np.float32))
    hats = jnp.maximum(1 - jnp.abs(place[:, None] - np.arange(len(KNOTS))[:, None]), 0)
    miss = batch.z[:, None] - quantiles(network, batch.panel) @ hats
    loss = miss * (LEVELS[:, None] - (miss < 0))
    return (loss * _LEVEL_WEIGHTS[:, None] * weight[:, None]).mean()


def train(sources: list[Examples], members: Iterable[int], seed: int) -> Network:
    everything = jax.tree.map(lambda *v: jnp.concatenate(v), *sources)
    weight = jnp.concatenate([importance(examples, i) for i, examples in enumerate(sources)])
    starts = np.cumsum([0] + [len(examples.group) for examples in sources])
    synthetic = sources[2].panel.features
    centre, spread = synthetic.mean(axis=0), synthetic.std(axis=0) + 0.1
    schedule = optax.warmup_cosine_decay_schedule(0, RATE, STEPS // 30, STEPS)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule, weight_decay=DECAY))

    @jax.jit
    def fit(layers: list, rows: jax.Array, noise: jax.Array, everything: Examples, weight: jax.Array) -> list:
        def step(carried: tuple, draw: tuple) -> tuple:
            (layers, state), (row, shift) = carried, draw
            batch = jax.tree.map(lambda v: v[row], everything)
            features = batch.panel.features + jax.lax.dynamic_slice_in_dim(noise, shift, len(row))
            batch = batch._replace(panel=batch.panel._replace(features=features))
            slope = jax.grad(lambda v: pinball(Network(centre, spread, *v), batch, weight[row]))(layers)
            updates, state = optimiser.update(slope, state, layers)
            return (optax.apply_updates(layers, updates), state), None

        shifts = np.arange(STEPS) * 257 % (len(noise) - sum(BATCH))
        return jax.lax.scan(step, (layers, optimiser.init(layers)), (rows, shifts))[0][0]

    networks = []
    for member in members:
        rng = np.random.default_rng([seed, member])
        allowed = [np.flatnonzero((s.group < 0) | (s.group % MEMBERS != member)) for s in sources]
        rows = np.hstack([starts[i] + rng.choice(allowed[i], (STEPS, n)) for i, n in enumerate(BATCH)])
        widths = [len(centre), HIDDEN, HIDDEN, HIDDEN, sum(output_sizes(everything.panel.paths.shape[1]))]
        layers = [
            (rng.normal(size=(widths[i] + 1, widths[i + 1])) * gain / np.sqrt(widths[i])).astype(np.float32)
            for i, gain in enumerate((1, 0.5, 0.5, 0.02))
        ]
        noise = (FEATURE_NOISE * spread * rng.normal(size=(8192, len(centre)))).astype(np.float32)
        networks.append(Network(centre, spread, *fit(layers, rows, noise, everything, weight)))
    return jax.tree.map(lambda *v: np.stack(v), *networks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    network = train(gather(args.folder, args.seed), range(MEMBERS), args.seed)
    np.savez_compressed(args.out, **{k: v.astype(np.float16) for k, v in network._asdict().items()})


if __name__ == "__main__":
    main()
