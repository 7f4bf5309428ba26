"""Independent fits by SciPy and jaxopt: the peers for speed, and the oracle for accuracy.

The formulas and Jacobians here share no code with the package. Sizes are scaled by the first, which changes
no family and is what lets these solvers converge.
"""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, leastsq

INF = np.inf
A, B, C, LOG_D = (-INF, 0), (0.01, 5), (-INF, INF), (np.log(0.01), np.log(1e7))


class Peer(NamedTuple):
    """`curve(p, t, first, bound)` gives the values at `t = log(size / first)` and a function for the
    Jacobian's columns, of which None is all ones.
    """

    curve: Callable
    ranges: list[tuple[float, float]]
    start: Callable  # from the first score and the bound
    limit: int | None = 0  # the parameter that is the asymptote


def _shaped(basis: Callable) -> Callable:
    """`c + a * phi` with a <= 0, from phi and a function that turns `a * phi` into the shapes' columns."""

    def curve(p, t, first, bound):
        phi, slopes = basis(t, first, *p[2:])
        return p[0] + p[1] * phi, lambda: [None, phi, *slopes(p[1] * phi)]

    return curve


def _pow3(t, first, b):
    phi = np.exp(-b * t)
    return phi, lambda v: [-t * v]


def _exp3(t, first, log_d):
    z = np.expm1(t) * np.exp(-log_d)
    phi = np.exp(-z)
    return phi, lambda v: [z * v]


def _ilog3(t, first, b):
    return _pow3(np.log1p(t / np.log(first)), first, b)


def _pow4(t, first, b, log_d):
    d = math.exp(min(log_d, 700))
    shifted = np.exp(t) + d
    u = np.log(shifted / (1 + d))
    phi = np.exp(-b * u)
    return phi, lambda v: [-u * v, (b * d / (1 + d) - b * d / shifted) * v]


def _mmf4(t, first, b, log_d):
    phi = 1 / (1 + np.exp(b * (t - log_d)))
    return phi, lambda v: [(log_d - t) * (w := v - v * phi), b * w]


def _wbl4(t, first, b, log_d):
    z = np.exp(b * (t - log_d))
    phi = np.exp(-z)
    return phi, lambda v: [(log_d - t) * (w := z * v), b * w]


def _bnsl(t, first, b, log_d, share, s):
    e, z = share * (5 + b) - b, (t - log_d) / s  # e runs from -b to 5
    soft = np.logaddexp(0, z)
    phi = np.exp(-b * t - e * s * soft)

    def slopes(v):
        step = np.exp(z - soft)
        return [
            ((1 - share) * s * soft - t) * v,
            e * step * v,
            -(5 + b) * s * soft * v,
            e * (z * step - soft) * v,
        ]

    return phi, slopes


def _pow2(p, t, first, bound):
    phi = np.exp(-p[1] * t)
    return bound + p[0] * phi, lambda: [phi, -p[0] * t * phi]


def _logpower3(p, t, first, bound):
    phi = 1 / (1 + np.exp(-p[1] * (t - p[2])))
    return p[0] * phi, lambda: [phi, (t - p[2]) * (w := p[0] * phi * (1 - phi)), -p[1] * w]


def _vap3(p, t, first, bound):
    inverse = np.exp(-t)
    f = np.exp(p[0] + p[1] * inverse + p[2] * t)
    return f, lambda: [f, f * inverse, f * t]


def _peer(basis, ranges, shape, limit=0):
    return Peer(_shaped(basis), [C, A, *ranges], lambda y, bound: [bound, y - bound, *shape], limit)


PEERS = {
    "pow3": _peer(_pow3, [B], [0.5]),
    "pow2": Peer(_pow2, [A, B], lambda y, bound: [y - bound, 0.5], None),
    "exp3": _peer(_exp3, [LOG_D], [1.0]),
    "ilog2": _peer(lambda t, first: (1 / (t + np.log(first)), lambda v: []), [], []),
    "ilog3": _peer(_ilog3, [B], [2.0]),
    "log2": _peer(lambda t, first: (-t, lambda v: []), [], [], None),
    "pow4": _peer(_pow4, [B, LOG_D], [0.5, -1.0]),
    "mmf4": _peer(_mmf4, [B, LOG_D], [0.7, -1.0]),
    "wbl4": _peer(_wbl4, [B, LOG_D], [0.3, -1.0]),
    "logpower3": Peer(_logpower3, [C, B, LOG_D], lambda y, bound: [bound, 0.5, -2.0]),
    "vap3": Peer(_vap3, [C, C, C], lambda y, bound: [np.log(max(y, 1e-3)), 0.0, 0.0], None),
    "bnsl": _peer(_bnsl, [B, LOG_D, (0, 1), (0.1, 5)], [0.4, 1.0, 0.1, 1.0]),
}


