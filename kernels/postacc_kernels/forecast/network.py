"""A network that weighs a series' own extrapolations and its peers' paths, and gives quantiles around the blend.

    median(t)   = sum over paths p of softmax(gate_p(t)) * path_p(t)  +  drift(t)
    quantile(t) = median(t) +- shape * (scale * growth(t) + share * disagreement of the paths at t)

It gives the same for the highest value up to t, and the share of its error that a series has in common with
the others of its group.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import compiled
from postacc_kernels.forecast.extrapolants import KNOTS, Series, Survey, surveyed
from postacc_kernels.forecast.peers import RELATION, Comparisons, Peers, compare

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
MEDIAN = len(LEVELS) // 2
_STEPS = np.diff(np.log1p(KNOTS), prepend=-0.1).astype(np.float32)
_FAR = (KNOTS / (KNOTS + 2)).astype(np.float32)
_RUNNING = np.triu(np.ones((len(KNOTS),) * 2, np.float32)) * _STEPS[:, None]  # integrates over the knots
_OUTWARD = np.triu(np.ones((MEDIAN,) * 2, np.float32)) * np.array([[0.4], [0.4], [0.3], [0.8]], np.float32)
_SPREAD_OUTPUTS = [3, 2 * len(KNOTS), 2, 2, 4 * MEDIAN]
_HEADS = 2  # of the attention over each relation's peers
_TYPICAL = int(np.searchsorted(KNOTS, 2))

Hidden = Float[Array, "series hidden"]


class Network(NamedTuple):
    """Each layer is a matrix whose last row is the bias. An ensemble adds a first axis."""

    centre: Float[Array, " feature"]  # these two standardise the features
    spread: Float[Array, " feature"]
    own_1: Float[Array, "feature+1 hidden"]
    own_2: Float[Array, "hidden+1 hidden"]
    peer_1: Float[Array, "pair_feature+1 peer"]
    peer_query: Float[Array, "hidden+1 peer"]
    peer_2: Float[Array, "peer+1 peer"]
    attention: Float[Array, "peer+1 head"]
    pooled: Float[Array, "relation*peer hidden"]  # without a bias, so that no peers add nothing
    joint_1: Float[Array, "hidden+1 hidden"]
    joint_2: Float[Array, "hidden+1 hidden"]
    gate_query: Float[Array, "hidden+1 peer"]
    peer_out: Float[Array, "peer+1 7"]
    out: Float[Array, "hidden+1 output"]


class Prediction(NamedTuple):
    z: Float[Array, "series level knot"]  # quantiles, in order by construction
    best: Float[Array, "series level knot"]  # those of the highest later value up to each knot
    shared: Float[Array, "series knot"]  # the correlation of its error's normal score with its group's


def _output_sizes(paths: int) -> list[int]:
    return [2 * paths, len(KNOTS), 2, sum(_SPREAD_OUTPUTS), len(KNOTS), sum(_SPREAD_OUTPUTS), 2]


def initial(key: Array, survey: Survey, comparisons: Comparisons, hidden: int, peer: int) -> Network:
    """Random weights. The features are standardised by these examples'."""
    features, pair_features = survey.features.shape[1], comparisons.features.shape[2]
    shapes = {
        "own_1": (features + 1, hidden, 1),
        "own_2": (hidden + 1, hidden, 0.5),
        "peer_1": (pair_features + 1, peer, 1),
        "peer_query": (hidden + 1, peer, 0.3),
        "peer_2": (peer + 1, peer, 0.5),
        "attention": (peer + 1, _HEADS, 0.3),
        "pooled": (RELATION.shape[1] * peer, hidden, 0.5),
        "joint_1": (hidden + 1, hidden, 0.5),
        "joint_2": (hidden + 1, hidden, 0.5),
        "gate_query": (hidden + 1, peer, 0.3),
        "peer_out": (peer + 1, 7, 0.02),
        "out": (hidden + 1, sum(_output_sizes(survey.paths.shape[1])), 0.02),
    }
    layers = {
        name: jax.random.normal(own, (rows, columns), jnp.float32) * (gain / rows**0.5)
        for own, (name, (rows, columns, gain)) in zip(
            jax.random.split(key, len(shapes)), shapes.items(), strict=True
        )
    }
    return Network(centre=survey.features.mean(axis=0), spread=survey.features.std(axis=0) + 0.1, **layers)


