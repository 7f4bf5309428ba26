"""Runs a kernel along every curve of a batch.

The flat axis is cut, between curves, into as many stretches as the kernel has lanes. So curves of any
lengths fill blocks of one shape, and the kernel compiles once for each width.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from jaxtyping import Int

from postacc_jax.curves import Curves, Ragged
from postacc_jax.parallel import in_parallel, worker_count
from postacc_jax.solvers.tape import Tape, step_cost
from postacc_kernels import backend
from postacc_kernels.running import advance

Edges = Int[np.ndarray, " lane+1"]

_WORTH_A_THREAD = 10_000  # observations


def _duration(edges: Edges) -> int:
    return int(np.diff(edges).max()) * step_cost(len(edges))


def _passes(count: Int[np.ndarray, " curve"], start: int) -> list[Edges]:
    """The flat edges of the lanes' stretches, for the passes that finish these curves soonest."""
    layout, widths = Ragged(count), backend.tuning().widths
    edges = start + np.append(layout.start, layout.total)
    plans = [[edges[layout.cuts(width)]] for width in widths]
    # Curves of one length fill all lanes only in multiples of the width. The rest may do better apart.
    if 0 < (whole := len(count) // widths[-1] * widths[-1]) < len(count):
        plans.append(_passes(count[:whole], start) + _passes(count[whole:], edges[whole]))
    return min(plans, key=lambda plan: sum(map(_duration, plan)))


def run_along(
    curves: Curves,
    step: Hashable,
    start: Callable[[int], Any],
    stride: int,
    like: Any,
    args: tuple[Any, ...],
) -> Any:
    """The results of `step` at every observation of the rising curves, on the flat axis.

    `start(lanes)` is the kernel's first state, and `like` has the type and shape of one observation's result.
    """
    tape, total = Tape(curves, like), curves.layout.total

    def run(edges: Edges) -> None:
        lanes, longest = len(edges) - 1, int(np.diff(edges).max())
        state, out = start(lanes), tape.block(lanes)
        for done in range(0, longest, tape.rows):
            count = min(tape.rows, longest - done)
            # A lane that runs past its stretch meets the next one's curves from their start,
            # so what it writes there is right too.
            active = edges[:-1] + done < edges[1:]
            at = np.where(active, edges[:-1] + done, 0)
            state, out = advance(step, stride, state, out, tape.read(at), count, *args)
            tape.write(at, out, active, count)

    layout = curves.layout
    groups = layout.groups(min(worker_count(), total // _WORTH_A_THREAD))
    passes = [edges for group in groups for edges in _passes(layout.count[group], layout.start[group.start])]
    in_parallel(run, sorted(passes, key=_duration, reverse=True))
    return tape.results
