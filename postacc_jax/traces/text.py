"""The table in which traces, stops and runs are printed."""

from collections.abc import Mapping, Sequence

import pandas as pd

from postacc_jax.wording import cell, printable, table


def curve_table(names: pd.DataFrame, numbers: Mapping[str, Sequence[str]], total: int, noun: str) -> str:
    """The first rows of `total`: columns that name them, then numbers. Long names are cut if they stay apart."""
    columns: dict[str, Sequence[str]] = {}
    for name, values in names.items():
        cut = [cell(v, ".12g" if isinstance(v, float) else "") for v in values]
        label = f"curve {name}" if name in numbers else str(name)
        columns[label] = cut if len(set(cut)) >= values.nunique() else [printable(str(v)) for v in values]
    left_out = total - len(names)
    more = f"\n... and {left_out:,} more {noun}{'s' * (left_out > 1)}" if left_out else ""
    return table({**columns, **numbers}, len(columns)) + more
