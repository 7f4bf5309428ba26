"""Reading curves from files: formats, and the meaning of columns."""

from postacc_jax.tables.table import EXAMPLE, example_curves, read_curves
from postacc_jax.tables.text import opening, read_text

__all__ = ["EXAMPLE", "example_curves", "opening", "read_curves", "read_text"]
