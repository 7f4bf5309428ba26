"""Least squares on every prefix of a series for `offset + amplitude * basis(x; shape)`, at O(1) each.

At a fixed shape the best offset and amplitude follow from the basis' weighted mean, its variance and its
covariance with y. These are running quantities, kept here for a grid of shapes in Welford's form. The best
node is refined on a polynomial through its neighbours, which needs no starting value.

The basis must be exponential in its shape. Each octave of the grid is then the square of the one before.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from postacc_kernels import peak
from postacc_kernels.backend import keep
from postacc_kernels.model import Fit, Model
from postacc_kernels.peak import Lanes, Nodes
from postacc_kernels.running import Points, accumulate, hold, previous, running_mean

_SQUARINGS = 5  # octaves in each of the two halves that one evaluation of the basis is squared through


class Grid(NamedTuple):
    """A model that is one non-negative amplitude times a basis, plus an offset or the target."""

    model: Model
    amplitude: int
    sign: float  # of a basis with a shape: -1 in `c - a * x**-b`
    offset: int | None
    squares: int  # +1 if doubling the shape squares the basis, -1 if halving does, 0 without a shape
    per_octave: int

    @property
    def end(self) -> float:
        """The far bound of the shape, in nodes from the near one."""
        if not self.model.nonlinear:
            return 0.0
        low, high = self.model.bounds[self.model.nonlinear[0]].box
        return (high - low) / math.log(2) * self.per_octave

    @property
    def nodes(self) -> int:
        """Two more than reach the far bound, which keeps the stencil near its centre there."""
        return math.ceil(self.end) + 3 if self.model.nonlinear else 1

    def coordinates(self, position: Array) -> list[Array]:
        """The model's coordinates at a position on the grid."""
        side = -1 if self.squares < 0 else 1
        boxes = (self.model.bounds[i].box for i in self.model.nonlinear)
        return [box[side < 0] + side * math.log(2) / self.per_octave * position for box in boxes]

    @property
    def seeds(self) -> np.ndarray:
        """The nodes where the basis is evaluated. Each squaring doubles its rounding error."""
        node = np.arange(float(self.nodes))
        return node[node // self.per_octave % (2 * _SQUARINGS) == 0]

    def basis(self, x: Array, log_x: Array, shape: list[Array]) -> Array:
        zero = jnp.zeros((1,) * x.ndim)

        def value(amplitude: Array) -> Array:
            linear = [amplitude if i == self.amplitude else zero for i in self.model.linear]
            return self.model.value(x, log_x, zero, self.model.join(shape, linear))

        return jax.jvp(value, (zero,), (zero + 1,))[1]


class Sums(NamedTuple):
    first_x: Lanes
    first_log_x: Lanes
    log_x: Lanes
    length: Lanes
    weight: Lanes
    mean_y: Lanes
    var_y: Lanes
    first_basis: Nodes
    mean: Nodes
    var: Nodes
    cov: Nodes


def start(grid: Grid, lanes: int) -> Sums:
    heights = (1,) * 7 + (len(grid.seeds),) + (grid.nodes,) * 3
    return Sums._make(np.zeros((1, height, lanes)) for height in heights)


def _powers(values: Array, count: int, squarings: int) -> Array:
    """Adds a third axis of `count` powers, each the previous one squared `squarings` times."""
    shape = (*values.shape[:2], count, *values.shape[2:])
    powers = [jnp.broadcast_to(values[:, :, None], shape)]
    for _ in range(count - 1):
        powers.append(jax.lax.integer_pow(powers[-1], 2**squarings))
    return jax.lax.select_n(jax.lax.broadcasted_iota(jnp.int32, shape, 2), *powers)


def _square_up(grid: Grid, seeds: Nodes) -> Nodes:
    rows, count, lanes = seeds.shape
    seeds = jnp.pad(seeds, ((0, 0), (0, -count % grid.per_octave), (0, 0)))
    lower = keep(_powers(seeds.reshape(rows, -1, grid.per_octave, lanes), _SQUARINGS, 1))
    return _powers(lower, 2, _SQUARINGS).reshape(rows, -1, lanes)[:, : grid.nodes]


def _add(grid: Grid, sums: Sums, points: Points, decay: Array) -> Sums:
    x, y, w, first = points
    log_x = keep(jnp.log(x))
    first_x, first_log_x = keep((hold(sums.first_x, first, x), hold(sums.first_log_x, first, log_x)))
    fade = keep(jnp.where(first, 0.0, jnp.exp(decay * (previous(sums.log_x, log_x) - log_x))))
    weight = keep(accumulate(sums.weight, fade, w))
    old = keep(jnp.where(first, 0.0, fade * previous(sums.weight, weight) / weight))
    new = keep(w / weight)
    mean_y, step_y = running_mean(sums.mean_y, first, old, new, y)
    share, share_y = keep((w * old, w * old * step_y))

    shapes = grid.model.decode(grid.coordinates(jnp.asarray(grid.seeds)[None, :, None]), first_x)
    seeds = keep(grid.basis(x, log_x, shapes))
    first_basis = keep(hold(sums.first_basis, first, seeds))
    basis = _square_up(grid, keep(seeds / first_basis)) if grid.squares else seeds
    mean, step = running_mean(sums.mean, first, old, new, basis)
    var = accumulate(sums.var, fade, share * step * step)
    cov = accumulate(sums.cov, fade, share_y * step)
    count = accumulate(sums.length, jnp.where(first, 0.0, 1.0), jnp.ones_like(x))
    var_y = accumulate(sums.var_y, fade, share_y * step_y)
    return keep(Sums(first_x, first_log_x, log_x, count, weight, mean_y, var_y, first_basis, mean, var, cov))


class _Best(NamedTuple):
    position: Lanes
    amplitude: Lanes  # of the basis divided by its first value
    offset: Lanes
    sse: Lanes
    doubt: Lanes


def _solve(grid: Grid, sums: Sums, target: Array, pull: Array) -> _Best:
    # The pull is one more point, with a basis of 0 and y at the target. No offset is an infinite pull.
    share = keep(jnp.ones_like(sums.weight) if grid.offset is None else pull / (pull + sums.weight))
    link, gap = keep((share * sums.weight, sums.mean_y - target))
    link_y, total = keep((link * gap, sums.var_y + link * gap * gap))

    def pulled(mean: Nodes, var: Nodes, cov: Nodes) -> tuple[Nodes, Nodes]:
        return var + link * mean * mean + 1e-300, grid.sign * (cov + link_y * mean)

    def best(position: Lanes, root: Lanes, scale: Lanes, mean: Lanes, doubt: Lanes) -> _Best:
        root = jnp.maximum(root, 0.0)
        amplitude = root * scale
        offset = target + (1 - share) * (gap - grid.sign * amplitude * mean)
        return keep(_Best(position, amplitude, offset, jnp.maximum(total - root * root, 0.0), doubt))

    var, cov = pulled(sums.mean, sums.var, sums.cov)
    if not grid.model.nonlinear:
        scale = 1 / jnp.sqrt(var)
        return best(jnp.zeros_like(var), cov * scale, scale, sums.mean, jnp.zeros_like(var))

    explained = keep((cov * jnp.abs(cov) / var)[:, : grid.nodes - 2])
    node, other, reach = peak.two_highest(explained)
    window = peak.Window.around(node, grid.nodes)
    mean, var, cov = keep(tuple(map(window.take, (sums.mean, sums.var, sums.cov))))
    var, cov = pulled(mean, var, cov)
    scale = keep(1 / keep(jnp.sqrt(var)))
    roots = keep(cov * scale)  # the signed root of `explained`, which is smooth where that crosses 0
    top = peak.climb(roots, window, node, grid.end)
    root, at_scale, at_mean = keep(tuple(map(top.value, (roots, scale, mean))))

    # What the interpolation may add to the squared error: through the position, amplitude and offset.
    error = top.error(roots)
    shift = jnp.minimum(4 * error / (jnp.abs(top.curvature) + 1e-300), 1.0)
    excess = jnp.abs(root) * (4 * error * shift + jnp.abs(top.curvature) * top.last_step**4)
    drift = (top.error(scale) / at_scale) ** 2 + sums.weight * (at_scale * top.error(mean)) ** 2
    excess += error * error + root * root * drift
    allowed = 2e-7 * (total - root * root) + 3e-10 * total
    beaten = reach > root * jnp.abs(root) + allowed
    doubt = jnp.where(beaten, other + 1, jnp.where(excess <= allowed, 0, node + 1))
    return best(top.position, root, at_scale, at_mean, jnp.where((root > 0) | (reach > allowed), doubt, 0))


def step(
    grid: Grid, sums: Sums, points: Points, target: Array, pull: Array, decay: Array
) -> tuple[Sums, Fit, UInt8[Array, "row lane"]]:
    """Fits the prefix that ends at each point.

    Each minimises `sum(weight * (x / last x)**decay * (y - f(x))**2) + pull * (target - f(inf))**2`.
    The last result is 0 where the grid vouches for the fit. Elsewhere it is 1 + a node to search from:
    the interpolation is rough there, or a second optimum may be the better one.
    """
    sums = _add(grid, sums, Points._make(v[:, None] for v in points), decay)
    position, amplitude, offset, sse, doubt = (v[:, 0] for v in _solve(grid, sums, target, pull))
    first_x, first_log_x, log_x, count = (v[:, 0] for v in sums[:4])
    model = grid.model
    shape = keep(model.decode(grid.coordinates(position), first_x))
    if shape:
        amplitude = keep(amplitude / (grid.sign * grid.basis(first_x, first_log_x, shape)))
        doubt = jnp.where((amplitude >= 0) & (amplitude < jnp.inf), doubt, 1)
    params = model.join(shape, [amplitude if i == grid.amplitude else offset for i in model.linear])
    at_bound = ((position < 1e-5) | (position > grid.end - 1e-5)) & bool(shape)
    fit = Fit(params, sse, at_bound, count, points.x, log_x, first_x, first_log_x)
    return sums, fit, doubt.astype(jnp.uint8)
