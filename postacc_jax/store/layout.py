"""The groups, axes and variables of a store. Their lengths are all known before any trend is fitted."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from postacc_jax.curves import Curves
from postacc_jax.errors import InputError
from postacc_jax.patterns import PATTERNS, Pattern
from postacc_jax.traces import Status, Traces
from postacc_jax.traces.result import Unloaded
from postacc_jax.traces.settings import Settings
from postacc_jax.traces.stopping import REASONS

FORMAT = "postacc_jax"
VERSION = 1

Writes = list[tuple[str, int, np.ndarray]]  # a variable, where on its axis, and the values


class Scheme(NamedTuple):
    kernel: float | None = None
    step: float | None = None


class Block(NamedTuple):
    """One trace for every curve, under one pattern and one choice of settings."""

    pattern: Pattern | Unloaded
    scheme: Scheme
    settings: Settings

    @property
    def columns(self) -> dict[str, float]:
        """The settings that vary within a store, NaN where there is none."""
        values = {**self.scheme._asdict(), "anchor": self.settings.anchor, "recency": self.settings.recency}
        return {name: np.nan if value is None else value for name, value in values.items()}


def asymptote_variable(pattern: Pattern | Unloaded) -> str:
    """An asymptote that is a parameter is stored once."""
    index = pattern.asymptote_index if isinstance(pattern, Pattern) else None
    return "asymptote" if index is None else f"param_{pattern.names[index]}"


def trend_variables(pattern: Pattern | Unloaded) -> dict[str, type]:
    names = [*(f"param_{name}" for name in pattern.names), asymptote_variable(pattern), "slope", "sse"]
    return dict.fromkeys(names, np.float64) | {"status": np.int8}


def trend_writes(traces: Traces, start: int) -> Writes:
    pattern, trends = traces.pattern, traces.trends
    values = {f"param_{name}": p for name, p in zip(pattern.names, trends.params, strict=True)}
    values |= {asymptote_variable(pattern): traces.flat_asymptote, "slope": trends.slope, "sse": trends.sse}
    return [
        (f"traces/{pattern.name}/{n}", start, v[:]) for n, v in (values | {"status": trends.status}).items()
    ]


class Layout:
    """Where everything lies in a store of these curves, blocks and runs."""

    def __init__(
        self,
        curves: Curves,
        blocks: Sequence[Block],
        keep_traces: bool = True,
        run_variables: Mapping[str, type] | None = None,
        runs: int = 0,
    ) -> None:
        self.curves, self.blocks, self.keep_traces = curves, blocks, keep_traces
        self.run_variables, self.runs = run_variables or {}, runs
        schemes = dict.fromkeys([Scheme(), *(block.scheme for block in blocks)])
        self.totals = {scheme: curves.scheme(*scheme).layout.total for scheme in schemes}
        self.patterns = {block.pattern.name: block.pattern for block in blocks}
        self.trends = dict.fromkeys(self.patterns, 0)  # of each pattern
        self.offsets = []  # of each block, on its pattern's trend axis
        for block in blocks:
            self.offsets.append(self.trends[block.pattern.name])
            self.trends[block.pattern.name] += self.totals[block.scheme]

    @property
    def size(self) -> int:
        """About how many bytes the store takes."""

        def width(variables: Mapping[str, type]) -> int:
            return sum(np.dtype(kind).itemsize for kind in variables.values())

        observed = sum(self.totals.values()) * (16 if self.curves.weight is None else 24)
        listed = len(self.curves) * (16 * len(self.totals) + 48 * self.curves.keys.nlevels)
        traces = sum(
            count * width(trend_variables(self.patterns[name])) for name, count in self.trends.items()
        )
        traces += 56 * len(self.curves) * len(self.blocks)
        return 100_000 + observed + listed + self.keep_traces * traces + self.runs * width(self.run_variables)

    def create(self, path: Path, settings: Mapping[str, Any], chunks: int) -> None:
        """Writes all but the trends and the runs, for which it sets space aside."""
        import h5netcdf

        groups = {scheme: f"schemes/{i}" if i else "observations" for i, scheme in enumerate(self.totals)}
        with h5netcdf.File(path, "w") as file:
            file.attrs.update(
                format=FORMAT, format_version=VERSION, kind=self.curves.kind, settings=json.dumps(settings)
            )
            _Group(file, "progress", chunk=chunks).reserve("done", "chunk", np.uint8)
            for scheme, name in groups.items():
                curves = self.curves.scheme(*scheme)
                group = _Group(file, name, curve=len(curves), observation=curves.layout.total)
                group.attrs.update(
                    {key: value for key, value in scheme._asdict().items() if value is not None}
                )
                group.write("curve", start=curves.layout.start, count=curves.layout.count)
                group.write("observation", size=curves.size, score=curves.score)
                if curves.weight is not None:
                    group.write("observation", weight=curves.weight)
                if scheme == Scheme():
                    self._write_keys(group)
            for name in self.patterns if self.keep_traces else ():
                self._create_traces(file, name, groups)
            runs = _Group(file, "runs", run=self.runs)
            for name, kind in self.run_variables.items():
                variable = runs.reserve(name, "run", kind)
                if name in ("status", "pattern"):
                    _label(variable, list(REASONS if name == "status" else self.patterns), 1)

    def _write_keys(self, group: "_Group") -> None:
        for i, (name, values) in enumerate(self.curves.keys.to_frame(index=False).items()):
            if values.dtype.kind in "iuf" and not values.hasnans:
                values = pd.Series(values.to_numpy())  # from pandas' nullable types
            plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf"
            if not plain and (values := values.astype("str").fillna("")).str.contains("\0").any():
                raise InputError(f"a curve's {name} holds a NUL character, which a store cannot")
            variable = group.reserve(f"key_{i}", "curve", values.dtype if plain else h5py.string_dtype())
            variable[:] = values.to_numpy()
            variable.attrs["long_name"] = name

    def _create_traces(self, file: Any, name: str, groups: Mapping[Scheme, str]) -> None:
        pattern, count = self.patterns[name], len(self.curves)
        own = [
            (b, offset) for b, offset in zip(self.blocks, self.offsets, strict=True) if b.pattern.name == name
        ]
        group = _Group(
            file, f"traces/{name}", trace=len(own) * count, trend=self.trends[name], block=len(own)
        )
        group.attrs.update(parameters=json.dumps(pattern.names), asymptote=asymptote_variable(pattern))
        group.attrs["built_in"] = int(PATTERNS.get(name) is pattern)
        blocks = [
            {**b.scheme._asdict(), **b.settings._asdict(), "observations": groups[b.scheme]} for b, _ in own
        ]
        group.reserve("settings", "block", h5py.string_dtype())[:] = np.array(
            list(map(json.dumps, blocks)), object
        )
        for variable, kind in trend_variables(pattern).items():
            group.reserve(variable, "trend", kind)
        _label(group.group["status"], [status.name.lower() for status in Status], 0)
        variables: dict[str, Any] = {}
        for i, (block, offset) in enumerate(own):
            observed = file[groups[block.scheme]]
            places = {
                "start": observed["start"][:] + offset,
                "count": observed["count"][:],
                "curve": np.arange(count),
            }
            for key, values in (places | {k: np.full(count, v) for k, v in block.columns.items()}).items():
                if not i:
                    variables[key] = group.reserve(key, "trace", values.dtype)
                variables[key][i * count : (i + 1) * count] = values


def _label(variable: Any, meanings: list[str], first: int) -> None:
    variable.attrs["flag_values"] = np.arange(first, first + len(meanings), dtype=variable.dtype)
    variable.attrs["flag_meanings"] = " ".join(meanings)


class _Group:
    """A netCDF group of contiguous variables whose place in the file is fixed at once.

    Filling them later changes no metadata, so a kill at any moment leaves a file that opens.
    """

    def __init__(self, file: Any, name: str, **axes: int) -> None:
        self.group, self.axes = file.create_group(name), axes
        self.group.dimensions.update(axes)
        self.attrs = self.group.attrs

    def reserve(self, name: str, axis: str, kind: Any) -> Any:
        if not self.axes[axis] or np.dtype(kind) == object:
            return self.group.create_variable(name, (axis,), kind)
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        return self.group.create_variable(name, (axis,), kind, dcpl=early, fill_time="never")

    def write(self, axis: str, **arrays: np.ndarray) -> None:
        for name, values in arrays.items():
            self.reserve(name, axis, values.dtype)[:] = values
