"""Real training runs of small networks on invented classification tasks, many of which overfit."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from postacc_jax.forecasts.training.synthetic import learning_rates
from postacc_jax.forecasts.training.tasks import Task

EPOCHS, RUNS = 120, 16
_TRAIN, _VALIDATION, _INPUTS, _CLASSES, _HIDDEN, _BATCH = 384, 512, 16, 8, 48, 48


def _between(key: Array, low: float, high: float) -> Array:
    return low * (high / low) ** jax.random.uniform(key)


def _run(key: Array, x: Array, labels: Array, tested: Array, schedule: Array) -> Float[Array, "2 epoch"]:
    """The validation loss and error of one network, with a random width, rate, decay and optimiser."""
    keys = jax.random.split(key, 9)
    shapes = ((_INPUTS, _HIDDEN), (_HIDDEN, _HIDDEN), (_HIDDEN, _CLASSES))
    start = [jax.random.normal(k, shape) / shape[0] ** 0.5 for k, shape in zip(keys[:3], shapes, strict=True)]
    used = (jnp.arange(_HIDDEN) < _between(keys[3], 6, 90))[None]
    rate, decay, adaptive = (
        _between(keys[4], 1e-4, 3e-2),
        _between(keys[5], 1e-3, 3),
        jax.random.bernoulli(keys[6], 0.7),
    )
    adam = optax.scale_by_adam()

    def logits(weights: list[Array], rows: Array) -> Array:
        return (used * jax.nn.relu((used * jax.nn.relu(x[rows] @ weights[0])) @ weights[1])) @ weights[2]

    def losses(weights: list[Array], rows: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits(weights, rows), labels[rows])

    def epoch(carried: tuple, draw: tuple[Array, Array]) -> tuple[tuple, Array]:
        def step(carried: tuple, rows: Array) -> tuple[tuple, None]:
            weights, state = carried
            slope = jax.grad(lambda w: losses(w, rows).mean())(weights)
            scaled, state = adam.update(slope, state)
            moves = jax.tree.map(
                lambda a, m, w: jnp.where(adaptive, a, 30 * m) + decay * w, scaled, state.mu, weights
            )
            return (jax.tree.map(lambda w, move: w - rate * draw[1] * move, weights, moves), state), None

        carried = jax.lax.scan(step, carried, jax.random.permutation(draw[0], _TRAIN).reshape(-1, _BATCH))[0]
        rows = _TRAIN + jnp.arange(_VALIDATION)
        wrong = logits(carried[0], rows).argmax(axis=1) != labels[rows]
        return carried, jnp.stack([losses(carried[0], rows) @ tested, wrong @ tested]) / tested.sum()

    return jax.lax.scan(epoch, (start, adam.init(start)), (jax.random.split(keys[7], EPOCHS), schedule))[1].T


def _task(key: Array, schedule: Array) -> Float[Array, "run 2 epoch"]:
    """Labels come from a random teacher network, with a random amount of noise."""
    keys = jax.random.split(key, 10)
    x = jax.random.normal(keys[0], (_TRAIN + _VALIDATION, _INPUTS)) * (1 + np.arange(_INPUTS))[
        None
    ] ** -_between(keys[8], 0.05, 1.5)
    features = jnp.tanh(x @ jax.random.normal(keys[1], (_INPUTS, 12)) * _between(keys[2], 0.15, 1.5))
    teacher = features @ jax.random.normal(keys[3], (12, _CLASSES))
    classes = np.arange(_CLASSES) < jax.random.randint(keys[4], (), 2, _CLASSES + 1)
    sharp = jnp.where(classes[None], teacher / teacher.std() * _between(keys[5], 1.5, 40), -jnp.inf)
    labels = jax.random.categorical(keys[6], sharp)
    tested = (jnp.arange(_VALIDATION) < _between(keys[7], 100, 1500)).astype(x.dtype)
    return jax.vmap(_run, (0, None, None, None, None))(
        jax.random.split(keys[9], RUNS), x, labels, tested, schedule
    )


def network_tasks(count: int, seed: int) -> tuple[list[Task], list[Task]]:
    """The same tasks by their validation loss and by their error."""
    rng = np.random.default_rng(seed)
    schedules = np.array([learning_rates(rng, EPOCHS) for _ in range(count)], np.float32)
    keys = jax.random.split(jax.random.key(seed), count)
    with jax.enable_x64(False):
        costs = np.asarray(jax.jit(jax.vmap(_task))(keys, schedules), float)
    size, names = np.broadcast_to(np.arange(1.0, EPOCHS + 1), (RUNS, EPOCHS)), np.arange(RUNS)
    losses, errors = (
        [Task(size, task[:, i], names, names).select(np.isfinite(task).all(axis=(1, 2))) for task in costs]
        for i in (0, 1)
    )
    return losses, errors
