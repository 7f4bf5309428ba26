"""An independent check of stored trends: jaxopt's L-BFGS-B on the raw observations and all the parameters."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from postacc_jax.errors import InputError
from postacc_jax.parallel import in_parallel
from postacc_jax.patterns import find_pattern
from postacc_jax.store import Scheme, Store
from postacc_jax.traces import Traces, fit_traces
from postacc_jax.wording import curve_name
from postacc_kernels.general.starts import spread
from postacc_kernels.model import RegressionModel

_STARTS = 8  # beside the stored trend itself


def _residuals(
    model: RegressionModel, data: tuple[Array, ...], params: list[Array]
) -> Float[Array, " point"]:
    x, y, root, root_anchor, target = data
    gap = 0.0 if model.limit is None else root_anchor * (target - model.limit(target, *params))
    return jnp.append(root * (y - model.fn(x, target, *params)), gap)


@partial(jax.jit, static_argnames="model")
def _errors(
    model: RegressionModel, data: tuple[Array, ...], stored: list[Array], starts: Array
) -> tuple[Array, Array]:
    """The stored trend's squared error, and the least that L-BFGS-B reaches."""
    with warnings.catch_warnings(action="ignore"):
        import jaxopt  # slow to import, and it warns that it is unmaintained

    size, residuals = len(model.nonlinear), partial(_residuals, model, data)
    own = jnp.square(residuals(stored)).sum()
    low, high = jnp.array([model.bounds[i].box for i in model.nonlinear + model.linear]).T
    # A linear parameter is measured by its effect on the fit, where its range allows: raw, it may be 1e20.
    scaled = np.array([set(model.bounds[i].box) <= {0, -np.inf, np.inf} for i in model.linear], bool)

    def linearised(u: Array) -> tuple[Array, Array]:
        shape = model.decode(list(u), data[0][0])
        at = lambda linear: residuals(model.join(shape, list(linear)))  # noqa: E731
        bases = -jax.jacfwd(at)(jnp.zeros(len(scaled)))
        return at(jnp.zeros(len(scaled))), bases / jnp.where(scaled, jnp.linalg.norm(bases, axis=0), 1.0)

    def error(u: Array) -> Array:
        right, bases = linearised(u[:size])
        return jnp.square(right - bases @ u[size:]).sum() / (own + 1e-300)

    def descend(u: Array) -> Array:
        right, bases = linearised(u)
        start = jnp.append(u, jnp.linalg.lstsq(bases, right)[0]) if len(scaled) else u
        solver = jaxopt.LBFGSB(error, maxiter=300, tol=1e-9, linesearch="backtracking", implicit_diff=False)
        return error(jnp.clip(solver.run(jnp.clip(start, low, high), (low, high)).params, low, high))

    return own, own * jnp.nanmin(jax.lax.map(descend, starts))


def _shortfall(traces: Traces, level: int) -> float:
    """Of one curve's trend: how much of its error a refit removes, as a share of the refit's error."""
    curves, family, settings = traces.curves, traces.family, traces.settings
    model, target = family.model, curves.scale.target
    stored = family.mirror_params([p[level - 1] for p in traces.trends.params], target)
    index = np.minimum(
        np.arange(8 ** max(2, int(np.ceil(np.log2(level) / 3)))), level - 1
    )  # few shapes to compile
    x, y = curves.size[index], curves.scale.mirror(curves.score[index])
    weight = (x / x[-1]) ** settings.recency * (np.arange(len(x)) < level)
    weight *= 1 if curves.weight is None else curves.weight[index]
    here = model.encode([stored[i] for i in model.nonlinear], x[0])
    starts = np.vstack([here, spread(model, _STARTS)])
    own, best = map(
        float, _errors(model, (x, y, np.sqrt(weight), np.sqrt(settings.anchor), target), stored, starts)
    )
    floor = 1e-6 * np.square(y[:level] - target).sum() + 1e-300  # for fits that are exact
    return float(np.maximum(own - best, 0) / (best + floor))


def check_verifiable(count: Any, loss: str) -> None:
    if not (isinstance(count, int | np.integer) and count >= 0) or (count and loss != "squared"):
        raise InputError("verifying takes a number of trends, and the squared loss")


def verify(store: Store, count: int, seed: int = 0) -> pd.DataFrame:
    """Refits `count` random trends of a sweep. The largest shortfall comes first."""
    if not (isinstance(store, Store) and store.run_count):
        raise InputError("verify takes the open store of a sweep")
    check_verifiable(count, store.settings["settings"][0]["loss"])
    rng = np.random.default_rng(seed)
    known = (store.given.get(name) or find_pattern(name) for name in store.settings["patterns"])
    families = [pattern for pattern in known if pattern.applies_to(store.kind)]
    choices: Any = (families, store.settings["schemes"], store.settings["settings"])
    picked: list[tuple[Traces, int, dict[str, Any]]] = []
    for _ in range(20 * count if families else 0):
        pattern, scheme, settings = (options[rng.integers(len(options))] for options in choices)
        curve = int(rng.integers(len(store.curves)))
        if store.patterns:
            traces = store.traces(pattern, **scheme, **settings)[curve]
        else:
            traces = fit_traces(store.curves[curve].scheme(*Scheme(**scheme)), pattern, **settings)
        levels = np.flatnonzero(np.isfinite(traces.trends.sse)) + 1
        if len(levels):
            level = int(rng.choice(levels))
            picked.append((traces, level, {"curve": traces.keys[0], "pattern": pattern.name, "level": level}))
        if len(picked) == count:
            break
    shortfalls = in_parallel(lambda one: _shortfall(*one[:2]), picked)
    frame = pd.DataFrame([one[2] for one in picked]).assign(shortfall=shortfalls)
    return frame.sort_values("shortfall", ascending=False, ignore_index=True)


def verdict(checks: pd.DataFrame) -> str:
    """The result of `verify` in one line."""
    if checks.empty:
        return "there is no trend to verify"
    worst, failed = checks.iloc[0], checks["shortfall"].isna().sum()
    return (
        f"verified {len(checks) - failed} trends with L-BFGS-B: the largest shortfall is {worst['shortfall']:.2g} of "
        f"the squared error ({worst['pattern']}, curve {curve_name(worst['curve'])}, level {worst['level']}); "
        f"{(checks['shortfall'] > 1e-3).sum()} fall short by over 0.001"
        + (f"; on {failed} more the check itself failed" if failed else "")
    )
