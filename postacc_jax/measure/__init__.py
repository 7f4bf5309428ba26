"""From a tagged corpus and a tagger to a learning curve."""

from postacc_jax.measure.curve import measure_curve
from postacc_jax.measure.result import Measurement

__all__ = ["Measurement", "measure_curve"]
