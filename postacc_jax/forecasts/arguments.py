"""Checks of the numbers that a forecast is asked about."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from postacc_jax.errors import InputError
from postacc_jax.traces import checked_sizes

Table = Float[np.ndarray, "curve at"]


def checked_numbers(values: ArrayLike, name: str) -> Float[np.ndarray, "..."]:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be numbers, not {values!r:.40}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"`{name}` must be finite, not {numbers[~np.isfinite(numbers)].flat[0]:g}")
    return numbers


def size_table(sizes: ArrayLike, count: int, name: str) -> Table:
    """One size or a list for all curves, or a row for each, as (curve, at)."""
    table = np.atleast_2d(checked_sizes(checked_numbers(sizes, name)))
    if table.ndim > 2 or len(table) not in (1, count):
        raise InputError(
            f"`{name}` has shape {table.shape}: give a list of sizes, or a row for each of {count} curves"
        )
    return np.broadcast_to(table, (count, table.shape[1]))


def one_for_each(values: ArrayLike, count: int, name: str) -> Float[np.ndarray, " curve"]:
    """One number for all curves, or one for each."""
    numbers = checked_numbers(values, name).ravel()
    if len(numbers) not in (1, count):
        raise InputError(f"`{name}` has {len(numbers)} numbers: give one, or one for each of {count} curves")
    return np.broadcast_to(numbers, count)
