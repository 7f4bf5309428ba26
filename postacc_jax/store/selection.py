"""The runs of some of a store's curves, in memory."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from postacc_jax.curves import Result
from postacc_jax.store.text import run_lines
from postacc_jax.traces import Stop, outcome_lines
from postacc_jax.wording import SHOWN


@dataclass(frozen=True, repr=False, eq=False)
class SelectedRuns(Result):
    """What `store[curves]` gives: those curves' runs under every setting."""

    ADVICE: ClassVar[Mapping[str, str]] = Stop.ADVICE

    rows: Int[np.ndarray, "curve setting"]  # of `runs`
    runs: pd.DataFrame
    settings: Mapping[str, Any]  # of the sweep

    @property
    def status(self) -> Shaped[np.ndarray, "curve setting"]:
        return self.runs["status"].to_numpy(str)[self.rows]

    def to_frame(self) -> pd.DataFrame:
        return self.runs.iloc[self.rows.T.ravel()].reset_index(drop=True)

    def __str__(self) -> str:
        runs = self.to_frame()
        lines = run_lines(runs.head(SHOWN), self.keys.nlevels, len(runs), self.curves.kind, self.settings)
        return "\n".join([*lines, "", *outcome_lines(Counter(runs["status"]))])
