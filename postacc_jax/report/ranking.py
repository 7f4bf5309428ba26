"""A store's ranking, with a name for each row."""

from dataclasses import dataclass

import pandas as pd

from postacc_jax.report.labels import describe
from postacc_jax.store import FORECASTER, LAST_VALUE, SETTING_COLUMNS


@dataclass(frozen=True)
class Ranking:
    rows: pd.DataFrame  # from the best down, with the further columns `name` and `baseline`
    together: bool  # store format 1 ranked each choice of settings apart, so then their errors give the order

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Ranking | None":
        """From rows of `Store.ranking`. None if no row has a rank."""
        if (
            not {"pattern", "mean_rank", "median_error", "curves"} <= set(table)
            or table["mean_rank"].isna().all()
        ):
            return None
        rows = table.dropna(subset="mean_rank")
        baseline = rows["pattern"].isin([LAST_VALUE.name, FORECASTER.name])
        together = not rows["pattern"][baseline].duplicated().any()
        varying = [
            name
            for name in SETTING_COLUMNS
            if name in rows and rows[name][~baseline].nunique(dropna=False) > 1
        ]
        names = list(map(describe, rows[list(dict.fromkeys(["pattern", *varying]))].to_dict("records")))
        rows = rows.assign(name=names, baseline=baseline)
        return cls(rows.sort_values("mean_rank" if together else "median_error", kind="stable"), together)

    @property
    def fits(self) -> pd.DataFrame:
        """The rows of patterns."""
        return self.rows[~self.rows["baseline"]]

    def best(self, count: int) -> pd.DataFrame:
        """So many fits, and each baseline wherever it stands."""
        baseline = self.rows["baseline"]
        return self.rows[
            (~baseline & ((~baseline).cumsum() <= count)) | (baseline & ~self.rows["pattern"].duplicated())
        ]
