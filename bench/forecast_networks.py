"""Validation losses of small networks that are trained until they overfit."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

EPOCHS = 200
_TRAIN, _VALIDATION, _INPUTS, _CLASSES, _HIDDEN, _BATCH = 256, 512, 16, 4, 48, 32


def _losses(key: jax.Array) -> jax.Array:
    """One network on its own task: labels from a random teacher network, with a random amount of noise."""
    keys = jax.random.split(key, 9)
    x = jax.random.normal(keys[0], (_TRAIN + _VALIDATION, _INPUTS))
    teacher = jnp.tanh(x @ jax.random.normal(keys[1], (_INPUTS, 8)) / 3) @ jax.random.normal(
        keys[2], (8, _CLASSES)
    )
    labels = jax.random.categorical(keys[3], teacher * jax.random.uniform(keys[4], (), minval=0.7, maxval=4))
    optimiser = optax.adam(10 ** jax.random.uniform(keys[5], (), minval=-3.1, maxval=-1.8))
    shapes = ((_INPUTS, _HIDDEN), (_HIDDEN, _CLASSES))
    start = [
        jax.random.normal(k, shape) / np.sqrt(shape[0]) for k, shape in zip(keys[6:8], shapes, strict=True)
    ]

    def loss(weights: list, rows: jax.Array) -> jax.Array:
        logits = jax.nn.relu(x[rows] @ weights[0]) @ weights[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()

    def step(carried: tuple, rows: jax.Array) -> tuple:
        updates, state = optimiser.update(jax.grad(loss)(carried[0], rows), carried[1])
        return (optax.apply_updates(carried[0], updates), state), None

    def epoch(carried: tuple, key: jax.Array) -> tuple:
        carried = jax.lax.scan(step, carried, jax.random.permutation(key, _TRAIN).reshape(-1, _BATCH))[0]
        return carried, loss(carried[0], _TRAIN + jnp.arange(_VALIDATION))

    return jax.lax.scan(epoch, (start, optimiser.init(start)), jax.random.split(keys[8], EPOCHS))[1]


def overfitting_losses(count: int, seed: int) -> np.ndarray:
    """(network, epoch), for those of `count` networks that end at least 2% above their best."""
    losses = np.asarray(jax.jit(jax.vmap(_losses))(jax.random.split(jax.random.key(seed), count)), float)
    return losses[losses[:, -1] > 1.02 * losses.min(axis=1)]
