"""A second-order HMM, and a text laid out under it as trellises for the kernels.

The text is one chain, with two boundary marks between sentences. A position has a node for each
pair of its own and its predecessor's candidates, and an edge for each triple. Two unambiguous
words in a row make a cut node, which every path passes through. Positions are bucketed by their distance
from the last one, so a bucket of any number of sentences advances at once, and no word is padded to
another's candidates.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from postacc_jax.errors import InputError
from postacc_jax.parallel import refuse_fork
from postacc_jax.taggers.corpus import Text, offsets_of, spans
from postacc_kernels import hmm

BATCH_EDGES = 1 << 17
MAX_EDGES = 1 << 25  # between two cut nodes; about 100 bytes each
DECODERS = {"viterbi": hmm.viterbi, "posterior": hmm.forward_backward}

Indices = Int[np.ndarray, " n"]
Values = Float[np.ndarray, " n"]


class Transitions(NamedTuple):
    """P(c | a, b) is `table[context[a, b], c]`. The last state is the sentence boundary.

    Contexts that were never seen share rows, which keeps 472 tags to megabytes. Row 0 leads from
    the first boundary mark to the second.
    """

    context: Int[np.ndarray, "state state"]
    table: Float[np.ndarray, "row state"]


class Lexicon(NamedTuple):
    """The candidates of form f are the entries from `offsets[f]` up to `offsets[f + 1]`."""

    offsets: Int[np.ndarray, " form+1"]
    tags: Int[np.ndarray, " entry"]
    emission: Float[np.ndarray, " entry"]  # P(form | tag), up to a factor for each form

    @property
    def forms(self) -> Int[np.ndarray, " entry"]:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Model(NamedTuple):
    """An HMM for the forms of one text."""

    transitions: Transitions
    lexicon: Lexicon
    second_order: Callable[[Indices, Indices], Values] | None = None  # emission(entry, previous tag)


class Batch(NamedTuple):
    """A trellis, and what its nodes and edges stand for."""

    trellis: hmm.Trellis
    position: Int[np.ndarray, " node"]  # in the chain
    entry: Int[np.ndarray, " node"]  # of the lexicon; one past its end at a boundary
    cell: Int[np.ndarray, " edge"]  # of the flattened table of transitions


def chain(text: Text) -> tuple[Int[np.ndarray, " position"], Int[np.ndarray, " word"]]:
    """The forms of the chain, with one more form for the boundary, and where each word went."""
    lengths = text.lengths[text.lengths > 0]
    places = np.arange(len(text.words)) + np.repeat(2 * np.arange(1, len(lengths) + 1), lengths)
    forms = np.full(len(text.words) + 2 * len(lengths) + 2, len(text.forms))
    forms[places] = text.words
    return forms, places


def batches(model: Model, forms: Int[np.ndarray, " position"], skip_certain: bool) -> Iterator[Batch]:
    """Splits the chain at cut nodes. `skip_certain` leaves out edges that join two, which decide nothing."""
    offsets = np.append(model.lexicon.offsets, model.lexicon.offsets[-1] + 1)
    first, width = offsets[forms], np.diff(offsets)[forms]
    tags = np.append(model.lexicon.tags, len(model.transitions.context) - 1)
    nodes = width[1:] * width[:-1]
    cuts = np.flatnonzero(nodes == 1) + 1
    edges = offsets_of(nodes[1:] * width[:-2])[cuts - 1]
    if len(cuts) > 1 and (most := np.diff(edges).max()) > MAX_EDGES:
        raise InputError(
            f"a run of ambiguous words has {most:,} tag trigrams, over the limit of {MAX_EDGES:,}; "
            "allow fewer --candidates or end the sentence earlier"
        )
    low = 0
    while low < len(cuts) - 1:
        high = max(low + 1, int(np.searchsorted(edges, edges[low] + BATCH_EDGES - hmm.ROW - 2, "right")) - 1)
        part = slice(cuts[low] - 1, cuts[high] + 1)
        yield _lay_out(model, tags, first[part], width[part], part.start, skip_certain)
        low = high


def _lay_out(
    model: Model, tags: Indices, first: Indices, width: Indices, origin: int, skip_certain: bool
) -> Batch:
    """The trellis of a piece of the chain that begins and ends with a cut node."""
    index = np.arange(len(width))
    nodes = width * np.roll(width, 1)
    nodes[0] = 0  # this position only lends its tag to the first cut node
    depth = index - np.roll(np.maximum.accumulate(np.where(nodes == 1, index, 0)), 1)
    in_degree = np.roll(width, 2)  # the edges that enter each node of a position
    in_degree[:2] = 0
    if skip_certain:
        in_degree[(nodes == 1) & (in_degree == 1)] = 0
        nodes[2:-1][(in_degree[2:-1] == 0) & (in_degree[3:] == 0)] = 0
    depth[in_degree == 0] = 0
    order = np.flatnonzero(nodes)
    order = order[np.argsort(depth[order].astype(np.min_scalar_type(depth.max())), kind="stable")]
    node_offsets = offsets_of(nodes[order])
    base = np.zeros_like(index)
    base[order] = node_offsets[:-1]

    # Nodes run through the previous word's candidates fastest, so a node's sources are adjacent.
    position = np.repeat(order, nodes[order])
    previous = position - 1
    own, other = np.divmod((np.arange(len(position)) - base[position]).astype(np.int32), width[previous])
    entry = first[position] + own
    tag, previous_tag = tags[entry], tags[first[previous] + other]
    is_cut, entering = nodes[position] == 1, in_degree[position]
    states = len(model.transitions.context)
    row = model.transitions.context.ravel()[previous_tag * states + tag] * states
    emission = np.append(model.lexicon.emission, 1.0)[entry]
    if model.second_order is not None:
        matters = np.flatnonzero((tag != states - 1) & ~(is_cut & skip_certain))
        emission[matters] = model.second_order(entry[matters], previous_tag[matters])

    source = spans(base[previous] + other * entering, entering)
    target = np.repeat(np.arange(len(position)), entering)
    cell = row[source] + tag[target]
    with np.errstate(divide="ignore"):
        log_weight = np.log(model.transitions.table.ravel()[cell] * emission[target])

    trellis = _packed(
        source, target, log_weight, is_cut, np.bincount(depth, nodes * in_degree).astype(np.int64)
    )
    return Batch(trellis, position + origin, entry, cell)


def _packed(
    source: Indices,
    target: Indices,
    log_weight: Values,
    is_cut: Bool[np.ndarray, " node"],
    bucket_edges: Indices,
) -> hmm.Trellis:
    """Cuts each bucket's edges into rows, and pads the arrays to one of a few sizes, so that few are compiled."""
    rows = -(-bucket_edges // hmm.ROW)
    bounds = np.repeat(offsets_of(bucket_edges)[:-1], rows) + hmm.ROW * spans(np.zeros_like(rows), rows)
    size = BATCH_EDGES
    while size < max(len(source), len(is_cut)) + hmm.ROW:
        size *= 2

    def padded(values: np.ndarray, dtype: type) -> Any:
        out: np.ndarray = np.zeros(size, dtype)
        out[: len(values)] = values
        return out

    return hmm.Trellis(
        source=padded(source, np.int32),
        target=padded(target, np.int32),
        log_weight=padded(log_weight, np.float64),
        is_cut=padded(is_cut, np.bool_),
        bounds=padded(np.append(bounds, len(source)), np.int32),
        rows=cast(Any, np.int32(len(bounds))),
    )


def _run(decoder: str, batch: Batch) -> tuple[Values, Values, float]:
    refuse_fork()
    with jax.enable_x64(True):
        nodes, edges, log_total = jax.device_get(DECODERS[decoder](batch.trellis))
    return nodes[: len(batch.entry)], edges[: len(batch.cell)], float(log_total)


def decode(model: Model, text: Text, decoder: str) -> Int[np.ndarray, " word"]:
    """The likeliest sequence of tags ("viterbi"), or the likeliest tag of each word ("posterior")."""
    forms, places = chain(text)
    chosen = model.lexicon.offsets[forms]
    for batch in batches(model, forms, skip_certain=True):
        mass, position, entry = _run(decoder, batch)[0], batch.position, batch.entry
        if decoder == "posterior":
            starts = np.flatnonzero(np.diff(position, prepend=-1) | np.diff(entry, prepend=-1))
            mass, position, entry = np.add.reduceat(mass, starts), position[starts], entry[starts]
            starts = np.flatnonzero(np.diff(position, prepend=-1))
            mass = mass == np.repeat(np.maximum.reduceat(mass, starts), np.diff(starts, append=len(mass)))
        best = np.flatnonzero(mass)
        best = best[np.diff(position[best], prepend=-1) != 0]  # the first of equals
        chosen[position[best]] = entry[best]
    return model.lexicon.tags[chosen[places]]


def expected_counts(model: Model, text: Text) -> tuple[Float[np.ndarray, "row state"], Values, float]:
    """How often each transition and each entry of the lexicon is used, and the text's log-likelihood."""
    table = model.transitions.table
    cells, entries, log_likelihood = np.zeros(table.size), np.zeros(len(model.lexicon.tags) + 1), 0.0
    for batch in batches(model, chain(text)[0], skip_certain=False):
        nodes, edges, log_total = _run("posterior", batch)
        np.add.at(cells, batch.cell, edges)
        np.add.at(entries, batch.entry[1:], nodes[1:])  # node 0 ended the batch before
        log_likelihood += log_total
    return cells.reshape(table.shape), entries[:-1], log_likelihood
