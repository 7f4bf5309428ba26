"""The built-in families. docs/patterns.md gives their sources."""

from collections.abc import Callable
from math import inf
from typing import Any

import jax.numpy as jnp

from postacc_jax.errors import InputError
from postacc_jax.files import user_object
from postacc_jax.patterns.pattern import Pattern, Range

_RANGES: dict[str, Range] = {
    "a": (0, inf),
    "b": (0.01, 5),
    "c": (-inf, inf),
    "d": (0.01, 1e7),
    "e": (lambda before: -before["b"], 5),
    "s": (0.1, 5),
    **dict.fromkeys("pqr", (-inf, inf)),
}
_BOUNDED = ("percent", "fraction", "percent_error", "error")


def _family(
    name: str, names: str, fn: Callable[..., Any], asymptote: str | None = "c", **options: Any
) -> Pattern:
    """Every family gives a letter the same role and range."""
    linear, relative = ([n for n in names if n in letters] for letters in ("ac", "d"))
    options = {"tolerance": 1e-9} | options
    return Pattern(name, fn, {n: _RANGES[n] for n in names}, linear, asymptote, relative=relative, **options)


PATTERNS = {
    pattern.name: pattern
    for pattern in (
        _family("pow3", "abc", lambda x, a, b, c: c - a * x**-b),
        _family("pow2", "ab", lambda x, a, b, bound: bound - a * x**-b, "bound", kinds=(*_BOUNDED, "loss")),
        _family("exp3", "acd", lambda x, a, c, d: c - a * jnp.exp(-x / d)),
        _family("ilog2", "ac", lambda x, a, c: c - a / jnp.log(x), sizes_above=1),
        _family("ilog3", "abc", lambda x, a, b, c: c - a * jnp.log(x) ** -b, sizes_above=1),
        _family("log2", "ac", lambda x, a, c: c + a * jnp.log(x), None),
        _family("pow4", "abcd", lambda x, a, b, c, d: c - a * (x + d) ** -b, starts=6),
        _family("mmf4", "abcd", lambda x, a, b, c, d: c - a / (1 + (x / d) ** b), starts=12),
        _family("wbl4", "abcd", lambda x, a, b, c, d: c - a * jnp.exp(-((x / d) ** b)), starts=12),
        _family("logpower3", "bcd", lambda x, b, c, d: c / (1 + (x / d) ** -b), starts=6, kinds=_BOUNDED),
        _family(
            "vap3",
            "pqr",
            lambda x, p, q, r: jnp.exp(p + q / x + r * jnp.log(x)),
            None,
            kinds=_BOUNDED,
            start={"p": 4, "q": 0, "r": 0},
            starts=0,
        ),
        _family(
            "bnsl",
            "abcdes",
            lambda x, a, b, c, d, e, s: c - a * x**-b * (1 + (x / d) ** (1 / s)) ** (-e * s),
            starts=48,
            tolerance=1e-6,
        ),
    )
}


def find_pattern(pattern: str | Pattern) -> Pattern:
    """A pattern, given itself, its built-in name or `module:name`."""
    if isinstance(pattern, Pattern):
        return pattern
    if not isinstance(pattern, str):
        raise InputError(f"a pattern is a name or a postacc_jax.Pattern, not a {type(pattern).__name__}")
    if ":" not in pattern:
        if pattern not in PATTERNS:
            raise InputError(
                f"unknown pattern {pattern!r}: choose from {', '.join(PATTERNS)}, or give module:name"
            )
        return PATTERNS[pattern]
    found = user_object(pattern, "pattern")
    if not isinstance(found, Pattern):
        raise InputError(f"{pattern} is a {type(found).__name__}, not a postacc_jax.Pattern")
    return found
