"""Huber's loss, by iteratively reweighted least squares on the raw observations: O(n) a trend."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_jax.parallel import in_blocks
from postacc_jax.solvers.descent import Starts, select
from postacc_jax.solvers.general import GeneralFit
from postacc_jax.solvers.problems import ProblemBatch
from postacc_jax.solvers.search import converge, explore
from postacc_kernels.backend import compiled
from postacc_kernels.general import projection
from postacc_kernels.general.levenberg import Solutions
from postacc_kernels.model import RegressionModel

_ROUNDS = 200
_SEARCHED_ROUNDS = (2, 6)  # an outlier can put the least-squares fit in another basin
_RESCALED_ROUNDS = 12  # then the threshold is held, so that every round lowers one fixed loss
_EFFICIENT = 1.345 / 0.6745  # times the median residual: 95% efficiency under normal noise

Residuals = Float[np.ndarray, "problem point"]


@compiled("model")
def _residuals(
    model: RegressionModel, target: Array, problems: projection.Problems, solutions: Solutions
) -> Array:
    params = model.join(
        model.decode(list(solutions.coordinates.T), problems.first_x), list(solutions.linear.T)
    )
    return problems.y - projection.values(model, problems.log_x.T, target, params).T


@jax.jit
def _weights(residuals: Float[Array, "problem point"], delta: Float[Array, " problem"]) -> Array:
    """The weights under which squared error has the gradient of Huber's loss. The anchor stays quadratic."""
    import optax  # takes half a second, and only this loss needs it

    influence = jax.grad(lambda r: optax.losses.huber_loss(r / delta[:, None]).sum())(residuals)
    return jnp.where(residuals == 0, 1.0, influence * delta[:, None] ** 2 / residuals).at[:, -1].set(1.0)


def _threshold(batch: ProblemBatch, residuals: Residuals, parameters: int) -> Float[np.ndarray, " problem"]:
    """From the median residual, leaving out as many as a fit can make 0, less one."""
    seen = batch.problems.root_weight[:, :-1] > 0
    ordered = np.sort(np.where(seen, np.abs(residuals[:, :-1]), np.inf), axis=1)
    middle = (seen.sum(axis=1) + parameters - 2) / 2
    rows = np.arange(len(middle))
    median = (ordered[rows, np.floor(middle).astype(int)] + ordered[rows, np.ceil(middle).astype(int)]) / 2
    return np.maximum(_EFFICIENT * median, 1e-9 * np.abs(batch.problems.y).max(axis=1) + 1e-100)


def fit_robustly(fit: GeneralFit) -> None:
    for batch in fit.compress(0.0).batches(np.flatnonzero(fit.level >= len(fit.model.bounds))):
        fit.record(batch, select(_reweight(fit, batch), np.s_[:, None]))


def _search(fit: GeneralFit, batch: ProblemBatch, known: Starts) -> Solutions:
    solver, count = fit.solver(batch), fit.strategy.starts
    found = [explore(solver, 2 * count, np.zeros(len(known), int))] if count else []
    return converge(solver, fit.strategy, np.concatenate([known, *found], axis=1))


def _reweight(fit: GeneralFit, batch: ProblemBatch) -> Solutions:
    block = batch.capacity // 8
    residuals_of = partial(_residuals, fit.model, fit.target)
    solutions = select(
        _search(fit, batch, np.empty((len(batch.trends), 0, len(fit.model.nonlinear)))), np.s_[:, 0]
    )
    residuals = in_blocks(residuals_of, (batch.problems, solutions), block)
    delta = np.full(len(residuals), fit.settings.delta or np.nan)
    rows = np.arange(len(residuals))
    for turn in range(_ROUNDS):
        part = batch.select(rows)
        if fit.settings.delta is None and turn < _RESCALED_ROUNDS:
            delta[rows] = _threshold(part, residuals[rows], len(fit.model.bounds))
        root = part.problems.root_weight * np.sqrt(in_blocks(_weights, (residuals[rows], delta[rows]), block))
        weighted, start = (
            part._replace(problems=part.problems._replace(root_weight=root)),
            solutions.coordinates[rows, None],
        )
        if turn in _SEARCHED_ROUNDS:
            found = _search(fit, weighted, start)
        else:
            found = fit.solver(weighted).descend(start, fit.strategy.finish._replace(tolerance=1e-14))
        found = select(found, np.s_[:, 0])
        for field, values in zip(solutions, found, strict=True):
            field[rows] = values
        moved = residuals[rows]
        residuals[rows] = in_blocks(residuals_of, (part.problems, found), block)
        moved = np.abs(root * (residuals[rows] - moved)).max(axis=1)
        rows = rows[(moved > 1e-4 * delta[rows]) | (turn < _SEARCHED_ROUNDS[-1])]
        if not len(rows):
            break
    solutions.converged[rows] = False
    return solutions._replace(sse=np.square(batch.problems.root_weight * residuals).sum(axis=1))
