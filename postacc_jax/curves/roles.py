"""Works out which columns of a table are the size, the score and the curves' names, and the scores' kind."""

from collections.abc import Iterable
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import names, numbers
from postacc_jax.curves.kinds import KINDS
from postacc_jax.curves.sources import MAX_FIELD, Source
from postacc_jax.errors import InputError

Rows = Float[np.ndarray, " row"]
Mask = Bool[np.ndarray, " row"]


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


def _numeric(values: pa.ChunkedArray) -> bool:
    reading = next(iter(numbers.readings(values[:1000]).values()))
    return bool(np.isfinite(reading.values).sum() > reading.bad.sum())


def _is_measurement(name: str) -> bool:
    """A column that usually changes along a curve without being its score."""
    return names.is_one_of(name, names.EXTRAS) or names.size_rank(name.rpartition(" - ")[2]) is not None


def score_columns(source: Source, taken: list[str]) -> list[str]:
    """One column, or one for each learner."""
    free = [name for name in source.columns if name not in taken]
    found = names.score_columns(free, source.label)
    # A column named `loss` may hold the names of losses. One with nothing else to offer gets its own message.
    found = (
        names.score_columns([n for n in free if n not in found or _numeric(source.columns[n])], source.label)
        or found
    )
    others = [
        n for n in free if not (_is_measurement(n) or names.is_one_of(n, names.REPEATS) or names.is_spread(n))
    ]
    found = found or [name for name in others if _varies(source.columns[name])]
    if not found:
        raise InputError(f"{source.label} has no score column; choose one of {_listed(source)} with --score")
    return found


def _varies(values: pa.ChunkedArray) -> bool:
    """Numbers that change from row to row as scores do, unlike an identifier."""
    head = next(iter(numbers.readings(values[:1000]).values())).values
    head = head[np.isfinite(head)]
    return _numeric(values) and (bool((head % 1).any()) or len(np.unique(head)) > len(head) / 3)


def labels(source: Source, name: str, rows: Mask) -> pd.Categorical:
    """A naming column's values: numbers if they read back as written, and otherwise text."""
    values = source.columns[name]
    values = values.cast(pa.string()).fill_null("") if numbers.is_text(values) else values
    encoded = (values if rows.all() else values.filter(rows)).dictionary_encode("encode").combine_chunks()
    codes, found = encoded.indices.to_numpy(), pd.Index(encoded.dictionary.to_pandas())
    if numbers.is_text(values):
        found = found.str.strip().str.normalize("NFC")
        if found.str.len().max() > MAX_FIELD:
            raise InputError(f"{source.label}: a value of {name!r} is longer than {MAX_FIELD:,} characters")
        as_numbers = pd.to_numeric(found, errors="coerce")
        found = as_numbers if (as_numbers.astype("str") == found).all() else found
    elif found.hasnans:
        found = found.astype("str").fillna("")
    order, categories = pd.factorize(found, sort=True)
    return pd.Categorical.from_codes(order.astype(np.int32)[codes], categories, validate=False)


def _is_repeat(source: Source, name: str) -> bool:
    """Folds and seeds are averaged. A `split` into train and test is not."""
    if not names.is_one_of(name, names.REPEATS):
        return False
    return not any(
        names.is_one_of(str(v), names.PARTS) for v in source.columns[name].unique().to_pylist()[:20]
    )


def _overlap(values: pd.Categorical, within: list[pd.Categorical], size: Rows) -> bool:
    """Whether the values split curves that cover the same sizes, and do not just grow with the size."""
    outer = [group(within, len(size))]
    spans = pd.Series(size).groupby([*outer, values.codes]).agg(["min", "max", "size"]).sort_values("min")
    before = spans.groupby(level=0)["max"].shift()
    overlaps = (spans["min"] <= before)[before.notna()]
    return bool(spans["size"].median() >= 2 and overlaps.sum() >= len(overlaps) / 2)


def group(keys: Iterable[pd.Categorical], rows: int) -> Int[np.ndarray, " row"]:
    """Numbers the distinct combinations, in sorted order."""
    code = np.zeros(rows, np.int8)
    for i, values in enumerate(keys):  # every category occurs, so the first codes need no renumbering
        code = (
            pd.factorize(code.astype(int) * len(values.categories) + values.codes, sort=True)[0]
            if i
            else values.codes
        )
    return code


def naming_columns(source: Source, taken: list[str], size: Rows, rows: Mask) -> dict[str, pd.Categorical]:
    """Text columns name curves. Numeric ones do if they split the rows into curves that overlap."""
    free = [n for n, v in source.columns.items() if n not in taken and not pa.types.is_nested(v.type)]
    repeats = [name for name in free if _is_repeat(source, name)]
    found = {name: labels(source, name, rows) for name in free if name not in repeats}
    numeric = {name for name in found if _numeric(source.columns[name])}

    def plausible(name: str) -> bool:
        values = found[name].categories
        if name in numeric and ("" in values or names.metric(name) or names.is_spread(name)):
            return False
        return not _is_measurement(name) and len(values) <= max(len(size) / 2, 1) and list(values) != [""]

    def repeated(columns: list[str]) -> bool:
        keys = [*(found[name] for name in columns), *(labels(source, name, rows) for name in repeats)]
        return bool(pd.DataFrame({"curve": group(keys, len(size)), "size": size}).duplicated().any())

    likely = list(filter(plausible, found))
    text = [found[name] for name in likely if name not in numeric]
    chosen = [name for name in likely if name not in numeric or _overlap(found[name], text, size)]
    # A column such as `epochs` is a setting after all, if it alone tells repeated sizes apart.
    doubtful = [name for name in found if name not in likely]
    for name in doubtful if doubtful and repeated(chosen) else ():
        own_name = name not in numeric and not _is_measurement(name)
        if (own_name or _overlap(found[name], text, size)) and not repeated([*chosen, name]):
            chosen.append(name)
            break
    for name in chosen:
        _check_spelling(source, name, found[name], size, rows)
    return {name: values for name, values in found.items() if name in chosen}


def _check_spelling(source: Source, name: str, values: pd.Categorical, size: Rows, rows: Mask) -> None:
    def refusal(value: str, cause: str) -> InputError:
        place = source.place(np.flatnonzero(rows)[(values == value).argmax()])
        return InputError(f"{place}: {cause}; correct it, or choose the naming columns with --by")

    if "" in values.categories and not _blank_is_a_name(values == "", size):
        raise refusal("", f"{name!r} is empty")
    spellings = values.categories.astype("str")
    plain = spellings.str.normalize("NFKC").str.casefold().str.rstrip(".")
    for twin in plain[plain.duplicated()][:1]:
        one, other = spellings[plain == twin][:2]
        raise refusal(one, f"{one!r} in {name!r} is nearly {other!r}")


def _blank_is_a_name(blank: Mask, size: Rows) -> bool:
    """A whole curve may lack a value. Merged cells and stray remarks leave blanks that miss its first size."""
    return bool(
        np.nanmin(size[blank], initial=np.inf) <= np.nanmin(size) and blank.sum() > 2 and (~blank).sum() > 2
    )


def infer_kind(source: Source, score_names: list[str], scores: Rows, percent: bool) -> str:
    """From the names, which give the direction, and the range, which gives the unit."""
    hints = (score_names[0].rpartition(" - ")[2], source.title, PurePath(source.label).name)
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
