"""Curves' names on plots and pages. They are shortened only for display, and keep what tells them apart."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import itemgetter
from os.path import commonprefix

import numpy as np
import pandas as pd

from postacc_jax import wording


def full_names(keys: pd.Index, without: Collection[str] = ()) -> list[str]:
    """Without some columns, unless they are all. A lone number says little, so it gets its column's name."""
    columns = [name for name in keys.names if name not in without] or keys.names
    parts = [keys.get_level_values(name).tolist() for name in columns]
    if len(parts) == 1:
        return [wording.curve_name(v if isinstance(v, str) else f"{columns[0]} {v}") for v in parts[0]]
    return list(map(wording.curve_name, zip(*parts, strict=True)))


def _differences(name: str, ordered: Sequence[str]) -> list[int]:
    """The places at which the other names of a sorted list, which holds this one, first differ from it."""
    low, high, places = 0, len(ordered), []
    while high - low > 1:
        places.append(place := len(commonprefix([ordered[low], ordered[high - 1]])))  # noqa: RUF071
        start = itemgetter(slice(place + 1))
        low, high = (find(ordered, start(name), low, high, key=start) for find in (bisect_left, bisect_right))
    return places


def _around(name: str, places: Iterable[int], most: int) -> str:
    """At most `most` characters: those nearest to the name's ends and to `places`, and an ellipsis for each gap."""
    index = np.arange(len(name))
    distance = np.abs(index[:, None] - [0, len(name) - 1, *places]).min(axis=1)
    for reach in range(most // 2, -1, -1):
        kept = distance <= reach
        gap = ~kept & np.roll(kept, 1)
        if (kept | gap).sum() <= most:
            break
    return "".join("…" if gap[i] else name[i] for i in index[kept | gap])


def shorten(names: Iterable[str], most: int = 36, among: Iterable[str] = ()) -> list[str]:
    """Long names lose what they share with each other, and with those `among` which they stand.

    >>> shorten(["tagger-base-cased-lr0.1-batch32-warm", "tagger-base-cased-lr0.2-batch32-warm"], 20)
    ['tagg…r0.1-ba…warm', 'tagg…r0.2-ba…warm']
    """
    names = list(names)
    if max(map(len, names), default=0) <= most:
        return names
    ordered, short, taken = sorted({*names, *among}), {}, Counter[str]()
    for name in dict.fromkeys(names):
        text = name if len(name) <= most else _around(name, _differences(name, ordered), most)
        taken[text] += 1  # names that differ only in how often a letter repeats still need telling apart
        short[name] = text if taken[text] == 1 else f"{text} ({taken[text]})"
    return [short[name] for name in names]


def short_names(
    keys: pd.Index, chosen: Sequence[int] | np.ndarray, most: int = 36, without: Collection[str] = ()
) -> list[str]:
    """The names at some positions, told apart from all the others."""
    names = full_names(keys[np.asarray(chosen, int)], without)
    return shorten(names, most, full_names(keys, without)) if any(len(n) > most for n in names) else names
