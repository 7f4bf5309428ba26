"""Fitting every trend of a batch: blocks, scheduling and restarts."""

from postacc_jax.solvers.choice import estimate_cost, solve
from postacc_jax.solvers.problems import OCTAVE, CompressedPrefixes, table_groups
from postacc_jax.solvers.resident import DeviceArray, DeviceCurves, ResidentCurves
from postacc_jax.solvers.settings import Settings, check_lengths, checked_number
from postacc_jax.solvers.trends import Family, Status, Trends

__all__ = [
    "OCTAVE",
    "CompressedPrefixes",
    "DeviceArray",
    "DeviceCurves",
    "Family",
    "ResidentCurves",
    "Settings",
    "Status",
    "Trends",
    "check_lengths",
    "checked_number",
    "estimate_cost",
    "solve",
    "table_groups",
]
