"""The one rule for which curves belong together: runs on one task, whose scores can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Int

from postacc_jax.errors import InputError
from postacc_jax.wording import match

Within: TypeAlias = str | Sequence[str] | None

SAME_DATA = ("corpus", "dataset", "task", "benchmark")
SAME_LABELS = "tagset"  # fine and coarse tags are different tasks, even on one corpus


@dataclass(frozen=True, eq=False)
class Groups:
    """A partition of curves. Groups are numbered in the order of their first curves."""

    columns: tuple[str, ...]  # the keys in which a group's curves agree; none if all are one group
    index: Int[np.ndarray, " curve"]
    keys: pd.DataFrame  # a row for each group, with those columns

    def __len__(self) -> int:
        return len(self.keys)

    def for_curves(self, rows: Any) -> "Groups":
        index, kept = pd.factorize(self.index[rows])
        return Groups(self.columns, index, self.keys.iloc[kept])

    def key(self, group: int) -> dict[str, Any]:
        return {column: self.keys[column].iloc[group : group + 1].tolist()[0] for column in self.columns}

    def name(self, group: int) -> str:
        """A group's name, such as "corpus brown, tagset fine". It is empty where all curves are one group."""
        return ", ".join(f"{column} {value}" for column, value in self.key(group).items())


def _columns(names: list[str], within: Within) -> list[str]:
    if isinstance(within, str):
        wanted = [within] if match(within, names) else within.split(",")
    elif within is None or isinstance(within, list | tuple):
        wanted = list(map(str, within or ["none"]))
    else:
        raise InputError(f'`within` is a key\'s name, "auto" or None, not {within!r:.40}')
    if within is None or (wanted == ["none"] and not match("none", names)):
        return []
    if wanted == ["auto"]:
        wanted = [name for name in SAME_DATA if match(name, names)]
    for name in (name for name in wanted if not match(name, names)):
        raise InputError(f"cannot group within {name!r}: the curves are named by {', '.join(names)}")
    return list(dict.fromkeys(filter(None, (match(name, names) for name in (*wanted, SAME_LABELS)))))


def find_groups(keys: pd.Index, within: Within = "auto") -> Groups:
    """Groups curves by their keys.

    "auto" takes the keys named corpus, dataset, task or benchmark. Without one, or with None or "none", all
    curves are one group. Otherwise `within` names a key or several. A key `tagset` splits groups further,
    unless they were pooled with None or "none".
    """
    columns, index = _columns(list(map(str, keys.names)), within), np.zeros(len(keys), int)
    for column in columns:
        codes, values = pd.factorize(keys.get_level_values(column), use_na_sentinel=False)
        index = pd.factorize(index * len(values) + codes)[0]
    first = np.unique(index, return_index=True)[1]
    return Groups(tuple(columns), index, keys[first].to_frame(index=False)[columns])
