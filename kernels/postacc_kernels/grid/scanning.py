"""Least squares on every prefix of a series, at O(1) each, by scanning a grid of shapes.

The best node is refined on a polynomial through its neighbours, which needs no starting value.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from postacc_kernels.backend import Either, keep
from postacc_kernels.grid import peak
from postacc_kernels.grid.basis import Grid
from postacc_kernels.grid.peak import Lanes, Nodes
from postacc_kernels.grid.sums import SSE_PRECISION, Best, Fits, Loss, Pulled, Sums, sse_error
from postacc_kernels.model import Fit
from postacc_kernels.powers import log
from postacc_kernels.running import Points, accumulate, hold

Doubt = UInt8[Array, "row lane"]
INEXACT_SSE = 255  # no node has this code, since the last two are never scanned


class State(NamedTuple):
    first_x: Lanes
    first_log_x: Lanes
    first_basis: Nodes  # at the seeds
    length: Lanes
    sums: Sums


def start(grid: Grid, lanes: int) -> State:
    def zeros(height: int) -> Either:
        return np.zeros((1, height, lanes))

    one, seeds, nodes = map(zeros, (1, len(grid.seeds), grid.nodes))
    return State(one, one, seeds, one, Sums(*[one] * 4, *[nodes] * 3))


def add(grid: Grid, loss: Loss, state: State, points: Points, log_x: Lanes) -> State:
    """The state after each row of the points, which are given as lanes."""
    x, y, w, first = points
    first_x, first_log_x = keep((hold(state.first_x, first, x), hold(state.first_log_x, first, log_x)))
    seeds = keep(
        grid.basis(x, log_x, grid.shape(jnp.asarray(grid.rate(grid.seeds, np))[None, :, None], first_x))
    )
    first_basis = keep(hold(state.first_basis, first, seeds))
    basis = grid.square_up(seeds / first_basis) if grid.squares else seeds
    length = keep(accumulate(state.length, jnp.where(first, 0.0, 1.0), jnp.ones_like(x)))
    return State(first_x, first_log_x, first_basis, length, state.sums.add(loss, first, log_x, y, w, basis))


class Scan(NamedTuple):
    """The best shape of all."""

    best: Best
    doubt: Lanes
    position: Lanes
    centre: Lanes  # of the stencil around the best node
    fits: Fits  # on that stencil
    second: Lanes  # the most that any other peak could explain
    sse_error: Lanes


def scan(grid: Grid, pulled: Pulled, sums: Sums) -> Scan:
    on_nodes = (sums.mean, sums.var, sums.cov)
    node, other, second = peak.two_highest(keep(pulled.explained(*on_nodes)[:, : grid.nodes - 2]))
    window = peak.Window.around(node, grid.nodes)
    fits = pulled.fits(*keep(tuple(map(window.take, on_nodes))))
    at, centre = node.astype(float), window.centre
    low, high = jnp.maximum(at - 1, 0) - centre, jnp.minimum(at + 1, grid.end) - centre
    top = peak.EVEN.climb(fits.root, *keep((jnp.minimum(at - centre, high), low, high)))
    fit, accuracy = pulled.interpolate(fits, top)
    allowed = pulled.allowed(pulled.total - fit.root**2)
    doubt = jnp.where(
        second > fit.root * jnp.abs(fit.root) + allowed,
        other + 1,
        jnp.where(accuracy.within_allowance, 0, node + 1),
    )
    doubt = jnp.where((fit.root > 0) | (second > allowed), doubt, 0)
    error = sse_error(fits.root, top, fit.root)
    precise = error <= SSE_PRECISION * (pulled.total - fit.root**2)
    doubt = jnp.where((doubt > 0) | precise, doubt, -accuracy.excess - 1e-300)
    position = top.place + centre
    return Scan(*keep((pulled.best(grid.rate(position), fit), doubt)), position, centre, fits, second, error)


def conclude(
    grid: Grid, loss: Loss, state: State, x: Lanes, log_x: Lanes, best: Best, doubt: Array
) -> tuple[Fit, Doubt]:
    """In the model's own parameters."""
    rate, amplitude, offset, sse = (v[:, 0] for v in best)
    first_x, first_log_x, doubt = state.first_x[:, 0], state.first_log_x[:, 0], doubt[:, 0]
    shape = grid.shape(rate, first_x)
    if shape:
        amplitude = keep(amplitude / (grid.sign * grid.basis(first_x, first_log_x, shape)))
        doubt = jnp.where((amplitude >= 0) & (amplitude < jnp.inf), doubt, 1)
    params = grid.model.join(shape, [amplitude if i == grid.amplitude else offset for i in grid.model.linear])
    at_bound = ((rate < 1 + 2e-6) | (rate > (1 - 2e-6) * grid.top_rate)) & bool(shape)
    # With no more points than parameters, an optimum inside the bounds passes through them all.
    points = state.length[:, 0] + ((loss.pull > 0) & (grid.offset is not None))
    interpolates = (points <= len(params)) & ~at_bound
    sse = jnp.where(doubt < 0, jnp.where(interpolates, 0.0, -doubt), sse)
    doubt = jnp.where(doubt < 0, jnp.where(interpolates, 0, INEXACT_SSE), doubt)
    fit = Fit(params, sse, at_bound, state.length[:, 0], x[:, 0], log_x[:, 0], first_x, first_log_x)
    return fit, doubt.astype(jnp.uint8)


def step(grid: Grid, loss: Loss, state: State, points: Points) -> tuple[State, Fit, Doubt]:
    """Fits the prefix that ends at each point.

    The doubt is 0 where the grid vouches for the fit. Elsewhere it is 1 + a node to search from:
    the interpolation is rough there, or a second optimum may be the better one.
    """
    points = Points._make(v[:, None] for v in points)
    log_x = keep(log(points.x))
    state = add(grid, loss, state, points, log_x)
    sums, zero = state.sums, jnp.zeros_like(log_x)
    pulled = Pulled.of(grid, loss, sums)
    if grid.squares:
        best, doubt, *_ = scan(grid, pulled, sums)
    else:
        best, doubt = keep(pulled.best(zero, pulled.fits(sums.mean, sums.var, sums.cov))), zero
    return state, *conclude(grid, loss, state, points.x, log_x, best, doubt)
