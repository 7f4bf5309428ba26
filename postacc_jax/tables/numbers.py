"""Numbers as people write them: decimal commas, thousands separators, percent signs and `10k`."""

import string
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

from postacc_jax.wording import POWERS

_MISSING = (
    r"^(|n/?a|n\.a\.|[+-]?(nan|inf|infinity)|null|none|nil|--?|\x{2013}|\x{2014}|\?|#n/a|#div/0!|<na>)$"
)
_NAN_OR_INF = r"""(?i)^[\s"']*[+-]?(nan(\(\w*\))?|inf|infinity)[\s"']*$"""
_NOT_DIGITS = string.ascii_letters + string.punctuation + string.whitespace
_FORMS = {
    mark: rf"^[+-]?([1-9]\d{{0,2}}([{other} '_]\d{{2,3}})*[{other} '_]\d{{3}}([{mark}]\d*)?( ?[kmbgt])?"
    rf"|(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d{{1,4}}| ?[kmbgt])?) ?%?$"
    for mark, other in (".,", ",.")
}
_DECIMAL_POINT = r"\.(\d{0,2}$|\d{4}|\d*[eE])|^[+-]?(0\d*|\d{4,})?\."  # one that cannot separate thousands


class Reading(NamedTuple):
    """Cells under one decimal mark."""

    values: Float[np.ndarray, "..."]  # NaN where missing or not a number
    bad: Bool[np.ndarray, "..."]  # text that is not a number
    percent: Bool[np.ndarray, "..."]  # written with that sign


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type))


def _plain(column: pa.ChunkedArray) -> Reading:
    """Numbers as a program writes them. Raises ArrowInvalid on any other."""
    filled = pc.if_else(pc.equal(column, ""), None, column) if is_text(column) else column
    none = np.zeros(len(column), bool)
    return Reading(filled.cast(pa.float64(), safe=False).to_numpy(), none, none)


def _matches(texts: pa.Array, pattern: str) -> Bool[np.ndarray, " text"]:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _replaced(texts: pa.Array, replacements: dict[str, str]) -> pa.Array:
    present = texts.buffers()[2].to_pybytes()  # a search of all the bytes is far faster than one of each cell
    for old, new in replacements.items():
        texts = pc.replace_substring(texts, old, new) if old.encode() in present else texts
    return texts


def _cleaned(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = _replaced(pc.utf8_normalize(texts, "NFKC"), {"\u2212": "-", "\u2019": "'", "±": "+/-"})
    if pc.any(pc.match_substring(texts, "+/-")).as_py():
        texts = pc.replace_substring_regex(texts, r"(\d ?%?) *\+/- *[\d.,]+", r"\1")
    return pc.ascii_trim(pc.ascii_lower(texts), " \t\n\"'")


def _values(texts: pa.Array, mark: str, fits: Bool[np.ndarray, " text"]) -> Float[np.ndarray, " text"]:
    plain = dict.fromkeys(" '_%" + ".,".replace(mark, ""), "") | {
        suffix: f"e{n}" for suffix, n in POWERS.items()
    }
    values = np.full(len(texts), np.nan)
    if fits.any():
        values[fits] = _replaced(texts.filter(fits), plain | {mark: "."}).cast(pa.float64()).to_numpy()
    return values


def _text_readings(column: pa.ChunkedArray) -> dict[str, Reading]:
    with suppress(pa.ArrowInvalid):  # most files are plain, and their first rows show the mark
        _plain(column[:100])  # a cast is slow to fail
        if _matches(column[:100], _DECIMAL_POINT).any():
            return {".": _plain(column)}
        if not pc.any(pc.match_substring(column, ".")).as_py():
            return {"": _plain(column)}
    encoded = column.dictionary_encode().combine_chunks()
    texts, index = _cleaned(encoded.dictionary), encoded.indices.to_numpy()
    fits = {mark: _matches(texts, form) for mark, form in _FORMS.items()}
    counts = {mark: fit[index].sum() for mark, fit in fits.items()}
    missing, percent = _matches(texts, _MISSING), np.asarray(pc.ends_with(texts, "%"))
    found = {
        mark: Reading(_values(texts, mark, fit)[index], ~(fit | missing)[index], (percent & fit)[index])
        for mark, fit in fits.items()
        if counts[mark] == max(counts.values())
    }
    alike = len(found) == 2 and np.array_equal(found["."].values, found[","].values, equal_nan=True)
    return {"": found["."]} if alike else found


def readings(columns: Sequence[pa.ChunkedArray]) -> dict[str, Reading]:
    """Columns, stacked, under each decimal mark that fits them best, or under "" if the mark does not matter."""
    chunks = [chunk for column in columns if is_text(column) for chunk in column.chunks]
    found = {}
    for mark, together in _text_readings(pa.chunked_array(chunks, pa.string())).items():
        count = sum(map(is_text, columns))
        texts = zip(*(part.reshape(count, len(columns[0])) for part in together), strict=True)
        parts = [next(texts) if is_text(column) else _plain(column) for column in columns]
        found[mark] = Reading(*map(np.stack, zip(*parts, strict=True)))
    return found


def is_blank(column: pa.ChunkedArray) -> Bool[np.ndarray, " cell"]:
    return np.asarray(pc.equal(column, "") if is_text(column) else column.is_null())


def looks_finite(column: pa.ChunkedArray) -> Bool[np.ndarray, " cell"]:
    """Text does if it has a digit, which is far quicker to see than its value."""
    if not is_text(column):
        return np.asarray(pc.is_finite(column).fill_null(False))
    return np.asarray(pc.not_equal(pc.ascii_ltrim(column, _NOT_DIGITS), ""))


def may_hold_nan(column: pa.ChunkedArray) -> bool:
    """Text without an n holds no NaN or infinity, which its bytes show far faster than its cells."""
    if not is_text(column):
        return True
    texts = (data.to_pybytes() for chunk in column.chunks if (data := chunk.buffers()[2]) is not None)
    return any(b"n" in text or b"N" in text for text in texts)


def is_nan_or_inf(column: pa.ChunkedArray) -> Bool[np.ndarray, " cell"]:
    """The cells that hold one of these, and so are neither blank nor marked as not available."""
    if not is_text(column):
        return np.asarray(pc.invert(pc.is_finite(column)).fill_null(False))
    encoded = column.dictionary_encode().combine_chunks()
    return _matches(encoded.dictionary, _NAN_OR_INF)[encoded.indices.to_numpy()]


def sample(column: pa.ChunkedArray) -> Float[np.ndarray, " value"]:
    """The first numbers of a column, however sparse. Empty if it is mostly text."""
    for part in (column[:1000], column):
        filled = (part.filter(pc.not_equal(part, "")) if is_text(part) else part.drop_null())[:1000]
        if len(filled) > 2:
            break
    try:
        reading = _plain(filled)
    except pa.ArrowInvalid:
        reading = next(iter(_text_readings(filled).values()))
    values = reading.values[np.isfinite(reading.values)]
    return values if len(values) > reading.bad.sum() else values[:0]


def is_numeric(column: pa.ChunkedArray) -> bool:
    return bool(len(sample(column)))
