"""What the solvers know of a function: its parameters' bounds, and which of them enter linearly."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import AnyArray
from postacc_kernels.powers import call_with_log

Params = Sequence[Float[AnyArray, "..."]]


class Bounds(NamedTuple):
    """One parameter's range. A callable `low` takes the nonlinear parameters before this one, by index."""

    low: float | Callable[[dict[int, Array]], Array]
    high: float
    relative: bool = False  # in multiples of the series' first x

    @property
    def logarithmic(self) -> bool:
        return not callable(self.low) and self.low > 0

    @property
    def ends(self) -> tuple[float, float]:
        """The range, if it does not depend on other parameters."""
        assert not callable(self.low)
        return self.low, self.high

    @property
    def free(self) -> bool:
        return (self.low, self.high) == (-math.inf, math.inf)

    @property
    def box(self) -> tuple[float, float]:
        """The range of the coordinate that a solver moves in."""
        if callable(self.low):
            return 0.0, 1.0
        return (math.log(self.low), math.log(self.high)) if self.logarithmic else (self.low, self.high)


class Fit(NamedTuple):
    """A solver's answer for the prefix of `length` points from `first_x` to `x`."""

    params: Params
    sse: Array
    at_bound: Array
    length: Array
    x: Array
    log_x: Array
    first_x: Array
    first_log_x: Array


class RegressionModel(NamedTuple):
    """`fn(x, target, *params)` and its `limit(target, *params)` at infinite x, both elementwise.

    `target` is the value that the limit is drawn to. Both functions are affine in the `linear` parameters.
    """

    fn: Callable[..., Array]
    limit: Callable[..., Array] | None
    bounds: tuple[Bounds, ...]
    linear: tuple[int, ...]  # those without bounds first
    offset: int | None = None  # the linear parameter that is an additive constant
    # (j, i) where the basis of linear[j], or for None the part without any, depends on nonlinear[i]'s coordinate
    varying: tuple[tuple[int | None, int], ...] = ()

    @property
    def free_constant(self) -> int | None:
        """The additive constant's place among the linear parameters, if there is one without bounds."""
        free = self.offset is not None and self.bounds[self.offset].free
        return self.linear.index(self.offset) if free else None

    @property
    def nonlinear(self) -> tuple[int, ...]:
        return tuple(i for i in range(len(self.bounds)) if i not in self.linear)

    def value(self, x: Array, log_x: Array, target: Array, params: Params) -> Float[Array, "..."]:
        return call_with_log(self.fn, x, log_x, target, *params)

    def value_and_slope(self, x: Array, log_x: Array, target: Array, params: Params) -> tuple[Array, Array]:
        return jax.jvp(lambda x, t: self.value(x, t, target, params), (x, log_x), (jnp.ones_like(x), 1 / x))

    def join(self, nonlinear: Params, linear: Params) -> list[Array]:
        """All parameters, in their declared order."""
        by_index = dict(zip(self.nonlinear + self.linear, (*nonlinear, *linear), strict=True))
        return [by_index[i] for i in range(len(self.bounds))]

    def decode(self, coordinates: Params, first_x: AnyArray, xp: ModuleType = jnp) -> list[Array]:
        """The nonlinear parameters at a solver's coordinates.

        A coordinate u stands for `exp(u)` in a positive range, for `low + u * (high - low)` where `low` is a
        function, and otherwise for itself. A relative parameter is that times `first_x`.
        """
        params: dict[int, Array] = {}
        for i, u in zip(self.nonlinear, coordinates, strict=True):
            low, high, relative = bounds = self.bounds[i]
            if callable(low):
                u = low(params) + u * (high - low(params))
            elif bounds.logarithmic:
                u = xp.exp(u)
            params[i] = u * first_x if relative else u
        return list(params.values())

    def encode(self, nonlinear: Sequence[np.ndarray], first_x: np.ndarray) -> list[np.ndarray]:
        """The inverse of `decode`, moved into the bounds."""
        params: dict[int, Any] = dict(zip(self.nonlinear, nonlinear, strict=True))
        coordinates = []
        for i, value in params.items():
            low, high, relative = bounds = self.bounds[i]
            u = value / first_x if relative else value
            if callable(low):
                u = (u - low(params)) / (high - low(params))
            elif bounds.logarithmic:
                u = np.log(np.maximum(u, low))
            coordinates.append(np.clip(u, *bounds.box))
        return coordinates
