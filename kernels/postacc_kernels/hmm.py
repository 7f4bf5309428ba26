"""Viterbi and forward-backward on a batch of trellises, held as one list of weighted edges.

A trellis whose steps have different numbers of states wastes nothing in this form, and the order
of the chain does not matter: a node of a second-order chain is a pair of states. With w(u, v) the
log weight of the edge from u to v, both algorithms make the same three steps:

    forward    alpha(v) = max or logsumexp, over u, of alpha(u) + w(u, v)
    per edge   P(u | v), the probability that a path through v came from u; for Viterbi 0 or 1
    backward   P(u) = sum over v of P(u | v) P(v)

A cut node is one that every path passes through. There P is 1, and alpha starts again from 0.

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
    """Edges in rows of at most `ROW`. A row leaves only cut nodes, and nodes that earlier rows completed.

    The segments between cut nodes are independent, and advance together.
    Edges are sorted by target, and their targets leave no gaps. All arrays are
    padded with zeros to one size, at least `ROW` beyond the last edge or node.
    """

    source: Int[Array, " size"]
    target: Int[Array, " size"]
    log_weight: Float[Array, " size"]
    is_cut: Bool[Array, " size"]  # for each node
    bounds: Int[Array, " size"]  # row r holds the edges from bounds[r] up to bounds[r + 1]
    rows: Int[Array, ""]


class Marginals(NamedTuple):
    """The probability of passing through each node and edge. Padding holds no meaning."""

    nodes: Nodes
    edges: Float[Array, " size"]
    log_total: Float[Array, ""]  # of the weights of all paths, or of the best one


def _fold_rows(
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
    """alpha(u) as the edges that leave u see it: 0 at a cut node."""
    return jnp.where(_read(trellis.is_cut, nodes), 0.0, score)


def _arriving(trellis: Trellis, score: Nodes) -> Float[Array, " size"]:
    """alpha(u) + w(u, v), for each edge."""
    return _leaving(trellis, trellis.source, _read(score, trellis.source)) + trellis.log_weight


def _backward(trellis: Trellis, score: Nodes, share: Float[Array, " size"]) -> Marginals:
    """P(u) = sum over v of P(u, v), where P(u, v) = P(u | v) P(v) and `share` holds P(u | v).

    The log of the total weight is the sum of alpha over the cut nodes.
    """

    def relax(nodes: Nodes, source: Edges, target: Edges, share: Weights) -> Nodes:
        amount = jnp.where(_read(trellis.is_cut, source), 0.0, _read(nodes, target) * share)
        return nodes.at[source].add(amount, mode="drop")

    nodes = _fold_rows(trellis, share, relax, trellis.is_cut.astype(share.dtype), reverse=True)
    log_total = jnp.sum(jnp.where(trellis.is_cut, score, 0.0)[1:])  # no edge enters the first cut node
    return Marginals(nodes=nodes, edges=_read(nodes, trellis.target) * share, log_total=log_total)


@jax.jit
def viterbi(trellis: Trellis) -> Marginals:
    """The likeliest path from node 0 to the last cut node, as marginals of 0 or 1.

    alpha(v) = max over u of alpha(u) + w(u, v), and P(u | v) is 1 for the lowest u that attains it.
    """
    size = len(trellis.source)

    def relax(score: Nodes, source: Edges, target: Edges, log_weight: Weights) -> Nodes:
        arriving = _leaving(trellis, source, _read(score, source)) + log_weight
        return score.at[target].max(arriving, mode="drop")

    score = _fold_rows(trellis, trellis.log_weight, relax, jnp.full(size, -jnp.inf))
    best = _arriving(trellis, score) == _read(score, trellis.target)
    previous = (
        jnp.full_like(trellis.source, size).at[trellis.target].min(jnp.where(best, trellis.source, size))
    )
    return _backward(trellis, score, (_read(previous, trellis.target) == trellis.source).astype(score.dtype))


@jax.jit
def forward_backward(trellis: Trellis) -> Marginals:
    """The posterior of each node and edge. Sums are taken in logarithms, so no length underflows.

    alpha(v) = log sum over u of exp(alpha(u) + w(u, v)), and P(u | v) = exp(alpha(u) + w(u, v) - alpha(v)).
    """
    lowest = jnp.finfo(trellis.log_weight.dtype).min

    # One write that depends on every read lets XLA update the scores in place.
    def relax(score: Nodes, source: Edges, target: Edges, log_weight: Weights) -> Nodes:
        arriving = _leaving(trellis, source, _read(score, source)) + log_weight
        local = target - target[0]
        top = _read(jnp.full(ROW, lowest).at[local].max(arriving, mode="drop"), local)
        rest = _read(jnp.zeros(ROW).at[local].add(jnp.exp(arriving - top), mode="drop"), local)
        return score.at[target].set(jnp.logaddexp(_read(score, target), top + jnp.log(rest)), mode="drop")

    score = _fold_rows(trellis, trellis.log_weight, relax, jnp.full(len(trellis.source), -jnp.inf))
    arriving = _arriving(trellis, score)
    share = jnp.where(arriving > -jnp.inf, jnp.exp(arriving - _read(score, trellis.target)), 0.0)
    return _backward(trellis, score, share)
