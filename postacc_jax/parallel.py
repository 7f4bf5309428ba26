"""Runs JAX work in float64 on all cores, leaving the calling program's settings alone."""

import functools
import math
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax._src import xla_bridge

from postacc_jax.errors import InputError
from postacc_kernels import backend

T = TypeVar("T")
R = TypeVar("R")
_thread = threading.local()


def _jax_has_started() -> bool:
    return bool(xla_bridge._backends)  # every public way to ask would start it


def _forked_before_import() -> bool:
    """Whether a fork that this module did not see left JAX without its threads, which Linux lists by name."""
    is_child = multiprocessing.parent_process() is not None
    if not (is_child and multiprocessing.get_start_method(allow_none=True) == "fork" and _jax_has_started()):
        return False
    try:
        names = [file.read_bytes() for file in Path("/proc/self/task").glob("*/comm")]
    except OSError:
        return False
    return bool(names) and not any(b"XLA" in name for name in names)


def _note_fork() -> None:
    global _threads_lost
    _threads_lost = _jax_has_started()


_threads_lost = _forked_before_import()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def refuse_fork() -> None:
    """A fork copies JAX's state without its threads, so a computation would wait for ever."""
    if _threads_lost:
        raise InputError(
            "this process was forked after JAX had started, and cannot compute: "
            'start workers with multiprocessing.get_context("spawn")'
        )


def worker_count() -> int:
    """How many threads this one may spread its work over: 1 inside a worker."""
    refuse_fork()
    if getattr(_thread, "working", False):
        return 1
    return backend.tuning().threads or core_count()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_worker(task: Callable[..., R], device: jax.Device) -> Callable[..., R]:
    """`task` on one thread and one device."""
    refuse_fork()

    def run(*args: Any) -> R:
        before, _thread.working = getattr(_thread, "working", False), True
        try:
            with jax.enable_x64(True), jax.default_device(device), np.errstate(all="ignore"):
                return task(*args)
        finally:
            _thread.working = before

    return run


def in_parallel(task: Callable[[T], R], items: Iterable[T], spare: int = 0) -> list[R]:
    """`spare` more threads than cores fill the gaps of a task that often waits for its kernels to wake."""
    items, run = list(items), as_worker(task, backend.device())
    cores = min(worker_count(), len(items))
    if cores <= 1:
        return list(map(run, items))
    with ThreadPoolExecutor(cores + spare) as pool:
        return list(pool.map(run, items))


def padded(values: np.ndarray, length: int) -> np.ndarray:
    """`values` followed by zeros, so that a compiled function sees one shape.

    The copy is aligned to 64 bytes, which lets a CPU device use it without another.
    """
    if len(values) == length:
        return values
    shape = (length, *values.shape[1:])
    size = math.prod(shape) * values.itemsize
    memory = np.empty(size + 64, np.uint8)
    out = memory[-memory.ctypes.data % 64 :][:size].view(values.dtype).reshape(shape)
    out[: len(values)], out[len(values) :] = values, 0
    return out


def in_blocks(fn: Callable[..., Any], arrays: Sequence[Any], block: int | None = None) -> Any:
    """`fn(*arrays)` for a compiled function that treats the first axis' elements independently."""
    leaves, tree = jax.tree.flatten(list(arrays))
    total, block = len(leaves[0]), block or backend.tuning().block

    def run(start: int) -> Any:
        results = fn(*jax.tree.unflatten(tree, [padded(v[start : start + block], block) for v in leaves]))
        return jax.tree.map(lambda v: np.asarray(v)[: total - start], results)

    return jax.tree.map(
        lambda *parts: np.concatenate(parts), *in_parallel(run, range(0, max(total, 1), block))
    )


def on_host(fn: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    """`in_blocks` on the CPU, for a function that takes less time than sending its arrays elsewhere."""
    refuse_fork()
    with jax.default_device(backend.host()):
        row = math.prod(jax.tree.leaves(arrays)[0].shape[1:])
        return in_blocks(fn, arrays, backend.CPU.block // math.isqrt(row))


def once_for_each(make: Callable[..., R]) -> Callable[..., R]:
    """Keeps `make(key, *more)` for as long as `key` lives, so the result must not refer to `key`.

    Threads that want the same result wait for the first.
    """
    known: WeakKeyDictionary[Any, tuple[threading.Lock, list[R]]] = WeakKeyDictionary()

    @functools.wraps(make)
    def get(key: Any, *more: Any) -> R:
        lock, made = known.setdefault(key, (threading.Lock(), []))
        with lock:
            if not made:
                made.append(make(key, *more))
        return made[0]

    return get
