"""Follows the best shape through a segment of points, for a third of what a scan at each of them costs.

Late in a series the optimum moves little. So the grid is scanned once, at the segment's start, and only five shapes
around the optimum get sums at every point. The whole segment then enters the grid's sums as three points.

Every shape is nearly straight over a segment. So the segment adds to any shape's squared error nearly the scatter
of its points about a line, or more, and no other shape has overtaken the tracked one while

    tracked sse < discount * (least sse of the untracked shapes at the scan) + 0.95 * scatter.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_kernels.backend import AnyArray, compiled, materialize, tuning
from postacc_kernels.grid import interpolation, radau, scanning
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import Lanes, Nodes, Stencil
from postacc_kernels.grid.scanning import RefitCode, ScanState
from postacc_kernels.grid.sums import SSE_PRECISION, Anchored, Increments, Objective, Optimum, ShapeFits
from postacc_kernels.model import Fit
from postacc_kernels.powers import log, whole_powers
from postacc_kernels.running import Points, put_rows, running_sum, scan_rows, take_rows

SEGMENT = 48  # points
# The codes of a fit that needs a scan. UNSURE leaves the state after the segment sound, and VOID does not.
UNSURE, VOID = 1, 2
_ROWS = np.arange(float(SEGMENT))[:, None]
_STEPS = np.arange(5)  # one for each tracked shape
_SPACING = 0.22  # of their rates, as a share of the middle one, times the grid's nodes in an octave
_TRUSTED = 0.55  # nodes of the grid from the middle shape, within which interpolation is trusted
_NEIGHBOURS = np.array([-2.0, 2.0])[None, :, None]  # nodes from it; no second maximum fits in between
_STRAIGHT = 0.95  # of the best line's squared error on a segment: no shape bends enough to have less
_WIDEST = 0.35  # segment, as a share of the distance in log x over which a basis bends


class _Added(NamedTuple):
    """`Increments` of the segment so far. The moments hold those that all shapes share.

    A point's weight grows with recency, where in `Sums` the earlier ones' shrinks. So no sum is ever discounted.
    """

    moments: radau.Moments
    basis: Nodes
    squares: Nodes
    products: Nodes

    @property
    def increments(self) -> Increments:
        return Increments(*radau.totals(self.moments), self.basis, self.squares, self.products)


def _terms(weight: Lanes, basis: Nodes, y: Lanes) -> tuple[Nodes, Nodes, Nodes]:
    """What a point adds to the sums of the basis, of its square and of its product with y."""
    return weight * basis, weight * basis * basis, weight * basis * y


class _Row(NamedTuple):
    x: Lanes
    log_x: Lanes
    y: Lanes  # less the mean before the segment
    weight: Lanes  # times the growth
    growth: Lanes  # of the weight of a new point, since the last before the segment


class _Tracker:
    """The shapes around the optimum at a segment's start. Their sums are interpolated from the grid's."""

    def __init__(self, grid: ShapeGrid, objective: Objective, state: ScanState) -> None:
        self.grid, self.objective = grid, objective
        anchored = Anchored.of(grid, objective, state.sums)
        scan = scanning.scan(grid, anchored, state.sums)

        # With evenly spaced rates, the bases are the lowest times powers of the basis at the spacing.
        spacing = _SPACING / grid.per_octave
        self.rates = 1 + spacing * (_STEPS - _STEPS.mean())[None, :, None]
        places = grid.per_octave * np.log2(self.rates)
        self.stencil = Stencil(places.ravel())
        centre = materialize(jnp.maximum(scan.position, -places.min()))
        self.middle = materialize(grid.rate(centre))
        two_rates = self.middle * np.array([self.rates.min(), spacing])[None, :, None]
        self.shape = materialize(grid.shape(two_rates, state.first_x))
        self.unit = materialize(1 / grid.basis(state.first_x, state.first_log_x, self.shape))

        def between(values: Nodes, places: np.ndarray) -> Nodes:
            weights = materialize(interpolation.EVEN.weights((centre - scan.centre + places).swapaxes(0, 1)))
            return interpolation.dot(weights, values).swapaxes(0, 1)

        fits = materialize(ShapeFits._make(between(values, places) for values in scan.fits))
        mean, var, cov = materialize(anchored.sums(fits))
        self.before = state.sums._replace(mean=mean, var=var, cov=cov)

        # The bounds of the shape are places to rest at. The ends of the trusted range are not.
        self.low = materialize(jnp.where(scan.position > -places.min(), -_TRUSTED, -centre))
        self.high = materialize(jnp.minimum(grid.end - centre, _TRUSTED))
        inside = (centre + _NEIGHBOURS >= 0) & (centre + _NEIGHBOURS <= grid.end)
        beside = jnp.where(inside, between(scan.fits.root, _NEIGHBOURS) ** 2, 0.0).max(axis=1, keepdims=True)
        # A scan overlooks rough sums where its fit explains little, but later fits may explain everything.
        error = partial(interpolation.EVEN.error, place=centre - scan.centre)
        drift = anchored.drift(scan.fits, fits.scale, error).max(axis=1, keepdims=True)
        sound = (scan.refit <= 0) & (anchored.total * drift <= 2 * anchored.allowed(scan.best.sse))
        # The least squared error of the shapes that are not tracked.
        self.untracked_sse = materialize(
            jnp.where(sound, anchored.total - jnp.maximum(beside, scan.second), -jnp.inf)
        )
        self.sse_error = materialize(scan.sse_error)  # the tracked sums inherit it
        # A basis bends over the distance from the first x, or over 1 if that is less. Recency bends the weights too.
        bend = 1.0 if objective.recency is None else jnp.minimum(2 / objective.recency, 1.0)
        self.widest = materialize(_WIDEST * jnp.minimum(state.sums.log_x - state.first_log_x, bend))

    def add(self, added: _Added, row: _Row, first_log_x: Lanes) -> _Added:
        lowest, ratio = jnp.split(
            materialize(self.unit * self.grid.basis(row.x, row.log_x, self.shape)), 2, axis=1
        )
        basis = materialize(lowest * whole_powers(ratio, _STEPS) - self.before.mean)
        moments = radau.terms(row.log_x - first_log_x, row.y, row.weight)
        return materialize(
            jax.tree.map(running_sum, added, _Added(moments, *_terms(row.weight, basis, row.y)))
        )

    def fit(self, added: _Added, row: _Row) -> tuple[Optimum, Lanes]:
        """The best fit after each point, with its squared error times the growth, and its code."""
        before, sums = self.before, self.before.plus(added.increments, row.log_x)
        objective = self.objective._replace(anchor=self.objective.anchor * row.growth)
        anchored = Anchored.of(self.grid, objective, sums)
        fits = anchored.fits(sums.mean, sums.var, sums.cov)
        maximum = self.stencil.maximize(fits.root, jnp.zeros_like(row.y), self.low, self.high)
        fit, accuracy = anchored.interpolate(fits, maximum)
        best = anchored.best(self.middle * interpolation.dot(self.rates, maximum.weights), fit)

        others = self.untracked_sse + _STRAIGHT * radau.scatter(added.moments)
        still_best = (jnp.abs(maximum.place) != _TRUSTED) & (best.sse < others)
        # What interpolation and the three points lose is small only while the segment is a small part of all.
        short = (row.log_x - before.log_x <= self.widest) & (sums.weight <= 2 * before.weight * row.growth)
        sse_error = self.sse_error + 4 * fit.root * maximum.error(fits.root)
        accurate = accuracy.within_allowance & (sse_error <= SSE_PRECISION * best.sse)
        return best, jnp.where(short, jnp.where(accurate & still_best, 0.0, UNSURE), VOID)


def _merge_segment(
    grid: ShapeGrid,
    objective: Objective,
    state: ScanState,
    moments: radau.Moments,
    first_log_x: Lanes,
    log_x: Lanes,
) -> tuple[ScanState, Lanes]:
    """The state after a segment from `first_log_x` to `log_x`, and whether three points can stand for the segment."""
    nodes = materialize(radau.nodes(moments))
    at = first_log_x + nodes.t
    seeds = materialize(
        scanning.seed_basis(grid, materialize(jnp.exp(at)), at, state.first_x) / state.first_basis
    )
    basis = materialize(grid.square_up(seeds) - state.sums.mean)
    three = zip(*(jnp.split(values, len(at)) for values in (nodes.weight, basis, nodes.y)), strict=True)
    added = _Added(moments, *jax.tree.map(lambda a, b, c: a + b + c, *(_terms(*point) for point in three)))
    discount = objective.discount(log_x - state.sums.log_x)
    sums = state.sums.plus(added.increments, log_x, discount)
    return state._replace(length=state.length + SEGMENT, sums=sums), (nodes.weight > 0).all(axis=0)


def _track_segment(
    grid: ShapeGrid, objective: Objective, state: ScanState, x: Lanes, y: Lanes, weight: Lanes | None
) -> tuple[ScanState, Fit, RefitCode]:
    log_x, tracker = materialize(log(x)), _Tracker(grid, objective, state)
    first_log_x, growth = materialize(log_x[:1]), objective.discount(state.sums.log_x - log_x)

    def follow(added: _Added, row: _Row) -> tuple[_Added, tuple[Optimum, Lanes]]:
        row = row._replace(y=row.y - state.sums.mean_y)
        added = tracker.add(added, row, first_log_x)
        return added, tracker.fit(added, row)

    rows = _Row(x=x, log_x=log_x, y=y, weight=growth if weight is None else weight * growth, growth=growth)
    lanes, blank = x.shape[2], jnp.zeros_like(x)
    nothing = _Added(radau.start(lanes), *[jnp.zeros_like(tracker.before.mean)] * 3)
    out = (Optimum._make(blank for _ in Optimum._fields), blank)
    added, (best, code) = scan_rows(follow, tuning().stride(lanes), nothing, out, rows, SEGMENT)
    after, merged = _merge_segment(grid, objective, state, added.moments, first_log_x, log_x[-1:])
    code = jnp.where(merged | (_ROWS < SEGMENT - 1)[..., None], code, VOID)
    return after, *scanning.to_parameters(
        grid, objective, state, x, log_x, best._replace(sse=best.sse / growth), code
    )


class Tracked(NamedTuple):
    """A block of segments. From the row `unsure` on, a segment's results must be found by scanning."""

    results: Any  # for each row
    unsure: Float[AnyArray, "segment lane"]  # a row of the segment, or SEGMENT
    void: Float[
        AnyArray, "segment lane"
    ]  # the row from which the state is lost too, and so all later segments
    states: ScanState  # before each segment


