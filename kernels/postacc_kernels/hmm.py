"""Viterbi and forward-backward on a batch of trellises, held as one list of weighted edges.

A trellis whose steps have different numbers of states wastes nothing in this form, and the order
of the chain does not matter: a node of a second-order chain is a pair of states. Both algorithms
score the nodes in a forward pass, give each edge its share of the node that it enters, and send
one unit of flow back along those shares. Viterbi's shares are 0 or 1.

Call these with 64-bit types enabled.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

ROW = 512  # edges that are relaxed side by side

T = TypeVar("T")
Edges = Int[Array, " row"]
Weights = Float[Array, " row"]
Nodes = Float[Array, " size"]


class Trellis(NamedTuple):
    """Edges in rows of at most `ROW`. A row leaves only gates, and nodes that earlier rows completed.

    Every path passes through every gate, so the stretches between gates are independent, and
    advance together. Edges are sorted by target, and their targets leave no gaps. All arrays are
    padded with zeros to one size, at least `ROW` beyond the last edge or node.
    """

    source: Int[Array, " size"]
    target: Int[Array, " size"]
    log_weight: Float[Array, " size"]
    gate: Bool[Array, " size"]  # for each node
    bounds: Int[Array, " size"]  # row r holds the edges from bounds[r] up to bounds[r + 1]
    rows: Int[Array, ""]


class Flow(NamedTuple):
    """The probability of passing through each node and edge. Padding holds no meaning."""

    nodes: Nodes
    edges: Float[Array, " size"]
    log_total: Float[Array, ""]  # of the weights of all paths, or of the best one


def _sweep(
    trellis: Trellis,
    values: Float[Array, " size"],
    relax: Callable[[T, Edges, Edges, Weights], T],
    state: T,
    reverse: bool = False,
) -> T:
    """Fold `relax` over the rows. Lanes beyond a row's end get a node out of range: no update lands."""

    def step(index: Int[Array, ""], state: T) -> T:
        row = trellis.rows - 1 - index if reverse else index
        start, end = trellis.bounds[row], trellis.bounds[row + 1]
        source, target, value = (
            lax.dynamic_slice(array, (start,), (ROW,)) for array in (trellis.source, trellis.target, values)
        )
        used = jnp.arange(ROW, dtype=start.dtype) < end - start
        return relax(state, jnp.where(used, source, len(values)), jnp.where(used, target, len(values)), value)

    return lax.fori_loop(jnp.zeros_like(trellis.rows), trellis.rows, step, state)


def _read(values: Array, nodes: Int[Array, " n"]) -> Array:
    return values.at[nodes].get(mode="clip", wrap_negative_indices=False)


def _leaving(trellis: Trellis, nodes: Int[Array, " n"], score: Float[Array, " n"]) -> Float[Array, " n"]:
    """Scores start again from zero at each gate."""
    return jnp.where(_read(trellis.gate, nodes), 0.0, score)


def _arriving(trellis: Trellis, score: Nodes) -> Float[Array, " size"]:
    return _leaving(trellis, trellis.source, _read(score, trellis.source)) + trellis.log_weight


def _flow(trellis: Trellis, score: Nodes, share: Float[Array, " size"]) -> Flow:
    def relax(nodes: Nodes, source: Edges, target: Edges, share: Weights) -> Nodes:
        amount = jnp.where(_read(trellis.gate, source), 0.0, _read(nodes, target) * share)
        return nodes.at[source].add(amount, mode="drop")

    nodes = _sweep(trellis, share, relax, trellis.gate.astype(share.dtype), reverse=True)
    log_total = jnp.sum(jnp.where(trellis.gate, score, 0.0)[1:])  # no edge enters the first gate
    return Flow(nodes, _read(nodes, trellis.target) * share, log_total)


@jax.jit
def viterbi(trellis: Trellis) -> Flow:
    """The heaviest path from node 0 to the last gate, as a flow of 0 or 1. Ties go to the lower node."""
    size = len(trellis.source)

    def relax(score: Nodes, source: Edges, target: Edges, log_weight: Weights) -> Nodes:
        arriving = _leaving(trellis, source, _read(score, source)) + log_weight
        return score.at[target].max(arriving, mode="drop")

    score = _sweep(trellis, trellis.log_weight, relax, jnp.full(size, -jnp.inf))
    best = _arriving(trellis, score) == _read(score, trellis.target)
    previous = (
        jnp.full_like(trellis.source, size).at[trellis.target].min(jnp.where(best, trellis.source, size))
    )
    return _flow(trellis, score, (_read(previous, trellis.target) == trellis.source).astype(score.dtype))


@jax.jit
def forward_backward(trellis: Trellis) -> Flow:
    """The posterior of each node and edge. Sums are taken in logarithms, so no length underflows."""
    lowest = jnp.finfo(trellis.log_weight.dtype).min

    # One write that depends on every read lets XLA update the scores in place.
    def relax(score: Nodes, source: Edges, target: Edges, log_weight: Weights) -> Nodes:
        arriving = _leaving(trellis, source, _read(score, source)) + log_weight
        local = target - target[0]
        top = _read(jnp.full(ROW, lowest).at[local].max(arriving, mode="drop"), local)
        rest = _read(jnp.zeros(ROW).at[local].add(jnp.exp(arriving - top), mode="drop"), local)
        return score.at[target].set(jnp.logaddexp(_read(score, target), top + jnp.log(rest)), mode="drop")

    score = _sweep(trellis, trellis.log_weight, relax, jnp.full(len(trellis.source), -jnp.inf))
    arriving = _arriving(trellis, score)
    share = jnp.where(arriving > -jnp.inf, jnp.exp(arriving - _read(score, trellis.target)), 0.0)
    return _flow(trellis, score, share)
