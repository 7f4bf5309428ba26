"""Linear least squares on the running sums of a series, for each of several bases at once.

At a fixed shape the best offset and amplitude follow from the basis' weighted mean, its variance and its
covariance with y. They are kept in Welford's form. Between shapes the fit is interpolated.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from postacc_kernels.backend import Either, keep
from postacc_kernels.grid.basis import Grid
from postacc_kernels.grid.peak import Lanes, Nodes, Peak
from postacc_kernels.running import accumulate, previous, running_mean

SSE_PRECISION = 0.01  # the share of itself by which a reported squared error may be off
# A basis that changes by under 1e-9 of itself is mostly rounding. This ridge makes it lose to one that changes more.
_RIDGE = 1e-25


class Loss(NamedTuple):
    """`sum(weight * (x / last x)**decay * (y - f(x))**2) + pull * (target - f(inf))**2`.

    For a learning curve, the target is its bound, the pull its anchor and the decay its recency.
    """

    target: Either
    pull: Either
    decay: Either | None  # None for 0, which compiles to less

    def fade(self, log_ratio: Lanes) -> Lanes:
        """What is left of a weight when the logarithm of the last x has grown by this much."""
        return jnp.ones_like(log_ratio) if self.decay is None else keep(jnp.exp(-self.decay * log_ratio))


class Sums(NamedTuple):
    log_x: Lanes
    weight: Lanes
    mean_y: Lanes
    var_y: Lanes
    mean: Nodes
    var: Nodes
    cov: Nodes

    def add(self, loss: Loss, first: Array, log_x: Lanes, y: Lanes, w: Lanes, basis: Nodes) -> "Sums":
        """The sums after each of these rows. Where `first` is set they start afresh."""
        fade = jnp.where(first, 0.0, loss.fade(log_x - previous(self.log_x, log_x)))
        weight = keep(accumulate(self.weight, fade, w))
        new = keep(w / weight)
        old = jnp.where(first, 0.0, fade * previous(self.weight, weight) / weight)
        mean_y, step_y = running_mean(self.mean_y, first, old, new, y)
        mean, step = running_mean(self.mean, first, old, new, basis)
        share = keep(w * old)
        var_y, var, cov = (
            accumulate(total, fade, share * left * right)
            for total, left, right in (
                (self.var_y, step_y, step_y),
                (self.var, step, step),
                (self.cov, step_y, step),
            )
        )
        return keep(Sums(log_x, weight, mean_y, var_y, mean, var, cov))


class Fits(NamedTuple):
    """The fit at each shape, as quantities that are smooth in the shape."""

    root: Nodes  # the signed root of the squared error that the basis explains
    scale: Nodes  # the amplitude for a root of 1
    mean: Nodes  # of the basis


class Best(NamedTuple):
    rate: Lanes
    amplitude: Lanes  # of the basis divided by its first value
    offset: Lanes
    sse: Lanes


class Accuracy(NamedTuple):
    """Of an interpolated fit."""

    excess: Lanes  # an estimate of how far its true squared error lies above the least
    within_allowance: Array


class Pulled(NamedTuple):
    """The pull is one more point, with a basis of 0 and y at the target. No offset is an infinite pull."""

    sign: float
    target: Array
    weight: Lanes  # of the other points
    link: Lanes  # the product of that weight and the pull, over their sum
    gap: Lanes  # from the target to the mean of y
    total: Lanes  # the squared error with an amplitude of 0

    @classmethod
    def of(cls, grid: Grid, loss: Loss, sums: Sums) -> "Pulled":
        weight, gap = sums.weight, sums.mean_y - loss.target
        link = weight if grid.offset is None else keep(loss.pull / (loss.pull + weight) * weight)
        return cls(grid.sign, loss.target, weight, link, gap, sums.var_y + link * gap * gap)

    def added(self, mean: Nodes) -> tuple[Nodes, Nodes]:
        """What the pull adds to the variance and the covariance."""
        return (self.link + _RIDGE * self.weight) * mean * mean + 1e-300, self.link * mean * self.gap

    def explained(self, mean: Nodes, var: Nodes, cov: Nodes) -> Nodes:
        """`root * abs(root)`, without the square root."""
        more_var, more_cov = self.added(mean)
        return self.sign * (cov + more_cov) * jnp.abs(cov + more_cov) / (var + more_var)

    def fits(self, mean: Nodes, var: Nodes, cov: Nodes) -> Fits:
        more_var, more_cov = self.added(mean)
        scale = keep(1 / keep(jnp.sqrt(var + more_var)))
        return Fits(keep(self.sign * (cov + more_cov) * scale), scale, mean)

    def sums(self, fits: Fits) -> tuple[Nodes, Nodes, Nodes]:
        """The inverse of `fits`."""
        more_var, more_cov = self.added(fits.mean)
        return fits.mean, fits.scale**-2 - more_var, self.sign * fits.root / fits.scale - more_cov

    def best(self, rate: Lanes, fit: Fits) -> Best:
        root = jnp.maximum(fit.root, 0.0)
        amplitude = root * fit.scale
        offset = self.target + (1 - self.link / self.weight) * (self.gap - self.sign * amplitude * fit.mean)
        return Best(rate, amplitude, offset, jnp.maximum(self.total - root * root, 0.0))

    def allowed(self, sse: Lanes) -> Lanes:
        """By how much a fit may miss the least squared error."""
        return 2e-7 * sse + 3e-10 * self.total

    def drift(self, fits: Fits, scale: Lanes, error: Callable[[Nodes], Lanes]) -> Lanes:
        """The share of the explained error that is lost by interpolating the amplitude and the offset."""
        return (error(fits.scale) / scale) ** 2 + self.weight * (scale * error(fits.mean)) ** 2

    def interpolate(self, fits: Fits, top: Peak) -> tuple[Fits, Accuracy]:
        """The fit at the peak."""
        fit = Fits(*keep((top.value(fits.root), top.value(fits.scale))), top.value(fits.mean))
        # It errs through the position, the amplitude and the offset.
        error, size, sse = top.error(fits.root), jnp.abs(fit.root), self.total - fit.root**2
        shift = jnp.minimum(4 * error / (jnp.abs(top.curvature) + 1e-300), 1.0)
        excess = size * (4 * error * shift + jnp.abs(top.curvature) * top.last_step**4) + error * error
        excess += fit.root**2 * self.drift(fits, fit.scale, top.error)
        return fit, Accuracy(excess=excess, within_allowance=excess <= self.allowed(sse))


def sse_error(roots: Nodes, top: Peak, root: Lanes) -> Lanes:
    """Estimates the error of `total - root**2`, interpolated on a stencil of the grid.

    A peak is nearly symmetric, so its odd differences may vanish. The even one before the last is used too.
    """
    size = jnp.abs(root)
    return size * (8 * (top.error(roots) + top.error(roots, skip=1)) + 1e-9 * size)
