"""Pattern families: the declaration, and the twelve built in."""

from postacc_jax.patterns.families import PATTERNS, find_pattern
from postacc_jax.patterns.pattern import Pattern

__all__ = ["PATTERNS", "Pattern", "find_pattern"]
