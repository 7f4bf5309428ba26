"""Writes reference.md from the docstrings of the public names: `make docs`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import postacc_jax as pa

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """\
# Reference

The public names of `import postacc_jax as pa`. `help()` adds their types and examples, and [Terms](terms.md) explains
the words. `make docs` writes this page from the docstrings."""

SECTIONS = {  # by the package that defines a name
    "tables": "Curves",
    "curves": "Curves",
    "forecasts": "Forecasts",
    "decisions": "Decisions",
    "traces": "Traces",
    "solvers": "Traces",
    "patterns": "Traces",
    "metrics": "The paper's measures",
    "sweep": "Sweeps and stores",
    "store": "Sweeps and stores",
    "report": "Plots and the report",
    "measure": "Measuring a curve",
    "taggers": "Taggers",
    "compilation": "Sweeps and stores",
    "errors": "Errors",
}
CONSTRUCTED = ("Curves", "Monitor", "Pattern")  # by users, as the taggers are; calls return the other classes
# What the packages use of one another, by its owner. It has no underscore, but users should not rely on it.
INTERNAL = {
    "any": "ADVICE for_curves",
    "Comparison": "columns lines members order",
    "Corpus": "digest",
    "Curves": "from_flat key_frame layout locate scale subset",
    "Distribution": "bands batch best_z ceiling empty floor in_parts in_users_units later_best "
    "origin paths read rows shared shared_at unit z",
    "Forecast": "cells columns lines score_format",
    "Forecaster": "network",
    "Gain": "cells columns lines",
    "HmmTagger": "fit guesses lexicon shortlist",
    "Measurement": "rows",
    "Merialdo": "fit",
    "Pattern": "applies_to asymptote_index check_start describe model structure",
    "SelectedRuns": "rows",
    "SizeFor": "columns lines",
    "Stop": "columns reason",
    "Store": "add_patterns run_batches",
    "ThedeHarper": "fit",
    "Traces": "evaluate family flat_asymptote trends",
    "Verdicts": "columns lines",
    "postacc_jax.taggers": "Counts Index Sentence Source Spellings Text decode",
}


def public_names() -> dict[str, Any]:
    names = {name: getattr(pa, name) for name in pa.__all__}
    for module in (names.pop("metrics"), names.pop("taggers")):
        for name, value in vars(module).items():
            is_own = getattr(value, "__module__", "").startswith(module.__name__)
            if is_own and is_shown(module, name):
                names[f"{module.__name__.split('.')[1]}.{name}"] = value
    return names


def is_shown(owner: Any, name: str) -> bool:
    internal = f"{INTERNAL['any']} {INTERNAL.get(owner.__name__, '')}".split()
    return not name.startswith("_") and name not in internal


def section_of(value: Any) -> str:
    defined = pa.Pattern if value is pa.PATTERNS else value
    return SECTIONS[defined.__module__.split(".")[1]]


def call(name: str, function: Any) -> str:
    """The signature without its types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "unknown")
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("slice(None, None, None)", "slice(None)")


def prose(value: Any) -> str:
    """The docstring as Markdown, without its examples."""
    text = inspect.cleandoc(value.__doc__ or "").partition(">>> ")[0]
    text, _, arguments = text.partition("Args:\n")
    arguments = re.sub(
        r"^(\w[\w, ]*):",
        lambda found: "- " + re.sub(r"\w+", r"`\g<0>`", found[1]) + ":",
        textwrap.dedent(arguments),
        flags=re.MULTILINE,
    )
    return (text + arguments.replace("\n    ", "\n  ")).strip()


def members(cls: type) -> Iterator[str]:
    """A list of those with a docstring, and a line that names the rest."""
    described, others = [], [name for name in inspect.get_annotations(cls) if is_shown(cls, name)]
    inherited = dir(pa.Result) if pa.Result in cls.__mro__[1:] else []
    for name, member in vars(cls).items():
        is_attribute = isinstance(member, property | cached_property)
        is_method = isinstance(member, FunctionType | classmethod | staticmethod)
        if not (is_shown(cls, name) and (is_attribute or is_method)):
            continue
        shown = name if is_attribute else call(name, getattr(cls, name))
        if summary := " ".join(prose(member).partition("\n\n")[0].split()):
            described.append(f"- `{shown}`: {summary}")
        elif name not in inherited:
            others.append(shown)
    if issubclass(cls, Enum):
        others = list(cls.__members__)
    yield "\n".join(described)
    if others:
        listed = ", ".join(f"`{name}`" for name in dict.fromkeys(others))
        yield textwrap.fill(f"It {'also ' * bool(described)}has {listed}.", 120)


def entry(name: str, names: dict[str, Any]) -> Iterator[str]:
    value = names[name]
    yield f"### `{name}`"
    if value is pa.PATTERNS:
        yield f"The built-in [families](patterns.md) by name: {', '.join(value)}."
        return
    if inspect.isfunction(value) or name in CONSTRUCTED or hasattr(value, "train"):
        yield textwrap.fill(call(name, value), 116, initial_indent=" " * 4, subsequent_indent=" " * 8)
    yield prose(value)
    if inspect.isclass(value):
        bases = [key for base in value.__mro__[1:] for key, other in names.items() if other is base]
        if bases:
            yield f"It extends [`{bases[0]}`](#{bases[0].replace('.', '').lower()})."
        yield from members(value)


def page() -> str:
    """In each section the functions come before the classes."""
    names, parts = public_names(), [INTRODUCTION]
    order = sorted(names, key=lambda name: (not inspect.isfunction(names[name]), name))
    for section in dict.fromkeys(SECTIONS.values()):
        parts.append(f"## {section}")
        for name in order:
            if section_of(names[name]) == section:
                parts += entry(name, names)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
