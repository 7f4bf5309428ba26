"""The flat axis of some curves, on the host or on a device, so that what is computed along it is written once.

On the host, NumPy looks only at the observations that an answer needs, and nothing is compiled. On a device, where
shapes are fixed and arithmetic is cheap, the same function is compiled, and masks choose among all observations.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, Shaped
from numpy.lib.stride_tricks import sliding_window_view

from postacc_jax.curves import Curves, Ragged, pick
from postacc_jax.parallel import on_host
from postacc_jax.solvers import DeviceArray, DeviceCurves, ResidentCurves
from postacc_kernels.backend import AnyArray, compiled, namespace
from postacc_kernels.running import accumulate_series

T = TypeVar("T")
AnyCurves = Curves | DeviceCurves
FlatArray = Shaped[AnyArray, " flat"]
CurveArray = Shaped[AnyArray, " curve"]

_ROW = 64  # observations
_IDENTITY = {"add": 0.0, "maximum": -np.inf, "minimum": np.inf}


class Places(NamedTuple):
    """Some observations, or their trends."""

    at: Int[AnyArray, " place"]  # on the flat axis
    curve: Int[AnyArray, " place"]


Test = Callable[[Places], Bool[AnyArray, " place"]]


def _look_up(table: T, places: Places) -> T:
    return jax.tree.map(lambda flat: flat[places.at], table)


class HostStretches:
    """One stretch of each curve. Values have an element for each of `places`."""

    def __init__(self, layout: Ragged, at: np.ndarray) -> None:
        self.layout, self.at, self.count, self.spread = layout, at, layout.count, layout.spread

    @property
    def places(self) -> Places:
        return Places(self.at, self.layout.owner)

    def take(self, flat: np.ndarray) -> np.ndarray:
        return flat[self.at]

    def reduce(self, operation: str, values: np.ndarray) -> np.ndarray:
        return HostAxis(self.layout).reduce(operation, values, self.layout.start, self.layout.end)

    def sum(self, values: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the chosen values of each stretch, and their number."""
        return self.layout.sum(np.where(where, values, 0.0)), self.layout.sum(where)


