"""The table of patterns and settings by their error on later observations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from postacc_jax.store.layout import BLOCK_COLUMNS
from postacc_jax.store.runs import Baseline, RunOrder

MAX_ERROR = 100.0  # points: what a failed or wild fit counts as, so that it cannot ruin a mean


def rank_patterns(
    read: Callable[[str, Any], np.ndarray], order: RunOrder, baselines: Sequence[Baseline], together: bool
) -> pd.DataFrame:
    """A row for each block and each baseline, the best first. `read(column, rows)` gives values of the runs.

    In format 1 the settings were not ranked `together`, so each has its own baselines and its own order.
    """
    firsts = order.row(np.arange(order.blocks))  # a block's errors and ranks are the same under each limit
    blocks = pd.DataFrame({name: read(name, firsts) for name in ("pattern", *BLOCK_COLUMNS)})
    if together:
        beside = blocks[:1].assign(**dict.fromkeys(BLOCK_COLUMNS, np.nan))
    else:
        beside = blocks.drop_duplicates(list(BLOCK_COLUMNS))
    contenders = {("holdout_error", "rank"): blocks}
    contenders |= {(one.error, one.rank): beside.assign(pattern=one.name) for one in baselines}
    parts = []
    for names, rows in contenders.items():
        for batch in np.array_split(rows.index, min(len(rows), 1 + (len(rows) * order.curves >> 20))):
            error, rank = (
                pd.DataFrame(np.array([read(name, order.rows(block)) for block in batch]), batch)
                for name in names
            )
            error = error.clip(upper=MAX_ERROR)
            scores = {"mean_rank": rank.mean(axis=1), "median_error": error.median(axis=1)}
            scores |= {"mean_error": error.mean(axis=1), "wins": (rank == 1).sum(axis=1)}
            parts.append(rows.loc[batch].assign(**scores, curves=rank.count(axis=1)))
    keys = ["mean_rank", "mean_error"] if together else [*BLOCK_COLUMNS, "mean_rank"]
    return pd.concat(parts).sort_values(keys, ignore_index=True)
