"""Works out which columns of a table are the size and the score, and the scores' kind."""

from pathlib import PurePath

import numpy as np
from jaxtyping import Float

from postacc_jax.curves import names, numbers
from postacc_jax.curves.kinds import KINDS
from postacc_jax.curves.sources import Source
from postacc_jax.errors import InputError

Rows = Float[np.ndarray, " row"]


def column(source: Source, wanted: str) -> str:
    found = names.match(wanted, list(source.columns))
    if found is None:
        raise InputError(f"{source.label} has no column {wanted!r}; it has {_listed(source)}")
    return found


def _listed(source: Source) -> str:
    return ", ".join(repr(name[:40]) for name in list(source.columns)[:20])


def size_columns(source: Source) -> list[str]:
    """The candidates, the likeliest first."""
    ranks = {name: rank for name in source.columns if (rank := names.size_rank(name)) is not None}
    if not ranks:
        raise InputError(f"{source.label} has no size column; choose one of {_listed(source)} with --size")
    return sorted(ranks, key=ranks.__getitem__)


def score_columns(source: Source, taken: list[str]) -> list[str]:
    """One column, or one for each learner."""
    free = [name for name in source.columns if name not in taken]
    samples = {name: numbers.sample(source.columns[name]) for name in free}
    # A column named `loss` may hold the names of losses. One with nothing else to offer gets its own message.
    found = names.score_columns([name for name in free if len(samples[name])], source.label)
    found = found or names.score_columns(free, source.label)
    if found and (names.is_plain(found[0]) or not len(samples[found[0]])):
        return found
    others = [
        name
        for name in free
        if len(samples[name])
        and not (names.is_measurement(name) or names.is_repeat(name) or names.is_spread(name))
    ]
    found = found or [name for name in others if _varies(samples[name])]
    if not found:
        raise InputError(f"{source.label} has no score column; choose one of {_listed(source)} with --score")
    # Learners have any names, so a column with values like the scores' is another one.
    scores = np.concatenate([samples[name] for name in found])
    low, high = scores.min() - np.ptp(scores) / 2, scores.max() + np.ptp(scores) / 2
    alike = [n for n in others if not names.metric(n) and low <= samples[n].min() < samples[n].max() <= high]
    return [
        name
        for name in free
        if name in found or (name in alike and _in_step(samples[name], samples[found[0]]))
    ]


def _varies(values: Rows) -> bool:
    """Whether numbers change from row to row as scores do, unlike an identifier."""
    return bool((values % 1).any()) or len(np.unique(values)) > len(values) / 3


def _in_step(values: Rows, scores: Rows) -> bool:
    count = min(len(values), len(scores))
    with np.errstate(all="ignore"):
        return count > 2 and bool(np.corrcoef(values[:count], scores[:count])[0, 1] > 0.5)


def infer_kind(source: Source, score_names: list[str], scores: Rows, percent: bool) -> str:
    """From the names, which give the direction, and the range, which gives the unit."""
    hints = (names.without_run(score_names[0]), source.title, PurePath(source.label).name)
    metric = next((m for m in map(names.metric, hints) if m and m != "score"), None)
    scores = scores[np.isfinite(scores)]
    # A spreadsheet shows 0.85 as 85%, so under a header that says percent an accuracy below 1 is in doubt.
    says_percent = "%" in score_names[0] or names.is_one_of(score_names[0], ["percent", "pct"])
    top, small = scores.max(initial=0), np.mean(scores <= 1) if len(scores) else 0
    if metric in ("loss", "reward"):
        return metric
    if metric == "accuracy" and (percent or small < 0.1 or (top <= 1 + 1e-7 and not says_percent)):
        return "percent" if percent or top > 1 + 1e-7 else "fraction"
    if metric == "error" and top <= 100:
        return "percent_error" if percent or says_percent or top > 1 + 1e-7 else "error"
    cause = "its name does not say whether higher is better"
    if metric:
        cause = f"its values, from {scores.min():g} to {top:g}, fit neither a fraction nor a percentage"
    raise InputError(
        f"{source.label}: cannot tell the kind of {score_names[0]!r}, as {cause}; give --kind {'|'.join(KINDS)}"
    )
