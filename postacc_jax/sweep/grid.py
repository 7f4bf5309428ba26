"""What a sweep is asked to do, checked and spelled out."""

import contextlib
import hashlib
import itertools
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from postacc_jax.curves import Curves, Within, find_groups
from postacc_jax.errors import InputError
from postacc_jax.patterns import PATTERNS, Pattern, find_pattern
from postacc_jax.solvers import Settings
from postacc_jax.store import FORECASTER, LAST_VALUE, Baseline, Block, Scheme, run_variables
from postacc_jax.traces import Limit, checked_sizes

MAX_GRID = 100_000  # patterns times schemes times anchors times recencies times limits
MAX_AT = 100
# The forecast costs a curve as much as some 3,000 trends. Past these it is ranked only if it is asked for.
_FORECAST_CURVES = 500  # for each block
_FORECAST_OBSERVATIONS = 1_000_000


def _several(values: Any, default: Any = None) -> list[Any]:
    """One value or several, without repeats."""
    if values is None or isinstance(values, str) or not isinstance(values, Iterable):
        return [default if values is None else values]
    try:
        return list(dict.fromkeys(v.item() if isinstance(v, np.generic) else v for v in values)) or [default]
    except TypeError:
        raise InputError(f"a setting is one value or a flat list of them, not {values!r:.40}") from None


def _numbers(values: Any, name: str) -> list[Any]:
    """As floats. None stands for the default."""
    try:
        return _several([None if v is None else float(v) for v in _several(values)])
    except (TypeError, ValueError):
        raise InputError(f"`{name}` must be numbers, not {values!r:.40}") from None


def _window(window: Any) -> tuple[float, float]:
    """An end that is None is open."""
    with contextlib.suppress(TypeError, ValueError):
        low, high = window
        low, high = float(low or 0), float(math.inf if high is None else high)
        if 0 <= low <= high:
            return low, high
    raise InputError(f"the window must be two sizes, the smaller first, not {window}")


@dataclass(frozen=True)
class SweepGrid:
    patterns: list[Pattern]
    schemes: list[Scheme]
    settings: list[Settings]
    limits: list[Limit]
    at: list[float]
    window: tuple[float, float] | None
    within: str  # the keys of the groups, or "none"
    keep_traces: bool
    forecast: bool
    ranks_forecast: bool  # beside the blocks, if there are several

    @classmethod
    def checked(
        cls,
        curves: Curves,
        *,
        patterns: Any,
        method: str,
        kernels: Any,
        steps: Any,
        anchors: Any,
        recencies: Any,
        thresholds: Any,
        min_gains: Any,
        at: Any,
        window: tuple[float | None, float | None] | None,
        within: Within,
        forecast: bool,
        keep: str,
        loss: str,
        delta: float | None,
    ) -> "SweepGrid":
        """From the arguments of `run_sweep`."""
        wanted = [p for name in _several(patterns, "pow3") for p in (PATTERNS if name == "all" else [name])]
        for other in (p for p in wanted if not isinstance(p, str | Pattern)):
            raise InputError(f"a pattern is a name or a Pattern, not {other!r:.40}")
        families = list(dict.fromkeys(map(find_pattern, wanted)))
        if len({pattern.name.casefold() for pattern in families}) < len(families):
            raise InputError("two patterns of the sweep have the same name")
        limits = [Limit.checked(v, None) for v in _numbers(thresholds, "thresholds") if v is not None]
        limits += [
            Limit.checked(None, v) for v in _numbers(min_gains, "min_gains") if v is not None or not limits
        ]
        axes = [_numbers(kernels, "kernels"), _numbers(steps, "steps"), _numbers(anchors, "anchors")]
        axes += [_numbers(recencies, "recencies")]
        if (size := len(families) * len(limits) * math.prod(map(len, axes))) > MAX_GRID:
            raise InputError(
                f"the grid has {size:,} runs for each curve, and the most is {MAX_GRID:,}; split it"
            )
        sizes = checked_sizes([v for v in _numbers(at, "at") if v is not None]).tolist()
        if len(sizes) > MAX_AT:
            raise InputError(f"there are {len(sizes)} sizes to predict at, and the most is {MAX_AT}")
        if forecast and not (sizes and np.isfinite(sizes).all()):
            raise InputError("a forecast needs finite sizes to predict at: give --at")
        if keep not in ("traces", "runs"):
            raise InputError(f"keep is traces or runs, not {keep!r}")
        columns = find_groups(curves.keys, within).columns
        schemes = list(itertools.starmap(Scheme, itertools.product(*axes[:2])))
        settings = (
            Settings.checked(curves.scale, a, r, loss, delta, method) for a in axes[2] for r in axes[3]
        )
        distinct = list(dict.fromkeys(settings))
        blocks = len(families) * len(schemes) * len(distinct)
        affordable = (
            len(curves) <= _FORECAST_CURVES * blocks and curves.layout.total <= _FORECAST_OBSERVATIONS
        )
        return cls(
            patterns=families,
            schemes=schemes,
            settings=distinct,
            limits=limits,
            at=sizes,
            window=None if window is None else _window(window),
            within=",".join(columns) or "none",
            keep_traces=keep == "traces",
            forecast=bool(forecast),
            ranks_forecast=blocks > 1 and (affordable or bool(forecast)),
        )

    def pattern(self, block: int) -> Pattern:
        return self.patterns[block % len(self.patterns)]

    def block(self, number: int) -> Block:
        """Patterns vary fastest, and schemes slowest."""
        scheme, settings = divmod(number // len(self.patterns), len(self.settings))
        return Block(self.pattern(number), self.schemes[scheme], self.settings[settings])

    @property
    def block_count(self) -> int:
        return len(self.patterns) * len(self.schemes) * len(self.settings)

    @property
    def baselines(self) -> list[Baseline]:
        return [LAST_VALUE, FORECASTER] if self.ranks_forecast else [LAST_VALUE]

    @property
    def run_variables(self) -> dict[str, type]:
        return run_variables(self.patterns, self.at, self.forecast, self.baselines)

    def to_json(self) -> dict[str, Any]:
        """The settings as a store keeps them."""
        tuples = {
            name: [v._asdict() for v in getattr(self, name)] for name in ("schemes", "settings", "limits")
        }
        rest = {
            "at": self.at,
            "window": self.window,
            "within": self.within,
            "keep_traces": self.keep_traces,
            "forecast": self.forecast,
        }
        return {"patterns": [pattern.name for pattern in self.patterns], **tuples, **rest}

    def fingerprint(self, curves: Curves, *more: Any) -> str:
        """Equal only for sweeps whose chunks can be mixed, if their observations are equal too."""
        facts = [
            self.to_json(),
            [p.describe() for p in self.patterns],
            curves.kind,
            curves.axis,
            curves.weight is None,
            curves.stderr is None,
            list(curves.keys.names),
            more,
        ]
        digest = hashlib.sha256(json.dumps(facts).encode())
        keys = pd.util.hash_pandas_object(curves.keys).to_numpy()
        for array in (keys, curves.layout.count, curves.diverged_at):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
