"""Ranks the results of a tile's attempts, and takes up the best one of each optimum in turn."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from postacc_kernels.backend import in_one_loop, materialize
from postacc_kernels.general.lanes import pack, read, write
from postacc_kernels.general.levenberg import Descent
from postacc_kernels.general.plans import BEST, Attempt
from postacc_kernels.general.solutions import PENDING, Solution
from postacc_kernels.general.starts import VAGUE_WIDTH
from postacc_kernels.model import RegressionModel

_COMPARED = 8  # attempts in one step of the look for the best
_NEAR = 0.05  # of each coordinate's range: points this close lead to the same optimum
_SAME = 1 + 1e-4  # errors this close belong to one optimum


class Start(NamedTuple):
    descent: Float[Array, "field lane"]
    taken: Float[Array, "1+coordinate lane"]  # see `Results`
    least: Float[Array, " lane"]


class Results(NamedTuple):
    """Of a tile's attempts."""

    descents: Float[Array, "attempt field lane"]
    # Each one's error, as it is ranked, and its coordinates. The error is infinite once a like one was taken up.
    standings: Float[Array, "attempt 1+coordinate lane"]
    taken: Float[Array, "1+coordinate lane"]  # the standing of the latest that was taken up
    least: Float[Array, " lane"]  # and the error of the first

    @classmethod
    def empty(cls, model: RegressionModel, attempts: int, lanes: int) -> "Results":
        fields = len(jax.tree.leaves(Descent.starting(model, Solution.absent(model))))
        standings = jnp.zeros((attempts + _COMPARED, 1 + len(model.nonlinear), lanes))
        descents = jnp.zeros((attempts, fields, lanes))
        return cls(descents=descents, standings=standings, taken=standings[0], least=standings[0, 0])

    def record(self, model: RegressionModel, number: Array, packed: Array) -> "Results":
        reached = Descent.unpacked(model, packed)
        # An unfinished descent is ranked by what its next step should reach.
        hoped = jnp.where((reached.state == PENDING) & (reached.expected < jnp.inf), reached.expected, 0.0)
        standing = pack([jnp.maximum(reached.local.sse - hoped, 0.0), reached.point])
        return self._replace(
            descents=write(self.descents, number, packed[None]),
            standings=write(self.standings, number, materialize(standing)[None]),
        )

    def rank(self, model: RegressionModel, attempt: Attempt) -> tuple["Results", Float[Array, "2 lane"]]:
        """The error and the number of the best of the attempt's predecessors that is unlike those taken before."""
        widths = [np.diff(model.bounds[i].box)[0] for i in model.nonlinear]
        taken = materialize(jnp.where(attempt.source == BEST, jnp.nan, self.taken))

        def compare(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            first, standings, best = state
            others = read(standings, first.astype(int), _COMPARED)
            errors, *gaps = jnp.unstack(others - taken[None], axis=1)
            like = errors <= (_SAME - 1) * taken[:1]
            if widths and max(widths) < VAGUE_WIDTH:
                like |= (
                    reduce(jnp.maximum, [abs(v) / width for v, width in zip(gaps, widths, strict=True)])
                    <= _NEAR
                )
            inside = first + np.arange(_COMPARED)[:, None] < attempt.stop
            errors = materialize(jnp.where(like & inside, jnp.inf, others[:, 0]))
            error, chosen = jnp.unstack(best)
            for i, other in enumerate(jnp.unstack(errors)):
                better = (first + i < attempt.stop) & (other < error)
                error, chosen = jnp.where(better, other, error), jnp.where(better, first + i, chosen)
            standings = write(standings, first.astype(int), errors[:, None])
            return first + _COMPARED, standings, jnp.stack(in_one_loop((error, chosen)))

        start = (attempt.first, self.standings, jnp.full((2, len(self.least)), jnp.inf))
        _, standings, best = lax.while_loop(lambda state: state[0] < attempt.stop, compare, start)
        return self._replace(standings=standings), best

    def take_up(self, model: RegressionModel, attempt: Attempt, error: Array, chosen: Array) -> "Start":
        least = jnp.where(attempt.source == BEST, error, self.least)
        best = jnp.take_along_axis(
            self.descents,
            jnp.where(error < jnp.inf, chosen, 0).astype(int)[None, None],
            0,
            mode="promise_in_bounds",
        )[0]
        absent = jax.tree.leaves(Descent.starting(model, Solution.absent(model)._replace(sse=np.inf)))
        wanted = (error < jnp.inf) & ~(error > attempt.within * least)
        best = materialize(jnp.where(wanted[None], best, np.array(absent)[:, None]))
        return Start(descent=best, taken=pack([error, Descent.unpacked(model, best).point]), least=least)
