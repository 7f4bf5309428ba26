"""What a sweep prints at its end."""

from collections import Counter

import pandas as pd

from postacc_jax.store import BLOCK_COLUMNS, Store
from postacc_jax.traces import REASONS, Limit
from postacc_jax.wording import amount, cell, printable, score, table

_ROWS = 40
_SETTINGS = ("pattern", *BLOCK_COLUMNS, *Limit._fields)


def _varying(store: Store) -> list[str]:
    """The settings that differ between runs."""
    choices = [{"pattern": name} for name in store.settings["patterns"]]
    choices += [choice for axis in ("schemes", "settings", "limits") for choice in store.settings[axis]]
    return [name for name in _SETTINGS if len({choice[name] for choice in choices if name in choice}) > 1]


def _cells(frame: pd.DataFrame, names: list[str]) -> dict[str, list[str]]:
    """Long names are cut, unless that would make two alike."""
    columns = {}
    for name in names:
        values = frame[name]
        cut = [cell(v, "g" if isinstance(v, float) else "") for v in values]
        columns[name] = cut if len(set(cut)) >= values.nunique() else [printable(str(v)) for v in values]
    return columns


def _runs(store: Store) -> list[str]:
    """Like the paper's Table 1."""
    runs = store.read_runs(slice(_ROWS))
    naming = [*runs.columns[: store.curves.keys.nlevels], *_varying(store), "status"]
    columns = _cells(runs, naming) | {"CLevel": [amount(v) for v in runs["clevel"]]}
    for name in ("asymptote", *runs.columns[store.curves.keys.nlevels :]):
        if name == "asymptote" or name.startswith(("at_", "forecast_")):
            columns[name.replace("_", " ")] = [score(v, store.kind) for v in runs[name]]
    low = (store.settings["window"] or [float("inf")])[0]
    cut = (runs["clevel"] >= low) & runs["mape"].notna()
    columns["MAPE"] = [
        cell(v, ".2f") + ("*" if inside else " " * int(cut.any()))
        for v, inside in zip(runs["mape"], cut, strict=True)
    ]
    columns["DMR"] = [cell(v, ".1f") for v in runs["dmr"]]
    lines = [table(columns, len(naming))]
    if store.run_count > _ROWS:
        lines.append(f"... and {store.run_count - _ROWS:,} more runs")
    if cut.any():
        lines.append("* the CLevel is inside the window, so the run is scored only beyond it")
    if runs["anchor"].any():
        lines.append(
            "the anchor draws the asymptote to the bound; for what a size will bring, see postacc forecast"
        )
    return lines


def _outcomes(store: Store) -> list[str]:
    counts: Counter[str] = Counter()
    for runs in store.run_batches(["status"]):
        counts.update(runs["status"].value_counts().to_dict())
    width = len(f"{max(counts.values()):,}")
    return [
        f"{counts[name]:>{width},} {name}: {meaning}" for name, meaning in REASONS.items() if counts[name]
    ]


def _ranking(store: Store) -> list[str]:
    ranking = store.ranking.dropna(subset="mean_rank")
    if len(store.settings["patterns"]) < 2 or ranking.empty:
        return []
    shown = ranking.head(_ROWS)
    naming = [name for name in _varying(store) if name in shown]
    columns = _cells(shown, naming)
    for name, spec in (("mean_rank", ".2f"), ("median_error", ".3g"), ("mean_error", ".3g"), ("wins", ",")):
        columns[name.replace("_", " ")] = [cell(value, spec) for value in shown[name]]
    more = [f"... and {len(ranking) - _ROWS:,} more rows"] if len(ranking) > _ROWS else []
    return [
        "",
        "Patterns by their error, in points, on later observations:",
        table(columns, len(naming)),
        *more,
    ]


def describe(store: Store) -> str:
    return "\n".join(["", *_runs(store), "", *_outcomes(store), *_ranking(store), ""])


def verification(checks: pd.DataFrame) -> str:
    if checks.empty:
        return "there is no trend to verify"
    worst, failed = checks.iloc[0], checks["shortfall"].isna().sum()
    return printable(
        f"verified {len(checks) - failed} trends with L-BFGS-B: the largest shortfall is {worst['shortfall']:.2g} of "
        f"the squared error ({worst['pattern']}, curve {worst['curve']}, level {worst['level']}); "
        f"{(checks['shortfall'] > 1e-3).sum()} fall short by over 0.001"
        + (f"; on {failed} more the check itself failed" if failed else "")
    )
