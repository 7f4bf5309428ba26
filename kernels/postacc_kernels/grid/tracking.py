"""Follows the best shape through a leg of points, for a third of what a scan at each of them costs.

Late in a series the optimum moves little. So the grid is scanned once, at the leg's start, and only a few shapes
around the optimum get sums at every point. The whole leg then enters the grid's sums as three points.

Every shape is nearly straight over a leg, so the leg adds to its squared error nearly the points' scatter about a
line, or more. While the tracked error is below that plus what the other shapes had at the scan, none has overtaken.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from postacc_kernels.backend import keep, tuning
from postacc_kernels.grid import peak, radau, scanning
from postacc_kernels.grid.basis import Grid
from postacc_kernels.grid.peak import Lanes, Nodes, Stencil
from postacc_kernels.grid.scanning import Doubt, State
from postacc_kernels.grid.sums import SSE_PRECISION, Best, Fits, Loss, Pulled, Sums
from postacc_kernels.model import Fit
from postacc_kernels.powers import log, whole_powers
from postacc_kernels.running import Points, accumulate, walk

LEG = 48  # points
_STEPS = np.arange(5)  # one for each tracked shape
_SPACING = 0.22  # of their rates, as a share of the middle one, times the grid's nodes in an octave
_REACH = 0.55  # nodes of the grid from the middle shape, within which interpolation is trusted
_RIVALS = np.array([-2.0, 2.0])[None, :, None]  # nodes from it; no second peak fits in between
_STRAIGHT = 0.95  # of the best line's squared error on a leg: no shape bends enough to have less
_WIDEST = 0.35  # leg, as a share of the distance in log x over which a basis bends


class _Tracker:
    """The shapes around the optimum at a leg's start. Their sums are interpolated from the grid's."""

    def __init__(self, grid: Grid, loss: Loss, state: State) -> None:
        self.grid, self.loss, self.before = grid, loss, state.sums
        pulled = Pulled.of(grid, loss, state.sums)
        scan = scanning.scan(grid, pulled, state.sums)

        # With evenly spaced rates, the bases are the lowest times powers of the basis at the spacing.
        spacing = _SPACING / grid.per_octave
        self.rates = 1 + spacing * (_STEPS - _STEPS.mean())[None, :, None]
        places = grid.per_octave * np.log2(self.rates)
        self.stencil = Stencil(places.ravel())
        centre = keep(jnp.maximum(scan.position, -places.min()))
        self.middle = keep(grid.rate(centre))
        two_rates = self.middle * np.array([self.rates.min(), spacing])[None, :, None]
        self.shape = keep(grid.shape(two_rates, state.first_x))
        self.unit = keep(1 / grid.basis(state.first_x, state.first_log_x, self.shape))

        def between(values: Nodes, places: np.ndarray) -> Nodes:
            weights = keep(peak.EVEN.weights((centre - scan.centre + places).swapaxes(0, 1)))
            return peak.dot(weights, values).swapaxes(0, 1)

        fits = keep(Fits._make(between(values, places) for values in scan.fits))
        mean, var, cov = pulled.sums(fits)
        self.sums = state.sums._replace(mean=mean, var=var, cov=cov)

        # The bounds of the shape are places to rest at. The ends of the reach are not.
        self.low = keep(jnp.where(scan.position > -places.min(), -_REACH, -centre))
        self.high = keep(jnp.minimum(grid.end - centre, _REACH))
        inside = (centre + _RIVALS >= 0) & (centre + _RIVALS <= grid.end)
        beside = jnp.where(inside, between(scan.fits.root, _RIVALS) ** 2, 0.0).max(axis=1, keepdims=True)
        # A scan overlooks rough sums where its fit explains little, but the leg's fits may explain everything.
        error = partial(peak.EVEN.error, place=centre - scan.centre)
        drift = pulled.drift(scan.fits, fits.scale, error).max(axis=1, keepdims=True)
        sound = (scan.doubt <= 0) & (pulled.total * drift <= 2 * pulled.allowed(scan.best.sse))
        # The least squared error of the shapes that are not tracked.
        self.rival = keep(jnp.where(sound, pulled.total - jnp.maximum(beside, scan.second), -jnp.inf))
        self.sse_error = keep(scan.sse_error)  # the tracked sums inherit it
        # A basis bends over the distance from the first x, or over 1 if that is less. Decaying weights bend too.
        bend = 1.0 if loss.decay is None else jnp.minimum(2 / loss.decay, 1.0)
        self.widest = keep(_WIDEST * jnp.minimum(state.sums.log_x - state.first_log_x, bend))

    def step(self, sums: Sums, points: Points, log_x: Lanes, added: Lanes) -> tuple[Sums, tuple[Best, Lanes]]:
        """The best fit after each point, and 1 where it is in doubt. Every shape's error has grown by `added`."""
        lowest, ratio = jnp.split(keep(self.unit * self.grid.basis(points.x, log_x, self.shape)), 2, axis=1)
        basis = lowest * whole_powers(ratio, _STEPS)
        sums = sums.add(self.loss, jnp.zeros(log_x.shape, bool), log_x, points.y, points.weight, basis)
        pulled = Pulled.of(self.grid, self.loss, sums)
        fits = pulled.fits(sums.mean, sums.var, sums.cov)
        top = self.stencil.climb(fits.root, jnp.zeros_like(log_x), self.low, self.high)
        fit, accuracy = pulled.interpolate(fits, top)
        best = pulled.best(self.middle * peak.dot(self.rates, top.weights), fit)

        width = log_x - self.before.log_x
        unrivalled = (jnp.abs(top.place) != _REACH) & (best.sse < self.rival * self.loss.fade(width) + added)
        # What interpolation and the three points lose is small only while the leg is a small part of the whole.
        small = (width <= self.widest) & (sums.weight <= 2 * self.before.weight)
        sse_error = self.sse_error + 4 * fit.root * top.error(fits.root)
        accurate = accuracy.within_allowance & (sse_error <= SSE_PRECISION * best.sse)
        return sums, (best, jnp.where(accurate & unrivalled & small, 0.0, 1.0))