def _layer(matrix: Array, values: Array) -> Array:
    return values @ matrix[:-1] + jax.lax.expand_dims(matrix[-1], range(values.ndim - 1))


def _split(values: Array, sizes: list[int]) -> list[Array]:
    return jnp.split(values, np.cumsum(sizes)[:-1], axis=-1)


def _over_knots(ends: Float[Array, "... 2"]) -> Float[Array, "... knot"]:
    far = jax.lax.expand_dims(_FAR, range(ends.ndim - 1))
    return ends[..., :1] * (1 - far) + ends[..., 1:] * far


def _attend(network: Network, hidden: Hidden, peers: Comparisons) -> tuple[Hidden, Array]:
    """What the peers of each relation add to a series' state, and each peer's own state."""
    states = jax.nn.silu(_layer(network.peer_1, peers.features) + _layer(network.peer_query, hidden)[:, None])
    states += jax.nn.silu(_layer(network.peer_2, states))
    weight = jnp.exp(jnp.minimum(_layer(network.attention, states), 20)) * peers.present[..., None]
    weighted = weight[..., None] * states.reshape(*weight.shape, -1)
    edges = np.cumsum([0, *RELATION.sum(axis=0).astype(int)])
    means = [
        weighted[:, low:high].sum(axis=1) / (weight[:, low:high].sum(axis=1)[..., None] + 0.1)
        for low, high in itertools.pairwise(edges)
    ]
    return jnp.concatenate(means, axis=1).reshape(len(hidden), -1) @ network.pooled, states


def _proposals(network: Network, hidden: Hidden, states: Array, peers: Comparisons) -> tuple[Array, Array]:
    """The peers' paths and their gates, as (series, slot, knot)."""
    out = _layer(network.peer_out, jax.nn.silu(states + _layer(network.gate_query, hidden)[:, None]))
    gate, pull, gain, follow, caution = _split(out, [2, 2, 1, 1, 1])
    gain = jnp.exp(2 * jnp.tanh(gain / 2) + jax.nn.sigmoid(follow) * peers.pace[..., None])
    paths = (
        gain * peers.change
        + _over_knots(jax.nn.sigmoid(pull - np.array([[[3, 0]]], "f4"))) * peers.offset[..., None]
    )
    gates = 2 * _over_knots(gate) - 2 - jax.nn.softplus(caution) * jnp.minimum(peers.unseen, 2)
    return paths, jnp.where(peers.present[..., None], gates, -1e4)


def _around(median: Array, out: Array, scales: Float[Array, "series 3"], disagreement: Array) -> Array:
    """Quantiles around a median, as (series, level, knot)."""
    count = len(out)
    choice, growth, width, share, tails = _split(out, _SPREAD_OUTPUTS)
    scale = jnp.exp((jax.nn.softmax(choice + np.array([[2, 0, 0]], "f4")) * jnp.log(scales)).sum(axis=1))
    rate = jnp.exp(jnp.minimum(growth.reshape(count, 2, -1) + width[..., None], 12))
    spread = (
        0.5 * scale[:, None, None] * (rate @ _RUNNING)
        + jax.nn.softplus(share - 1)[..., None] * disagreement[:, None]
    )
    shape = jnp.exp(jnp.minimum(tails, 8)).reshape(count, 2, 2, MEDIAN) @ _OUTWARD
    offsets = spread[:, :, None] * _over_knots(shape.swapaxes(2, 3))
    return median[:, None] + jnp.concatenate(
        [-offsets[:, 0, ::-1], 0 * median[:, None], offsets[:, 1]], axis=1
    )