@compiled("grid", "report", donate=("out",))
def track_block(
    grid: ShapeGrid,
    report: Callable[[Fit, RefitCode, Objective], tuple[Any, Array]],
    state: ScanState,
    out: Tracked,
    points: Points,
    rows: int,
    objective: Objective,
) -> tuple[ScanState, Tracked]:
    """Continues each lane's series with points that are given as (lane, row).

    `report` turns fits into results, and may clear their codes.
    """

    def advance(segment: Array, carried: tuple[ScanState, Tracked]) -> tuple[ScanState, Tracked]:
        state, out = carried
        # The barrier puts the copy first, so that the state can then be updated in place.
        states, state = materialize((put_rows(out.states, state, segment), state))
        part = take_rows((points.x, points.y, points.weight), segment * SEGMENT, SEGMENT, axis=1)
        after, fit, code = _track_segment(
            grid, objective, state, *materialize(jax.tree.map(lambda v: v.T[:, None], part))
        )
        results, code = report(fit, code, objective)
        code = materialize(code)
        unsure, void = (
            jnp.where(code >= least, _ROWS, SEGMENT).min(axis=0, keepdims=True) for least in (UNSURE, VOID)
        )
        return after, Tracked(
            results=put_rows(out.results, results, segment * SEGMENT),
            unsure=put_rows(out.unsure, unsure, segment),
            void=put_rows(out.void, void, segment),
            states=states,
        )

    return jax.lax.fori_loop(0, -(-rows // SEGMENT), advance, (state, out))
