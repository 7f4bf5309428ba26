"""Curves, their kinds and schemes, and reading them from tables."""

from postacc_jax.curves.batch import Curves
from postacc_jax.curves.kinds import KINDS, Kind
from postacc_jax.curves.table import example_curves, read_curves

__all__ = ["KINDS", "Curves", "Kind", "example_curves", "read_curves"]
