"""The declaration of a pattern family."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from postacc_jax.errors import InputError
from postacc_jax.patterns.structure import Structure, probe
from postacc_kernels.general.starts import spread
from postacc_kernels.model import Bounds, RegressionModel

Range = tuple[float | Callable[[dict[str, Any]], Any], float]

KIND_NAMES = ("percent", "fraction", "percent_error", "error", "loss", "reward")


def _is_number(value: Any) -> bool:
    """Python's, NumPy's or JAX's."""
    return isinstance(value, Real) or (isinstance(value, (np.ndarray, jax.Array)) and value.shape == ())


@dataclass(frozen=True, eq=False, repr=False)
class Pattern:
    """A family of rising curves `fn(x, **parameters)`, written with `jax.numpy`.

    Args:
        name: letters, digits, `_` and `-`.
        fn: elementwise. If it has an argument `bound` without a range, that is the curve's bound.
        ranges: `(low, high)` for each parameter. Either may be infinite. The `low` of a nonlinear parameter
            may be a function of a dict of the nonlinear ones before it.
        linear: parameters in which `fn` is jointly linear. They are solved in closed form. If none is
            listed, those that are plainly linear are found.
        asymptote: the limit at infinite size: a parameter's name, `"bound"`, or a function of the
            parameters. Without one the anchor is ignored.
        relative: nonlinear parameters whose range is in multiples of the curve's first size.
        start: values of the nonlinear parameters to start from.
        starts: how many more starting points each search spreads over the ranges. By default 8 for each
            nonlinear parameter, or 96 if a range gives no scale. 0 relies on `start`.
        tolerance: a fit is done when a step could remove less than this share of its squared error.
        sizes_above: the family applies to curves whose sizes all exceed this.
        kinds: the kinds that the family applies to, if not to all.

    >>> Pattern("hyperbola", lambda x, a, c, d: c - a / (x + d),
    ...         {"a": (0, math.inf), "c": (-math.inf, math.inf), "d": (0.01, 1e7)},
    ...         linear=("a", "c"), asymptote="c", relative=("d",))
    <Pattern hyperbola(a, c, d)>
    """

    name: str
    fn: Callable[..., Any]
    ranges: Mapping[str, Range]
    linear: Sequence[str] = ()
    asymptote: str | Callable[..., Any] | None = None
    _: KW_ONLY
    relative: Sequence[str] = ()
    start: Mapping[str, float] | None = None
    starts: int | None = None
    tolerance: float = 1e-14
    sizes_above: float = 0.0
    kinds: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(r"\w[\w-]*", self.name)):
            raise InputError(f"a pattern's name takes letters, digits, _ and -, not {self.name!r}")
        if not isinstance(self.ranges, Mapping) or not all(isinstance(name, str) for name in self.ranges):
            raise self._refusal("ranges must be a dict from each parameter's name to (low, high)")
        if not self.ranges:
            raise self._refusal("it has no parameters")
        try:
            inspect.signature(self.fn).bind(0, **self._arguments(self.fn, 0, self.names))
        except (TypeError, ValueError) as error:
            raise self._refusal(
                f"its function must take a size and {', '.join(self.names)}: {error}"
            ) from None
        if not (self.asymptote is None or isinstance(self.asymptote, str) or callable(self.asymptote)):
            raise self._refusal('its asymptote must be a parameter\'s name, "bound" or a function')
        if isinstance(self.asymptote, str) and self.asymptote != "bound":
            self._check_names([self.asymptote])
        for option in ("linear", "relative"):
            object.__setattr__(self, option, self._listed(option, self.names))
            self._check_names(getattr(self, option))
        for name in self.names:
            self._check_range(name)
        self._check_options()

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"pattern {self.name}: {cause}")

    def _listed(self, option: str, known: Sequence[str]) -> tuple[str, ...]:
        """An option's names. A string is one name, or else a name for each of its letters."""
        value = getattr(self, option)
        if not isinstance(value, Collection):
            raise self._refusal(f"{option} must be a list of names, not {value!r}")
        if isinstance(value, str) and value and (value in known or not set(value) <= set(known)):
            return (value,)
        return tuple(value)

    def _check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise self._refusal(f"{name!r} is not one of its parameters, {', '.join(self.names)}")

    def _check_range(self, name: str) -> None:
        try:
            low, high = self.ranges[name]
        except (TypeError, ValueError):
            raise self._refusal(
                f"the range of {name} must be (low, high), not {self.ranges[name]!r}"
            ) from None
        if low is None or high is None:
            raise self._refusal(f"write an open end of the range of {name} as math.inf or -math.inf")
        if not ((callable(low) or _is_number(low)) and _is_number(high)):
            raise self._refusal(f"the range of {name} must be two numbers, not {self.ranges[name]!r}")
        if name in self.linear and (callable(low) or name in self.relative):
            raise self._refusal(f"the range of the linear parameter {name} must be two plain numbers")
        if not (math.isfinite(high) if callable(low) else low < high):
            raise self._refusal(f"the range of {name} is empty, or has a function and an infinite end")

    def _check_options(self) -> None:
        if self.start is not None:
            self.check_start(self.start)
        if self.starts is not None and not (
            isinstance(self.starts, Integral)
            and (2 <= self.starts <= 10_000 or (self.starts == 0 and self.start))
        ):
            raise self._refusal("starts must be a whole number from 2 to 10,000, or 0 with a start")
        if not (_is_number(self.tolerance) and 0 <= self.tolerance < 1):
            raise self._refusal(f"the tolerance must be at least 0 and under 1, not {self.tolerance!r}")
        if not (_is_number(self.sizes_above) and math.isfinite(self.sizes_above)):
            raise self._refusal(f"sizes_above must be a finite number, not {self.sizes_above!r}")
        if self.kinds is not None:
            for kind in self._listed("kinds", KIND_NAMES):
                if kind not in KIND_NAMES:
                    raise self._refusal(f"unknown kind {kind!r}: choose from {', '.join(KIND_NAMES)}")

    def check_start(self, start: Mapping[str, float]) -> None:
        if not isinstance(start, Mapping):
            raise self._refusal(f"a start must be a dict from parameters' names to values, not {start!r}")
        self._check_names(start)
        for name, value in start.items():
            if not (_is_number(value) and math.isfinite(value)):
                raise self._refusal(f"the start of {name} must be a finite number, not {value!r}")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.ranges)

    def applies_to(self, kind: str) -> bool:
        return self.kinds is None or kind in self._listed("kinds", KIND_NAMES)

    def _arguments(self, fn: Callable[..., Any], bound: Any, params: Sequence[Any]) -> dict[str, Any]:
        given = {"bound": bound} if "bound" in inspect.signature(fn).parameters else {}
        return given | dict(zip(self.names, params, strict=True))

    def _value(self, x: Array, bound: Array, *params: Array) -> Array:
        return self.fn(x, **self._arguments(self.fn, bound, params))

    def _limit(self, bound: Array, *params: Array) -> Array:
        if callable(self.asymptote):
            return jnp.asarray(self.asymptote(**self._arguments(self.asymptote, bound, params)))
        return params[self.names.index(self.asymptote)] if self.asymptote in self.names else bound

    def _bounds(self, name: str) -> Bounds:
        low, high = self.ranges[name]
        if callable(low):
            return Bounds(lambda before: low({self.names[i]: v for i, v in before.items()}), float(high))
        return Bounds(float(low), float(high), name in self.relative)

    @cached_property
    def structure(self) -> Structure:
        bounds = tuple(map(self._bounds, self.names))
        model = RegressionModel(self._value, self._limit if self.asymptote else None, bounds, ())
        try:
            return probe(model, [i for i, name in enumerate(self.names) if name in self.linear])
        except InputError as error:
            raise self._refusal(str(error)) from None

    @property
    def asymptote_index(self) -> int | None:
        """The parameter that is the asymptote in the user's units, if one is."""
        offset = self.structure.offset
        return offset if offset is not None and self.names[offset] == self.asymptote else None

    def describe(self) -> str:
        """Text that changes when the family does."""
        model, x = self.structure.model, np.geomspace(1.5, 1e9, 40)
        with jax.enable_x64(True), np.errstate(all="ignore"):
            shape = model.decode(list(spread(model, len(x)).T), x / 7, np)
            params = model.join(shape, [x * 0 + 2 + i for i in model.linear])
            values = np.append(
                model.fn(x, x * 0 + 9, *params), model.limit(x * 0 + 9, *params) if model.limit else []
            )
        boxes = [bounds.box for bounds in model.bounds]
        facts = (
            self.name,
            self.names,
            boxes,
            model.linear,
            self.start,
            self.starts,
            self.tolerance,
            self.sizes_above,
            self.kinds,
        )
        return f"{facts} {' '.join(f'{v:.8g}' for v in values)}"

    def model(self, mirror: Callable[[float], float]) -> RegressionModel:
        """The family for the solvers. An additive constant is a score, so its range is mirrored like one."""
        model, offset = self.structure.model, self.structure.offset
        if offset is None:
            return model
        bounds = list(model.bounds)
        bounds[offset] = Bounds(*sorted(map(mirror, bounds[offset].ends)))  # type: ignore[arg-type]
        return model._replace(bounds=tuple(bounds))

    def __repr__(self) -> str:
        return f"<Pattern {self.name}({', '.join(self.names)})>"
