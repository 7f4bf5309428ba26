"""The page's two sortable tables, as columns that its script can use without parsing."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from postacc_jax.report.predictions import MULTIPLES, Predictions
from postacc_jax.report.runs import SETTINGS, Runs
from postacc_jax.store import FORECAST_PARTS, size_column
from postacc_jax.wording import printable

MAX_SIZES = 5  # of a sweep's `at`, each of which has up to four columns
Column = dict[str, Any]

_MEANINGS = {
    "status": "stopped, or why not",
    "clevel": "the size at which the trend settled. Whether more data pays is for the forecast to say",
    "level": "how many observations it took",
    "asymptote": "of the trend at the stop, or of the last trend, unless an anchor or the observations overrule it",
    "mape": "the trend's mean percentage error beyond the stop",
    "dmr": "the percentage of other runs that it is ordered rightly against",
    "holdout_error": "in points, on observations that the trends had not seen",
    "rank": "of that error, among the patterns and settings, the last value and the forecast",
    "place": "in its group, or why it has no forecast",
    "verdict": "whether to go on, by the forecast",
    "chance": "of having the best score of its group, in percent",
    "forecast": "the median score at the size in the column at",
}
_FROM_CLEVEL = "from the observations up to the CLevel, if there is one. The view of curves uses them all"


def packed(values: ArrayLike, dtype: str) -> str:
    return base64.b64encode(np.asarray(values).astype(f"<{dtype}").tobytes()).decode()


def _text(name: str, values: Any) -> Column:
    """Its distinct values in order, and a code for each row."""
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    words = [
        "-" if pd.isna(v) else f"{v:.12g}" if isinstance(v, float) else printable(str(v)) for v in levels
    ]
    return {
        "name": printable(name),
        "levels": words,
        "data": packed(codes, "u4"),
        "meaning": _MEANINGS.get(name, ""),
    }


def _numbers(columns: dict[str, Any], kind: str) -> list[Column]:
    """Those that have a value, each with a style that the script knows."""

    def style(name: str) -> str:
        if name in ("clevel", "level", "rank", "observations", "last_size", "best_size", "at"):
            return "amount"
        return (
            "fixed"
            if kind.startswith("percent") or name in ("mape", "dmr", "chance", "holdout_error")
            else "digits"
        )

    def meaning(name: str) -> str:
        part, _, size = name.partition("_")
        is_estimate = part in ("at", *FORECAST_PARTS) and size[-1:].isdigit()
        return _FROM_CLEVEL if is_estimate else _MEANINGS.get(name, "")

    return [
        {"name": name, "style": style(name), "data": packed(values, "f8"), "meaning": meaning(name)}
        for name, values in columns.items()
        if not np.isnan(values).all()
    ]


def name_columns(found: Predictions, others: list[Column]) -> list[Column]:
    """A name that clashes with another column's gets `curve_`, as in the summary."""
    keys, taken = found.curves.keys, {column["name"]: np.empty(0) for column in others}
    names = found.curves.key_frame(taken, slice(0)).columns[: keys.nlevels]
    return [_text(name, keys.get_level_values(i)) for i, name in enumerate(names)]


def run_columns(runs: Runs) -> tuple[list[Column], list[str]]:
    """The settings that vary and the results, and a note if sizes were left out."""
    table = runs.table
    varying = [name for name in SETTINGS if name in table and table[name].nunique(dropna=False) > 1]
    sizes = sorted(runs.store.settings.get("at", ()))
    estimates = [size_column(part, size) for size in sizes[-MAX_SIZES:] for part in ("at", *FORECAST_PARTS)]
    wanted = ["clevel", "level", "asymptote", *estimates, "mape", "dmr", "holdout_error", "rank"]
    columns = [_text(name, table[name]) for name in (*varying, "status")]
    columns += _numbers({name: table[name].to_numpy() for name in wanted if name in table}, runs.store.kind)
    cut = f"The table has the largest {MAX_SIZES} of the sweep's {len(sizes)} sizes."
    return columns, [cut] if len(sizes) > MAX_SIZES else []


def curve_columns(found: Predictions) -> list[Column]:
    curves, result = found.curves, found.comparison
    place = np.select(
        [result.status != "ok", result.rivals == 0, result.leads],
        [result.status, "not compared", "ahead"],
        "behind",
    )
    columns = {"chance": np.where(result.rivals > 0, 100 * result.probability, np.nan), "at": result.at}
    columns |= dict(zip(("forecast", "low", "high"), found.scores, strict=True))
    columns |= {
        "observations": curves.layout.count,
        "last_size": curves.last_size,
        "last_score": curves.last_score,
    }
    columns |= {"best_size": found.verdicts.best_size, "best_score": found.verdicts.best_score}
    for j, times in enumerate(MULTIPLES):
        parts = zip(("gain", "low", "high"), found.gains, strict=True)
        columns |= {f"{name}_{times}x": values[:, j] for name, values in parts}
    return [_text("place", place), _text("verdict", found.verdicts.state), *_numbers(columns, curves.kind)]
