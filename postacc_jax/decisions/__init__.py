"""What follows from a forecast: who leads, what a budget buys, and when to stop."""

from postacc_jax.decisions.advice import contests, prospects
from postacc_jax.decisions.comparison import HORIZON, Comparison, compare, largest_sizes
from postacc_jax.decisions.monitor import Monitor
from postacc_jax.decisions.verdicts import Verdicts, judge

__all__ = [
    "HORIZON",
    "Comparison",
    "Monitor",
    "Verdicts",
    "compare",
    "contests",
    "judge",
    "largest_sizes",
    "prospects",
]
