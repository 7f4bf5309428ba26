"""Works out which columns of a table name its curves."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from postacc_jax.errors import InputError
from postacc_jax.tables import names, numbers
from postacc_jax.tables.source import Mask, Rows, Source, as_text
from postacc_jax.tables.spans import Spans

MAX_NAME = 10_000  # characters
_DATE = r"^\s*(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([ T]\d\d?:[\d:.+Z -]+)?\s*$"


def _encoded(values: pa.ChunkedArray, rows: Mask) -> pa.DictionaryArray:
    return (values if rows.all() else values.filter(rows)).dictionary_encode("encode").combine_chunks()


def labels(source: Source, name: str, rows: Mask, size: Rows) -> pd.Categorical:
    """A naming column's values at `rows`: numbers if they read back as written, and otherwise text."""
    return _labels(source, name, _encoded(source.columns[name], rows), size)


def _labels(source: Source, name: str, encoded: pa.DictionaryArray, size: Rows) -> pd.Categorical:
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
    if numbers.is_text(distinct):
        if pc.max(pc.utf8_length(distinct)).as_py() > MAX_NAME:
            raise InputError(f"{source.label}: a value of {name!r} is longer than {MAX_NAME:,} characters")
        spaced = pc.replace_substring_regex(distinct, r"[\s\pZ]+", " ")
        found = pd.Index(pc.utf8_trim_whitespace(spaced).to_pandas()).str.normalize("NFC")
        blank = np.asarray(found == "")
    else:
        found = pd.Index(distinct.to_pandas())
        blank = found.isna()
    if blank.any() and _written_once(blank[codes], size):
        codes = codes[np.maximum.accumulate(np.where(blank[codes], 0, np.arange(len(codes))))]
        found = found.where(~blank, found[codes[0]])
    if numbers.is_text(distinct):
        as_numbers = pd.to_numeric(found, errors="coerce")
        found = as_numbers if not as_numbers.hasnans and (as_text(as_numbers) == found).all() else found
    elif found.hasnans:
        found = as_text(found)
    order, categories = pd.factorize(found, sort=True)
    return pd.Categorical.from_codes(order.astype(np.int32)[codes], categories, validate=False)


def _written_once(blank: Mask, size: Rows) -> bool:
    """Whether a name stands only where the sizes start again, as merged cells do once they are saved as text."""
    at = np.flatnonzero(~blank)
    return (
        len(at) > 1
        and at[0] == 0
        and bool((np.diff(at) > 1).all() and (size[at[1:]] < size[at[1:] - 1]).all())
    )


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


def is_repeat(source: Source, name: str) -> bool:
    """Folds and seeds are averaged. A `split` into train and test is not."""
    if not names.is_repeat(name) or not names.is_one_of(name, ["split"]):
        return names.is_repeat(name)
    values = source.columns[name].unique()[:20].to_pylist()
    return all(any(map(str.isdigit, str(value))) for value in values if value)


def naming_columns(
    source: Source, taken: set[str], rows: Mask, size: Rows, scored: Mask, is_log: bool
) -> dict[str, pd.Categorical]:
    """Text columns name curves. Numeric ones do if they split the rows into curves that overlap.

    In a training log the runs share their steps, so there a number must also tell repeated sizes apart.
    `size` and `scored` are given at `rows`.
    """
    table = _Candidates(source, [name for name in source.columns if name not in taken], rows, size, scored)
    likely = [name for name in table.names if table.plausible(name, is_log)]
    text = [name for name in likely if not table.is_numeric(name)]
    chosen = [n for n in likely if n in text or names.is_model_size(n) or table.overlap(n, text)]
    # A column such as `epochs` is a setting after all if it labels blocks or tells repeated sizes apart.
    # A time or a score does the latter by chance, so it counts only if it tells them all apart.
    doubtful = [name for name in table.names if name not in likely]
    for name in doubtful:
        if table.labels_blocks(name, chosen) and not (is_log and table.changes_partway(name, chosen)):
            chosen.append(name)
    left = table.repeated(chosen) if doubtful else 0
    for name in sorted(doubtful, key=table.count) if left else ():
        own_name = not table.is_numeric(name) and not table.is_measurement(name)
        if left and (own_name or (table.is_coarse(name) and table.overlap(name, chosen))):
            if is_log and not own_name and table.changes_partway(name, chosen):
                continue
            now = table.repeated([*chosen, name])
            if now <= (0 if names.is_extra(name) or names.metric(name) else left * 0.9):
                chosen, left = [*chosen, name], now
    return {name: table.labels(name) for name in table.names if name in chosen}


