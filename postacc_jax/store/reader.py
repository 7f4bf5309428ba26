"""Opening a store."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import h5py
import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from postacc_jax.curves import KINDS, Curves, Result
from postacc_jax.errors import InputError
from postacc_jax.files import beside, followed, user_path
from postacc_jax.patterns import PATTERNS, Pattern, find_pattern
from postacc_jax.solvers import Settings, Trends
from postacc_jax.store.layout import FORMAT, VERSION, Scheme
from postacc_jax.store.lazy import StoredArray, StoredCurves, reading
from postacc_jax.store.ranking import rank_patterns
from postacc_jax.store.runs import FORECASTER, LAST_VALUE, RunOrder, size_column
from postacc_jax.store.selection import SelectedRuns
from postacc_jax.store.text import ranking_lines, run_lines
from postacc_jax.traces import (
    REASONS,
    Limit,
    PlausibleScores,
    Stop,
    Traces,
    Unloaded,
    dictates_asymptote,
    outcome_lines,
)
from postacc_jax.wording import SHOWN

Rows = slice | Int[np.ndarray, " run"]
_SETTINGS = (*Scheme._fields, *Settings._fields)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _listed(given: Any) -> list[Any]:
    """None, one or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


class Store(Result):
    """The results in a file, read when they are asked for. They can be read until it is closed.

    `len` and `keys` are those of its curves, `store[curves]` reads their runs, and `to_frame()` all the runs.
    Printing gives what `postacc sweep` prints.
    """

    ADVICE: ClassVar[Mapping[str, str]] = Stop.ADVICE

    def __init__(self, path: Path, file: h5py.File, patterns: Sequence[Pattern] = ()) -> None:
        self.path, self._file = path, file
        self.given = {pattern.name: pattern for pattern in patterns}
        self.version = int(file.attrs["format_version"].item())
        self.kind = KINDS[_text(file.attrs["kind"])].name
        self.settings: dict[str, Any] = json.loads(file.attrs["settings"])  # of the sweep that made it
        self.patterns: list[str] = list(file["traces"]) if "traces" in file else []  # those with traces
        self.verification: pd.DataFrame | None = None  # from `run_sweep(verify=N)`; it is not stored
        self._columns = [name for name in file["runs"] if name not in ("run", "curve")]
        self._arrays: dict[str, StoredArray] = {}
        self.run_order = self._checked_order()

    def _checked_order(self) -> RunOrder:
        """Checks the sweep's settings against the runs, since HDF5 keeps no checksum of text."""
        sweep, curves = self.settings, len(self._file["observations/count"])
        if not self._columns:
            return RunOrder(curves=curves, blocks=0, limits=1)
        axes = {"schemes": Scheme, "settings": Settings, "limits": Limit}
        counts = {axis: len([record(**one) for one in sweep[axis]]) for axis, record in axes.items()}
        blocks = len(sweep["patterns"]) * counts["schemes"] * counts["settings"]
        order = RunOrder(curves=curves, blocks=blocks, limits=counts["limits"])
        whole = {"window", "within"} <= sweep.keys() and order.count == len(self._file["runs/curve"])
        if not (whole and {size_column("at", size) for size in sweep["at"]} <= set(self._columns)):
            raise ValueError("the settings do not match the runs")
        return order

    @cached_property
    def keys(self) -> pd.Index:
        with reading(self.path, self._file):
            group = self._file["observations"]
            variables = [group[f"key_{i}"] for i in range(sum(name.startswith("key_") for name in group))]
            columns = {
                _text(v.attrs["long_name"]): v.asstr()[:] if v.dtype == object else v[:] for v in variables
            }
            return pd.DataFrame(columns).set_index(list(columns)).index

    @cached_property
    def _blocks(self) -> dict[str, list[dict[str, Any]]]:
        """The settings of each pattern's traces, and the group of the observations that they were fitted to."""
        fields = (*_SETTINGS, "observations")
        with reading(self.path, self._file):
            texts = {name: self._file[f"traces/{name}/settings"][:] for name in self.patterns}
            return {
                name: [{field: block[field] for field in fields} for block in map(json.loads, blocks)]
                for name, blocks in texts.items()
            }

    def _observations(self, group: str) -> Curves:
        with reading(self.path, self._file):
            return StoredCurves(self.path, self._file[group], KINDS[self.kind], self.keys)

    @cached_property
    def curves(self) -> Curves:  # type: ignore[override]
        """The observations, which are read from the file when they are used."""
        return self._observations("observations")

    @property
    def run_count(self) -> int:
        """The number of rows in `runs`. It is 0 for a store from `save`."""
        return self.run_order.count

    def _column(self, name: str, rows: Rows) -> Any:
        with reading(self.path, self._file):
            if name not in self._arrays:
                self._arrays[name] = StoredArray(self.path, self._file["runs"][name], 0, self.run_count)
            values = self._arrays[name][rows]
            meanings = {"pattern": self.settings["patterns"], "status": list(REASONS)}.get(name)
            return values if meanings is None else pd.array(meanings, pd.Series(meanings).dtype)[values - 1]

    def read_runs(self, rows: Rows = slice(None), columns: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Part of `runs`, without reading the rest: a slice or a list of its rows, and some of its columns."""
        if not self.run_count:
            with reading(self.path, self._file):
                return self.curves.key_frame({}, slice(0))
        columns = _listed(columns)
        for name in (name for name in columns if name not in ("curve", *self._columns)):
            raise InputError(f"the runs in {self.path} have no column {name!r:.40}")
        places = self._places(rows)
        rows = rows if isinstance(rows, slice) and rows.step is None else places
        values = {name: self._column(name, rows) for name in columns or self._columns}
        return self.curves.key_frame(values, self.run_order.curve(places))

    def _places(self, rows: Rows) -> Int[np.ndarray, " run"]:
        with contextlib.suppress(TypeError, ValueError):
            if isinstance(rows, slice):
                return np.arange(*rows.indices(self.run_count))
            places = np.atleast_1d(rows)
            is_list = places.ndim == 1 and (places.dtype.kind in "iu" or not places.size)
            if is_list and ((places >= 0) & (places < self.run_count)).all():
                return places.astype(int)
        raise InputError(f"rows are a slice, or whole numbers from 0 to {self.run_count - 1}")

    def plausible_runs(self, rows: Rows = slice(None)) -> pd.DataFrame:
        """As `read_runs`, for showing. Format 1 stored a trend's own values, which may be impossible."""
        runs = self.read_runs(rows)
        if self.version > 1 or runs.empty:
            return runs
        curve, plausible = self.run_order.curve(self._places(rows)), PlausibleScores.of(self.curves)
        with reading(self.path, self._file):
            for size in self.settings["at"]:
                name = size_column("at", size)
                runs[name] = plausible.estimate(curve, np.array(size), runs[name].to_numpy())
            fits = zip(runs["pattern"], runs["anchor"], strict=True)
            dictated = [dictates_asymptote(PATTERNS.get(name), anchor) for name, anchor in fits]
            runs["asymptote"] = plausible.asymptote(curve, np.where(dictated, np.nan, runs["asymptote"]))
        return runs

    def run_batches(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        for start in range(0, self.run_count, 1 << 17):
            yield self.read_runs(slice(start, start + (1 << 17)), columns)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run."""
        return self.read_runs()

    def to_frame(self) -> pd.DataFrame:
        return self.read_runs()

    @property
    def status(self) -> Shaped[np.ndarray, "curve setting"]:
        """Of each run, as in `Stop`."""
        if not self.run_count:
            return np.empty((len(self), 0), str)
        return self.run_order.by_setting(np.asarray(self._column("status", slice(None)), str)).T

    def __getitem__(self, which: Any) -> SelectedRuns:  # type: ignore[override]
        if not self.run_count:
            raise InputError(f"{self.path} holds no runs: select from its curves, or from traces()")
        (layout, index, chosen), order = self.curves.locate(which), self.run_order
        block, limit, curve = np.ix_(range(order.blocks), range(order.limits), np.arange(len(self))[chosen])
        rows = order.row(block, limit, curve).reshape(order.blocks * order.limits, len(layout))
        return SelectedRuns(
            curves=self.curves.subset(layout, index, chosen),
            rows=np.arange(rows.size).reshape(rows.shape).T,
            runs=self.plausible_runs(rows.ravel()),
            settings=self.settings,
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Patterns and settings, the last observed value and the forecast, by their error on later observations."""
        if not self.run_count:
            return pd.DataFrame()
        baselines = [one for one in (LAST_VALUE, FORECASTER) if one.error in self._columns]
        with np.errstate(all="ignore"):
            return rank_patterns(self._column, self.run_order, baselines, together=self.version > 1)

    def traces(self, pattern: str | Pattern | None = None, **settings: Any) -> Traces:
        """The traces of a pattern. `kernel`, `step`, `anchor` and `recency` choose where it has several."""
        if isinstance(pattern, Pattern):
            self.given[pattern.name], pattern = pattern, pattern.name
        if not self.patterns:
            raise InputError(f"{self.path} holds no traces")
        name = self.patterns[0] if pattern is None and len(self.patterns) == 1 else pattern
        if name not in self.patterns:
            raise InputError(f"{self.path} has traces of {', '.join(self.patterns)}; name one of them")
        blocks = self._blocks[name]
        block = self._choose(blocks, {k: None if pd.isna(v) is True else v for k, v in settings.items()})
        source = blocks[block]["observations"]
        curves = self.curves if source == "observations" else self._observations(source)
        with reading(self.path, self._file):
            group = self._file["traces"][name]
            start = int(group["start"][block * len(curves)]) if len(curves) else 0

            def array(variable: str) -> StoredArray:
                return StoredArray(self.path, group[variable], start, curves.layout.total)

            names = tuple(json.loads(group.attrs["parameters"]))
            code = PATTERNS.get(name) if group.attrs["built_in"] else self.given.get(name)
            trends = Trends([array(f"param_{n}") for n in names], *map(array, Trends._fields[1:]))
            asymptotes = array(_text(group.attrs["asymptote"]))
        if code is not None and code.names != names:
            raise InputError(f"the pattern {name} in {self.path} has the parameters {', '.join(names)}")
        fitted = Settings.checked(curves.scale, **{field: blocks[block][field] for field in Settings._fields})
        return Traces(curves, code or Unloaded(name, names), fitted, trends, asymptotes)

    def fits(self) -> list[dict[str, Any]]:
        """The arguments of `traces` for each set of traces in the store."""
        return [
            {"pattern": name} | {setting: block[setting] for setting in _SETTINGS}
            for name in self.patterns
            for block in self._blocks[name]
        ]

    def _choose(self, blocks: list[dict[str, Any]], settings: dict[str, Any]) -> int:
        for unknown in settings.keys() - set(_SETTINGS):
            raise InputError(f"unknown setting {unknown!r}: choose from {', '.join(_SETTINGS)}")
        for name in (name for name, value in settings.items() if np.ndim(value)):
            raise InputError(f"{name} is one value here, not {settings[name]!r:.40}")
        found = [i for i, block in enumerate(blocks) if settings.items() <= block.items()]
        if len(found) > 1 and "anchor" in settings and "recency" not in settings:
            found = [i for i in found if blocks[i]["recency"] == 0] or found  # as in `fit_traces`
        if len(found) != 1:
            choices = {name: list(dict.fromkeys(block[name] for block in blocks)) for name in _SETTINGS}
            listed = "; ".join(f"{n} in {v}" for n, v in choices.items() if len(v) > 1 or n in settings)
            raise InputError(f"{len(found)} of the pattern's traces in {self.path} match; it has {listed}")
        return found[0]

    def add_patterns(self, patterns: Sequence[Pattern | str] | Pattern | str) -> None:
        """Gives the code of your own patterns to a store that is open, as `load` does."""
        self.given |= {pattern.name: pattern for pattern in map(find_pattern, _listed(patterns))}

    def close(self) -> None:
        """Closes the file, as the end of a `with` block does."""
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __str__(self) -> str:
        if not (self._file and self.run_count):
            return repr(self)
        counts: Counter[str] = Counter()
        for runs in self.run_batches(["status"]):
            counts.update(runs["status"].value_counts().to_dict())
        first = self.plausible_runs(slice(SHOWN))
        lines = run_lines(first, self.keys.nlevels, self.run_count, self.kind, self.settings)
        return "\n".join([*lines, "", *outcome_lines(counts), *ranking_lines(self.ranking, self.settings)])

    def __repr__(self) -> str:
        if not self._file:
            return f"<Store {self.path}: closed>"
        patterns = ", ".join(self.patterns) or "no pattern"
        return f"<Store {self.path}: {self.run_order.curves} curves, traces of {patterns}, {self.run_count} runs>"


def load(path: str | os.PathLike[str], patterns: Sequence[Pattern | str] | Pattern | str = ()) -> Store:
    """Opens a store. It never runs code from the file: give your own `patterns` to predict with them."""
    path = user_path(path)
    given = list(map(find_pattern, _listed(patterns)))
    incomplete = InputError(
        f"{path} is incomplete: its sweep is running, or was stopped and resumes if run again"
    )
    if not path.exists() and beside(followed(path), ".partial").exists():
        raise incomplete
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        if path.suffix == ".partial" and path.exists():
            raise incomplete from None
        raise InputError(
            f"cannot read {path}: {os.strerror(error.errno) if error.errno else 'not a whole HDF5 file'}"
        ) from None
    except (RuntimeError, ValueError, KeyError, OverflowError):
        raise InputError(f"cannot read {path}: not a whole HDF5 file") from None
    try:
        with reading(path, file):
            if _text(file.attrs.get("format", "")) != FORMAT:
                raise InputError(f"{path} is not a postacc_jax store")
            if (version := file.attrs["format_version"].item()) > VERSION:
                raise InputError(f"{path} has format version {version}; upgrade postacc_jax to read it")
            if not file["progress/done"][:].all():
                raise incomplete
            return Store(path, file, given)
    except BaseException:
        file.close()
        raise