class HostRows:
    """Long stretches, cut into rows. A row is one copy, and needs a curve's values only once."""

    def __init__(self, begin: np.ndarray, end: np.ndarray, total: int) -> None:
        self.rows = rows = Ragged(-(-np.maximum(end - begin, 0) // _ROW))
        first = rows.spread(begin) + (rows.level - 1) * _ROW
        self.first = np.minimum(first, total - _ROW)
        column = np.arange(_ROW, dtype=np.int8)
        low, high = (
            np.minimum(edge - self.first, _ROW).astype(np.int8) for edge in (first, rows.spread(end))
        )
        self.inside = (column >= low[:, None]) & (column < high[:, None])

    def spread(self, values: np.ndarray) -> np.ndarray:
        return self.rows.spread(values)[:, None]

    def take(self, flat: np.ndarray) -> np.ndarray:
        return sliding_window_view(flat, _ROW)[self.first]

    def sum(self, values: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        where = where & self.inside
        count = np.einsum("ij->i", where.view(np.int8))
        return self.rows.sum(np.einsum("ij->i", np.where(where, values, 0.0))), self.rows.sum(count)


class HostAxis:
    """A stretch of a curve runs from `begin` to before `end` on the flat axis. It is empty unless `begin < end`."""

    xp = np

    def __init__(self, layout: Ragged) -> None:
        self.layout, self.spread, self.pick = layout, layout.spread, pick
        self.start, self.end, self.count, self.last = layout.start, layout.end, layout.count, layout.last

    def difference(self, flat: np.ndarray) -> np.ndarray:
        """From the observation before, and 0 at a curve's first."""
        out = np.empty_like(flat)
        np.subtract(flat[1:], flat[:-1], out=out[1:])
        out[self.start[self.count > 0]] = 0
        return out

    def running_sum(self, flat: np.ndarray) -> np.ndarray:
        return self.layout.accumulate(np.add, flat)

    def reduce(self, operation: str, flat: np.ndarray, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        """`operation` is add, maximum or minimum."""
        out, some = np.full(len(begin), _IDENTITY[operation]), begin < end
        edges = np.column_stack([begin[some], end[some]]).ravel()
        out[some] = getattr(np, operation).reduceat(flat, edges[edges < len(flat)], dtype=float)[::2]
        return out

    def stretches(self, begin: np.ndarray, end: np.ndarray, most: int | None = None) -> HostStretches:
        """With `most`, at most so many places of each, evenly spread."""
        whole = Ragged(np.maximum(end - begin, 0))
        if most is None or whole.count.max(initial=0) <= most:
            at = whole.spread(begin - whole.start)
            at += np.arange(whole.total)
            return HostStretches(whole, at)
        kept, at = whole.thin(most)
        return HostStretches(kept, at + kept.spread(begin - whole.start))

    def terms(self, begin: np.ndarray, end: np.ndarray) -> HostStretches | HostRows:
        """Stretches to `take` values from and to `sum`, in whatever shape that is quickest."""
        length = np.maximum(end - begin, 0)
        long = length.sum() > 2 * _ROW * np.count_nonzero(length)
        return HostRows(begin, end, self.layout.total) if long else self.stretches(begin, end)

    def searcher(self, keys: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Finds the first of the rising `keys` that is at least a value."""
        places = np.arange(float(len(keys)))
        # `interp` searches on from the last place, which for sorted values is three times as fast as `searchsorted`.
        return lambda values: np.ceil(np.interp(values, keys, places) if len(values) else values).astype(int)

    def only(self, needed: np.ndarray, compute: Callable[[np.ndarray], T], otherwise: T) -> T:
        """`compute(index)` for the elements that need it, and `otherwise` for the rest."""
        index = np.flatnonzero(needed)

        def merge(values: np.ndarray, rest: Any) -> np.ndarray:
            merged = np.full(len(needed), rest, np.result_type(values, rest))
            merged[index] = values
            return merged

        return jax.tree.map(merge, compute(index), otherwise)

    def first(self, begin: np.ndarray, end: np.ndarray, candidate: np.ndarray, test: Test) -> np.ndarray:
        """Each stretch's first candidate that passes, or -1. They are tested in waves of growing size."""
        openings = np.append(np.flatnonzero(candidate[1:] > candidate[:-1]) + 1, len(candidate))
        found, curves = np.full(len(begin), -1), np.flatnonzero(begin < end)
        at, wave = begin[curves], max(2, 4096 // max(len(begin), 1))
        while len(curves):
            at = np.where(candidate[at], at, openings[np.searchsorted(openings, at)])
            stop = np.minimum(at + wave, end[curves])
            places = self.stretches(at, stop).places
            index, owner = (values[candidate[places.at]] for values in places)
            if len(index):
                passed = test(Places(index, curves[owner]))
                index, owner = index[passed], owner[passed]
                earliest = np.diff(owner, prepend=-1) > 0
                found[curves[owner[earliest]]] = index[earliest]
            going = (found[curves] < 0) & (stop < end[curves])
            curves, at, wave = curves[going], stop[going], 4 * wave
        return found

    def running_max(self, values: Callable[[Places], np.ndarray]) -> Callable[[Places], np.ndarray]:
        """The greatest of a curve's values up to a place. Each curve is read once, and only as far as is asked."""
        peak, known, lock = np.empty(self.layout.total), self.start.copy(), threading.Lock()

        def up_to(places: Places) -> np.ndarray:
            with lock:
                needed = known.copy()
                np.maximum.at(needed, places.curve, places.at + 1)
                new = self.stretches(known, needed)
                # Complex numbers compare by their real part first, so the maximum starts afresh in each curve.
                pairs = new.places.curve.astype(complex)
                pairs.imag = np.fmax(values(new.places), -np.inf)
                before = pick(peak, np.where(known > self.start, known - 1, -1), -np.inf)
                peak[new.at] = np.maximum(np.maximum.accumulate(pairs).imag, new.spread(before))
                known[:] = needed
            return peak[places.at]

        return up_to

    def table(self, values: Callable[[Places], T]) -> Callable[[Places], T]:
        """The same function. Once it has been asked for as many places as there are, its values are kept."""
        asked, kept = 0, None

        def look_up(places: Places) -> T:
            nonlocal asked, kept
            asked += len(places.at)
            if kept is None and asked > self.layout.total:
                kept = values(self.stretches(self.start, self.end).places)
            return values(places) if kept is None else _look_up(kept, places)

        return look_up


class DeviceStretches(NamedTuple):
    axis: "DeviceAxis"
    inside: FlatArray
    count: CurveArray  # type: ignore[assignment]

    @property
    def places(self) -> Places:
        return self.axis.everywhere

    def take(self, flat: FlatArray) -> FlatArray:
        return flat

    def spread(self, values: CurveArray) -> FlatArray:
        return self.axis.spread(values)

    def reduce(self, operation: str, values: FlatArray) -> CurveArray:
        identity = _IDENTITY[operation]
        running = self.axis.accumulate(operation, jnp.where(self.inside, values, identity))
        return self.axis.pick(running, self.axis.last, identity)

    def sum(self, values: FlatArray, where: FlatArray) -> tuple[CurveArray, CurveArray]:
        return self.reduce("add", jnp.where(where, values, 0.0)), self.axis.count_where(self.inside & where)


class DeviceAxis:
    """The counterpart of `HostAxis`, inside a compiled function."""

    xp = jnp

    def __init__(self, curves: DeviceCurves) -> None:
        self.start, self.count, self.level = curves.start, curves.count, curves.level
        self.end = self.start + self.count
        self.last = jnp.where(self.count > 0, self.end - 1, -1)
        self.everywhere = Places(jnp.arange(len(self.level), dtype=np.int32), curves.owner)

    def spread(self, values: CurveArray) -> FlatArray:
        return values[self.everywhere.curve]

    def pick(self, flat: FlatArray, at: AnyArray, fill: float = np.nan) -> AnyArray:
        return jnp.where(at < 0, fill, flat[at])

    def difference(self, flat: FlatArray) -> FlatArray:
        return jnp.where(self.level > 1, flat - jnp.roll(flat, 1), 0.0)

    def accumulate(self, operation: str, flat: FlatArray) -> FlatArray:
        return accumulate_series(getattr(jnp, operation), flat, self.level, self.count.max())

    def running_sum(self, flat: FlatArray) -> FlatArray:
        return self.accumulate("add", flat)

    def reduce(self, operation: str, flat: FlatArray, begin: CurveArray, end: CurveArray) -> CurveArray:
        return self.stretches(begin, end).reduce(operation, flat)

    def stretches(self, begin: CurveArray, end: CurveArray, most: int | None = None) -> DeviceStretches:
        count = jnp.maximum(end - begin, 0)
        offset, whole = self.everywhere.at - self.spread(begin), self.spread(count)
        inside = (offset >= 0) & (offset < whole)
        if most is not None:
            # The offsets that are kept are `i * whole // most`, so a multiple of `whole` must fall in this one's span.
            inside &= -offset * most % jnp.maximum(whole, 1) < most
            count = jnp.minimum(count, most)
        return DeviceStretches(self, inside, count)

    terms = stretches

    def count_where(self, chosen: FlatArray) -> CurveArray:
        return self.pick(self.accumulate("add", chosen.astype(np.int32)), self.last, 0)

    def searcher(self, keys: FlatArray) -> Callable[[AnyArray], AnyArray]:
        return functools.partial(jnp.searchsorted, keys)

    def only(self, needed: CurveArray, compute: Callable[[CurveArray], T], otherwise: T) -> T:
        return jax.tree.map(
            functools.partial(jnp.where, needed), compute(jnp.arange(len(needed), dtype=np.int32)), otherwise
        )

    def first(self, begin: CurveArray, end: CurveArray, candidate: FlatArray, test: Test) -> CurveArray:
        nowhere, passed = (
            len(candidate),
            self.stretches(begin, end).inside & candidate & test(self.everywhere),
        )
        found = self.accumulate("minimum", jnp.where(passed, self.everywhere.at, nowhere))[self.last]
        return jnp.where((self.count > 0) & (found < nowhere), found, -1)

    def running_max(self, values: Callable[[Places], FlatArray]) -> Callable[[Places], AnyArray]:
        return functools.partial(
            _look_up, self.accumulate("maximum", jnp.fmax(values(self.everywhere), -np.inf))
        )

    def table(self, values: Callable[[Places], T]) -> Callable[[Places], T]:
        return jax.tree_util.Partial(_look_up, values(self.everywhere))


def flat_axis(curves: AnyCurves) -> Any:
    return DeviceAxis(curves) if isinstance(curves, DeviceCurves) else HostAxis(curves.layout)


def beside_curves(*static: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Runs `fn(curves, ...)` where the curves lie: compiled for `ResidentCurves`, and as it is for others.

    Its results stay there until `fetch`. Arrays with a row for each curve must come through `send`.
    """

    def decorate(fn: Callable[..., T]) -> Callable[..., T]:
        on_device = compiled(*static)(fn)

        @functools.wraps(fn)
        def run(curves: Curves, **arguments: Any) -> T:
            if not isinstance(curves, ResidentCurves):
                with np.errstate(all="ignore"):
                    return fn(curves, **arguments)
            for name in arguments.keys() - set(static):
                arguments[name] = jax.tree.map(_own_array, arguments[name])
            return on_device(curves.on_device, **arguments)

        return run

    return decorate


def _own_array(values: Any) -> Any:
    return values.values if isinstance(values, DeviceArray) else values


def send(curves: Curves, values: T) -> T:
    return curves.send(values) if isinstance(curves, ResidentCurves) else values


def fetch(curves: Curves, values: T) -> T:
    return curves.fetch(values) if isinstance(curves, ResidentCurves) else values


def elementwise(*static: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """For a JAX function of some settings, and then a tuple of arrays of one length. It also takes NumPy's arrays."""

    def decorate(fn: Callable[..., T]) -> Callable[..., T]:
        alone = compiled(*static)(fn)

        @functools.wraps(fn)
        def run(*arguments: Any) -> T:
            *settings, arrays = arguments
            if namespace(jax.tree.leaves(arrays)[0]) is jnp:
                return fn(*arguments)
            return on_host(functools.partial(alone, *settings), [arrays])

        return run

    return decorate