def apply(network: Network, survey: Survey, peers: Comparisons | None) -> Prediction:
    """One member's prediction. No peers give the same as empty slots."""
    standard = jnp.clip((survey.features - network.centre[None]) / network.spread[None], -6, 6)
    hidden = jax.nn.silu(_layer(network.own_1, standard))
    hidden += jax.nn.silu(_layer(network.own_2, hidden))
    if peers is not None:
        context, states = _attend(network, hidden, peers)
        hidden += context
    for matrix in (network.joint_1, network.joint_2):
        hidden += jax.nn.silu(_layer(matrix, hidden))
    paths, count = survey.paths, len(hidden)
    gates, drift, pace, spread, lift, best_spread, shared = _split(
        _layer(network.out, hidden), _output_sizes(paths.shape[1])
    )
    gates = _over_knots(gates.reshape(count, -1, 2))
    if peers is not None:
        paths, gates = (
            jnp.concatenate(both, axis=1)
            for both in zip((paths, gates), _proposals(network, hidden, states, peers), strict=True)
        )
    weight = jax.nn.softmax(gates, axis=1)
    blend = (weight * paths).sum(axis=1)
    disagreement = (weight * jnp.abs(paths - blend[:, None])).sum(axis=1)
    moves = survey.scale + (weight * jnp.abs(paths))[..., _TYPICAL].sum(axis=1)
    sizes = jnp.stack([survey.scale, moves], axis=1) * jnp.exp(jnp.minimum(pace, 5))
    median = blend + 0.15 * sizes.sum(axis=1, keepdims=True) * (drift @ _RUNNING)

    scales = jnp.stack([survey.scale, moves, jnp.full_like(moves, 0.1)], axis=1)
    z = _around(median, spread, scales, disagreement)
    # The highest value builds on the quantiles without moving them.
    fixed, scales, disagreement = jax.lax.stop_gradient((z, scales, disagreement))
    rising = jax.lax.cummax(fixed[:, MEDIAN], axis=1)
    unit = fixed[:, MEDIAN + 2] - fixed[:, MEDIAN] + 0.1 * survey.scale[:, None]
    best = _around(rising + unit * (0.3 + lift), best_spread, scales, disagreement)
    return Prediction(z=z, best=best, shared=0.98 * jax.nn.sigmoid(_over_knots(shared)))


def _near_ceiling(z: Float[Array, "series level knot"], ceiling: Float[Array, " series"]) -> Array:
    """Holds the low quantiles of a series at its ceiling to 0.5 to 1.5 units for each unit of log odds.

    There the unit is its noise, not its gap, and too few such series exist to learn their tails from. The limits
    open as the gap takes over.
    """
    noise_share = jnp.clip(1 - ceiling, 1e-3, 1)[:, None, None] ** 4
    odds = np.log(1 / LEVELS[:MEDIAN] - 1).astype(np.float32)[None, :, None]
    median = z[:, MEDIAN : MEDIAN + 1]
    fall = jnp.clip(
        median - z[:, :MEDIAN], jnp.log1p(0.5 * odds * noise_share), jnp.log1p(1.5 * odds / noise_share)
    )
    return z.at[:, :MEDIAN].set(jnp.where(ceiling[:, None, None] < 1, median - fall, z[:, :MEDIAN]))


def _most_shared(z: Float[Array, "series level knot"], series: Series) -> Float[Array, "series knot"]:
    """Noise is a series' own. It is in the error twice: in the last value, and in the one that is predicted."""
    recent = series.mass * jnp.exp2(0.75 * series.t)
    noise = (
        1.25 * (recent * series.jitter).sum(axis=1) / recent.sum(axis=1)
    )  # from a mean size to a deviation
    deviation = (z[:, MEDIAN + 2] - z[:, MEDIAN - 2]) / 2.56 + 1e-12
    return jnp.sqrt(jnp.maximum(1 - 2 * jnp.square(noise[:, None] / deviation), 0))


@compiled()
def predict(members: Network, series: Series, peers: Peers | None) -> Prediction:
    """The mean of the members' predictions."""
    survey = surveyed(series)
    comparisons = None if peers is None else compare(survey, peers)
    with jax.default_matmul_precision("highest"):
        each: Any = jax.vmap(apply, (0, None, None))(members, survey, comparisons)
    mean = jax.tree.map(lambda v: v.mean(axis=0), each)
    return mean._replace(
        z=_near_ceiling(mean.z, survey.ceiling), shared=jnp.minimum(mean.shared, _most_shared(mean.z, series))
    )
