"""Saving traces that are in memory."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from postacc_jax.curves import Curves, Result
from postacc_jax.errors import InputError
from postacc_jax.files import followed, user_path
from postacc_jax.store.layout import Block, Scheme, StoreLayout, trend_writes
from postacc_jax.store.writer import open_writer
from postacc_jax.traces import Traces


def _same(one: Curves, other: Curves) -> bool:
    arrays = ((c.layout.count, c.size, c.score, 1.0 if c.weight is None else c.weight) for c in (one, other))
    alike = (one.kind, one.axis) == (other.kind, other.axis) and one.keys.equals(other.keys)
    return alike and all(map(np.array_equal, *arrays)) and np.array_equal(one.diverged, other.diverged)


def save(
    path: str | os.PathLike[str], results: Curves | Traces | Sequence[Traces], force: bool = False
) -> None:
    """Stores curves, or one or more `Traces` of the same curves. An existing file is replaced only with `force`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError("save takes the path first, and then the results")
    many: Any = [] if isinstance(results, Curves) else results
    many = list(many) if isinstance(many, Iterable) and not isinstance(many, Result) else [many]
    for other in (traces for traces in many if not isinstance(traces, Traces)):
        raise InputError(
            f"save takes Curves, Traces or a list of Traces, not a {type(other).__name__}; "
            "other results have to_frame()"
        )
    if not many and not isinstance(results, Curves):
        raise InputError("there is nothing to save")
    curves = results if isinstance(results, Curves) else many[0].curves
    if not all(traces.curves is curves or _same(traces.curves, curves) for traces in many):
        raise InputError("the traces in one store must be of the same curves")
    blocks = [Block(traces.pattern, Scheme(), traces.settings) for traces in many]
    layout = StoreLayout(curves, blocks)
    namesakes = any(layout.patterns[block.pattern.name] != block.pattern for block in blocks)
    if namesakes or len(set(blocks)) < len(blocks):
        raise InputError("the traces in one store must differ in their pattern's name or their settings")
    with open_writer(followed(user_path(path)), force, layout, {}) as writer:
        writer.write(layout.observation_writes(Scheme(), curves, 0, 0))
        for i, traces in enumerate(many):
            writer.write(layout.trace_writes(i, curves, 0, 0) + trend_writes(traces, layout.offsets[i]))
