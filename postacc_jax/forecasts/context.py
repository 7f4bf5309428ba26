"""Works out from their keys how the curves of a batch, and those of its history, are related."""

import numpy as np
import pandas as pd

from postacc_jax.curves import Curves, Within, find_groups, require_curves
from postacc_jax.errors import InputError
from postacc_jax.forecasts.peers import Labels, Relations
from postacc_jax.wording import match

_SEED = r"(?i)[\W_]*(seed|fold|run|rep|trial)?[\W_]*\d+$"
_REPEAT_KEYS = ("seed", "fold", "repeat")


def in_kind_of(history: Curves, curves: Curves) -> Curves:
    """Accuracies and errors, in percent or not, are converted. Other kinds must agree."""
    require_curves(history)
    source, kind = history.scale, curves.scale
    if source == kind:
        return history
    if source.top is None or kind.top is None:
        raise InputError(
            f"the history is of the kind {source.name}, and the curves are of the kind {kind.name}"
        )
    score = kind.mirror(source.mirror(history.score) * (kind.top / source.top))
    stderr = None if history.stderr is None else history.stderr * (kind.top / source.top)
    return Curves.from_flat(
        history.layout,
        history.size,
        score,
        history.weight,
        kind,
        history.keys,
        history.diverged_at,
        history.axis,
        stderr,
    )


def _numbered(batches: list[pd.Index], columns: list[list[str]], seeds: bool = True) -> Labels:
    """Equal numbers for keys that agree in each batch's columns, as text. Without `seeds` a last number is ignored."""
    label = np.zeros(sum(map(len, batches)), int)
    for names in zip(*columns, strict=True):
        parts = [
            pd.factorize(keys.get_level_values(name), use_na_sentinel=False)
            for keys, name in zip(batches, names, strict=True)
        ]
        text = pd.Series([str(value) for _, values in parts for value in values], dtype=object)
        merged = pd.factorize(text if seeds else text.str.replace(_SEED, "", regex=True))[0]
        starts = np.cumsum([0] + [len(values) for _, values in parts])
        codes = np.concatenate([merged[start + own] for start, (own, _) in zip(starts, parts, strict=False)])
        label = pd.factorize(label * len(text) + codes)[0]
    return label


def relate(keys: pd.Index, history: pd.Index | None, within: Within) -> Relations:
    """For the curves, and then those of the history."""
    groups, batches = find_groups(keys, within), [keys] if history is None else [keys, history]

    def in_all(names: list[str]) -> list[list[str]]:
        """Each batch's spelling of the keys that all have."""
        found = [[match(name, batch.names) for batch in batches] for name in names]
        return [[str(spellings[i]) for spellings in found if all(spellings)] for i in range(len(batches))]

    shared = in_all(list(groups.columns))
    if len(shared[0]) < len(groups.columns) and len(groups) > 1:
        raise InputError(
            f"the curves are grouped by {', '.join(groups.columns)}, so the history needs that key too"
        )
    group = _numbered(batches, shared)
    if (
        history is not None
        and not groups.columns
        and within == "auto"
        and (own := find_groups(history)).columns
    ):
        group[len(keys) :] = 1 + own.index  # the history names its tasks, and the curves are of a new one
    names = [name for name in keys.names if name not in groups.columns]
    naming = in_all(names)
    learner = _numbered(batches, naming) if naming[0] or history is None else np.arange(len(group))
    repeats = [name for name in names if match(name, _REPEAT_KEYS)]
    family = _numbered(batches, in_all([name for name in names if name not in repeats]), seeds=bool(repeats))
    return Relations(group=group, learner=learner, family=family)
