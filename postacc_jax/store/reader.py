"""Opening a store."""

import json
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import pandas as pd

from postacc_jax.curves import KINDS, Curves
from postacc_jax.errors import InputError
from postacc_jax.files import beside, user_path
from postacc_jax.patterns import PATTERNS, Pattern, find_pattern
from postacc_jax.solvers import Settings, Trends
from postacc_jax.store.layout import FORMAT, VERSION
from postacc_jax.store.lazy import StoredCurves, Stretch, still_open
from postacc_jax.store.ranking import rank_patterns
from postacc_jax.traces import Traces, Unloaded

_SETTINGS = ("kernel", "step", *Settings._fields)


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class Store:
    """The results in a file, read when they are asked for. They can be read until it is closed."""

    def __init__(self, path: Path, file: h5py.File, patterns: Sequence[Pattern] = ()) -> None:
        self.path, self._handle = path, file
        self.given = {pattern.name: pattern for pattern in patterns}
        self.kind = _text(file.attrs["kind"])
        self.settings: dict[str, Any] = json.loads(file.attrs["settings"])  # of the sweep that made it
        self.patterns: list[str] = list(file.get("traces", ()))  # those with traces

    @property
    def _file(self) -> h5py.File:
        return still_open(self._handle)

    @cached_property
    def _keys(self) -> pd.Index:
        group = self._file["observations"]
        variables = [group[f"key_{i}"] for i in range(sum(name.startswith("key_") for name in group))]
        columns = {
            _text(v.attrs["long_name"]): v.asstr()[:] if v.dtype == object else v[:] for v in variables
        }
        return pd.DataFrame(columns).set_index(list(columns)).index

    @cached_property
    def _blocks(self) -> dict[str, list[dict[str, Any]]]:
        """The settings of each pattern's traces."""
        return {
            name: list(map(json.loads, self._file[f"traces/{name}/settings"][:])) for name in self.patterns
        }

    @cached_property
    def curves(self) -> Curves:
        return StoredCurves(self._file["observations"], KINDS[self.kind], self._keys)

    @property
    def run_count(self) -> int:
        group = self._file["runs"]
        return len(group["curve"]) if "curve" in group else 0

    def read_runs(self, rows: slice = slice(None), columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Some of the runs. Those of one pattern, settings and limit are consecutive, one for each curve."""
        group = self._file["runs"]
        if not self.run_count:
            return self.curves.key_frame({}, slice(0))
        values: dict[str, Any] = {}
        for name in columns or [name for name in group if name not in ("run", "curve")]:
            if name not in group:
                raise InputError(f"the runs in {self.path} have no column {name!r}")
            variable = group[name]
            values[name] = variable[rows]
            if "flag_meanings" in variable.attrs:
                values[name] = pd.array(_text(variable.attrs["flag_meanings"]).split(), "str")[
                    values[name] - 1
                ]
        return self.curves.key_frame(values, group["curve"][rows])

    def run_batches(self, columns: Sequence[str] | None = None) -> Iterator[pd.DataFrame]:
        for start in range(0, self.run_count, 1 << 17):
            yield self.read_runs(slice(start, start + (1 << 17)), columns)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run."""
        return self.read_runs()

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Patterns and the last observed value, by their error on observations that they had not seen."""
        if not self.run_count:
            return pd.DataFrame()
        patterns, limits = self.settings["patterns"], self.settings["limits"]
        return rank_patterns(self._file["runs"], patterns, len(self.curves), len(limits))

    def traces(self, pattern: str | Pattern | None = None, **settings: Any) -> Traces:
        """The traces of a pattern. `kernel`, `step`, `anchor` and `recency` choose where it has several."""
        if isinstance(pattern, Pattern):
            self.given[pattern.name], pattern = pattern, pattern.name
        if not self.patterns:
            raise InputError(f"{self.path} holds no traces")
        name = self.patterns[0] if pattern is None and len(self.patterns) == 1 else pattern
        if name not in self.patterns:
            raise InputError(f"{self.path} has traces of {', '.join(self.patterns)}; name one of them")
        group = self._file["traces"][name]
        blocks = self._blocks[name]
        block = self._choose(blocks, {k: None if pd.isna(v) else v for k, v in settings.items()})
        source = blocks[block]["observations"]
        curves = (
            self.curves
            if source == "observations"
            else StoredCurves(self._file[source], self.curves.scale, self._keys)
        )
        start = int(group["start"][block * len(curves)]) if len(curves) else 0

        def stretch(variable: str) -> Stretch:
            return Stretch(group[variable], start, curves.layout.total)

        names = tuple(json.loads(group.attrs["parameters"]))
        code = PATTERNS.get(name) if group.attrs["built_in"] else self.given.get(name)
        if code is not None and code.names != names:
            raise InputError(f"the pattern {name} in {self.path} has the parameters {', '.join(names)}")
        trends = Trends([stretch(f"param_{n}") for n in names], *map(stretch, Trends._fields[1:]))
        fitted = Settings(*(blocks[block][field] for field in Settings._fields))
        return Traces(
            curves, code or Unloaded(name, names), fitted, trends, stretch(_text(group.attrs["asymptote"]))
        )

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
        found = [i for i, block in enumerate(blocks) if settings.items() <= block.items()]
        if len(found) != 1:
            choices = {name: list(dict.fromkeys(block[name] for block in blocks)) for name in _SETTINGS}
            listed = "; ".join(f"{n} in {v}" for n, v in choices.items() if len(v) > 1 or n in settings)
            raise InputError(f"{len(found)} of the pattern's traces in {self.path} match; it has {listed}")
        return found[0]

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self._handle:
            return f"<Store {self.path}: closed>"
        patterns = ", ".join(self.patterns) or "no pattern"
        return f"<Store {self.path}: {len(self.curves)} curves, traces of {patterns}, {self.run_count} runs>"


def load(path: str | os.PathLike[str], patterns: Sequence[Pattern | str] | Pattern | str = ()) -> Store:
    """Opens a store. It never runs code from the file: give your own `patterns` to predict with them."""
    path = user_path(path)
    given = list(map(find_pattern, [patterns] if isinstance(patterns, Pattern | str) else patterns))
    incomplete = InputError(
        f"{path} is incomplete: its sweep is running, or was stopped and resumes if run again"
    )
    if not path.exists() and beside(path, ".partial").exists():
        raise incomplete
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        if path.suffix == ".partial" and path.exists():
            raise incomplete from None
        raise InputError(
            f"cannot read {path}: {os.strerror(error.errno) if error.errno else 'not a whole HDF5 file'}"
        ) from None
    try:
        if _text(file.attrs.get("format", "")) != FORMAT:
            raise InputError(f"{path} is not a postacc_jax store")
        if file.attrs["format_version"] > VERSION:
            raise InputError(
                f"{path} has format version {file.attrs['format_version']}; upgrade postacc_jax to read it"
            )
        if not file["progress/done"][:].all():
            raise incomplete
        return Store(path, file, given)
    except BaseException:
        file.close()
        raise
