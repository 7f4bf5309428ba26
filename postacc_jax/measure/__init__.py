"""From a tagged corpus and a tagger to a learning curve."""

from postacc_jax.measure.curve import measure_curve
from postacc_jax.measure.learners import find_tagger
from postacc_jax.measure.result import Measurement

__all__ = ["Measurement", "find_tagger", "measure_curve"]
