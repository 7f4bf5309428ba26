"""Least squares on every prefix of a series, at O(1) each, by scanning a grid of shapes.

After each point, the sums of `sums.py` give `sse(shape) = total - root(shape)**2` at every node. The node with the
highest root is refined on a polynomial through its neighbours, which needs no starting value.

Each fit comes with a refit code, which says what is left for the caller to do:

    0            nothing
    1 + node     search again, also from this node: the interpolation is rough, or another optimum may be better
    INEXACT_SSE  find the squared error in another way, since the fit is too close for `total - root**2` to give
                 it. In its place the fit holds an estimate of how far it lies above the least squared error
"""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import materialize
from postacc_kernels.grid import interpolation
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import Lanes, Nodes
from postacc_kernels.grid.sums import SSE_PRECISION, Anchored, Objective, Optimum, ShapeFits, Sums, sse_error
from postacc_kernels.model import Fit
from postacc_kernels.powers import log
from postacc_kernels.running import Points, accumulate, forward_fill

RefitCode = Float[Array, "row lane"]  # a whole number
INEXACT_SSE = 255  # no node has this code, since the last two are never scanned


class ScanState(NamedTuple):
    first_x: Lanes
    first_log_x: Lanes
    first_basis: Nodes  # at the seeds
    length: Lanes
    sums: Sums


def state_shapes(grid: ShapeGrid, lanes: int) -> ScanState:
    """A first state is all zeros."""
    heights = (1, len(grid.seeds), grid.nodes)
    one, seeds, nodes = (cast(Array, jax.ShapeDtypeStruct((1, height, lanes), float)) for height in heights)
    sums = Sums(log_x=one, weight=one, mean_y=one, var_y=one, mean=nodes, var=nodes, cov=nodes)
    return ScanState(first_x=one, first_log_x=one, first_basis=seeds, length=one, sums=sums)


def seed_basis(grid: ShapeGrid, x: Lanes, log_x: Lanes, first_x: Lanes) -> Nodes:
    return grid.basis(x, log_x, grid.shape(jnp.asarray(grid.rate(grid.seeds, np))[None, :, None], first_x))


def add(grid: ShapeGrid, objective: Objective, state: ScanState, points: Points, log_x: Lanes) -> ScanState:
    """The state after each row of the points, which are given as lanes."""
    x, y, w, first = points
    first_x = materialize(forward_fill(state.first_x, first, x))
    first_log_x = materialize(forward_fill(state.first_log_x, first, log_x))
    seeds = materialize(seed_basis(grid, x, log_x, first_x))
    first_basis = materialize(forward_fill(state.first_basis, first, seeds))
    basis = grid.square_up(seeds / first_basis) if grid.squares else seeds
    return ScanState(
        first_x=first_x,
        first_log_x=first_log_x,
        first_basis=first_basis,
        length=materialize(accumulate(state.length, jnp.where(first, 0.0, 1.0), jnp.ones_like(x))),
        sums=state.sums.add(objective, first, log_x, y, w, basis),
    )


class Scan(NamedTuple):
    """The best shape of all."""

    best: Optimum
    refit: Lanes  # the code, or minus the excess for INEXACT_SSE: XLA makes one loop for each output
    position: Lanes  # on the grid
    centre: Lanes  # of the stencil around the best node
    fits: ShapeFits  # on that stencil
    second: Lanes  # the most that any other local maximum could explain
    sse_error: Lanes


def scan(grid: ShapeGrid, anchored: Anchored, sums: Sums) -> Scan:
    """Finds the best node, refines it, and judges the result."""
    on_nodes = (sums.mean, sums.var, sums.cov)
    explained = materialize(anchored.explained(*on_nodes)[:, : grid.nodes - 2])
    node, second_node, second = interpolation.two_best_maxima(explained)

    window = interpolation.Window.around(node, grid.nodes)
    fits = anchored.fits(*materialize(tuple(map(window.take, on_nodes))))
    at, centre = node.astype(float), window.centre
    low, high = jnp.maximum(at - 1, 0) - centre, jnp.minimum(at + 1, grid.end) - centre
    start, low, high = materialize((jnp.minimum(at - centre, high), low, high))
    maximum = interpolation.EVEN.maximize(fits.root, start, low, high)
    fit, accuracy = anchored.interpolate(fits, maximum)

    sse = anchored.total - fit.root**2
    allowed, error = anchored.allowed(sse), sse_error(fits.root, maximum, fit.root)
    refit = jnp.where(accuracy.within_allowance, 0, node + 1)
    refit = jnp.where(second > fit.root * jnp.abs(fit.root) + allowed, second_node + 1, refit)
    refit = jnp.where((fit.root > 0) | (second > allowed), refit, 0)  # no shape rises: the amplitude is 0
    inexact = (refit == 0) & (fit.root > 0) & (error > SSE_PRECISION * sse)
    refit = jnp.where(inexact, -accuracy.excess - 1e-300, refit)

    position = maximum.place + centre
    best, refit = materialize((anchored.best(grid.rate(position), fit), refit))
    return Scan(
        best=best, refit=refit, position=position, centre=centre, fits=fits, second=second, sse_error=error
    )


def to_parameters(
    grid: ShapeGrid,
    objective: Objective,
    state: ScanState,
    x: Lanes,
    log_x: Lanes,
    best: Optimum,
    refit: Array,
) -> tuple[Fit, RefitCode]:
    """The optimum in the model's own parameters, and its refit code."""
    rate, amplitude, offset, sse = (v[:, 0] for v in best)
    first_x, first_log_x, refit = state.first_x[:, 0], state.first_log_x[:, 0], refit[:, 0]
    shape = grid.shape(rate, first_x)
    if shape:
        amplitude = materialize(amplitude / (grid.sign * grid.basis(first_x, first_log_x, shape)))
        refit = jnp.where((amplitude >= 0) & (amplitude < jnp.inf), refit, jnp.maximum(refit, 1))
    params = grid.model.join(shape, [amplitude if i == grid.amplitude else offset for i in grid.model.linear])
    at_bound = ((rate < 1 + 2e-6) | (rate > (1 - 2e-6) * grid.top_rate)) & bool(shape)
    # With no more points than parameters, an optimum inside the bounds passes through them all.
    points = state.length[:, 0] + ((objective.anchor > 0) & (grid.offset is not None))
    interpolates = (points <= len(params)) & ~at_bound
    sse = jnp.where(refit < 0, jnp.where(interpolates, 0.0, -refit), sse)
    refit = jnp.where(refit < 0, jnp.where(interpolates, 0, INEXACT_SSE), refit)
    fit = Fit(
        params=params,
        sse=sse,
        at_bound=at_bound,
        length=state.length[:, 0],
        x=x[:, 0],
        log_x=log_x[:, 0],
        first_x=first_x,
        first_log_x=first_log_x,
    )
    return fit, refit


def step(
    grid: ShapeGrid, objective: Objective, state: ScanState, points: Points
) -> tuple[ScanState, Fit, RefitCode]:
    """Fits the prefix that ends at each point."""
    points = Points._make(v[:, None] for v in points)
    log_x = materialize(log(points.x))
    state = add(grid, objective, state, points, log_x)
    sums, zero = state.sums, jnp.zeros_like(log_x)
    anchored = Anchored.of(grid, objective, sums)
    if grid.squares:
        found = scan(grid, anchored, sums)
        best, refit = found.best, found.refit
    else:
        best, refit = materialize(anchored.best(zero, anchored.fits(sums.mean, sums.var, sums.cov))), zero
    return state, *to_parameters(grid, objective, state, points.x, log_x, best, refit)
