"""What `attempts` is told to do with each of many prefixes.

A plan is a list of *attempts*. Each starts from a given point, from a stored solution, or from the best of some
earlier attempts that no other has taken up, and goes on for a few evaluations. One or two attempts' results are
stored. So one compiled program explores, compares, converges and sorts, and no point leaves the device.
"""

from typing import Any, NamedTuple

from jaxtyping import Float, Int

from postacc_kernels.backend import AnyArray

POINT, STORED, BEST, NEXT_BEST = range(4)  # where an attempt starts
OWN = -1  # in place of a number of searches back


class Attempt(NamedTuple):
    source: Any
    slot: Any = 0  # of a stored solution
    back: Any = OWN  # it is that of the latest searched level, or of this many searches before
    first: Any = 0  # the best are taken from attempts `first` to `stop - 1`
    stop: Any = 0
    within: Any = float("inf")  # and only under this multiple of their least error
    evaluations: Any = 0
    damping: Any = 0.0
    tolerance: Any = 0.0


class Weighting(NamedTuple):
    """For Huber's loss: the stored solution whose residuals set the weights."""

    on: Any
    slot: Any
    back: Any
    delta: Any  # the threshold, or 0 to estimate it
    rescaled_passes: Any  # these estimate it anew, and later ones keep the solution's
    tolerance: Any  # a job is pending while a pass gains over this share of its error


class Plan(NamedTuple):
    attempts: Float[AnyArray, "attempt field"]
    count: Any
    points: Float[AnyArray, "attempt turn 2 coordinate"]  # see `starts.adapted`; searches take turns
    outputs: Int[AnyArray, "2 2"]  # an attempt and its slot
    output_count: Any
    passes: Any  # at most. Later ones start the first attempt from the job's own record
    growth: Any  # evaluations that each pass adds
    reads: Any  # whether anything needs the points
    weighting: Weighting | None
    plain: Any  # store the reference's plain error, in place of the weighted one


class Searches(NamedTuple):
    """The levels that are searched, and for each level the number of the latest one."""

    level: Int[AnyArray, " search"]
    turn: Int[AnyArray, " trend"]
