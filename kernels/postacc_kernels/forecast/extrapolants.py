"""Simple extrapolations of one short series, with a record of how each did on its known end.

The series is `u(t)`, with `t <= 0` a binary logarithm and `u(0) = 0`. Every extrapolant is
`offset - amplitude * exp(-rate * clock(t))`, so one array program fits them all. A series with a ceiling is
compared on the scale `z = -log(1 - u)`, and one without on `z = u`.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from postacc_kernels.backend import AnyArray

KNOTS = np.array([0, 0.1, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6.5, 8, 11, 15, 20])  # the t that are predicted
_DECAYS = np.array([0.75, 2, 3.5, 7])  # a point's weight is its mass times 2 ** (decay * t)
_HELD = np.array([0, 0.4, 1.2])  # how much of the end a fit is not shown
_LOOKS = -np.array([0.12, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8.5, 10])
_EVEN = np.linspace(0.9, 0, 10)
_NODES = 18
_STENCIL = np.arange(-2, 3)
_TO_QUARTIC = np.linalg.inv(np.vander(_STENCIL, increasing=True))[1:].T  # values to coefficients
# The four forms: a power and an exponential of 2 ** t in u, then a power and a straight line in z.
_EXPONENTIAL = np.array([False, True, False, False])[:, None]
_IN_Z = np.array([False, False, True, True])[:, None]
_LOG_RATES = np.log([[0.03, 3], [0.1, 30], [0.03, 3], [1e-3, 1.1e-3]])
_LOG_LIMIT, _LINEAR_LIMIT = 12.0, 1000.0  # of z, with a ceiling and without
PAST = np.array([1, 0.7, 0.45, 0.28, 0.15, 0.06, 0])  # shares of `window`, where series are compared
_ONE, _TWO, _FOUR = np.searchsorted(KNOTS, [1, 2, 4])


class Series(NamedTuple):
    """Points in increasing t. Unused places come last, with no mass."""

    t: Float[AnyArray, "*series point"]
    u: Float[AnyArray, "*series point"]
    mass: Float[AnyArray, "*series point"]
    jitter: Float[AnyArray, "*series point"]  # the scatter in u of the raw values behind each point
    ceiling: Float[AnyArray, "*series"]  # at most 1, or infinite
    raw: Float[
        Array, "*series 3"
    ]  # in u: the last raw value, the highest, and the error of a mean of repeats
    facts: Float[AnyArray, "*series fact"]  # passed on as features


class Survey(NamedTuple):
    """What the network knows of one series alone."""

    paths: Float[Array, "*series extrapolant knot"]  # in z
    features: Float[Array, "*series feature"]
    scale: Float[Array, "*series"]  # a typical change in z
    past: Float[Array, "*series past"]  # z at -window * PAST
    window: Float[Array, "*series"]
    ceiling: Float[Array, "*series"]


def window(first_t: Any) -> Any:
    """How far back a series is compared with others."""
    return (-first_t).clip(0, 6)


def to_z(u: Any, ceiling: Any, xp: Any = jnp) -> Any:
    """`xp` is `jax.numpy`, or NumPy for the arrays of the host."""
    log = -xp.log(xp.maximum(1 - xp.minimum(u, ceiling), math.exp(-_LOG_LIMIT)))
    return xp.where(
        xp.isfinite(ceiling), xp.maximum(log, -_LOG_LIMIT), xp.clip(u, -_LINEAR_LIMIT, _LINEAR_LIMIT)
    )


def _clock(t: Float[Array, " point"]) -> Float[Array, "form point"]:
    return jnp.where(_EXPONENTIAL, jnp.exp2(t)[None] - 1, t[None] * math.log(2))


def _solve(mean: Array, square: Array, cross: Array, mean_y: Array, cap: Array) -> tuple[Array, Array, Array]:
    """Offset, amplitude and explained variance, from weighted means of the basis, its square and basis * y."""
    variance, covariance = jnp.maximum(square - mean * mean, 0) + 1e-13 * square, cross - mean * mean_y
    amplitude = -covariance / variance
    capped = mean_y + amplitude * mean > cap
    amplitude = jnp.where(capped, (cap * mean - cross) / square, amplitude)
    offset = jnp.where(capped, cap, mean_y + amplitude * mean)
    bias = offset - amplitude * mean - mean_y
    return offset, amplitude, -amplitude * (2 * covariance + amplitude * variance) - bias * bias


def _fit(
    clock: Float[Array, "form point"],
    y: Float[Array, "form point"],
    weight: Float[Array, "fit point"],
    cap: Array,
) -> tuple[Float[Array, "form fit 1"], ...]:
    """Offset, amplitude and log rate: the best node of a grid, refined by Newton's method on a quartic."""
    low, step = _LOG_RATES[:, :1], np.diff(_LOG_RATES) / (_NODES - 1)
    nodes = np.arange(_NODES)
    basis = jnp.exp(-np.exp(low + step * nodes[None])[:, None] * clock[..., None])
    terms = jnp.concatenate([basis, basis * basis, basis * y[..., None], y[..., None]], axis=-1)
    *means, mean_y = jnp.split(jnp.einsum("wp,fpn->fwn", weight, terms), _NODES * np.arange(1, 4), axis=-1)
    explained = _solve(means[0], means[1], means[2], mean_y, cap)[2]
    # Two points fit every rate. A slight preference for the middle decides, so that rounding does not.
    bias = 1e-7 * ((nodes - 9.3) ** 2)[None, None]
    explained -= bias * jnp.abs(explained).max(axis=-1, keepdims=True)
    best = explained.argmax(axis=-1, keepdims=True)
    centre = jnp.clip(best, 2, _NODES - 3)
    around = jnp.take_along_axis(explained, centre + _STENCIL[None, None], -1)
    c1, c2, c3, c4 = jnp.split(around @ _TO_QUARTIC, 4, -1)
    x = start = (best - centre).astype(around.dtype)
    for _ in range(3):
        slope, bend = c1 + x * (2 * c2 + x * (3 * c3 + x * 4 * c4)), 2 * c2 + x * (6 * c3 + x * 12 * c4)
        x = jnp.clip(x + slope / jnp.maximum(-bend, 1e-30), start - 0.7, start + 0.7)
    log_rate = jnp.clip(centre + x, 0, _NODES - 1) * step[..., None] + low[..., None]
    basis = jnp.exp(-jnp.exp(log_rate) * clock[:, None])
    means = [(weight[None] * v).sum(-1, keepdims=True) for v in (basis, basis * basis, basis * y[:, None])]
    return *_solve(means[0], means[1], means[2], mean_y, cap)[:2], log_rate