def _absorb(grid: Grid, loss: Loss, state: State, rule: radau.Rule, log_x: Lanes, y: Lanes) -> State:
    """The state after a leg whose rule is measured from its first point."""
    at, first = log_x + rule.t, jnp.zeros(rule.t.shape, bool)
    three = keep((Points(jnp.exp(at), y + rule.y, rule.weight * loss.fade(rule.t), first), at))
    after, _ = walk(
        lambda state, rows: (scanning.add(grid, loss, state, *rows), ()), 1, state, (), three, len(at)
    )
    sums = after.sums._replace(var_y=after.sums.var_y + rule.leftover * loss.fade(rule.t[-1:]))
    return state._replace(length=state.length + LEG, sums=sums)


def step(grid: Grid, loss: Loss, state: State, points: Points) -> tuple[State, Fit, Doubt]:
    """`scanning.step` for a leg that continues each lane's series.

    From a lane's first doubt on, its fits and its state are void, and must be found by scanning.
    """
    points = Points._make(v[:, None] for v in points)
    log_x = keep(log(points.x))
    tracker, (first_log_x, first_y) = _Tracker(grid, loss, state), keep((log_x[:1], points.y[:1]))

    def follow(carried: tuple[Sums, radau.Moments], rows: tuple[Points, Lanes]) -> tuple[Any, Any]:
        (sums, moments), (points, log_x) = carried, rows
        t = log_x - first_log_x
        terms = radau.terms(t, points.y - first_y, points.weight / (fade := loss.fade(t)))
        moments = keep(accumulate(moments, jnp.ones_like(t), terms))
        sums, results = tracker.step(sums, points, log_x, _STRAIGHT * radau.scatter(moments) * fade)
        return (sums, moments), results

    carried, blank = (tracker.sums, radau.start(log_x.shape[2])), jnp.zeros_like(log_x)
    out = (Best._make(blank for _ in Best._fields), blank)
    (_, moments), (best, doubt) = walk(follow, tuning().stride, carried, out, (points, log_x), LEG)
    rule = radau.rule(moments)
    doubt = doubt.at[-1].set(jnp.where((rule.weight > 0).all(axis=0), doubt[-1], 1.0))
    fit, doubt = scanning.conclude(grid, loss, state, points.x, log_x, best, doubt)
    return _absorb(grid, loss, state, rule, first_log_x, first_y), fit, doubt
