"""Finds out, by evaluating a declared function, which solver may fit it.

`_terms` reads a jaxpr, like `postacc_kernels.powers`, and relies on the primitives' names add, sub, neg, mul and div.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from postacc_jax.errors import InputError
from postacc_kernels.general.starts import spread
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import MAX_NODES, STENCIL
from postacc_kernels.model import RegressionModel

_SAMPLES = 48
# For each linear parameter, and for None as the part without one: the other parameters that its term depends on.
Terms = dict[int | None, set[int]]


class Structure(NamedTuple):
    model: RegressionModel
    offset: int | None  # the parameter that is an additive constant
    grid: ShapeGrid | None  # None if the family needs the general solver


def _same(left: np.ndarray, right: np.ndarray | float, scale: np.ndarray | float = 1.0) -> bool:
    """Equal wherever both are finite."""
    return not (np.abs(left - right) > 1e-9 * scale).any()


def _terms(program: Any, model: RegressionModel, linear: Sequence[int]) -> Terms | None:
    """The terms of a traced function, or None unless it only adds and scales the `linear` parameters."""
    params = dict(enumerate(program.invars[-len(model.bounds) :]))
    found: dict[Any, Terms | None] = {params[i]: {i: set()} for i in linear}
    for i in params.keys() - set(linear):
        # A range that is a function moves its parameter with the ones before.
        found[params[i]] = {None: set(range(i + 1)) - set(linear) if callable(model.bounds[i].low) else {i}}

    def read(atom: Any) -> Terms | None:
        return {None: set()} if isinstance(atom, Literal) else found.get(atom, {None: set()})

    for step in program.eqns:
        found.update(
            dict.fromkeys(step.outvars, _combined(step.primitive.name, list(map(read, step.invars))))
        )
    return read(program.outvars[0])


def _combined(primitive: str, inputs: list[Any]) -> Terms | None:
    if None in inputs:
        return None
    affine = [terms for terms in inputs if set(terms) != {None}]
    if primitive in ("add", "sub", "neg"):
        keys = set().union(*inputs)
        return {key: set().union(*(terms.get(key, ()) for terms in inputs)) for key in keys}
    factor = set().union(*(terms[None] for terms in inputs if set(terms) == {None}))
    if not affine:
        return {None: factor}
    if len(affine) == 1 and (primitive == "mul" or (primitive == "div" and set(inputs[1]) == {None})):
        return {key: depends | factor for key, depends in affine[0].items()}
    return None


def _varying(programs: list[Any], model: RegressionModel) -> tuple[tuple[int | None, int], ...]:
    """See `RegressionModel.varying`. Where the function's form does not show it, all terms may vary."""
    found = [_terms(program, model, model.linear) for program in programs]
    return tuple(
        (j, i)
        for j, key in [(None, None), *enumerate(model.linear)]
        for i, parameter in enumerate(model.nonlinear)
        if any(terms is None or parameter in terms.get(key, ()) for terms in found)
    )


def _with_linear(model: RegressionModel, linear: list[int]) -> RegressionModel:
    """Traces the functions, and chooses the parameters to solve in closed form."""
    x, size = np.ones(_SAMPLES), len(model.bounds)
    try:
        with jax.enable_x64(True):
            programs = [jax.make_jaxpr(model.fn)(*[x] * (size + 2)).jaxpr]
            programs += [jax.make_jaxpr(model.limit)(*[x] * (size + 1)).jaxpr] if model.limit else []
    except Exception as error:  # the user's function may raise anything
        cause = f"{type(error).__name__}: {str(error).splitlines()[0] if str(error) else ''}"
        raise InputError(
            f"write its functions elementwise, with jax.numpy and jnp.where ({cause})"
        ) from error
    if not linear and not any(callable(bounds.low) for bounds in model.bounds):
        for i in (i for i in range(size) if not model.bounds[i].relative):
            if all(_terms(program, model, [*linear, i]) for program in programs):
                linear = [*linear, i]
    # Each bounded linear parameter triples the faces of the box to try, so those past three are iterated.
    free = [i for i in linear if model.bounds[i].free]
    model = model._replace(linear=(*free, *[i for i in linear if i not in free][:3]))
    return model._replace(varying=_varying(programs, model))


