"""All that differs between a CPU and a GPU: block shapes, and how far XLA may fuse.

Two things here are not JAX's stable interface: the names of XLA's passes in `compiled`, which XLA ignores without a
word if it does not know them, and `jax.default_device.value`. tests/test_jax_internals.py checks both.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax

T = TypeVar("T")
AnyArray = Any  # an array that crosses a kernel's edge: NumPy's outside, and JAX's inside


class Tuning(NamedTuple):
    """Block shapes. Each distinct shape is compiled once."""

    widths: tuple[int, ...]  # choices for the number of series that advance side by side
    rows: int  # points of each series in one call: whole segments of `tracking`
    stride: int  # rows that one scan step takes in parallel; it divides a segment
    pool: int  # problems that Levenberg-Marquardt iterates side by side
    batch_points: int  # points of all the problems in one Levenberg-Marquardt call
    block: int  # elements in one call of an elementwise function


CPU = Tuning(widths=(8, 72, 336), rows=144, stride=1, pool=72, batch_points=1 << 18, block=1 << 13)
GPU = Tuning(widths=(64, 1024, 8192), rows=288, stride=48, pool=1 << 14, batch_points=1 << 23, block=1 << 20)
DISABLED_PASSES = ("cse_barrier_expander", "cpu-parallel-task-assigner")


def device() -> jax.Device:
    """The device that this thread's computations run on."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def tuning() -> Tuning:
    return CPU if device().platform == "cpu" else GPU


def materialize(values: T) -> T:
    """The identity, as an optimisation barrier: `values` are computed once, into memory.

    XLA's CPU loops have one output each, so it would repeat a shared producer in every consumer.
    """
    return jax.lax.optimization_barrier(values) if device().platform == "cpu" else values


def compiled(*static: str, donate: tuple[str, ...] = ()) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit`, without two of the CPU compiler's passes.

    One drops the barriers of `materialize` before fusion. The other splits each loop over the cores, which costs
    more than it gains on loops this short; callers run whole kernels in threads instead.
    """
    options = {"xla_disable_hlo_passes": ",".join(DISABLED_PASSES)}
    return partial(jax.jit, static_argnames=static, donate_argnames=donate, compiler_options=options)


keep = materialize
Either = AnyArray
