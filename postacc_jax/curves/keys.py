"""Works out which columns of a table name its curves."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float, Int

from postacc_jax.curves import names, numbers
from postacc_jax.curves.sources import MAX_FIELD, Source
from postacc_jax.errors import InputError

Rows = Float[np.ndarray, " row"]
Mask = Bool[np.ndarray, " row"]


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
    if not names.is_repeat(name):
        return False
    values = source.columns[name].unique().to_pylist()[:20]
    return not names.is_one_of(name, ["split"]) or all(any(map(str.isdigit, str(v))) for v in values if v)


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


def naming_columns(
    source: Source, taken: list[str], size: Rows, rows: Mask, log: bool
) -> dict[str, pd.Categorical]:
    """Text columns name curves. Numeric ones do if they split the rows into curves that overlap.

    In a training `log` the runs share their steps, so there a number must also tell repeated sizes apart.
    """
    free = [n for n, v in source.columns.items() if n not in taken and not pa.types.is_nested(v.type)]
    repeats = [labels(source, name, rows) for name in free if _is_repeat(source, name)]
    found = {name: labels(source, name, rows) for name in free if not _is_repeat(source, name)}
    flags = {n for n, v in found.items() if {str(c).lower() for c in v.categories[:3]} == {"true", "false"}}
    numeric = flags | {name for name in found if numbers.is_numeric(source.columns[name])}

    def plausible(name: str) -> bool:
        values = found[name].categories
        if name in numeric and (
            (log and len(values) > 1) or "" in values or names.metric(name) or names.is_spread(name)
        ):
            return False
        return (
            not names.is_measurement(name) and len(values) <= max(len(size) / 2, 1) and list(values) != [""]
        )

    def repeated(columns: list[str]) -> int:
        code = group([*(found[name] for name in columns), *repeats], len(size))
        return int(pd.DataFrame({"curve": code, "size": size}).duplicated().sum())

    likely = list(filter(plausible, found))
    text = [found[name] for name in likely if name not in numeric]
    chosen = [
        n for n in likely if n not in numeric or names.is_model_size(n) or _overlap(found[n], text, size)
    ]
    # A column such as `epochs` is a setting after all if it tells repeated sizes apart. A time or a score
    # does that by chance, so it counts only if it tells them all apart.
    doubtful = sorted(
        (name for name in found if name not in likely), key=lambda name: len(found[name].categories)
    )
    left = repeated(chosen) if doubtful else 0
    for name in doubtful:
        own_name = name not in numeric and not names.is_measurement(name)
        if left and (own_name or _overlap(found[name], [found[n] for n in chosen], size)):
            now, by_chance = repeated([*chosen, name]), names.is_extra(name) or names.metric(name)
            if now <= (0 if by_chance else left * 0.9):
                chosen, left = [*chosen, name], now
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
