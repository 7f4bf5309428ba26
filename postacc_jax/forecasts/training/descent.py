"""The training loss, and its descent with optax."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from postacc_jax.forecasts.training.episodes import TARGETS, Examples
from postacc_jax.parallel import in_blocks
from postacc_kernels.backend import compiled
from postacc_kernels.forecast.extrapolants import KNOTS, Survey, surveyed
from postacc_kernels.forecast.network import LEVELS, MEDIAN, Network, Prediction, apply
from postacc_kernels.forecast.peers import Comparisons, Peers, compare

_LEVELS = LEVELS.astype(np.float32)[None, :, None]
# The last target is an observation that was seen. It holds the median there, and says nothing of the spread.
_WEIGHTS = np.outer([2, 1.5, 1, 1, 4, 1, 1, 1.5, 2], [2, 0.5] + [1] * (TARGETS - 3) + [0]).astype(np.float32)[
    None
]
_SEEN = np.outer(np.arange(len(LEVELS)) == MEDIAN, np.arange(TARGETS) == TARGETS - 1).astype(np.float32)[None]
_EVENNESS = 0.92  # a miss counts in units of its interval's width to this power, which biases no quantile
_SHARES = {"copula": 0.03, "contest": 0.5, "standing": 0.35}  # of the loss's terms, beside the quantiles'
_NOISE = 0.08  # on the features, in standard deviations, so that tasks are not learnt by heart

_surveyed = compiled()(surveyed)


class Recipe(NamedTuple):
    steps: int
    batch: int
    rate: float
    decay: float  # of the weights


class Prepared(NamedTuple):
    """Examples on the device, with a `Survey` in place of each series."""

    survey: Survey
    examples: Examples

    @classmethod
    def of(cls, examples: Examples) -> "Prepared":
        survey = in_blocks(_surveyed, [examples.series], 256 if len(examples.mate) < 200_000 else 16_384)
        return jax.device_put(cls(survey, examples._replace(series=())))  # type: ignore[arg-type]

    def batch(self, rows: Int[Array, " example"]) -> tuple[Survey, Comparisons, Examples]:
        survey, examples = jax.tree.map(
            lambda v: v[rows], (self.survey, self.examples._replace(profile=None))
        )
        return (
            survey,
            compare(survey, Peers(self.examples.profile[examples.chosen], examples.pairs)),
            examples,
        )


def at_targets(prediction: Prediction, ahead: Float[Array, "example target"]) -> Prediction:
    knots = KNOTS.astype(np.float32)
    place = jnp.interp(ahead, knots, np.arange(len(knots), dtype=np.float32))
    hats = jnp.maximum(
        1 - jnp.abs(place[:, None] - np.arange(len(knots), dtype=np.float32)[None, :, None]), 0
    )
    return jax.tree.map(lambda v: jnp.einsum("e...k,ekt->e...t", v, hats, precision="highest"), prediction)


def pinball(quantiles: Float[Array, "example level target"], truth: Float[Array, "example target"]) -> Array:
    miss = truth[:, None] - quantiles
    return miss * (_LEVELS - (miss < 0))


def _copula(found: Prediction, examples: Examples) -> Float[Array, " example"]:
    """Minus the log density of a normal copula, for the last targets of examples that lie in pairs."""
    normal = ndtri(LEVELS.astype(np.float32))
    quantiles = jax.lax.stop_gradient(found.z[..., 0])
    one, other = jax.vmap(jnp.interp, (0, 0, None))(examples.z[:, 0], quantiles, normal).reshape(2, -1)
    rho = found.shared[:, 0].reshape(2, -1).prod(axis=0)
    cost = jnp.log1p(-(rho**2)) + (rho**2 * (one**2 + other**2) - 2 * rho * one * other) / (1 - rho**2)
    return jnp.tile(cost / 2, 2)


def loss(
    network: Network, survey: Survey, peers: Comparisons, examples: Examples, paired: Array
) -> Float[Array, " example"]:
    """The quantile loss, and three terms on each run's last score. The batch's second half holds its first's mates."""
    found, bounded = at_targets(apply(network, survey, peers), examples.ahead), jnp.isfinite(survey.ceiling)
    width = jax.lax.stop_gradient(found.z[:, MEDIAN + 2] - found.z[:, MEDIAN - 2]) + 1e-5
    # Without a ceiling z is in units of a whole range, and its widths are some five times as large.
    unit = jnp.where(bounded, 1, 0.2)[:, None]
    weight = ((unit * width) ** -_EVENNESS * unit / (1 + examples.ahead / 6))[:, None]
    misses = (
        pinball(found.z, examples.z) * (_WEIGHTS + _SEEN)
        + 0.3 * pinball(found.best, examples.best) * _WEIGHTS
    )

    error = found.z[:, MEDIAN, 0] - examples.z[:, 0]
    one, other = error.reshape(2, -1)
    contest = jnp.abs(one - other) * width[:, 0].reshape(2, -1).mean(axis=0) ** -_EVENNESS
    terms = {
        "copula": paired * _copula(found, examples),
        # Who wins depends on the difference of two errors. With ceilings both are on one scale, that of log gaps.
        "contest": paired * bounded * jnp.tile(contest, 2),
        # An error matters by how far it moves a run among its rivals.
        "standing": 3 * jnp.log1p(jnp.abs(error) / examples.spread / 3),
    }
    return (weight * misses).mean(axis=(1, 2)) + sum(_SHARES[name] * term for name, term in terms.items())


