"""Numbers as people write them: decimal commas, thousands separators, percent signs and `10k`."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

_MISSING = {
    "",
    "na",
    "n/a",
    "n.a.",
    "nan",
    "-nan",
    "null",
    "none",
    "nil",
    "-",
    "--",
    "\u2013",
    "\u2014",
    "?",
    "#n/a",
    "<na>",
}
_MISSING |= {"inf", "-inf", "infinity", "-infinity"}
_POWERS = {"k": 3, "m": 6, "b": 9, "g": 9, "t": 12}
_FORMS = {
    mark: re.compile(
        rf"([+-]?)([1-9]\d{{0,2}}(?:[{other} '\u2019_]\d{{2,3}})*[{other} '\u2019_]\d{{3}}|\d*)(?:[{mark}](\d*))?"
        r"(?:e([+-]?\d{1,4})| ?([kmbgt]))? ?(%?)"
    )
    for mark, other in (".,", ",.")
}


class Reading(NamedTuple):
    """A column under one decimal mark."""

    values: Float[np.ndarray, " row"]  # NaN where missing or not a number
    bad: Bool[np.ndarray, " row"]  # text that is not a number
    percent: bool = False


def _parse(text: str, mark: str) -> float | None:
    text = " ".join(unicodedata.normalize("NFKC", text).lower().replace("\u2212", "-").split()).strip("\"'")
    if text in _MISSING:
        return math.nan
    found = _FORMS[mark].fullmatch(text)
    if not found or not (found[2] or found[3]):
        return None
    sign, whole, part, exponent, suffix, _ = found.groups()
    digits = re.sub(r"\D", "", whole)
    return float(f"{sign}0{digits}.{part or 0}e{exponent or _POWERS.get(suffix, 0)}")


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def readings(column: pa.ChunkedArray) -> dict[str, Reading]:
    """The column under each decimal mark that fits it best. Under the key "" if the mark does not matter."""
    none = np.zeros(len(column), bool)
    if not is_text(column):
        return {"": Reading(column.cast(pa.float64(), safe=False).to_numpy(), none)}
    column = column.cast(pa.string()).fill_null("")
    # Most files are plain, and their first rows show that a point cannot be separating thousands.
    head = pa.chunked_array([column[:100].combine_chunks()])
    if len(column) > 100 and ("," not in (marks := readings(head))):
        try:
            values = pc.if_else(pc.equal(column, ""), "nan", column).cast(pa.float64()).to_numpy()
            if "." in marks or not pc.any(pc.match_substring(column, ".")).as_py():
                return {next(iter(marks)): Reading(values, none)}
        except pa.ArrowInvalid:
            pass
    encoded = column.combine_chunks().dictionary_encode()
    texts, index = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    percent = any("%" in text for text in texts)
    found = {}
    for mark in _FORMS:
        parsed = [_parse(text, mark) for text in texts]
        found[mark] = Reading(
            np.array(parsed, float)[index], np.array([v is None for v in parsed], bool)[index], percent
        )
    point, comma = found.values()
    if point.bad.sum() != comma.bad.sum():
        return {".": point} if point.bad.sum() < comma.bad.sum() else {",": comma}
    return {"": point} if np.array_equal(point.values, comma.values, equal_nan=True) else found


def sample(column: pa.ChunkedArray) -> Float[np.ndarray, " value"]:
    """The first numbers of a column, however sparse. Empty if it is mostly text."""
    if pa.types.is_nested(column.type):
        return np.empty(0)
    for part in (column[:1000], column):
        filled = part.drop_null()
        if is_text(filled):
            filled = filled.filter(pc.not_equal(filled.cast(pa.string()), ""))
        reading = next(iter(readings(filled[:1000]).values()))
        if len(filled):
            break
    values = reading.values[np.isfinite(reading.values)]
    return values if len(values) > reading.bad.sum() else values[:0]


def is_numeric(column: pa.ChunkedArray) -> bool:
    return bool(len(sample(column)))
