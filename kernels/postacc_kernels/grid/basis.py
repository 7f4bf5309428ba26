"""A model of the form `offset + amplitude * basis(x; shape)`, and its basis on a grid of shapes.

The basis must be exponential in its shape, as `x**-b` is in b and `exp(-x / d)` in 1 / d:

    basis(x; shape) = basis(x; flattest shape) ** rate,    rate = 2 ** (position / per_octave).

The nodes are at positions 0, 1, 2, ... Each octave of them is the square of the one before, so only a few, the
seeds, need an exponential.
"""

import math
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_kernels.backend import AnyArray, materialize
from postacc_kernels.grid.interpolation import Nodes
from postacc_kernels.model import RegressionModel

_SQUARINGS = 5  # octaves in each of the two halves that one evaluation of the basis is squared through


class ShapeGrid(NamedTuple):
    """A model that is one non-negative amplitude times a basis, plus an offset or the target."""

    model: RegressionModel
    amplitude: int
    sign: float  # of a basis with a shape: -1 in `c - a * x**-b`
    offset: int | None
    squares: int  # +1 if doubling the shape squares the basis, -1 if halving does, 0 without a shape
    per_octave: int

    @property
    def ends(self) -> tuple[float, float]:
        """The bounds of the shape: the near one, where the basis is flattest, and the far one."""
        low, high = self.model.bounds[self.model.nonlinear[0]].ends
        return (low, high) if self.squares > 0 else (high, low)

    @property
    def top_rate(self) -> float:
        """A rate is the power that takes the basis at the near bound to the basis at some shape."""
        return max(self.ends) / min(self.ends) if self.squares else 1.0

    @property
    def end(self) -> float:
        """The position of the far bound. A position counts nodes from the near one."""
        return math.log2(self.top_rate) * self.per_octave

    @property
    def nodes(self) -> int:
        """Two more than reach the far bound, which keeps the stencil near its centre there."""
        return math.ceil(self.end) + 3 if self.squares else 1

    def rate(self, position: AnyArray, xp: ModuleType = jnp) -> AnyArray:
        return xp.exp(math.log(2) / self.per_octave * position)

    def shape(self, rate: AnyArray, first_x: AnyArray) -> list[AnyArray]:
        """The model's nonlinear parameters."""
        bounds = (self.model.bounds[i] for i in self.model.nonlinear)
        return [self.ends[0] * rate**self.squares * (first_x if b.relative else 1) for b in bounds]

    @property
    def seeds(self) -> np.ndarray:
        """The nodes where the basis is evaluated. Each squaring doubles its rounding error."""
        node = np.arange(float(self.nodes))
        return node[node // self.per_octave % (2 * _SQUARINGS) == 0]

    def basis(self, x: Array, log_x: Array, shape: list[Array]) -> Array:
        """The derivative of the model by its amplitude."""
        zero = jnp.zeros((1,) * x.ndim)

        def value(amplitude: Array) -> Array:
            linear = [amplitude if i == self.amplitude else zero for i in self.model.linear]
            return self.model.value(x, log_x, zero, self.model.join(shape, linear))

        return jax.jvp(value, (zero,), (zero + 1,))[1]

    def square_up(self, seeds: Nodes) -> Nodes:
        """The basis at every node, from its values at the seeds."""
        if not self.squares:
            return seeds
        rows, count, lanes = seeds.shape
        seeds = jnp.pad(materialize(seeds), ((0, 0), (0, -count % self.per_octave), (0, 0)))
        lower = materialize(_powers(seeds.reshape(rows, -1, self.per_octave, lanes), _SQUARINGS, 1))
        return _powers(lower, 2, _SQUARINGS).reshape(rows, -1, lanes)[:, : self.nodes]


def _powers(values: Array, count: int, squarings: int) -> Array:
    """Adds a third axis of `count` powers, each the previous one squared `squarings` times."""
    shape = (*values.shape[:2], count, *values.shape[2:])
    powers = [jnp.broadcast_to(values[:, :, None], shape)]
    for _ in range(count - 1):
        powers.append(jax.lax.integer_pow(powers[-1], 2**squarings))
    return jax.lax.select_n(jax.lax.broadcasted_iota(jnp.int32, shape, 2), *powers)
