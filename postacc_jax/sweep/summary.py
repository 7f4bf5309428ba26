"""The runs as a CSV file."""

from pathlib import Path

import pandas as pd

from postacc_jax.files import inert, whole_text
from postacc_jax.store import Store


def write_summary(store: Store, path: Path) -> None:
    with whole_text(path) as file:
        for i, runs in enumerate(store.run_batches()):
            for name in runs.columns[: store.curves.keys.nlevels]:
                if not pd.api.types.is_numeric_dtype(runs[name]):
                    runs[name] = inert(runs[name].astype("str"))
            runs.to_csv(file, index=False, header=not i and inert(pd.Series(runs.columns)).tolist())
