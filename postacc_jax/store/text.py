"""Runs and their ranking as a sweep prints them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from postacc_jax.store.runs import SETTING_COLUMNS, size_column
from postacc_jax.traces import curve_table
from postacc_jax.wording import SHOWN, amount, cell, score


def varying_settings(sweep: Mapping[str, Any]) -> list[str]:
    """The columns of the settings that differ between runs, given `Store.settings`."""
    choices = [{"pattern": name} for name in sweep["patterns"]]
    choices += [choice for axis in ("schemes", "settings", "limits") for choice in sweep[axis]]
    return [name for name in SETTING_COLUMNS if len({one[name] for one in choices if name in one}) > 1]


def run_lines(runs: pd.DataFrame, keys: int, total: int, kind: str, sweep: Mapping[str, Any]) -> list[str]:
    """The first of `total` runs, like the paper's Table 1. The first `keys` columns name the curves."""
    numbers = {"CLevel": [amount(size) for size in runs["clevel"]]}
    parts = ("at", "forecast") if sweep.get("forecast") else ("at",)
    estimates = ["asymptote"] if runs["asymptote"].notna().any() else []
    for name in (*estimates, *(size_column(part, size) for part in parts for size in sweep["at"])):
        numbers[name.replace("_", " ")] = [score(value, kind) for value in runs[name]]
    cut = (runs["clevel"] >= (sweep["window"] or [float("inf")])[0]) & runs["mape"].notna()
    numbers["MAPE"] = [
        cell(value, ".2f") + ("*" if inside else " " * int(cut.any()))
        for value, inside in zip(runs["mape"], cut, strict=True)
    ]
    numbers["DMR"] = [cell(value, ".1f") for value in runs["dmr"]]
    names = runs[[*runs.columns[:keys], *varying_settings(sweep), "status"]]
    lines = [curve_table(names, numbers, total, "run")]
    if cut.any():
        lines.append("* the CLevel is inside the window, so the run is scored only beyond it")
    if sweep.get("forecast") and runs["clevel"].notna().any():
        lines.append(
            "a stopped run's forecast saw only the sizes up to its CLevel; postacc forecast sees them all"
        )
    if sweep.get("at"):
        lines.append("where a trend contradicts flat observations, their level is given in its place")
    if runs["anchor"].any():
        lines.append("an anchor draws a trend to the bound, so its asymptote is not given")
    return lines


def ranking_lines(ranking: pd.DataFrame, sweep: Mapping[str, Any]) -> list[str]:
    ranking = ranking.dropna(subset="mean_rank")
    varying = [name for name in varying_settings(sweep) if name in ranking]
    if not varying or ranking.empty:
        return []
    shown = ranking.head(SHOWN)
    specs = {"mean_rank": ".2f", "median_error": ".3g", "mean_error": ".3g", "wins": ","}
    numbers = {name.replace("_", " "): [cell(v, spec) for v in shown[name]] for name, spec in specs.items()}
    names = shown[list(dict.fromkeys(["pattern", *varying]))]
    heading = "Patterns and settings by their error, in points, on later observations:"
    return ["", heading, curve_table(names, numbers, len(ranking), "row")]
