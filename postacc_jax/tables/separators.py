"""Settles the decimal mark where a number such as 1.250 can be read two ways."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from postacc_jax.errors import InputError
from postacc_jax.tables import numbers
from postacc_jax.tables.source import Source

# Sizes are whole, and accuracies, errors and weights under 1,000. A loss or a reward may be anything.
Expected = Literal["whole", "small", "any"]
_TWO_WAYS = re.compile(r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*")


class Separators:
    """Reads the columns of one table. The mark that one column shows holds for those read after it."""

    def __init__(self, source: Source, given: str | None) -> None:
        self._source, self._given, self._shown = source, given, ""

    def read(self, names: Sequence[str], expected: Expected) -> numbers.Reading:
        """Arrays of the shape (column, row)."""
        found = numbers.readings([self._source.columns[name] for name in names])
        mark = (
            next(iter(found))
            if len(found) == 1
            else self._given or self._settle(names, expected, *found.values())
        )
        if mark and expected == "any" and not self._given:
            self._check_strays(names, found[mark])
        self._shown = self._shown or mark
        return found[mark]

    def _cell(self, names: Sequence[str], mask: np.ndarray) -> tuple[str, InputError]:
        """The first of some cells, and the question about it."""
        column, row = np.argwhere(mask)[0]
        text = str(self._source.columns[names[column]][row].as_py())
        cause = f"{text[:40]!r} in {names[column]!r} can be read two ways"
        return text, InputError(f"{self._source.place(row)}: {cause}; give --decimal . or --decimal ,")

    def _settle(
        self, names: Sequence[str], expected: Expected, point: numbers.Reading, comma: numbers.Reading
    ) -> str:
        same = point.values == comma.values
        text, question = self._cell(names, ~same & ~(np.isnan(point.values) & np.isnan(comma.values)))
        present, other = ",." if "," in text else ".,"
        if expected == "small":
            return self._shown or present
        if expected == "whole":
            if self._shown == present and same.any():  # 500 and 1.000, beside 80.5
                raise question
            return self._shown or other
        delimiter = self._source.delimiter
        if present == "," and delimiter == ";" and not same.any():
            return ","
        if (
            present == "."
            and delimiter != ";"
            and (delimiter != "\t" or not (point.values[same] >= 100).any())
        ):
            return "."
        raise question

    def _check_strays(self, names: Sequence[str], reading: numbers.Reading) -> None:
        """3.125 among 7,5 and 2,2 is more likely a slip than three thousand."""
        values = np.abs(reading.values)
        large, rest = values >= 1000, values[values < 1000]
        if large.any() and rest.size and values[large].min() > 100 * rest.max():
            text, question = self._cell(names, large)
            if _TWO_WAYS.fullmatch(text):
                raise question
