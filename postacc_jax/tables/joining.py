"""One table from several files or sheets."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from postacc_jax.curves import Ragged
from postacc_jax.errors import InputError
from postacc_jax.tables.keys import group
from postacc_jax.tables.observations import Observations
from postacc_jax.tables.source import as_text
from postacc_jax.tables.spans import Spans


def join(parts: list[Observations], infer_names: bool) -> Observations:
    """The file's name tells curves apart where their own names do not."""
    first = parts[0]
    for part in parts:
        if part.kind != first.kind:
            raise InputError(
                f"{first.label} holds the kind {first.kind} and {part.label} {part.kind}; read them apart"
            )
        if part.keys.keys() != first.keys.keys():
            raise InputError(
                f"{first.label} and {part.label} name their curves by different columns; choose with --by"
            )
    axis = first.axis if all(part.axis == first.axis for part in parts) else None
    file_names = _file_names(parts)
    if axis == "steps":  # a run may go on in another file, whatever their order
        order = np.argsort([np.nanmin(part.size) for part in parts], kind="stable")
        parts, file_names = [parts[i] for i in order], file_names[order]
        parts = _counting_alike(parts) if first.keys or not infer_names else parts
    keys = {name: _union([part.keys[name] for part in parts]) for name in first.keys}
    size, score, gaps = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("size", "score", "gaps")
    )
    file = np.repeat(np.arange(len(parts)), [len(part.size) for part in parts])
    spans = Spans(size, group(keys.values(), len(size)), file)
    resumed = axis == "steps" and spans.starting_partway().all()
    side_by_side = bool(spans.overlapping().any() and not resumed)
    has_repeats = all(part.has_repeats for part in parts)
    if infer_names and (not keys or (side_by_side and not has_repeats)):
        keys = {"file" if "file" not in keys else "source_file": file_names[file], **keys}

    def repeats() -> Int[np.ndarray, " observation"]:
        own = np.concatenate([part.repeats() for part in parts])
        return own * len(parts) + file if side_by_side else own

    weights = [np.ones(len(p.size)) if p.weight is None else p.weight for p in parts]
    return first._replace(
        keys=keys,
        size=size,
        score=score,
        weight=np.concatenate(weights) if any(p.weight is not None for p in parts) else None,
        gaps=gaps,
        axis=axis,
        has_repeats=side_by_side or any(part.has_repeats for part in parts),
        repeats=repeats,
    )


def _union(columns: list[pd.Categorical]) -> pd.Categorical:
    """One after another, as text if any of them is."""
    names = pd.concat([column.categories.to_series() for column in columns])
    joined = pd.Categorical(as_text(names) if names.dtype == object else names)
    starts = Ragged(np.array([len(column.categories) for column in columns])).start
    return joined[
        np.concatenate([start + column.codes for start, column in zip(starts, columns, strict=True)])
    ]


def _counting_alike(parts: list[Observations]) -> list[Observations]:
    """A file that resumes a log counts from 0 if the log does, though it cannot show that itself."""
    first = parts[0]

    def resumes(part: Observations) -> bool:
        steps = np.unique(part.size)
        both = np.append(np.unique(first.size), steps)
        piece = np.arange(len(both)) >= len(both) - len(steps)
        return bool(Spans(both, np.zeros(len(both), int), piece).starting_partway().all())

    return [
        part._replace(size=part.size + first.offset, note=first.note)
        if first.offset and not part.offset and resumes(part)
        else part
        for part in parts
    ]


def _file_names(parts: list[Observations]) -> pd.Categorical:
    """The shortest that differ."""
    choices = [part.name for part in parts], [part.label for part in parts]
    return pd.Categorical(
        next((names for names in choices if len(set(names)) == len(parts)), range(len(parts)))
    )
