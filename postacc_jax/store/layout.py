"""The groups, axes and variables of a store. Their lengths are all known before any trend is fitted."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from postacc_jax.curves import Curves
from postacc_jax.errors import InputError
from postacc_jax.patterns import PATTERNS, Pattern
from postacc_jax.solvers import Settings, Status
from postacc_jax.traces import REASONS, Traces, Unloaded

FORMAT = "postacc_jax"
VERSION = 2

Writes = list[tuple[str, int, np.ndarray]]  # a variable, where on its axis, and the values
OPTIONAL = ("weight", "stderr")  # of the observations
BLOCK_COLUMNS = ("kernel", "step", "anchor", "recency")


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
        values = (*self.scheme, self.settings.anchor, self.settings.recency)
        return {name: np.nan if v is None else v for name, v in zip(BLOCK_COLUMNS, values, strict=True)}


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


class StoreLayout:
    """Where everything lies in a store of these curves, blocks and runs. `totals` counts each scheme's picks."""

    def __init__(
        self,
        curves: Curves,
        blocks: Sequence[Block],
        totals: Mapping[Scheme, int] | None = None,
        keep_traces: bool = True,
        run_variables: Mapping[str, type] | None = None,
        runs: int = 0,
    ) -> None:
        self.curves, self.blocks, self.keep_traces = curves, blocks, keep_traces
        self.run_variables, self.runs = run_variables or {}, runs
        self.totals = {Scheme(): curves.layout.total, **(totals or {})}
        self._groups = {s: f"schemes/{i}" if i else "observations" for i, s in enumerate(self.totals)}
        self._observed = ("size", "score", *(name for name in OPTIONAL if getattr(curves, name) is not None))
        self.patterns = {block.pattern.name: block.pattern for block in blocks}
        self.trends = dict.fromkeys(self.patterns, 0)  # of each pattern
        self._own: dict[str, list[Block]] = {name: [] for name in self.patterns}
        self.offsets, self._first_traces = [], []  # of each block, on its pattern's axes
        for block in blocks:
            name = block.pattern.name
            self.offsets.append(self.trends[name])
            self._first_traces.append(len(self._own[name]) * len(curves))
            self.trends[name] += self.totals[block.scheme]
            self._own[name].append(block)

    def observation_writes(self, scheme: Scheme, part: Curves, first_curve: int, start: int) -> Writes:
        """For a scheme's picks of consecutive curves, which lie from `start` among all its picks."""
        group, places = self._groups[scheme], {"start": start + part.layout.start, "count": part.layout.count}
        writes = [(f"{group}/{name}", first_curve, values) for name, values in places.items()]
        return writes + [(f"{group}/{name}", start, getattr(part, name)) for name in self._observed]

    def trace_writes(self, number: int, part: Curves, first_curve: int, start: int) -> Writes:
        """The same for the traces of a block."""
        block, first = self.blocks[number], self._first_traces[number] + first_curve
        columns = {name: np.full(len(part), value) for name, value in block.columns.items()}
        columns |= {"start": self.offsets[number] + start + part.layout.start, "count": part.layout.count}
        columns["curve"] = first_curve + np.arange(len(part))
        return [
            (f"traces/{block.pattern.name}/{n}", first, v) for n, v in columns.items() if self.keep_traces
        ]

    @property
    def size(self) -> int:
        """About how many bytes the store takes."""

        def width(variables: Mapping[str, type]) -> int:
            return sum(np.dtype(kind).itemsize for kind in variables.values())

        observed = sum(self.totals.values()) * 8 * len(self._observed)
        listed = len(self.curves) * (8 + 16 * len(self.totals) + 48 * self.curves.keys.nlevels)
        traces = sum(
            count * width(trend_variables(self.patterns[name])) for name, count in self.trends.items()
        )
        traces += 56 * len(self.curves) * len(self.blocks)
        return 100_000 + observed + listed + self.keep_traces * traces + self.runs * width(self.run_variables)

    def create(self, path: Path, settings: Mapping[str, Any], chunks: int) -> None:
        """Writes the names and the settings, and sets space aside for all the rest."""
        import h5netcdf

        with h5netcdf.File(path, "w") as file:
            file.attrs.update(
                format=FORMAT, format_version=VERSION, kind=self.curves.kind, settings=json.dumps(settings)
            )
            _Group(file, "progress", chunk=chunks).reserve("chunk", {"done": np.uint8})
            for scheme, name in self._groups.items():
                group = _Group(file, name, curve=len(self.curves), observation=self.totals[scheme])
                group.attrs.update({key: v for key, v in scheme._asdict().items() if v is not None})
                group.reserve("curve", dict.fromkeys(["start", "count"], np.int64))
                group.reserve("observation", dict.fromkeys(self._observed, np.float64))
                if scheme == Scheme():
                    self._write_keys(group)
                    group.write("diverged_at", "curve", self.curves.diverged_at)
                    group.attrs.update({"axis": self.curves.axis} if self.curves.axis else {})
            for name in self.patterns if self.keep_traces else ():
                self._create_traces(file, name)
            runs = _Group(file, "runs", run=self.runs).reserve("run", self.run_variables)
            if runs:
                _label(runs["status"], list(REASONS), 1)
                _label(runs["pattern"], list(self.patterns), 1)

    def _write_keys(self, group: "_Group") -> None:
        for i, name in enumerate(self.curves.keys.names):
            keys = self.curves.keys.get_level_values(i)
            values = np.asarray(keys)
            if values.dtype.kind not in "iuf":
                text = keys.astype(str).where(~keys.isna(), "")
                if text.str.contains("\0").any():
                    raise InputError(f"a curve's {name} holds a NUL character, which a store cannot")
                values = text.to_numpy(object)
            group.write(f"key_{i}", "curve", values).attrs["long_name"] = name

    def _create_traces(self, file: Any, name: str) -> None:
        pattern, own = self.patterns[name], self._own[name]
        axes = {"trace": len(own) * len(self.curves), "trend": self.trends[name], "block": len(own)}
        group = _Group(file, f"traces/{name}", **axes)
        group.attrs.update(parameters=json.dumps(pattern.names), asymptote=asymptote_variable(pattern))
        group.attrs["built_in"] = int(PATTERNS.get(name) is pattern)
        blocks = (
            {**b.scheme._asdict(), **b.settings._asdict(), "observations": self._groups[b.scheme]}
            for b in own
        )
        group.write("settings", "block", np.array(list(map(json.dumps, blocks)), object))
        status = group.reserve("trend", trend_variables(pattern))["status"]
        _label(status, [code.name.lower() for code in Status], 0)
        group.reserve("trace", dict.fromkeys(["start", "count", "curve"], np.int64))
        group.reserve("trace", dict.fromkeys(BLOCK_COLUMNS, np.float64))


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

    def reserve(self, axis: str, kinds: Mapping[str, Any]) -> dict[str, Any]:
        options = {}
        if self.axes[axis]:
            options = {"dcpl": h5py.h5p.create(h5py.h5p.DATASET_CREATE), "fill_time": "never"}
            options["dcpl"].set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        return {
            name: self.group.create_variable(name, (axis,), kind, **options) for name, kind in kinds.items()
        }

    def write(self, name: str, axis: str, values: np.ndarray) -> Any:
        """Numbers, or text as objects."""
        kind = h5py.string_dtype() if values.dtype == object else values.dtype
        variable = self.group.create_variable(name, (axis,), kind)
        variable[:] = values
        return variable
