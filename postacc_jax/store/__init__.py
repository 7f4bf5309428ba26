"""Observations, traces and runs in one HDF5 file. docs/store.md gives the format."""

from postacc_jax.store.reader import Store, load
from postacc_jax.store.saving import save

__all__ = ["Store", "load", "save"]
