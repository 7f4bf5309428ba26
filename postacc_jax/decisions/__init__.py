"""What follows from a forecast: gains, targets, budgets, who leads, and when to stop."""

from postacc_jax.decisions.comparison import HORIZON, Comparison, compare
from postacc_jax.decisions.gains import Gain, gain
from postacc_jax.decisions.monitor import Monitor
from postacc_jax.decisions.targets import SizeFor, size_for
from postacc_jax.decisions.verdicts import Verdicts, judge

__all__ = [
    "HORIZON",
    "Comparison",
    "Gain",
    "Monitor",
    "SizeFor",
    "Verdicts",
    "compare",
    "gain",
    "judge",
    "size_for",
]
