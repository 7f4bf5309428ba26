"""Observations, traces and runs in one HDF5 file. docs/store.md gives the format."""

from postacc_jax.store.layout import BLOCK_COLUMNS, Block, Layout, Scheme, Writes, trend_writes
from postacc_jax.store.reader import Store, load
from postacc_jax.store.saving import save
from postacc_jax.store.writer import Writer, open_writer, progress

__all__ = [
    "BLOCK_COLUMNS",
    "Block",
    "Layout",
    "Scheme",
    "Store",
    "Writer",
    "Writes",
    "load",
    "open_writer",
    "progress",
    "save",
    "trend_writes",
]
