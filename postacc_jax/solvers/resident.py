"""Curves and trends that stay in a device's memory. Only what belongs to a curve or a lane crosses to the host."""

import threading
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from postacc_jax.curves import Curves, Index, Kind
from postacc_jax.parallel import once_for_each, padded
from postacc_kernels import backend
from postacc_kernels.backend import compiled
from postacc_kernels.running import Points

_NOWHERE = np.iinfo(np.int32).max  # a place that a write drops


def _capacity(count: int, steps: int) -> tuple[int, int]:
    """At least `count`, in one of `steps` sizes for each doubling, since each is compiled. And their spacing."""
    spacing = max((1 << max(count.bit_length(), 8)) // (2 * steps), 1)
    return max(-(-count // spacing), steps) * spacing, spacing


def _send(*indices: Any) -> Array:
    """Small arrays of whole numbers, in one transfer."""
    return jax.device_put(np.array(indices, np.int32))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DeviceCurves:
    """The counterpart of `Curves`. Both axes are padded: spare observations belong to a spare, empty curve."""

    size: Float[Array, " flat"]
    score: Float[Array, " flat"]
    weight: Float[Array, " flat"] | None
    owner: Int[Array, " flat"]
    level: Int[Array, " flat"]
    start: Int[Array, " curve"]
    count: Int[Array, " curve"]
    scale: Kind = field(metadata={"static": True})


@compiled("kind")
def _assemble(kind: Kind, pieces: list[list[Array] | None], count: Array) -> DeviceCurves:
    size, score, weight = (None if part is None else jnp.concatenate(part) for part in pieces)
    assert size is not None and score is not None
    end, place = jnp.cumsum(count, dtype=np.int32), jnp.arange(len(size), dtype=np.int32)
    owner = jnp.minimum(jnp.searchsorted(end, place, "right", method="scan_unrolled"), len(count) - 1)
    start, real = end - count, place < end[-1]
    return DeviceCurves(
        size=jnp.where(real, size, 1.0),
        score=score,
        weight=weight,
        owner=owner,
        level=jnp.where(real, place - start[owner] + 1, 1),
        start=start,
        count=count,
        scale=kind,
    )


class ResidentCurves(Curves):
    """Curves that go to one device, once, for all that is computed from them. A selection is plain `Curves`."""

    @staticmethod
    def of(curves: Curves) -> "ResidentCurves":
        """On this thread's device, for as long as the curves live."""
        twin = ResidentCurves.__new__(ResidentCurves)
        vars(twin).update(vars(curves))
        return _twins(curves).setdefault(backend.device(), twin)

    @property
    def on_device(self) -> DeviceCurves:
        return _upload(self)

    def send(self, values: Any) -> Any:
        """Arrays with a row for each curve, padded like `on_device`."""
        return jax.device_put(jax.tree.map(lambda rows: padded(rows, len(self.on_device.count)), values))

    def fetch(self, values: Any) -> Any:
        """The inverse of `send`."""
        return jax.tree.map(lambda rows: rows[: len(self)].copy(), jax.device_get(values))


@once_for_each
def _twins(curves: Curves) -> dict[jax.Device, ResidentCurves]:
    return {}


@once_for_each
def _upload(curves: Curves) -> DeviceCurves:
    """In equal pieces, so that the host copies only the last to pad it."""
    capacity, piece = _capacity(curves.layout.total, 4)
    pieces = [
        None if flat is None else [padded(flat[i : i + piece], piece) for i in range(0, capacity, piece)]
        for flat in (curves.size, curves.score, curves.weight)
    ]
    count = padded(curves.layout.count.astype(np.int32), _capacity(len(curves), 4)[0] + 1)
    return _assemble(curves.scale, *jax.device_put((pieces, count)))


@compiled()
def _take(values: Array, index: Array) -> Array:
    return values[index]


@compiled(donate=("values",))
def _put(values: Array, index: Array, new: Array) -> Array:
    return values.at[index].set(new, mode="drop")


@compiled()
def _count_nonzero(values: Array) -> Array:
    return jnp.count_nonzero(values)


@compiled("most")
def _nonzero(values: Array, most: int) -> Array:
    seen = jnp.cumsum(values != 0, dtype=np.int32)
    return jnp.searchsorted(seen, jnp.arange(1, most + 1, dtype=np.int32), method="scan_unrolled")


def _few_sizes(count: int) -> int:
    return 256 << 2 * ((max(count - 1, 0) // 256).bit_length() + 1 >> 1)


class DeviceArray:
    """A value for each observation of `ResidentCurves`. Like NumPy's arrays, its methods take and give NumPy's."""

    def __init__(self, values: Array, length: int) -> None:
        self.values, self.dtype, self.shape = values, values.dtype, (length,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, everything: slice) -> "DeviceArray":
        assert everything == slice(None)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(jax.device_get(self.values)[: len(self)], dtype, copy=copy)

    def take(self, index: Int[np.ndarray, "..."], axis: int = 0) -> np.ndarray:
        sent = jax.device_put(padded(index.ravel().astype(np.int32), _few_sizes(index.size)))
        return jax.device_get(_take(self.values, sent))[: index.size].reshape(index.shape).copy()

    def put(self, index: Index, values: np.ndarray) -> None:
        places = np.full(_few_sizes(len(index)), _NOWHERE, np.int32)
        places[: len(index)] = index
        self.values = _put(self.values, *jax.device_put((places, padded(values, len(places)))))

    def nonzero(self) -> tuple[Index]:
        count = int(jax.device_get(_count_nonzero(self.values)))
        found = jax.device_get(_nonzero(self.values, _few_sizes(count))) if count else np.zeros(0)
        return (found[:count].astype(int),)


@compiled("shapes")
def _zeros(shapes: tuple[jax.ShapeDtypeStruct, ...]) -> list[Array]:
    return [jnp.zeros_like(one) for one in shapes]


@compiled("rows")
def _read(curves: DeviceCurves, position: Array, rows: int) -> Points:
    index = jnp.minimum(position[0, :, None] + np.arange(rows, dtype=np.int32), len(curves.size) - 1)
    return Points(
        x=curves.size[index],
        y=curves.scale.mirror(curves.score[index]),
        weight=None if curves.weight is None else curves.weight[index],
        first=curves.level[index] == 1,
    )


@compiled(donate=("flats",))
def _write(flats: list[Array], block: list[Array | None], spans: Array) -> list[Array]:
    position, begin, end = spans[:, :, None]
    row = np.arange(len(jax.tree.leaves(block)[0]), dtype=np.int32)
    # Each row that is dropped gets its own place past the end, since unique places need no atomic writes.
    beyond = len(flats[0]) + jnp.arange(position.size * len(row), dtype=np.int32).reshape(-1, len(row))
    index = jnp.where((row >= begin) & (row < end), position + row, beyond)
    return [
        flat if part is None else flat.at[index].set(part.swapaxes(0, 1), mode="drop", unique_indices=True)
        for flat, part in zip(flats, block, strict=True)
    ]


@compiled()
def _copy_lanes(target: Any, source: Any, origin: Array) -> Any:
    row, lane = origin
    return jax.tree.map(lambda old, new: jnp.where(lane < 0, old, new[row, :, lane].T[None]), target, source)


class DeviceBuffer:
    """The counterpart of `blocks.HostBuffer`. Its results are `DeviceArray`s."""

    def __init__(self, curves: ResidentCurves, like: Any) -> None:
        self.rows, self._curves, self._total = backend.tuning().rows, curves.on_device, curves.layout.total
        self._flats, self._tree = jax.tree.flatten(self.zeros(like, len(self._curves.size)))
        self._writing = threading.Lock()

    @property
    def results(self) -> Any:
        return jax.tree.unflatten(self._tree, [DeviceArray(flat, self._total) for flat in self._flats])

    @staticmethod
    def zeros(like: Any, *shape: int) -> Any:
        leaves, tree = jax.tree.flatten(like)
        return jax.tree.unflatten(
            tree, _zeros(tuple(jax.ShapeDtypeStruct((*shape, *v.shape), v.dtype) for v in leaves))
        )

    @staticmethod
    def fetch(values: Array) -> np.ndarray:
        return jax.device_get(values)

    def read(self, position: Index) -> Points:
        return _read(self._curves, _send(position), self.rows)

    def write(self, position: Index, block: Any, begin: Index, end: Index) -> None:
        parts = jax.tree.leaves(block, is_leaf=lambda part: part is None)
        with self._writing:
            self._flats = _write(self._flats, parts, _send(position, begin, end))

    @staticmethod
    def copy_lanes(target: Any, slots: Index, source: Any, row: Index | int, lane: Index) -> Any:
        origin = np.full((2, jax.tree.leaves(target)[0].shape[-1]), -1)
        origin[0, slots], origin[1, slots] = row, lane
        return _copy_lanes(target, source, _send(*origin))
