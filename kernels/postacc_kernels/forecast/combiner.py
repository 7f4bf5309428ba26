"""A small network that weighs a panel of extrapolations and gives quantiles around their blend."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import compiled
from postacc_kernels.forecast.extrapolants import KNOTS, Panel, Series, survey

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
MEDIAN = len(LEVELS) // 2
_STEPS = np.diff(np.log1p(KNOTS), prepend=-0.1).astype(np.float32)
_FAR = (KNOTS / (KNOTS + 2)).astype(np.float32)
_RUNNING = np.triu(np.ones((len(KNOTS),) * 2, np.float32)) * _STEPS[:, None]  # integrates over the knots
_OUTWARD = np.triu(np.ones((MEDIAN,) * 2, np.float32)) * np.array([[0.4], [0.4], [0.3], [0.8]], np.float32)


class Network(NamedTuple):
    """Each layer is a matrix whose last row is the bias. Features are standardised by `centre` and `spread`."""

    centre: Float[Array, "*member feature"]
    spread: Float[Array, "*member feature"]
    first: Float[Array, "*member feature+1 hidden"]
    second: Float[Array, "*member hidden+1 hidden"]
    third: Float[Array, "*member hidden+1 hidden"]
    last: Float[Array, "*member hidden+1 output"]


def output_sizes(extrapolants: int) -> list[int]:
    """Gates for near and far, a drift, the growth of both spreads, and both tails' shapes near and far."""
    return [2 * extrapolants, len(KNOTS), 2 * len(KNOTS), 2, 4 * MEDIAN]


def quantiles(network: Network, panel: Panel) -> Float[Array, "series level knot"]:
    """Quantiles of z. They are in order by construction."""

    def layer(matrix: Array, values: Array) -> Array:
        return jnp.matmul(values, matrix[:-1], precision="highest") + matrix[-1:]

    standard = jnp.clip((panel.features - network.centre[None]) / network.spread[None], -6, 6)
    hidden = jax.nn.silu(layer(network.first, standard))
    for matrix in (network.second, network.third):
        hidden += jax.nn.silu(layer(matrix, hidden))
    count, extrapolants = panel.paths.shape[:2]
    cuts = np.cumsum(output_sizes(extrapolants))[:-1]
    gates, drift, growth, width, tails = jnp.split(layer(network.last, hidden), cuts, axis=1)

    far, scale = _FAR[None], panel.scale[:, None]
    blends = (jax.nn.softmax(gates.reshape(count, 2, -1))[..., None] * panel.paths[:, None]).sum(axis=2)
    median = (1 - far) * blends[:, 0] + far * blends[:, 1] + 0.3 * scale * (drift @ _RUNNING)
    rate = jnp.exp(jnp.minimum(growth.reshape(count, 2, -1) + width[..., None], 12))
    spread = 0.5 * scale[..., None] * (rate @ _RUNNING)
    shape = (jax.nn.softplus(tails + 0.5).reshape(count, 2, 2, MEDIAN) @ _OUTWARD)[..., None]
    offsets = spread[:, :, None] * (shape[:, 0] + far[None, None] * shape[:, 1])
    return median[:, None] + jnp.concatenate(
        [-offsets[:, 0, ::-1], 0 * median[:, None], offsets[:, 1]], axis=1
    )


def _panel(series: Series) -> Panel:
    """The panel in single precision, which is enough for the network."""
    return jax.tree.map(lambda v: v.astype(jnp.float32), jax.vmap(survey)(series))


surveyed = compiled()(_panel)


@compiled()
def predict(members: Network, series: Series) -> Float[Array, "series level knot"]:
    """The mean of the members' quantiles."""
    return jax.vmap(quantiles, (0, None))(members, _panel(series)).mean(axis=0)
