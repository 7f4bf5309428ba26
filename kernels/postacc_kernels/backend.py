"""All that differs between a CPU and a GPU: block shapes, and how far XLA may fuse."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax

T = TypeVar("T")
Either = Any  # an array that crosses a kernel's edge: NumPy's outside, and JAX's inside


class Tuning(NamedTuple):
    """Block shapes. Each distinct shape is compiled once."""

    widths: tuple[int, ...]  # choices for the number of series that advance side by side
    rows: int  # points of each series in one call: whole legs of `tracking`
    stride: int  # rows that one scan step takes in parallel; it divides a leg
    pool: int  # problems that Levenberg-Marquardt iterates side by side
    table: int  # points of all the problems in one Levenberg-Marquardt call
    block: int  # elements in one call of an elementwise function


CPU = Tuning(widths=(8, 72, 336), rows=144, stride=1, pool=72, table=1 << 18, block=1 << 13)
GPU = Tuning(widths=(64, 1024, 8192), rows=288, stride=48, pool=1 << 14, table=1 << 23, block=1 << 20)


def device() -> jax.Device:
    """The device that this thread's computations run on."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def tuning() -> Tuning:
    return CPU if device().platform == "cpu" else GPU


def keep(values: T) -> T:
    """Compute `values` once, into memory.

    XLA's CPU loops have one output each, so it would repeat a shared producer in every consumer.
    """
    return jax.lax.optimization_barrier(values) if device().platform == "cpu" else values


def compiled(*static: str, donate: tuple[str, ...] = ()) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit`, without two of the CPU compiler's passes.

    One drops the barriers of `keep` before fusion. The other splits each loop over the cores, which costs
    more than it gains on loops this short; callers run whole kernels in threads instead.
    """
    options = {"xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner"}
    return partial(jax.jit, static_argnames=static, donate_argnames=donate, compiler_options=options)
