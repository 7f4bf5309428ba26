"""The three corpus formats, from the lines of one file to its tokens."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_id_value
from jaxtyping import Int

from postacc_jax.errors import InputError

FORMATS = ("conllu", "columns", "slash")
SENTENCE_END, DOCUMENT_START, SKIPPED = -1, -2, -3

_NEW_DOCUMENT = re.compile(r"#\s*newdoc\b|-DOCSTART-(\s|$)")
_CONLLU_START = re.compile(r"#\s*(sent_id|global\.columns)\s*=|\d+([-.]\d+)?(\t[^\t]*){9}")
_QUOTED = re.compile(r'"([^"]|"")+"|[^"]*')
_HEADINGS = [
    re.compile(rf'(?i)"?({names})s?"?') for names in ("word|token|form", "tag|pos|upos|xpos|label|pos_tag")
]
_parse_id = lru_cache(1 << 12)(parse_id_value)


class Tokens(NamedTuple):
    """A file as a stream of items: an index into `pairs`, or one of the negative marks."""

    items: Int[np.ndarray, " item"]
    pairs: list[tuple[str, str]]


class LineError(InputError):
    """What is wrong with a line, before the file's name is known."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(f"line {index + 1}: {cause}")


def _sample(lines: list[str]) -> list[str]:
    return list(islice((line.strip() for line in lines if line.strip()), 200))


def detect_format(lines: list[str]) -> str:
    """The format that most of the first lines have, so that one bad line is reported as such."""
    sample = _sample(lines)
    if any(map(_CONLLU_START.match, sample)):
        return "conllu"
    tokens = " ".join(sample).split()
    return "slash" if sum("/" in token for token in tokens) > len(tokens) / 2 else "columns"


def _separator(sample: list[str]) -> str | None:
    return "\t" if any("\t" in line for line in sample) else None


def layout(lines: list[str], format: str) -> str:
    """In words, what the files of one corpus have in common."""
    if format == "columns":
        return "columns with tabs" if _separator(_sample(lines)) else "columns with spaces"
    return "CoNLL-U" if format == "conllu" else "word/tag"


def _parse_distinct(
    pieces: list[str], parse: Callable[[str], tuple[str, str] | int], line_of: Callable[[int], int]
) -> Tokens:
    """Parse each distinct piece once: a million words have some 70,000."""
    codes, distinct = pd.factorize(np.array(pieces, dtype=object))
    items, pairs = [], []
    for code, piece in enumerate(distinct):
        try:
            parsed = parse(piece)
        except InputError as error:
            raise LineError(line_of(int(np.argmax(codes == code))), f"{error}: {piece[:60]!r}") from None
        if isinstance(parsed, tuple):
            pairs.append(parsed)
        items.append(len(pairs) - 1 if isinstance(parsed, tuple) else parsed)
    return Tokens(np.array(items, dtype=np.int64)[codes], pairs)


