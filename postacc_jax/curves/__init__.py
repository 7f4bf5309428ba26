"""Curves, their kinds and schemes."""

from postacc_jax.curves.batch import Curves, Flat, check, check_axis, divergence, require_curves, tidy
from postacc_jax.curves.groups import Groups, Within, find_groups
from postacc_jax.curves.kinds import KINDS, Kind, accuracy_kind, find_kind
from postacc_jax.curves.ragged import Index, Ragged, pick
from postacc_jax.curves.result import Result
from postacc_jax.curves.scikit import from_sklearn

__all__ = [
    "KINDS",
    "Curves",
    "Flat",
    "Groups",
    "Index",
    "Kind",
    "Ragged",
    "Result",
    "Within",
    "accuracy_kind",
    "check",
    "check_axis",
    "divergence",
    "find_groups",
    "find_kind",
    "from_sklearn",
    "pick",
    "require_curves",
    "tidy",
]
