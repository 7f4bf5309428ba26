"""The runs as a CSV file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from postacc_jax.files import inert, whole_text
from postacc_jax.store import Store


def write_summary(store: Store, path: Path) -> None:
    """Arrow formats numbers ten times as fast as pandas. It quotes all text or none, so that is chosen here."""
    with whole_text(path) as file:
        for i, runs in enumerate(store.run_batches()):
            if not i:
                runs[:0].to_csv(file, index=False, header=inert(pd.Series(runs.columns)).tolist())
                file.flush()
            names = runs.iloc[:, : store.curves.keys.nlevels].select_dtypes(exclude="number")
            for name, values in names.items():
                runs[name] = inert(values)
            quoted = any(values.str.contains('[,;"\t\r\n]').any() for _, values in names.items())
            options = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
            csv.write_csv(pa.Table.from_pandas(runs, preserve_index=False), file.buffer, options)
