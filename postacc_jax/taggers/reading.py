"""Corpora and tag maps, from files and folders."""

import csv
import os
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from postacc_jax.errors import InputError
from postacc_jax.files import user_path
from postacc_jax.tables import opening, read_text
from postacc_jax.taggers import folders, formats
from postacc_jax.taggers.corpus import Corpus, encode

Source = str | os.PathLike[str]


def _lines(path: Path, encoding: str) -> list[str]:
    # Not splitlines: a word may hold U+0085 or U+2028.
    return unicodedata.normalize("NFC", read_text(path, encoding)).split("\n")


def _are_two_columns(columns: Sequence[int]) -> bool:
    numbers = isinstance(columns, Collection) and all(isinstance(n, Integral) and n >= 1 for n in columns)
    return numbers and len(columns) == len(set(columns)) == 2


def read_corpus(
    source: Source | Iterable[Source],
    *,
    format: str | None = None,
    tags: str = "upos",
    columns: Sequence[int] | None = None,
    encoding: str = "utf-8",
) -> Corpus:
    """Read tagged text from files or folders. Each file begins a new document.

    `format` is "conllu", "columns" or "slash", and by default follows each file's first lines.
    `tags` chooses CoNLL-U's "upos" or "xpos". `columns` numbers those of the word and the tag, from 1.
    A file that is unlike the rest of its folder is skipped, and named in the corpus's `notes`.
    """
    if format not in (None, *formats.FORMATS):
        raise InputError(f"unknown format {format!r}; choose from {', '.join(formats.FORMATS)}")
    if tags not in ("upos", "xpos"):
        raise InputError(f"tags must be upos or xpos, not {tags!r}")
    if columns is not None and not _are_two_columns(columns):
        raise InputError(f"columns must be two different numbers from 1, not {columns}")
    several = isinstance(source, Iterable) and not isinstance(source, str)
    sources = list(map(user_path, source if several else [source]))  # type: ignore[arg-type, list-item]
    files: list[folders.CorpusFile] = []
    skipped: dict[Path, str] = {}
    for each in sources:
        found = [_read_file(path, format, tags, columns, encoding) for path in folders.list_files(each)]
        skipped |= folders.other_layouts(each, found)
        files += found
    texts = [(file.path, _tokens(file)) for file in files if file.path not in skipped]
    skipped |= folders.other_tags(texts) | folders.mere_lists(texts)
    items, pairs = _joined((path, tokens) for path, tokens in texts if path not in skipped)
    if items.max() < 0:
        raise InputError(f"{', '.join(map(str, sources)) or 'no file given'}: no tagged words")
    name = Path(sources[0].resolve().name.removesuffix(".gz")).stem
    corpus = _assemble(items[items != formats.SKIPPED], pairs, name)
    return replace(corpus, files=tuple(file.path for file in files), notes=folders.skip_notes(skipped))


def _read_file(
    path: Path, format: str | None, tags: str, columns: Sequence[int] | None, encoding: str
) -> folders.CorpusFile:
    lines = _lines(path, encoding)
    format = format or (
        "conllu" if folders.is_conllu(path) else "columns" if columns else formats.detect_format(lines)
    )
    content: formats.Tokens | InputError
    try:
        if (tags == "xpos" and format != "conllu") or (columns and format != "columns"):
            content = InputError(
                f"{path}: read as {format}, but --tags is for conllu and --columns for columns"
            )
        elif format == "conllu":
            content = formats.parse_conllu(lines, tags)
        else:
            content = (
                formats.parse_columns(lines, columns) if format == "columns" else formats.parse_slash(lines)
            )
    except formats.LineError as error:
        content = InputError(f"{path}, {error}")
    characters = sum(map(len, lines)) if any(map(str.strip, lines)) else 0
    return folders.CorpusFile(
        path=path, layout=formats.layout(lines, format), characters=characters, content=content
    )


def _tokens(file: folders.CorpusFile) -> formats.Tokens:
    if isinstance(file.content, InputError):
        raise file.content
    return file.content


def _joined(files: Iterable[tuple[Path, formats.Tokens]]) -> formats.Tokens:
    """One stream, in which each file begins a document."""
    start = np.array([formats.DOCUMENT_START])
    streams = [start]
    pairs: list[tuple[str, str]] = []
    seen: dict[int, Path] = {}
    for path, (items, found) in files:
        if (content := hash((items.tobytes(), *found))) in seen and found:
            raise InputError(
                f"{path}: the same text as {seen[content]}; a tagger would be tested on it twice"
            )
        seen[content] = path
        streams += [np.where(items >= 0, items + len(pairs), items), start]
        pairs += found
    return formats.Tokens(np.concatenate(streams), pairs)


def _assemble(items: np.ndarray, pairs: list[tuple[str, str]], name: str) -> Corpus:
    is_word = items >= 0
    tokens = items[is_word]
    used = np.bincount(tokens, minlength=len(pairs)) > 0
    pairs = [pair if keep else pairs[tokens[0]] for pair, keep in zip(pairs, used, strict=True)]
    words, forms = encode([word for word, _ in pairs])
    tags, tagset = encode([tag for _, tag in pairs])
    opens = is_word & ~np.roll(is_word, 1)
    offsets = np.append(np.flatnonzero(opens[is_word]), len(tokens))
    documents = np.unique(np.cumsum(items == formats.DOCUMENT_START)[opens], return_inverse=True)[1]
    return Corpus(forms, words[tokens], offsets, tagset, tags[tokens], documents, name)


def read_tag_map(source: Source, encoding: str = "utf-8") -> dict[str, str]:
    """Read lines of a fine tag and its coarse tag, with a tab or spaces between; commas in a .csv file."""
    path = user_path(source)
    tag_map: dict[str, str] = {}
    commas = path.suffix.lower() == ".csv"
    numbers, pairs = [], []
    for number, line in enumerate(_lines(path, encoding), 1):
        if commas:
            with opening(path, csv.Error):
                fields = next(csv.reader([line], skipinitialspace=True), [])
        else:
            fields = line.split("\t" if "\t" in line.strip() else None)
        fields = [field.strip() for field in fields if field.strip()]
        if not fields or (line.startswith("#") and len(fields) != 2):
            continue
        if len(fields) != 2:
            between = "a comma" if commas else "a tab or spaces"
            raise InputError(
                f"{path}, line {number}: expected two tags with {between} between: {line[:60]!r}"
            )
        numbers.append(number)
        pairs.append((fields[0], fields[1]))
    for number, (fine, coarse) in zip(numbers, pairs if commas else formats.unquoted(pairs), strict=True):
        if tag_map.setdefault(fine, coarse) != coarse:
            raise InputError(f"{path}, line {number}: {fine!r} already maps to {tag_map[fine]!r}")
    return tag_map