@np.errstate(all="ignore")
def probe(model: RegressionModel, linear: list[int]) -> Structure:
    """Checks the declaration and looks for the form that the grid solver takes."""
    model = _with_linear(model, linear)
    x = np.geomspace(1.5, 5000, _SAMPLES)
    unit = np.eye(len(model.linear))
    none = np.zeros(len(model.linear))

    def evaluate(
        linear: np.ndarray, shape: list[np.ndarray], bound: float = 0.0, limit: bool = False
    ) -> np.ndarray:
        params = model.join(shape, [np.full_like(x, v) for v in linear])
        value = (
            model.limit(x * 0 + bound, *params)
            if limit and model.limit
            else model.fn(x, x * 0 + bound, *params)
        )
        return np.asarray(value, float)

    with jax.enable_x64(True):
        shape = [np.asarray(v) for v in model.decode(list(spread(model, _SAMPLES).T), x / 1.2, np)]
        params = [
            x * 0 + 0.7 if i in model.linear else shape[model.nonlinear.index(i)]
            for i in range(len(model.bounds))
        ]
        mixed = np.roll(
            np.arange(_SAMPLES) // 2 * 2, 7
        )  # other neighbours, and another first and largest size
        whole = np.asarray(model.fn(x, x * 0, *params))
        again = np.asarray(model.fn(x[mixed], x * 0, *(p[mixed] for p in params)))
        if whole.shape != x.shape or not _same(again, whole[mixed], np.abs(again)):
            raise InputError(
                "its value at one size must depend on that size alone, not on x[0], max(x) or the like"
            )
        for limit in (False, True):
            base = evaluate(none, shape, limit=limit)
            parts = [evaluate(v, shape, limit=limit) - base for v in unit]
            mix = np.linspace(2, 3, len(parts))
            scale = sum(map(np.abs, [base, *parts]))
            if not _same(evaluate(mix, shape, limit=limit), base + sum(map(np.multiply, mix, parts)), scale):
                raise InputError("it is not jointly linear in the parameters listed in linear=")
        base = evaluate(none, shape)
        bases = {i: evaluate(v, shape) - base for i, v in zip(model.linear, unit, strict=True)}
        offset = next((i for i, basis in bases.items() if (np.abs(basis - 1) < 1e-9).all()), None)
        model = model._replace(offset=offset)
        general = Structure(model, offset, None)

        amplitudes = [i for i in model.linear if i != offset]
        if len(amplitudes) != 1 or len(shape) > 1 or model.bounds[amplitudes[0]].ends != (0, math.inf):
            return general
        # The rest must be the offset alone or the bound alone, and must be the asymptote if there is one.
        mix = np.array([7.0 if i == offset else 0.0 for i in model.linear])
        rest = 3.0 if offset is None else 7.0
        if not _same(evaluate(mix, shape, 3.0), rest) or (
            offset is not None and not model.bounds[offset].free
        ):
            return general
        if model.limit and not _same(evaluate(mix + (mix == 0), shape, 3.0, limit=True), rest):
            return general
        basis = bases[amplitudes[0]]
        if not shape:
            return general._replace(
                grid=ShapeGrid(
                    model, amplitude=amplitudes[0], sign=1.0, offset=offset, squares=0, per_octave=1
                )
            )
        bounds = model.bounds[model.nonlinear[0]]
        if not bounds.logarithmic or not math.isfinite(bounds.high):
            return general
        sign = float(np.sign(np.nansum(basis)))
        for squares in (1, -1):
            squared = evaluate((mix == 0) * 1.0, [shape[0] * 2.0**squares])
            grid = ShapeGrid(
                model, amplitude=amplitudes[0], sign=sign, offset=offset, squares=squares, per_octave=4
            )
            if _same(sign * squared, basis**2, basis**2 + 1e-200) and STENCIL <= grid.nodes <= MAX_NODES:
                return general._replace(grid=grid)
        return general