def unquoted(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Undo a spreadsheet's quoting. One quotation mark that no spreadsheet would write shows there is none."""
    if not all(_QUOTED.fullmatch(field) for pair in pairs for field in pair if '"' in field):
        return pairs

    def plain(field: str) -> str:
        return field[1:-1].replace('""', '"') if field.startswith('"') else field

    return [(plain(first), plain(second)) for first, second in pairs]


def _named_columns(fields: list[str]) -> list[int] | None:
    """The numbers of the word's and the tag's column, if these fields are a header that names one of each."""
    found = [[i for i, field in enumerate(fields, 1) if name.fullmatch(field.strip())] for name in _HEADINGS]
    return [numbers[0] for numbers in found] if all(len(numbers) == 1 for numbers in found) else None


def parse_columns(lines: list[str], columns: Sequence[int] | None) -> Tokens:
    """A word on each line, with tabs between the columns, or spaces in a file without tabs."""
    sample = _sample(lines)
    separator = _separator(sample)
    rows = [line.split(separator) for line in sample if not line.startswith("#")] or [[]]
    width = max(2, Counter(map(len, rows)).most_common(1)[0][0])
    columns = columns or _named_columns(rows[0])
    word_at, tag_at = (column - 1 for column in columns or (1, 2))

    def parse(line: str) -> tuple[str, str] | int:
        fields = [field.strip() for field in line.rstrip().split(separator)]
        if all(field in ("", '""') for field in fields):
            return SENTENCE_END
        if _NEW_DOCUMENT.match(line):
            return DOCUMENT_START
        if line.startswith("#") and len(fields) != width and (separator is None or "\t" not in line):
            return SKIPPED
        if len(fields) != width:
            between = "tabs" if separator else "tabs or spaces"
            raise InputError(f"expected {width} columns with {between} between them, found {len(fields)}")
        if width > 2 and columns is None:
            raise InputError(f"{width} columns; name those of the word and the tag, as in --columns 1,2")
        if max(word_at, tag_at) >= width:
            raise InputError(f"no column {max(word_at, tag_at) + 1}")
        if not (fields[word_at] and fields[tag_at]):
            raise InputError("an empty word or tag")
        return fields[word_at], fields[tag_at]

    items, pairs = _parse_distinct(lines, parse, int)
    pairs = unquoted(pairs)
    if pairs and _named_columns(list(pairs[0])):
        items[items == 0] = SKIPPED
    _check_layout(items, pairs)
    return Tokens(items, pairs)


def _check_layout(items: Int[np.ndarray, " line"], pairs: list[tuple[str, str]]) -> None:
    """Refuses columns whose lines are well formed, and cannot be what was meant."""
    is_word = items >= 0
    first = int(np.argmax(is_word))
    if len({tag for _, tag in pairs}) > max(50, 2 * len({word for word, _ in pairs})):
        raise LineError(first, "more tags than words; name their columns, as in --columns 2,1")
    if is_word.sum() > 10 and not (is_word[1:] & is_word[:-1]).any():
        raise LineError(first + 1, "a blank line, which ends a sentence, after every word")


def parse_slash(lines: list[str]) -> Tokens:
    """A sentence on each line, as word/tag. The last slash is the separator: 1/2/cd is a word and a tag."""

    def parse(piece: str) -> tuple[str, str] | int:
        word, _, tag = piece.rpartition("/")
        if piece and not (word and tag):
            raise InputError("expected word/tag")
        return (word, tag) if piece else SENTENCE_END

    pieces = [piece for line in lines for piece in (*line.split(), "")]
    return _parse_distinct(pieces, parse, lambda index: pieces[:index].count(""))


def parse_conllu(lines: list[str], field: str) -> Tokens:
    """The syntactic words. Ranges of multiword tokens and empty nodes carry no tag of their own."""
    items: list[int] = []
    pairs: dict[tuple[str, str], int] = {}
    expected, tag_at = 1, DEFAULT_FIELDS.index(field)
    for index, line in enumerate(map(str.strip, lines)):
        if not line:
            items.append(SENTENCE_END)
            expected = 1
        elif line[0] == "#":
            if _NEW_DOCUMENT.match(line):
                items.append(DOCUMENT_START)
        else:
            fields = line.split("\t")
            if len(fields) != len(DEFAULT_FIELDS):
                raise LineError(index, f"CoNLL-U has 10 columns with tabs between them, found {len(fields)}")
            try:
                number = _parse_id(fields[0].strip())
            except (ParseException, ValueError):
                raise LineError(index, f"{fields[0][:60]!r} is not a valid ID") from None
            if isinstance(number, tuple):
                continue
            if number != expected:
                raise LineError(index, f"expected word {expected}, found {number}; is a line missing?")
            word, tag = fields[1].strip(), fields[tag_at].strip()
            if not word or tag in ("", "_"):
                raise LineError(
                    index, f"no {field.upper()} tag; --tags chooses the column" if word else "no word"
                )
            items.append(pairs.setdefault((word, tag), len(pairs)))
            expected += 1
    return Tokens(np.array(items, dtype=np.int64), list(pairs))
