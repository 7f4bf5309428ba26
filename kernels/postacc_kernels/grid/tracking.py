"""Follows the best shape through a segment of points, for a third of what a scan at each of them costs.

Late in a series the optimum moves little. So the grid is scanned once, at the segment's start, and only five shapes
around the optimum get sums at every point. The whole segment then enters the grid's sums as three points.

Every shape is nearly straight over a segment. So the segment adds to any shape's squared error nearly the scatter
of its points about a line, or more, and no other shape has overtaken the tracked one while

    tracked sse < discount * (least sse of the untracked shapes at the scan) + 0.95 * scatter.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from postacc_kernels.backend import materialize, tuning
from postacc_kernels.grid import interpolation, radau, scanning
from postacc_kernels.grid.basis import ShapeGrid
from postacc_kernels.grid.interpolation import Lanes, Nodes, Stencil
from postacc_kernels.grid.scanning import RefitCode, ScanState
from postacc_kernels.grid.sums import SSE_PRECISION, Anchored, Objective, Optimum, ShapeFits, Sums
from postacc_kernels.model import Fit
from postacc_kernels.powers import log, whole_powers
from postacc_kernels.running import Points, accumulate, scan_rows

SEGMENT = 48  # points
# The codes of a fit that needs a scan. UNSURE leaves the state after the segment sound, and VOID does not.
UNSURE, VOID = 1, 2
_STEPS = np.arange(5)  # one for each tracked shape
_SPACING = 0.22  # of their rates, as a share of the middle one, times the grid's nodes in an octave
_TRUSTED = 0.55  # nodes of the grid from the middle shape, within which interpolation is trusted
_NEIGHBOURS = np.array([-2.0, 2.0])[None, :, None]  # nodes from it; no second maximum fits in between
_STRAIGHT = 0.95  # of the best line's squared error on a segment: no shape bends enough to have less
_WIDEST = 0.35  # segment, as a share of the distance in log x over which a basis bends


class _Tracker:
    """The shapes around the optimum at a segment's start. Their sums are interpolated from the grid's."""

    def __init__(self, grid: ShapeGrid, objective: Objective, state: ScanState) -> None:
        self.grid, self.objective, self.before = grid, objective, state.sums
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
        mean, var, cov = anchored.sums(fits)
        self.sums = state.sums._replace(mean=mean, var=var, cov=cov)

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

    def step(
        self, sums: Sums, points: Points, log_x: Lanes, added: Lanes
    ) -> tuple[Sums, tuple[Optimum, Lanes]]:
        """The best fit after each point, and its code. Every shape's error has grown by `added`."""
        two_bases = materialize(self.unit * self.grid.basis(points.x, log_x, self.shape))
        lowest, ratio = jnp.split(two_bases, 2, axis=1)
        basis = lowest * whole_powers(ratio, _STEPS)
        sums = sums.add(self.objective, jnp.zeros(log_x.shape, bool), log_x, points.y, points.weight, basis)
        anchored = Anchored.of(self.grid, self.objective, sums)
        fits = anchored.fits(sums.mean, sums.var, sums.cov)
        maximum = self.stencil.maximize(fits.root, jnp.zeros_like(log_x), self.low, self.high)
        fit, accuracy = anchored.interpolate(fits, maximum)
        best = anchored.best(self.middle * interpolation.dot(self.rates, maximum.weights), fit)

        width = log_x - self.before.log_x
        others = self.untracked_sse * self.objective.discount(width) + added
        still_best = (jnp.abs(maximum.place) != _TRUSTED) & (best.sse < others)
        # What interpolation and the three points lose is small only while the segment is a small part of all.
        short = (width <= self.widest) & (sums.weight <= 2 * self.before.weight)
        sse_error = self.sse_error + 4 * fit.root * maximum.error(fits.root)
        accurate = accuracy.within_allowance & (sse_error <= SSE_PRECISION * best.sse)
        return sums, (best, jnp.where(short, jnp.where(accurate & still_best, 0.0, UNSURE), VOID))


def _merge_segment(
    grid: ShapeGrid, objective: Objective, state: ScanState, nodes: radau.RadauNodes, log_x: Lanes, y: Lanes
) -> ScanState:
    """The state after a segment. Its nodes are measured from its first point, (`log_x`, `y`)."""
    at, first = log_x + nodes.t, jnp.zeros(nodes.t.shape, bool)
    three = Points(
        x=jnp.exp(at), y=y + nodes.y, weight=nodes.weight * objective.discount(nodes.t), first=first
    )

    def add(state: ScanState, row: tuple[Points, Lanes]) -> tuple[ScanState, tuple[()]]:
        return scanning.add(grid, objective, state, *row), ()

    after, _ = scan_rows(add, 1, state, (), materialize((three, at)), len(at))
    sums = after.sums._replace(var_y=after.sums.var_y + nodes.leftover * objective.discount(nodes.t[-1:]))
    return state._replace(length=state.length + SEGMENT, sums=sums)


def step(
    grid: ShapeGrid, objective: Objective, state: ScanState, points: Points
) -> tuple[ScanState, Fit, RefitCode]:
    """`scanning.step` for a segment that continues each lane's series.

    From a lane's first code above 0 on, its fits in the segment must be found by scanning.
    """
    points = Points._make(v[:, None] for v in points)
    log_x = materialize(log(points.x))
    tracker = _Tracker(grid, objective, state)
    first_log_x, first_y = materialize((log_x[:1], points.y[:1]))

    def follow(carried: tuple[Sums, radau.Moments], rows: tuple[Points, Lanes]) -> tuple[Any, Any]:
        (sums, moments), (points, log_x) = carried, rows
        t = log_x - first_log_x
        discount = objective.discount(t)
        terms = radau.terms(t, points.y - first_y, points.weight / discount)
        moments = materialize(accumulate(moments, jnp.ones_like(t), terms))
        sums, results = tracker.step(sums, points, log_x, _STRAIGHT * radau.scatter(moments) * discount)
        return (sums, moments), results

    carried, blank = (tracker.sums, radau.start(log_x.shape[2])), jnp.zeros_like(log_x)
    out = (Optimum._make(blank for _ in Optimum._fields), blank)
    stride = tuning().stride(log_x.shape[2])
    (_, moments), (best, refit) = scan_rows(follow, stride, carried, out, (points, log_x), SEGMENT)
    nodes = radau.nodes(moments)
    refit = refit.at[-1].set(jnp.where((nodes.weight > 0).all(axis=0), refit[-1], VOID))
    fit, refit = scanning.to_parameters(grid, objective, state, points.x, log_x, best, refit)
    return _merge_segment(grid, objective, state, nodes, first_log_x, first_y), fit, refit