class _Candidates:
    """The columns that may name curves. Most do not, so each fact is worked out only when it is asked for."""

    def __init__(self, source: Source, free: list[str], rows: Mask, size: Rows, scored: Mask) -> None:
        self._scored = slice(None) if scored.all() else scored
        self._rows, self._size = len(size), size[self._scored]
        self._repeats = [name for name in free if is_repeat(source, name)]
        self.names = [name for name in free if name not in self._repeats]
        # These do not hold `self`, so the table's memory is freed at once.
        self._encoded = encoded = cache(lambda name: _encoded(source.columns[name], rows))
        self.labels = cache(lambda name: _labels(source, name, encoded(name), size))
        self._head = head = cache(lambda name: _encoded(source.columns[name][:1000], rows[:1000]).dictionary)
        self.is_numeric = cache(lambda name: _is_flag(head(name)) or numbers.is_numeric(source.columns[name]))

    def count(self, name: str) -> int:
        return len(self._encoded(name).dictionary)

    def is_measurement(self, name: str) -> bool:
        head = self._head(name)
        is_date = numbers.is_text(head) and pc.all(pc.match_substring_regex(head, _DATE)).as_py()
        return bool(is_date) or names.is_measurement(name)

    def is_coarse(self, name: str) -> bool:
        """Whether a value has two rows or more, on average."""
        return self.count(name) <= max(self._rows / 2, 1)

    def plausible(self, name: str, is_log: bool) -> bool:
        if self.is_measurement(name):
            return False
        if not self.is_numeric(name):
            return self.is_coarse(name) and list(self.labels(name).categories[:2]) != [""]
        if names.metric(name) or names.is_spread(name) or (is_log and len(self._head(name)) > 1):
            return False
        if not self.is_coarse(name):
            return False
        values = self.labels(name).categories
        return "" not in values and not (is_log and len(values) > 1)

    def _curves(self, columns: list[str]) -> Int[np.ndarray, " scored"]:
        return group(map(self.labels, columns), self._rows)[self._scored]

    def overlap(self, name: str, within: list[str]) -> bool:
        """Whether a column splits curves that cover the same sizes, and does not just grow with the size."""
        spans = Spans(self._size, self._curves(within), self._curves([name]))
        overlaps = spans.overlapping()
        return spans.median_length() >= 2 and bool(overlaps.sum() >= len(overlaps) / 2)

    def changes_partway(self, name: str, within: list[str]) -> bool:
        """Whether a column's later values take over within a run, as a learning rate or a resumed job's date do."""
        partway = Spans(self._size, self._curves(within), self._curves([name])).starting_partway()
        return bool(partway.sum() > len(partway) / 2)

    def labels_blocks(self, name: str, chosen: list[str]) -> bool:
        """Whether a column changes only where the sizes start again, and somewhere that no other one does."""
        if len(self._head(name)) > min(self._rows, 1000) / 2 or names.metric(name):
            return False
        size, at = self._size, np.flatnonzero(np.diff(self._curves([name]))) + 1
        if not len(at) or not (size[at] < size[at - 1]).all():
            return False
        starts, known = np.append(0, at), self._curves([*chosen, *self._repeats])
        from_least = (size[starts] == np.minimum.reduceat(size, starts)) & (
            np.diff(starts, append=len(size)) > 1
        )
        return bool(from_least.all() and (known[at] == known[at - 1]).any())

    def repeated(self, columns: list[str]) -> int:
        """How many observations share their size with an earlier one of their curve and fold."""
        sizes, distinct = pd.factorize(self._size, use_na_sentinel=False)
        pairs = np.sort(self._curves([*columns, *self._repeats]).astype(int) * len(distinct) + sizes)
        return int(np.count_nonzero(pairs[1:] == pairs[:-1]))


def _is_flag(distinct: pa.Array) -> bool:
    return {str(value).strip().lower() for value in distinct[:3].to_pylist()} == {"true", "false"}


def check_spelling(source: Source, name: str, values: pd.Categorical, size: Rows, rows: Mask) -> None:
    """Refuses a name that is left out or mistyped, which would split a curve."""

    def refusal(value: str, cause: str) -> InputError:
        place = source.place(np.flatnonzero(rows)[(values == value).argmax()])
        return InputError(f"{place}: {cause}; correct it, or choose the naming columns with --by")

    if not pd.api.types.is_string_dtype(values.categories):
        return
    if "" in values.categories and not _blank_is_a_name(values == "", size):
        raise refusal("", f"{name!r} is empty")
    plain = values.categories.str.normalize("NFKC").str.casefold().str.rstrip(".")
    for twin in plain[plain.duplicated()][:1]:
        one, other = values.categories[plain == twin][:2]
        raise refusal(one, f"{one[:40]!r} in {name!r} is nearly {other[:40]!r}")


def _blank_is_a_name(blank: Mask, size: Rows) -> bool:
    """A whole curve may lack a value. Stray remarks leave blanks that miss its first size."""
    first = np.nanmin(size, initial=np.inf)
    return bool((size[blank] == first).any() and blank.sum() > 2 and (~blank).sum() > 2)
