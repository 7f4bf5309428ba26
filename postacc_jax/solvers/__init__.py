"""Fitting every trend of a batch: blocks, scheduling and restarts."""

from postacc_jax.solvers.general import GeneralFit
from postacc_jax.solvers.gridded import fit_on_grid
from postacc_jax.solvers.problems import OCTAVE, Compressed
from postacc_jax.solvers.robust import fit_robustly
from postacc_jax.solvers.search import Strategy, default_starts
from postacc_jax.solvers.settings import Settings, check_lengths
from postacc_jax.solvers.trends import Family, Status, Trends

__all__ = [
    "OCTAVE",
    "Compressed",
    "Family",
    "GeneralFit",
    "Settings",
    "Status",
    "Strategy",
    "Trends",
    "check_lengths",
    "default_starts",
    "fit_on_grid",
    "fit_robustly",
]
