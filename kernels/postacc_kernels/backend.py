"""All that differs between a CPU and a GPU: block shapes, and how far XLA may fuse.

Three things here are not JAX's stable interface: the names of XLA's passes in `compiled`, which XLA ignores without a
word if it does not know them, how XLA fuses `in_one_loop`, and `jax.default_device.value`.
tests/test_jax_internals.py checks them.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")
AnyArray = Any  # an array that crosses a kernel's edge: NumPy's outside, and JAX's inside


class GeneralTuning(NamedTuple):
    """The general solver's shapes."""

    lanes: int  # problems that are iterated side by side, at most
    tile_points: int  # points of all those problems, at most: longer problems get fewer lanes
    all_rows: (
        bool  # a problem's points are taken at once, and not in a loop that ends with the longest problem
    )
    unchecked_steps: (
        int  # steps of a loop between two looks at its condition, for which a GPU waits on the host
    )
    least_capacity: int  # observations of the smallest table; each further size is compiled
    group: int  # observations in one table, unless a single curve is longer
    pieces: int  # transfers are rounded up to this share of a table
    least_input: int  # observations under which the CPU is faster than this device


class Tuning(NamedTuple):
    """Block shapes, and how work is divided. Each distinct shape is compiled once."""

    widths: tuple[int, ...]  # choices for the number of series that advance side by side
    strides: tuple[
        int, ...
    ]  # for each width, the rows that one step takes in parallel; they divide a segment
    step_overhead: int  # the fixed cost of a step, in lanes
    rows: int  # points of each series in one call: whole segments of `tracking`
    block: int  # elements in one call of an elementwise function
    chunk: int  # trends in a sweep's unit of work
    barriers: bool  # `materialize` holds
    least_sweep: int  # trends for each of the host's cores, under which those finish a sweep sooner
    resident: bool  # a sweep's chunk stays in the device's memory; NumPy reads a CPU's without a copy
    threads: int | None  # that feed one device; None for one on each core
    general: GeneralTuning

    def stride(self, width: int) -> int:
        return self.strides[self.widths.index(width)]

    def row_cost(self, width: int) -> float:
        """The time for one row of a block, in lanes."""
        return width + self.step_overhead / self.stride(width)


CPU = Tuning(
    widths=(8, 72, 336),
    strides=(1, 1, 1),
    step_overhead=30,
    rows=144,
    block=1 << 13,
    chunk=1_080_000,
    barriers=True,
    least_sweep=0,
    resident=False,
    threads=None,
    general=GeneralTuning(
        lanes=128,
        tile_points=1 << 20,
        all_rows=False,
        unchecked_steps=1,
        least_capacity=1 << 16,
        group=1 << 16,
        pieces=1,
        least_input=0,
    ),
)
GPU = Tuning(
    widths=(1024, 16384),
    strides=(48, 12),
    step_overhead=200_000,
    rows=144,
    block=1 << 20,
    chunk=1 << 25,
    barriers=False,
    least_sweep=1 << 22,
    resident=True,
    threads=2,
    general=GeneralTuning(
        lanes=1 << 16,
        tile_points=1 << 26,
        all_rows=True,
        unchecked_steps=2,
        least_capacity=1 << 12,
        group=1 << 21,
        pieces=64,
        least_input=1 << 15,
    ),
)
DISABLED_PASSES = ("cse_barrier_expander", "cpu-parallel-task-assigner")


def device() -> jax.Device:
    """The device that this thread's computations run on."""
    chosen = jax.default_device.value
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def host() -> jax.Device:
    """The CPU, unless JAX was told to leave it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return device()


def device_for(worth_a_gpu: bool) -> jax.Device:
    """The device that the program has chosen. Without a choice, work that a GPU would not speed up gets the CPU."""
    return device() if worth_a_gpu or jax.default_device.value is not None else host()


def tuning(platform: str | None = None) -> Tuning:
    """By default that of this thread's device."""
    return CPU if (platform or device().platform) == "cpu" else GPU


def namespace(array: AnyArray) -> ModuleType:
    """NumPy or JAX, for code that runs on the host's arrays and is also compiled for a device's."""
    return jnp if isinstance(array, jax.Array) else np


def materialize(values: T) -> T:
    """The identity, as an optimisation barrier: `values` are computed once, into memory.

    XLA's CPU loops have one output each, so it would repeat a shared producer in every consumer.
    """
    return jax.lax.optimization_barrier(values) if tuning().barriers else values


def in_one_loop(values: T) -> T:
    """Like `materialize`, for arrays that broadcast to one shape: a single loop computes them all, and shares its work.

    The only loop with several outputs that XLA builds on a CPU is a reduction of several arrays. So each array is
    padded with a row of zeros, and summed with it. Division and `exp` are not fused into a broadcast, but into a pad.
    """
    leaves, tree = jax.tree.flatten(values)
    leaves = jnp.broadcast_arrays(*leaves)
    if device().platform == "cpu":
        zeros = [np.zeros((), leaf.dtype) for leaf in leaves]
        padding = [(1, 0, 0)] + [(0, 0, 0)] * leaves[0].ndim
        padded = [
            jax.lax.pad(jax.lax.expand_dims(leaf, [0]), zero, padding)
            for leaf, zero in zip(leaves, zeros, strict=True)
        ]
        leaves = materialize(jax.lax.reduce(padded, zeros, _add_each, [0]))
    return jax.tree.unflatten(tree, leaves)


def _add_each(left: list[jax.Array], right: list[jax.Array]) -> list[jax.Array]:
    return [
        jax.lax.bitwise_or(a, b) if a.dtype == bool else jax.lax.add(a, b)
        for a, b in zip(left, right, strict=True)
    ]


def compiled(*static: str, donate: tuple[str, ...] = ()) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit`, with a CPU's widest vectors, and without two of its compiler's passes.

    One drops the barriers of `materialize` before fusion. The other splits each loop over the cores, which costs
    more than it gains on loops this short; callers run whole kernels in threads instead.
    """
    options = {"xla_disable_hlo_passes": ",".join(DISABLED_PASSES), "xla_cpu_prefer_vector_width": 512}
    return partial(jax.jit, static_argnames=static, donate_argnames=donate, compiler_options=options)
