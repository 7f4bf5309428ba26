"""The table of patterns by their error on later observations."""

from collections.abc import Sequence

import h5py
import numpy as np
import pandas as pd

from postacc_jax.store.layout import BLOCK_COLUMNS


def rank_patterns(runs: h5py.Group, patterns: Sequence[str], curves: int, limits: int) -> pd.DataFrame:
    """A row for each block, and one for the last value beside each choice of settings."""
    stride = curves * limits  # a block's errors and ranks are the same under each limit
    blocks = pd.DataFrame({name: runs[name][::stride] for name in ("pattern", *BLOCK_COLUMNS)})
    blocks["pattern"] = np.array(patterns)[blocks["pattern"] - 1]
    contenders = {
        ("holdout_error", "rank"): blocks,
        ("last_value_error", "last_value_rank"): blocks[:: len(patterns)].assign(pattern="last value"),
    }
    parts = []
    for names, rows in contenders.items():
        variables = [runs[name] for name in names]
        for batch in np.array_split(rows.index, min(len(rows), 1 + (len(rows) * curves >> 20))):
            error, rank = (
                pd.DataFrame(np.array([v[i : i + curves] for i in batch * stride]), batch) for v in variables
            )
            scores = {"mean_rank": rank.mean(axis=1), "median_error": error.median(axis=1)}
            scores |= {"mean_error": error.mean(axis=1), "wins": (rank == 1).sum(axis=1)}
            parts.append(rows.loc[batch].assign(**scores, curves=rank.count(axis=1)))
    return pd.concat(parts).sort_values([*BLOCK_COLUMNS, "mean_rank"], ignore_index=True)