def _shares(mass: Float[Array, "fit point"]) -> Float[Array, "fit point"]:
    return mass / (mass.sum(axis=-1, keepdims=True) + 1e-300)


def _shown(t: Float[Array, " point"]) -> Bool[Array, "held point"]:
    """Each backtest hides at least the last point, and keeps at least the first two."""
    held = _HELD * jnp.minimum(1, -t[0] / 3)
    return (t[None] <= -0.987 * held[:, None]) | (np.arange(len(t)) < 2)[None]


def survey(series: Series) -> Survey:
    """The extrapolations of one series, and the features that say which to trust."""
    t, u, mass, jitter, ceiling, raw, facts = series
    z, shown = to_z(u, ceiling), _shown(t)
    recent = _shares(mass[None] * jnp.exp2(_DECAYS[:, None] * t[None]))
    weight = _shares((shown[:, None] * recent[None]).reshape(-1, len(t)))
    cap = jnp.where(_IN_Z, 1e9, jnp.minimum(ceiling, 1e9))[..., None]
    offset, amplitude, log_rate = _fit(_clock(t), jnp.where(_IN_Z, z[None], u[None]), weight, cap)

    values = offset - amplitude * jnp.exp(-jnp.exp(log_rate) * _clock(jnp.concatenate([t, KNOTS]))[:, None])
    top = to_z(jnp.asarray(np.inf), ceiling)
    values = jnp.where(
        _IN_Z[..., None], jnp.clip(values, to_z(jnp.asarray(-np.inf), ceiling), top), to_z(values, ceiling)
    )
    values = values.reshape(len(_IN_Z), len(_HELD), len(_DECAYS), -1)
    miss, paths = (
        values[..., : len(t)] - z[None, None, None],
        values[:, 0, :, len(t) :].reshape(-1, len(KNOTS)),
    )
    misfit = (jnp.abs(miss[:, 0]) * recent[None]).sum(-1).ravel()
    backtest = (miss[:, 1:] * _shares(mass[None] * ~shown[1:])[None, :, None]).sum(-1).ravel()

    steepness = jnp.where(jnp.isfinite(ceiling), jnp.exp(z), 1)  # dz / du
    noise, levels = (recent * (jitter * steepness)[None]).sum(-1), (recent * z[None]).sum(-1)
    motion = (recent[0] * jnp.abs(z)).sum()
    reach = 100 * (motion + noise[1])  # a fit to a sliver of t can run away
    paths = jnp.clip(paths, -reach, reach)
    scale = 0.5 * jnp.abs(paths[:, _TWO]).mean() + 0.25 * motion + noise[1] + 1e-6
    last, best = to_z(raw[:2], ceiling)
    constants = jnp.concatenate([levels[1:], jnp.stack([0 * last, last, best])])

    looks, past = jnp.interp(_LOOKS, t, z), jnp.interp(-window(t[0]) * PAST, t, z)
    extremes = jnp.stack([z[0], z.min(), z.max(), best])
    # A run's shape is plainer over its steps than over their logarithm.
    even = jnp.interp(jnp.log2(1 + (jnp.exp2(t[0]) - 1) * _EVEN), t, z)
    signed = jnp.concatenate([looks, past[:-1], even, extremes, paths[:, _ONE], paths[:, _FOUR]]) / scale
    fine = jnp.concatenate([backtest, paths[:, 0], levels, last[None], jnp.diff(even, 2)]) / scale
    slopes = jnp.diff(looks, prepend=0.0) / np.diff(_LOOKS, prepend=0) / scale
    features = [
        jnp.arcsinh(jnp.concatenate([2 * signed, 10 * fine, 3 * slopes, 2 * extremes])),
        jnp.log(jnp.concatenate([misfit, noise, raw[2:]]) / scale + 1e-3),
        log_rate[:3, : len(_DECAYS)].ravel(),
        jnp.log(scale + 1e-4)[None],
        facts,
    ]
    paths = jnp.concatenate([paths, jnp.broadcast_to(constants[:, None], (len(constants), len(KNOTS)))])
    return Survey(paths, jnp.concatenate(features), scale, past, window(t[0]), ceiling)


def surveyed(series: Series) -> Survey:
    """Of many series, in single precision, which is enough for the network."""
    return jax.tree.map(lambda v: v.astype(jnp.float32), jax.vmap(survey)(series))
