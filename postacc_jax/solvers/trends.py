"""What is kept of each trend, and how a solver's fit becomes that."""

from enum import IntEnum
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_jax.curves import Kind
from postacc_jax.patterns import Pattern
from postacc_jax.solvers.settings import Settings
from postacc_kernels.backend import materialize
from postacc_kernels.model import Fit, Params, RegressionModel


class Status(IntEnum):
    """The state of one trend. Only `OK` trends count for the stopping rule."""

    NONE = 0  # past the end of its curve
    OK = 1
    TOO_FEW = 2  # fewer observations than parameters
    FLAT = 3  # the best fit does not improve with size
    AT_LIMIT = 4  # a parameter sits on a limit of its range
    NOT_CONVERGED = 5  # the best fit found within the solver's effort
    NOT_APPLICABLE = 6  # the pattern is not defined for these sizes or this kind
    FAILED = 7  # no finite fit was found


class Trends(NamedTuple):
    """Arrays of trends, in the user's units. They are NaN where no trend exists."""

    params: list[Any]
    sse: Any
    slope: Any
    status: Any

    @classmethod
    def blank(cls, parameters: int, shape: tuple[int, ...], status: Status) -> "Trends":
        sse, slope, *params = (np.full(shape, np.nan) for _ in range(parameters + 2))
        return cls(params, sse, slope, np.full(shape, status, np.int8))


class Family(NamedTuple):
    """A pattern as it applies to one kind. It is hashable, so kernels are compiled once for each."""

    model: RegressionModel
    offset: int | None
    sign: int
    sizes_above: float

    @classmethod
    def of(cls, pattern: Pattern, kind: Kind) -> "Family":
        return cls(pattern.model(kind.mirror), pattern.structure.offset, kind.sign, pattern.sizes_above)

    def anchor(self, settings: Settings) -> float:
        """The anchor's weight. A family without an asymptote ignores it."""
        return settings.anchor if self.model.limit else 0.0

    def mirror(self, values: Any, target: Any) -> Any:
        return values if self.sign > 0 else target - values

    def mirror_params(self, params: Params, target: Any) -> list[Any]:
        """From the rising curve's parameters to the user's, and back."""
        return [self.mirror(p, target) if i == self.offset else p for i, p in enumerate(params)]

    def rising(self, x: Array, log_x: Array, target: Array, params: Params) -> Float[Array, "..."]:
        """The rising curve at `x`, which may be infinite, from the user's parameters."""
        params = self.mirror_params(params, target)
        limit = jnp.nan if self.model.limit is None else self.model.limit(target, *params) + 0 * params[0]
        return jnp.where(x == jnp.inf, limit, self.model.value(x, log_x, target, params))

    def report(self, fit: Fit, target: Array, converged: Array | bool = True) -> Trends:
        value, slope = self.model.value_and_slope(fit.x, fit.log_x, target, fit.params)
        rise = value - self.model.value(fit.first_x, fit.first_log_x, target, fit.params)
        at_limit = fit.at_bound
        if self.offset is not None and len(self.model.nonlinear) == 1:
            # Such a trend is straight to six digits. Rounding, not the range, kept its shape from going further.
            at_limit |= jnp.abs(fit.params[self.offset] - value) > 1e6 * rise
        conditions = {
            Status.NOT_APPLICABLE: fit.first_x <= self.sizes_above,
            Status.TOO_FEW: fit.length < len(fit.params),
            Status.FAILED: ~jnp.isfinite(fit.sse + rise + slope),
            Status.FLAT: (slope < 0) | (rise <= 1e-12 * jnp.abs(value)),
            Status.AT_LIMIT: at_limit,
            Status.NOT_CONVERGED: jnp.logical_not(converged),
        }
        status = jnp.full_like(fit.sse, Status.OK.value)
        for code, condition in reversed(conditions.items()):
            status = jnp.where(condition, code.value, status)
        status = materialize(status)
        absent = (status == Status.TOO_FEW.value) | (status >= Status.NOT_APPLICABLE.value)
        sse, slope, *params = (
            jnp.where(absent, jnp.nan, v)
            for v in (fit.sse, self.sign * slope, *self.mirror_params(fit.params, target))
        )
        return Trends(params, sse, slope, status.astype(jnp.int8))
