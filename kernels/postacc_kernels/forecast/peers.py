"""Related series, its peers, as seen from one series: on its scale z, and at its own t.

A peer's value at t is `shift + stretch * profile(t - lead)`. Beyond the peer's end its last slope fades out.
It proposes the path `gain * change(t) + pull * offset`, with `change(t) = z_peer(t) - z_peer(0)` and
`offset = z_peer(0)`; the network chooses the gain and the pull.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from postacc_kernels.backend import AnyArray
from postacc_kernels.forecast.extrapolants import KNOTS, PAST, Survey, to_z

COLUMNS = 64  # of a profile, evenly spread over its series' t
SLOTS = (
    12,
    12,
    16,
)  # peers spread over the ranks of its group, the nearest of its group, and from other groups
RELATION = np.repeat(np.eye(len(SLOTS), dtype=np.float32), SLOTS, axis=0)
_SHOWN = np.searchsorted(KNOTS, [0.5, 1, 2, 3, 4, 6.5]).astype(np.int32)


class Pairs(NamedTuple):
    """How each peer relates to its series. An empty slot has `stretch` 0."""

    shift: Float[AnyArray, "series slot"]
    stretch: Float[AnyArray, "series slot"]
    lead: Float[AnyArray, "series slot"]  # the peer's last t
    span: Float[AnyArray, "series slot"]  # the length in t of its profile
    jitter: Float[AnyArray, "series slot"]  # in the profile's units
    repeat: Float[AnyArray, "series slot"]  # 1 if its name says that it is the same learner with another seed
    rank: Float[AnyArray, "series slot"]  # the share of the candidates that are ahead of the series
    candidates: Float[AnyArray, "series slot"]  # how many there were


class Peers(NamedTuple):
    profile: Float[AnyArray, "series slot column"]
    pairs: Pairs


class Comparisons(NamedTuple):
    present: Bool[Array, "series slot"]
    features: Float[Array, "series slot feature"]
    change: Float[Array, "series slot knot"]
    offset: Float[Array, "series slot"]
    pace: Float[Array, "series slot"]  # the logarithm of the series' recent change over the peer's
    unseen: Float[Array, "series slot knot"]  # how far beyond the peer's end each knot lies


def _peer_z(survey: Survey, peers: Peers, t: Float[Array, "series slot t"]) -> Float[Array, "series slot t"]:
    pairs = Pairs._make(v[..., None] for v in peers.pairs)
    place = (COLUMNS - 1) * jnp.clip(1 + (t - pairs.lead) / pairs.span, 0, 1)
    column = jnp.minimum(place.astype(jnp.int32), COLUMNS - 2)
    low, high = (jnp.take_along_axis(peers.profile, column + i, -1, mode="promise_in_bounds") for i in (0, 1))
    u = pairs.shift + pairs.stretch * (low + (place - column) * (high - low))
    return to_z(u, survey.ceiling[:, None, None])


def compare(survey: Survey, peers: Peers) -> Comparisons:
    pairs, knots = peers.pairs, KNOTS.astype(np.float32)[None, None]
    lead = pairs.lead[..., None]
    own_t = jnp.concatenate(
        [
            -survey.window[:, None] * PAST.astype(np.float32)[None],
            jnp.broadcast_to(knots[0], survey.paths[:, 0].shape),
        ],
        axis=1,
    )
    t = jnp.concatenate(
        [jnp.broadcast_to(own_t[:, None], (*pairs.lead.shape, own_t.shape[1])), lead - 1, lead], -1
    )
    z = _peer_z(survey, peers, t)
    end, slope = z[..., -1:], z[..., -1:] - z[..., -2:-1]
    unseen = jnp.maximum(t[..., :-2] - lead, 0)
    z = z[..., :-2] + 1.5 * slope * unseen / (unseen + 2)
    past, offset = z[..., : len(PAST)], z[..., len(PAST) : len(PAST) + 1]
    change, before = z[..., len(PAST) :] - offset, (past - offset)[..., :-1]

    own, scale = survey.past[:, None, :-1], survey.scale[:, None, None] + 1e-4
    paces = jnp.log((jnp.abs(own) + 0.1 * scale) / (jnp.abs(before) + 0.1 * scale))[..., ::2]
    own_steps, steps = jnp.diff(survey.past[:, None], 2), jnp.diff(past, 2)
    norm = jnp.sqrt(jnp.square(own_steps).sum(-1) * jnp.square(steps).sum(-1) + 1e-30)
    relative = [offset, end, slope, before, before - own, before - own + offset, change[..., _SHOWN]]
    scalars = [
        (own_steps * steps).sum(-1) / norm,
        jnp.log(jnp.abs(past - survey.past[:, None]).mean(-1) / scale[..., 0] + 0.01) / 2,
        jnp.log(jnp.abs(before - own).mean(-1) / scale[..., 0] + 0.01) / 2,
        jnp.log(pairs.stretch * pairs.jitter / scale[..., 0] + 1e-3) / 3,
        jnp.tanh(3 * pairs.lead),
        jnp.clip(pairs.lead, -4, 8) / 3,
        jnp.tanh(pairs.span - pairs.lead - survey.window[:, None]),
        jnp.tanh(pairs.span - pairs.lead),
        pairs.repeat,
        2 * pairs.rank - 1,
        jnp.log1p(pairs.candidates) / 2 - 1,
    ]
    features = [
        jnp.arcsinh(2 * jnp.concatenate(relative, axis=-1) / scale) / 2,
        jnp.arcsinh(10 * jnp.concatenate([offset, end, slope, change[..., _SHOWN[2:3]]], axis=-1)) / 2,
        paces / 2,
        jnp.stack(scalars, axis=-1),
        jnp.broadcast_to(RELATION[None], (len(z), *RELATION.shape)),
    ]
    return Comparisons(
        present=pairs.stretch > 0,
        features=jnp.clip(jnp.concatenate(features, axis=-1), -6, 6),
        change=change,
        offset=offset[..., 0],
        pace=jnp.clip(paces[..., 1], -3, 3),
        unseen=unseen[..., len(PAST) :],
    )