class Problem:
    """One trend of a rising curve, as residuals and their Jacobian."""

    def __init__(self, peer, t, first, y, bound, anchor=1.0, recency=0.0):
        self.peer, self.t, self.first, self.y, self.bound = peer, t, first, y, bound
        self.root = np.exp(recency / 2 * (t - t[-1])) if recency else None
        self.root_anchor = 0.0 if peer.limit is None else anchor**0.5
        self.matrix, self.at = np.zeros((len(peer.ranges), len(t) + 1)), None
        self.matrix[0] = 1 if self.root is None else np.append(self.root, 0)
        self.matrix[0, -1] = self.root_anchor

    def residuals(self, p):
        p = p.tolist()
        if p != self.at:  # SciPy evaluates the start three times
            self.at, self.out = p, np.empty(len(self.t) + 1)
            values, self.columns = self.peer.curve(p, self.t, self.first, self.bound)
            np.subtract(values, self.y, out=self.out[:-1])
            if self.root is not None:
                self.out[:-1] *= self.root
            self.out[-1] = self.root_anchor * (p[0] - self.bound)
        return self.out

    def jacobian(self, p):
        """As (parameter, residual). It reuses the exponentials of the residuals at the same point."""
        self.residuals(p)
        for i, column in enumerate(self.columns()):
            if column is not None:
                self.matrix[i, :-1] = column if self.root is None else column * self.root
        return self.matrix

    def sse(self, p):
        return float(np.square(self.residuals(p)).sum())

    def trust_region(self, start, **options):
        low, high = np.transpose(self.peer.ranges)
        jacobian = lambda p: self.jacobian(p).T.copy()  # noqa: E731
        return least_squares(
            lambda p: self.residuals(p).copy(), np.clip(start, low, high), jacobian, (low, high), **options
        ).x

    def random_start(self, rng, share):
        """Shape parameters at random, the first at `share` of its range, and the linear ones at their best."""
        p = np.array(self.peer.start(self.y[0], self.bound), float)
        shapes = [i for i, ends in enumerate(self.peer.ranges) if ends not in (A, C)]
        for i in shapes:
            low, high = self.peer.ranges[i]
            u = share if i == shapes[0] else rng.random()
            p[i] = low * (high / low) ** u if low > 0 else low + u * (high - low)
        if self.peer.curve is _vap3:
            return p + rng.normal(0, [0.3, 0.3, 0.05])
        linear = [i for i in range(len(p)) if i not in shapes]
        residuals = self.residuals(p)
        p[linear] -= np.linalg.lstsq(self.jacobian(p)[linear].T, residuals, rcond=1e-12)[0]
        return p

    @np.errstate(all="ignore")
    def best(self, starts, seed=0, evaluations=200):
        """The best parameters of several bounded fits, tightly converged."""
        rng = np.random.default_rng(seed)
        fits = []
        for share in (np.arange(starts) + 0.5) / starts:
            try:
                start = self.random_start(rng, share)
                fits.append(
                    self.trust_region(start, x_scale="jac", ftol=1e-9, gtol=None, max_nfev=evaluations)
                )
            except (ValueError, np.linalg.LinAlgError):  # the start is not finite
                continue
        tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": None, "max_nfev": 5 * evaluations}
        return min(*fits, self.trust_region(min(fits, key=self.sse), x_scale="jac", **tight), key=self.sse)


def problems(peer, sizes, scores, bound, levels=None, **settings):
    t = np.log(sizes / sizes[0])
    for n in levels or range(len(peer.ranges), len(sizes) + 1):
        yield Problem(peer, t[:n], sizes[0], scores[:n], bound, **settings)


@np.errstate(all="ignore")
def minpack_trace(peer, sizes, scores, bound=100.0):
    """The fastest peer: MINPACK with an analytic Jacobian, started from the previous level. It has no bounds."""
    p, trace = np.array(peer.start(scores[0], bound), float), []
    with warnings.catch_warnings(action="ignore"):
        for problem in problems(peer, sizes, scores, bound):
            p = leastsq(problem.residuals, p, Dfun=problem.jacobian, col_deriv=True)[0]
            trace.append(p)
    return trace


def trust_region_trace(peer, sizes, scores, bound=100.0):
    """The paper's solver, started from the previous level."""
    p, trace = peer.start(scores[0], bound), []
    for problem in problems(peer, sizes, scores, bound):
        trace.append(p := problem.trust_region(p))
    return trace


def jaxopt_traces(name="pow3"):
    """Every prefix by jaxopt's Levenberg-Marquardt under `jit(vmap)`, with the prefixes masked.

    It takes the package's formula, with sizes in units of the first where that changes no family.
    """
    import jax
    import jax.numpy as jnp

    from postacc_jax import PATTERNS

    with warnings.catch_warnings(action="ignore"):
        import jaxopt

    pattern = PATTERNS[name]
    model = pattern.structure.model
    start = {"a": 18.0, "b": 0.5, "c": 99.0, "d": 2.0, "e": 0.1, "s": 1.0, "p": 4.5, "q": 0.0, "r": 0.0}

    def residuals(p, x, y, seen):
        return jnp.append(
            seen * (model.fn(x, 100.0, *p) - y), model.limit(100.0, *p) - 100 if model.limit else 0.0
        )

    def trace(x, y):
        solver = jaxopt.LevenbergMarquardt(residuals, maxiter=30, materialize_jac=True, solver="cholesky")
        x, first = x if pattern.sizes_above else x / x[0], jnp.array([start[n] for n in pattern.names])
        return jax.vmap(lambda seen: solver.run(first, x, y, seen).params)(jnp.tri(len(x))[len(first) - 1 :])

    fit_all = jax.jit(jax.vmap(trace))

    def run(sizes, scores):
        with jax.enable_x64(True):
            return np.asarray(fit_all(sizes, scores))

    return run
