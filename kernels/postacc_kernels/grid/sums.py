"""Linear least squares on the running sums of a series, for each of several bases at once.

With weights w, and the basis phi at one shape, `Sums` holds

    weight = sum(w)    mean = sum(w * phi) / weight    var = sum(w * (phi - mean)**2)
    mean_y and var_y likewise                          cov = sum(w * (phi - mean) * (y - mean_y))

The anchor is one more point, with phi = 0 and y = target. With `k = anchor * weight / (anchor + weight)` and
`g = mean_y - target`, the sums that include it are

    V = var + k * mean**2    C = cov + k * mean * g    total = var_y + k * g**2

and the best fit of `offset + sign * amplitude * phi` with an amplitude of 0 or more is

    root = sign * C / sqrt(V)    amplitude = max(root, 0) / sqrt(V)    sse = total - max(root, 0)**2
    offset = target + (1 - k / weight) * (g - sign * amplitude * mean)

So the best shape is the one with the highest root. Between shapes, root, 1 / sqrt(V) and mean are interpolated.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from postacc_kernels.backend import AnyArray, materialize
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import Lanes, Maximum, Nodes
from postacc_kernels.running import accumulate, previous, running_mean

SSE_PRECISION = 0.01  # the estimated error that is accepted in a squared error, as a share of it
# A basis that changes by under 1e-9 of itself is mostly rounding. This ridge makes it lose to one that changes more.
_RIDGE = 1e-25


class Objective(NamedTuple):
    """`sum(weight * (x / last x)**recency * (y - f(x))**2) + anchor * (target - f(inf))**2`."""

    target: AnyArray
    anchor: AnyArray
    recency: AnyArray | None  # None for 0, which compiles to less

    def discount(self, log_ratio: Lanes) -> Lanes:
        """What is left of a weight when the logarithm of the last x has grown by this much."""
        if self.recency is None:
            return jnp.ones_like(log_ratio)
        return materialize(jnp.exp(-self.recency * log_ratio))


class Increments(NamedTuple):
    """Plain weighted sums over some further points, of values less their means before those points."""

    weight: Lanes
    y: Lanes
    yy: Lanes
    basis: Nodes
    squares: Nodes
    products: Nodes  # of the basis and y


class Sums(NamedTuple):
    log_x: Lanes  # of the last point
    weight: Lanes
    mean_y: Lanes
    var_y: Lanes
    mean: Nodes
    var: Nodes
    cov: Nodes

    def add(
        self, objective: Objective, first: Array, log_x: Lanes, y: Lanes, w: Lanes, basis: Nodes
    ) -> "Sums":
        """The sums after each of these rows. Where `first` is set they start afresh.

        It is Welford's update: `var <- discount * var + w * old * (phi - mean)**2`, with the mean before the point,
        and `old` the earlier points' share of the new weight.
        """
        discount = jnp.where(first, 0.0, objective.discount(log_x - previous(self.log_x, log_x)))
        weight = materialize(accumulate(self.weight, discount, w))
        new = materialize(w / weight)
        old = jnp.where(first, 0.0, discount * previous(self.weight, weight) / weight)
        mean_y, step_y = running_mean(self.mean_y, first, old, new, y)
        mean, step = running_mean(self.mean, first, old, new, basis)
        share = materialize(w * old)
        var_y, var, cov = (
            accumulate(total, discount, share * left * right)
            for total, left, right in (
                (self.var_y, step_y, step_y),
                (self.var, step, step),
                (self.cov, step_y, step),
            )
        )
        return materialize(
            Sums(log_x=log_x, weight=weight, mean_y=mean_y, var_y=var_y, mean=mean, var=var, cov=cov)
        )

    def plus(self, added: Increments, log_x: Lanes, discount: Lanes | float = 1.0) -> "Sums":
        """The sums with further points, which must not far outweigh the earlier ones. All weights then shrink."""
        weight = self.weight + added.weight
        share = materialize(1 / weight)
        return Sums(
            log_x=log_x,
            weight=discount * weight,
            mean_y=self.mean_y + added.y * share,
            var_y=discount * (self.var_y + added.yy - added.y * added.y * share),
            mean=self.mean + added.basis * share,
            var=discount * (self.var + added.squares - added.basis * added.basis * share),
            cov=discount * (self.cov + added.products - added.basis * added.y * share),
        )


class ShapeFits(NamedTuple):
    """The fit at each shape, as quantities that are smooth in the shape."""

    root: Nodes  # the signed root of the squared error that the basis explains
    scale: Nodes  # 1 / sqrt(V): the amplitude for a root of 1
    mean: Nodes  # of the basis


class Optimum(NamedTuple):
    rate: Lanes
    amplitude: Lanes  # of the basis divided by its first value
    offset: Lanes
    sse: Lanes


class Accuracy(NamedTuple):
    """Of an interpolated fit."""

    excess: Lanes  # an estimate of how far its true squared error lies above the least
    within_allowance: Array


class Anchored(NamedTuple):
    """The parts of the sums with the anchor that all shapes share. A model with no offset has an infinite anchor."""

    sign: float
    target: Array
    weight: Lanes  # of the points, without the anchor
    reduced_weight: Lanes  # k
    mean_above_target: Lanes  # g
    total: Lanes  # the squared error with an amplitude of 0

    @classmethod
    def of(cls, grid: ShapeGrid, objective: Objective, sums: Sums) -> "Anchored":
        k, g = sums.weight, sums.mean_y - objective.target
        if grid.offset is not None:
            k = materialize(objective.anchor / (objective.anchor + sums.weight) * sums.weight)
        return cls(
            sign=grid.sign,
            target=objective.target,
            weight=sums.weight,
            reduced_weight=k,
            mean_above_target=g,
            total=sums.var_y + k * g * g,
        )

    def added(self, mean: Nodes) -> tuple[Nodes, Nodes]:
        """`V - var` and `C - cov`."""
        k, g = self.reduced_weight, self.mean_above_target
        return (k + _RIDGE * self.weight) * mean * mean + 1e-300, k * mean * g

    def explained(self, mean: Nodes, var: Nodes, cov: Nodes) -> Nodes:
        """`root * abs(root)`, without the square root."""
        more_var, more_cov = self.added(mean)
        return self.sign * (cov + more_cov) * jnp.abs(cov + more_cov) / (var + more_var)

    def fits(self, mean: Nodes, var: Nodes, cov: Nodes) -> ShapeFits:
        more_var, more_cov = self.added(mean)
        scale = materialize(1 / materialize(jnp.sqrt(var + more_var)))
        return ShapeFits(root=materialize(self.sign * (cov + more_cov) * scale), scale=scale, mean=mean)

    def sums(self, fits: ShapeFits) -> tuple[Nodes, Nodes, Nodes]:
        """The inverse of `fits`."""
        more_var, more_cov = self.added(fits.mean)
        return fits.mean, fits.scale**-2 - more_var, self.sign * fits.root / fits.scale - more_cov

    def best(self, rate: Lanes, fit: ShapeFits) -> Optimum:
        root = jnp.maximum(fit.root, 0.0)
        amplitude = root * fit.scale
        k, g = self.reduced_weight, self.mean_above_target
        offset = self.target + (1 - k / self.weight) * (g - self.sign * amplitude * fit.mean)
        sse = jnp.maximum(self.total - root * root, 0.0)
        return Optimum(rate=rate, amplitude=amplitude, offset=offset, sse=sse)

    def allowed(self, sse: Lanes) -> Lanes:
        """By how much a fit may miss the least squared error."""
        return 2e-7 * sse + 3e-10 * self.total

    def drift(self, fits: ShapeFits, scale: Lanes, error: Callable[[Nodes], Lanes]) -> Lanes:
        """The share of the explained error that is lost by interpolating the amplitude and the offset."""
        return (error(fits.scale) / scale) ** 2 + self.weight * (scale * error(fits.mean)) ** 2

    def interpolate(self, fits: ShapeFits, maximum: Maximum) -> tuple[ShapeFits, Accuracy]:
        """The fit at the maximum of its root."""
        root, scale = materialize((maximum.value(fits.root), maximum.value(fits.scale)))
        fit = ShapeFits(root=root, scale=scale, mean=maximum.value(fits.mean))
        # An error in the root shifts the maximum, Newton's method may not have arrived, and the rest drifts.
        error, curvature = maximum.error(fits.root), jnp.abs(maximum.curvature)
        shift = jnp.minimum(4 * error / (curvature + 1e-300), 1.0)
        excess = jnp.abs(root) * (4 * error * shift + curvature * maximum.last_step**4) + error * error
        excess += fit.root**2 * self.drift(fits, fit.scale, maximum.error)
        return fit, Accuracy(excess=excess, within_allowance=excess <= self.allowed(self.total - root**2))


def sse_error(roots: Nodes, maximum: Maximum, root: Lanes) -> Lanes:
    """Estimates the error of `total - root**2`, interpolated on a stencil of the grid.

    A maximum is nearly symmetric, so its odd differences may vanish. The even one before the last is used too.
    """
    size = jnp.abs(root)
    return size * (8 * (maximum.error(roots) + maximum.error(roots, skip=1)) + 1e-9 * size)
