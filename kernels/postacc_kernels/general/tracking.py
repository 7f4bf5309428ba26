"""Carries a solution on to the next levels of its series, at a cost that does not depend on their points.

Near the solution's coordinates u, each term of the model is its Taylor polynomial of second order in `u' - u`. So
every column of `projection` is a combination of a few fixed *features*: the bases, the solution's residual, and the
terms' first and second derivatives. The features' products are kept as running sums, and each level takes a
Gauss-Newton step on them. A trend stays pending, for `levenberg`, unless

- a further step would gain under `tolerance` of its error, and
- the neglected third order is as small. With first and second orders of norms f and s, it is about `s**2 / f`.

Under Huber's loss each observation keeps the side of the threshold that it has under the solution. Those within add
their squared residual, and the others a linear term. That holds while the fit moves little against the threshold.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from postacc_kernels.backend import compiled, in_one_loop, materialize
from postacc_kernels.general import linalg
from postacc_kernels.general.lanes import NODES, TileShape, add_up, pack, read, take, unpack
from postacc_kernels.general.levenberg import direction, move
from postacc_kernels.general.projection import choose, limit, project, term
from postacc_kernels.general.solutions import CONVERGED, PENDING, ROUGH, Records, Solution, fetch, store
from postacc_kernels.general.tables import Objective, Points, Prefixes, Table, read_rows
from postacc_kernels.model import Params, RegressionModel
from postacc_kernels.powers import simplified

MAX_FEATURES = 24  # past these the sums cost more than the points
_DAMPING = 1e-9
_HUBER_MOVE = 2e-3  # of the error: the loss is then off by about the square of this

Features = Float[Array, "feature point lane"]
Products = Float[Array, "feature feature lane"]


def _pairs(model: RegressionModel) -> list[tuple[int | None, int, int]]:
    """The second derivatives, as a term and two coordinates."""
    return [(j, i, k) for j, i in model.varying for other, k in model.varying if other == j and k <= i]


def feature_count(model: RegressionModel) -> int:
    return len(model.linear) + 1 + len(model.varying) + len(_pairs(model))


def _features(
    model: RegressionModel, value: Callable[[Params], Array], y: Array, first_x: Array, head: Solution
) -> Features:
    first_x, at, linear = jax.tree.map(lambda v: v[None], (first_x, list(head.coordinates), head.linear))
    bases = [term(model, value, first_x, j)(at) for j in range(len(linear))]
    residual = y - term(model, value, first_x, None)(at) - linalg.inner(linear, bases)
    firsts, seconds = [], []
    for j in dict.fromkeys(j for j, _ in model.varying):
        part = term(model, value, first_x, j)

        def derivatives(
            along: Array, across: Array, part: Callable[..., Array] = part
        ) -> tuple[Array, Array]:
            one, other = ([v * jnp.ones_like(first_x) for v in jnp.unstack(u)] for u in (along, across))
            return jax.jvp(lambda u: jax.jvp(part, (u,), (one,))[1], (at,), (other,))

        along, across = np.transpose([pair[1:] for pair in _pairs(model) if pair[0] == j])
        first, second = jax.vmap(derivatives)(*np.eye(len(at))[[along, across]])
        firsts += [first[k] for k in np.flatnonzero(along == across)]
        seconds.append(jnp.broadcast_to(second, (len(second), *residual.shape)))
    single = [v[None] for v in jnp.broadcast_arrays(*bases, residual, *firsts)]
    return materialize(jnp.concatenate(materialize([*single, *seconds])))


class _Combinations(NamedTuple):
    """Each entry is `factor * multiple[term] * z[left] * z[right]`, with `z = (1, u' - u)`.

    The rows are `projection`'s columns, then the fit's changes of first and of second order.
    """

    factor: Float[np.ndarray, "row feature"]
    term: Int[np.ndarray, "row feature"]  # a linear parameter of the solution, counted from 1, or 0 for none
    left: Int[np.ndarray, "row feature"]
    right: Int[np.ndarray, "row feature"]

    @classmethod
    def of(cls, model: RegressionModel) -> "_Combinations":
        residual = len(model.linear)
        derivative = {pair: residual + 1 + k for k, pair in enumerate(model.varying)}
        size = residual + 1 + len(derivative)
        entries = np.zeros((size + 2, feature_count(model), 4))
        entries[range(size), range(size), 0] = 1
        expansion = [(j, 1.0, i + 1, 0) for j, i in model.varying]
        expansion += [(j, 0.5 if i == k else 1.0, i + 1, k + 1) for j, i, k in _pairs(model)]
        for feature, (j, factor, left, right) in enumerate(expansion, residual + 1):
            multiple = 0 if j is None else j + 1
            entries[residual, feature] = -factor, multiple, left, right
            entries[size + (right > 0), feature] = factor, multiple, left, right
            if j is not None:
                entries[j, feature] = factor, 0, left, right
            if right:
                entries[derivative[j, left - 1], feature] = 1, 0, right, 0
                entries[derivative[j, right - 1], feature] = 1, 0, left, 0
        return cls(entries[..., 0], *np.moveaxis(entries[..., 1:], 2, 0).astype(np.int32))

    def at(self, rows: slice, head: Solution, point: linalg.Vector) -> Float[Array, "row feature lane"]:
        one = jnp.ones_like(head.sse)
        z = materialize(pack([one, [new - old for new, old in zip(point, head.coordinates, strict=True)]]))
        multiples = materialize(pack([one, head.linear]))
        scale = self.factor[rows, :, None] * take(multiples, self.term[rows])
        return materialize(scale * take(z, self.left[rows]) * take(z, self.right[rows]))


def _combined(
    combinations: Float[Array, "row feature lane"], products: Products
) -> Float[Array, "row row lane"]:
    half = materialize(add_up(combinations[:, :, None], products[None], axis=1))
    return materialize(add_up(half[:, None], combinations[None], axis=2))


class _Sums(NamedTuple):
    """The features' products, with the anchor's."""

    fitted: Products  # whose minimum is the trend
    plain: Products | None  # under Huber's loss, those of the squared error


def _products(model: RegressionModel, features: Features, weight: Array, threshold: Array | None) -> _Sums:
    """Added up over the points."""

    def outer(features: Features, weight: Array) -> Products:
        return add_up(weight[None, None], features[:, None], features[None], axis=2)

    if threshold is None:
        return _Sums(fitted=outer(features, weight), plain=None)
    count = len(model.linear)
    is_residual = (np.arange(len(features)) == count)[:, None, None]
    clipped = jnp.where(
        is_residual, jnp.clip(features, -threshold[None, None], threshold[None, None]), features
    )
    clipped, inside = materialize(
        (clipped, jnp.where(jnp.abs(features[count]) <= threshold[None], weight, 0.0))
    )
    with_residual = is_residual | is_residual.swapaxes(0, 1)
    fitted = jnp.where(with_residual, outer(clipped, weight), outer(clipped, inside))
    return _Sums(fitted=fitted, plain=outer(features, weight))


def _centred(model: RegressionModel, features: Features, centres: Float[Array, "feature lane"]) -> Features:
    if model.free_constant is None:
        return features
    return materialize(features - centres[:, None] * features[model.free_constant][None])


class _Estimate(NamedTuple):
    point: linalg.Vector
    linear: linalg.Vector
    change: linalg.Vector  # of the linear parameters, for the centred bases
    sse: Array
    possible: Array  # the gain of a further step
    trial: linalg.Vector  # where that step leads


class _Segment(NamedTuple):
    """What stays fixed while the lanes go through their levels."""

    model: RegressionModel
    head: Solution
    centres: Float[Array, "feature lane"]
    tolerance: Array

    def estimate(self, products: Products, point: linalg.Vector, leftover: Array) -> _Estimate:
        model, head = self.model, self.head
        combinations = _Combinations.of(model).at(slice(-2), head, point)
        rows = jnp.unstack(_combined(combinations, products))
        matrix = [jnp.unstack(row[: i + 1]) for i, row in enumerate(rows)]
        centres = jnp.unstack(materialize(add_up(combinations, self.centres[None], axis=1)))
        local, change = in_one_loop(project(model, matrix, centres, head.linear))
        step, sse = direction(model, point, local, _DAMPING), local.sse + leftover
        possible = linalg.gain(local.hessian, local.descent, step)
        trial = choose(possible > self.tolerance / 100 * sse, move(model, point, step), list(point))
        possible, trial = in_one_loop((possible + 0 * sse, trial))
        return _Estimate(
            point=point, linear=local.linear, change=change, sse=sse, possible=possible, trial=trial
        )

    def judge(self, sums: _Sums, found: _Estimate) -> tuple[Array, Array]:
        """The squared error, and whether the sums still stand for the points."""
        count = len(self.model.linear)
        at = partial(_Combinations.of(self.model).at, head=self.head, point=found.point)
        # The changes have no part in the bases or the residual.
        products = (sums.fitted if sums.plain is None else sums.plain)[count + 1 :, count + 1 :]
        orders = (
            _combined(at(slice(-2, None))[:, count + 1 :], products) if found.point else jnp.zeros((2, 2, 1))
        )
        first, second = orders[0, 0], orders[1, 1]
        valid = (second * second <= self.tolerance * found.sse * first) & (16 * second <= first)
        if sums.plain is None:
            return found.sse, valid
        combinations = at(slice(count + 1))
        residual = combinations[count] - linalg.inner(
            [v[None] for v in found.change], list(combinations[:count])
        )
        moved = sums.fitted[count, count] - found.sse
        return _combined(materialize(residual)[None], sums.plain)[0, 0], valid & (
            moved <= _HUBER_MOVE * found.sse
        )


class _Position(NamedTuple):
    sums: _Sums
    leftover: Float[Array, " lane"]
    log_x: Float[Array, " lane"]
    trial: Float[Array, "coordinate lane"]
    lost: Array
    records: Records


@compiled("model", "shape", "robust", donate=("records",))
def track(
    model: RegressionModel,
    shape: TileShape,
    robust: bool,
    table: Table,
    objective: Objective,
    records: Records,
    heads: Int[Array, " job"],
    lengths: Int[Array, " job"],
    count: Any,
    tolerance: Any,
) -> Records:
    """From each of the first `count` records in `heads`, fills the same slot of the next `lengths` trends."""
    target, recency, size = objective.target, objective.recency, feature_count(model)
    # The residual is small as it is, and the constant is what the others are measured by.
    movable = np.array([[i not in (model.free_constant, len(model.linear))] for i in range(size)])

    def run_tile(first: Array, records: Records) -> Records:
        record, valid = shape.jobs(heads, count, first)
        length = jnp.where(valid, shape.jobs(lengths, count, first)[0], 0)
        prefixes, head = Prefixes.of(table, record), fetch(model, records, record)
        threshold = head.threshold if robust else None

        def features_at(points: Points) -> Features:
            value = partial(points.values, model, target)
            return simplified(partial(_features, model, value, points.y, prefixes.first_x, head))

        def add_rows(row: Any, state: tuple[_Sums, Array, Array]) -> tuple[_Sums, Array, Array]:
            sums, centres, leftover = state
            rows, more, _ = read_rows(table, prefixes, recency, row, shape.height)
            features = features_at(rows)
            centres = materialize(jnp.where(movable & (row == 0), features[:, 0], centres))
            products = _products(model, _centred(model, features, centres), rows.weight, threshold)
            return jax.tree.map(jnp.add, sums, products), centres, leftover + more

        none = jnp.zeros((size, size, shape.lanes))
        start = (_Sums(fitted=none, plain=none if robust else None), none[0], none[0, 0])
        sums, centres, leftover = shape.over_rows(prefixes.rows.max(), add_rows, start)
        at_limit = _features(model, lambda p: limit(model, target, p), target, prefixes.first_x, head)
        anchor = objective.anchor + none[0, :1]
        anchored = materialize(_products(model, _centred(model, at_limit, centres), anchor, None).fitted)
        segment = _Segment(model=model, head=head, centres=centres, tolerance=tolerance)

        def advance(
            ahead: Array, features: Features, log_x: Array, weight: Array, now: _Position
        ) -> _Position:
            discount = materialize(jnp.exp(recency * (now.log_x - log_x[0])))
            sums = jax.tree.map(
                lambda old, new: anchored + discount[None, None] * (old - anchored) + new,
                now.sums,
                _products(model, features, weight, threshold),
            )
            sums, leftover = materialize((sums, now.leftover * discount))
            trial, linear = list(jnp.unstack(now.trial)), head.linear
            like = _Estimate(
                point=trial, linear=linear, change=linear, sse=leftover, possible=leftover, trial=trial
            )

            def step(_: Array, packed: Array) -> Array:
                return pack(segment.estimate(sums.fitted, unpack(packed, like).trial, leftover))

            found = unpack(lax.fori_loop(0, 2, step, pack(like)), like)
            sse, holds = segment.judge(sums, found)
            lost = materialize(now.lost | ~holds)
            state = jnp.where(
                found.possible <= tolerance * found.sse,
                jnp.where(head.state == ROUGH, ROUGH, CONVERGED),
                PENDING,
            )
            solution = head._replace(coordinates=found.point, linear=found.linear, sse=sse, state=state)
            solution = in_one_loop(choose(lost, head._replace(state=PENDING), solution))
            return _Position(
                sums=sums,
                leftover=leftover,
                log_x=log_x[0],
                trial=pack(found.trial) if trial else now.trial,
                lost=lost,
                records=store(now.records, record + ahead, ahead <= length, solution),
            )

        def advance_row(row: Array, now: _Position) -> _Position:
            ahead = NODES * row + 1
            index = prefixes.trend[None] + jnp.minimum(ahead + jnp.arange(NODES)[:, None], length[None])
            points = materialize(Points._make(take(v, index) for v in (table.log_x, table.y, table.weight)))
            features = _centred(model, features_at(points), centres)

            def one(i: Array, now: _Position) -> _Position:
                log_x, weight = read(points.log_x, i, 1), read(points.weight, i, 1)
                return advance(ahead + i, read(features, i, 1, axis=1), log_x, weight, now)

            return lax.fori_loop(0, NODES, one, now)

        position = _Position(
            sums=jax.tree.map(lambda v: v + anchored, sums),
            leftover=leftover,
            log_x=prefixes.last_log_x,
            trial=pack(head.coordinates) if head.coordinates else none[0, :0],
            lost=~valid,
            records=records,
        )
        longest = length.max()
        return shape.repeat(lambda row, _: NODES * row < longest, advance_row, position).records

    return shape.over_tiles(count, run_tile, records)
