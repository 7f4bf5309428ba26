"""Which files belong to a corpus. Its folder may also hold indexes, such as Brown's list of categories."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from postacc_jax.errors import InputError
from postacc_jax.tables import opening
from postacc_jax.taggers.formats import Tokens

_NOT_TEXT = re.compile(
    r"(readme|licen[cs]e|contents|copying)(\.\w+)?|.*\.(partial|lock|db|ini)", re.IGNORECASE
)


class CorpusFile(NamedTuple):
    path: Path
    layout: str
    characters: int  # 0 for a blank file
    content: Tokens | InputError  # an error matters only if the file belongs to the corpus


def is_conllu(path: Path) -> bool:
    return path.name.lower().endswith((".conllu", ".conllu.gz"))


def list_files(source: Path) -> list[Path]:
    with opening(source):
        if not source.is_dir():
            return [source]
    found = sorted(
        path
        for path in source.rglob("*")
        if path.is_file()
        and not _NOT_TEXT.fullmatch(path.name)
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
    )
    # A treebank's folder also holds statistics and the same text without tags.
    return [path for path in found if is_conllu(path)] or found


def other_layouts(folder: Path, files: list[CorpusFile]) -> dict[Path, str]:
    """The files without the folder's layout, and why. That is the layout of most files and most of the text."""
    files = [file for file in files if file.characters]
    if len({file.layout for file in files}) < 2:
        return {}
    usual, count = Counter(file.layout for file in files).most_common(1)[0]
    alike = [file for file in files if file.layout == usual]
    others = [file for file in files if file.layout != usual]
    if count <= len(others) or sum(f.characters for f in alike) <= sum(f.characters for f in others):
        raise InputError(
            f"{folder} mixes layouts: {alike[0].path.name} has {usual}, and {others[0].path.name} has "
            f"{others[0].layout}; name the corpus's files instead of the folder"
        )
    return {file.path: f"{file.layout} in a folder of {usual}" for file in others}


def _is_one_sentence(tokens: Tokens) -> bool:
    places = np.flatnonzero(tokens.items >= 0)
    return len(places) > 0 and places[-1] - places[0] == len(places) - 1


def mere_lists(files: list[tuple[Path, Tokens]]) -> dict[Path, str]:
    """The files that would be one sentence, with none of the tags of the files that have several, and why."""
    single = {path: tokens for path, tokens in files if _is_one_sentence(tokens)}
    tags = {tag for path, tokens in files if single and path not in single for _, tag in tokens.pairs}
    return {
        path: "no sentence breaks, and none of the other files' tags"
        for path, tokens in single.items()
        if tags and tags.isdisjoint(tag for _, tag in tokens.pairs)
    }


def other_tags(files: list[tuple[Path, Tokens]]) -> dict[Path, str]:
    """The files that share no tag with any other, and why, if most files and most of the text do share some."""
    tags = [{tag for _, tag in tokens.pairs} for _, tokens in files]
    holders = Counter(tag for own in tags for tag in own)
    apart: dict[Path, int] = {}
    alike: dict[Path, int] = {}
    for (path, tokens), own in zip(files, tags, strict=True):
        if own:
            (alike if any(holders[tag] > 1 for tag in own) else apart)[path] = len(tokens.items)
    if len(apart) >= len(alike) or sum(apart.values()) >= sum(alike.values()):
        return {}
    return dict.fromkeys(apart, "none of the other files' tags")


def skip_notes(skipped: dict[Path, str]) -> tuple[str, ...]:
    """A note for each reason."""
    notes = []
    for reason in dict.fromkeys(skipped.values()):
        names = [path.name for path in skipped if skipped[path] == reason]
        more = f" and {len(names) - 3:,} more" * (len(names) > 3)
        notes.append(f"skipped {', '.join(names[:3])}{more} ({reason})")
    return tuple(notes)
