"""The runs that a report shows: a sweep's own, or those of saved traces under the default limit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from postacc_jax.patterns import PATTERNS, Pattern
from postacc_jax.report.labels import counted
from postacc_jax.report.ranking import Ranking
from postacc_jax.solvers import Settings
from postacc_jax.store import RunOrder, Scheme, Store, default_runs, param_columns
from postacc_jax.traces import Limit, Traces, fit_traces

MAX_RUNS = 100_000
MAX_FITS = 50  # sets of saved traces that are read to find their stops
MAX_RANKED = 500  # fits of a sweep, beyond which reading the ranking is slow
FIT = ("pattern", *Scheme._fields, *Settings._fields)
SETTINGS = (*FIT, *Limit._fields)


@dataclass
class Runs:
    """`table` has every curve under some choices of settings, in a store's order. The first is the main one."""

    store: Store
    table: pd.DataFrame  # without the curves' names
    patterns: dict[str, Pattern]  # those whose code is at hand
    notes: list[str] = field(default_factory=list)

    @property
    def order(self) -> RunOrder:
        """With each choice of settings as a block."""
        curves = len(self.store.curves)
        return RunOrder(curves=curves, blocks=len(self.table) // curves, limits=1)

    @property
    def main(self) -> pd.DataFrame:
        return self.table.iloc[self.order.rows(0)]

    def settings(self, names: tuple[str, ...] = SETTINGS) -> dict[str, Any]:
        """Those of the main runs that are set."""
        first = self.table.iloc[0]
        return {name: first[name] for name in names if name in first and not pd.isna(first[name])}

    def traces(self, curve: int) -> Traces | None:
        """One curve's trace under the main settings. It is fitted again if the store does not have it."""
        settings = self.settings(FIT)
        pattern = self.patterns.get(settings.pop("pattern"))
        if pattern is None:
            return None
        if pattern.name in self.store.patterns:
            unset = dict.fromkeys(FIT[1:]) | {"loss": "squared"}
            return self.store.traces(pattern.name, **unset | settings)[curve]
        seen = self.store.curves[curve].scheme(settings.pop("kernel", None), settings.pop("step", None))
        return fit_traces(seen, pattern, **settings)

    @cached_property
    def ranking(self) -> Ranking | None:
        return Ranking.of(self.store.ranking) if self.store.run_order.blocks <= MAX_RANKED else None


def _code(store: Store) -> dict[str, Pattern]:
    if not store.patterns:
        return PATTERNS | store.given
    one_each = {fit["pattern"]: fit for fit in store.fits()}
    found = {name: store.traces(**fit).pattern for name, fit in one_each.items()}
    return {name: pattern for name, pattern in found.items() if isinstance(pattern, Pattern)}


def _saved_runs(store: Store, fit: dict[str, Any]) -> pd.DataFrame:
    """Saved traces may differ in their loss too, which a sweep's never do."""
    return default_runs(store.traces(**fit)).assign(loss=fit["loss"], delta=fit["delta"] or np.nan)


def read_runs(store: Store) -> Runs:
    count, code, notes = len(store.curves), _code(store), []
    most = max(MAX_RUNS // count, 1)  # settings
    if store.run_count:
        table = store.plausible_runs(slice(most * count)).iloc[:, store.curves.keys.nlevels :]
        if (fitted := store.settings["settings"][0])["loss"] != "squared":
            table = table.assign(loss=fitted["loss"], delta=fitted["delta"] or np.nan)
        total, names = store.run_count, store.settings["patterns"]
        code = {n: p for n, p in code.items() if set(param_columns(p)) <= set(table)}
    else:
        fits, names = [fit for fit in store.fits() if fit["pattern"] in code], store.patterns
        if fits:
            parts = [_saved_runs(store, fit) for fit in fits[: min(most, MAX_FITS)]]
            table = pd.concat(parts, ignore_index=True)
            notes.append("The store holds no runs, so its traces are stopped at the default limit.")
        else:
            table, code = default_runs(fit_traces(store.curves)), PATTERNS
            notes.append("The store holds no runs, so its curves are fitted and stopped with the defaults.")
        total = count * len(fits)
    if len(table) < total:
        notes.append(
            f"This page holds the first {counted(len(table), 'run')} of {total:,}: every curve under the first "
            f"{counted(len(table) // count, 'setting')}."
        )
    if (ranked := store.run_order.blocks) > MAX_RANKED:
        notes.append(
            f"The families are not ranked here: the sweep has {ranked:,} fits, and the most is {MAX_RANKED}."
        )
    if unknown := [name for name in names if name not in code]:
        notes.append(
            f"The trends of {', '.join(unknown)} are not drawn: give their code with --patterns (patterns=)."
        )
    return Runs(store, table, code, notes)