def _noisy(
    key: Array, survey: Survey, peers: Comparisons, spread: Float[Array, " feature"]
) -> tuple[Survey, Comparisons]:
    own, shared = (
        jax.random.uniform(part, v.shape, jnp.float32, -1, 1) * (_NOISE * 3**0.5)
        for part, v in zip(jax.random.split(key), (survey.features, peers.features[:, :1]), strict=True)
    )
    return survey._replace(features=survey.features + spread[None] * own), peers._replace(
        features=peers.features + 0.3 * shared
    )


def descend(
    members: Network,
    data: Prepared,
    chances: Float[np.ndarray, " example"],
    counted: Float[np.ndarray, "member example"],
    recipe: Recipe,
    seed: int,
) -> Network:
    """Trains all members on the same batches. `chances` draws the examples, and `counted` weighs them."""
    schedule = optax.warmup_cosine_decay_schedule(0, recipe.rate, recipe.steps // 30 + 1, recipe.steps)
    adam = optax.adamw(schedule, b2=0.99, weight_decay=recipe.decay)
    optimiser = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(1.0), adam)
    rows = np.random.default_rng(seed).choice(
        len(chances), (recipe.steps, recipe.batch // 2), p=chances / chances.sum()
    )

    @jax.jit
    def run(members: Network, data: Prepared, counted: Array, rows: Array) -> Network:
        spread = members.spread[0]

        def step(carried: tuple, draw: tuple[Array, Array]) -> tuple[tuple, None]:
            (members, states), (key, first) = carried, draw
            mates = data.examples.mate[first]
            both, paired = jnp.concatenate([first, mates]), jnp.tile(mates != first, 2)
            survey, peers, examples = data.batch(both)
            survey, peers = _noisy(key, survey, peers, spread)

            def move(network: Network, state: tuple, counted: Array) -> tuple:
                slope = jax.grad(lambda v: (counted * loss(v, survey, peers, examples, paired)).mean())(
                    network
                )
                moves, state = optimiser.update(slope, state, network)
                return optax.apply_updates(network, moves)._replace(
                    centre=network.centre, spread=network.spread
                ), state

            return jax.vmap(move)(members, states, counted[:, both]), None

        keys = jax.random.split(jax.random.key(seed), len(rows))
        return jax.lax.scan(step, (members, jax.vmap(optimiser.init)(members)), (keys, rows))[0][0]

    with jax.enable_x64(False):
        return run(members, data, counted.astype(np.float32), rows.astype(np.int32))


def losses(old: Network, new: Network, data: Prepared, count: int) -> tuple[float, float]:
    """The quantile losses of two ensembles on the first examples, with the same weight for a miss of either."""

    @jax.jit
    def both(old: Network, new: Network, data: Prepared) -> Array:
        survey, peers, examples = data.batch(jnp.arange(count))
        members = jax.tree.map(lambda *v: jnp.stack(v), old, new)
        each = jax.vmap(
            jax.vmap(lambda network: at_targets(apply(network, survey, peers), examples.ahead).z)
        )(members)
        z = each.mean(axis=1)
        weight = (z[0, :, MEDIAN + 2] - z[0, :, MEDIAN - 2] + 1e-5)[:, None] ** -0.5
        return jnp.stack([(weight * _WEIGHTS * pinball(one, examples.z)).mean() for one in z])

    with jax.enable_x64(False):
        before, after = both(old, new, data).tolist()
    return before, after
