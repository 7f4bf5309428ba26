"""The ranges of sizes that the pieces of a curve cover: its files, or the values of some column."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

LaterPieces = Bool[np.ndarray, " piece"]  # all but the one of each curve that starts first


class Spans:
    def __init__(
        self, size: Float[np.ndarray, " row"], curve: Int[np.ndarray, " row"], piece: Int[np.ndarray, " row"]
    ) -> None:
        spans = pd.Series(size).groupby([curve, piece]).agg(["min", "max", "size"])
        self._spans = spans.sort_values("min", kind="stable")
        self._before = self._spans.groupby(level=0).shift()
        self._later = self._before["min"].notna()

    def median_length(self) -> float:
        return float(self._spans["size"].median())

    def overlapping(self) -> LaterPieces:
        """Which start before the one before them ends."""
        return (self._spans["min"] <= self._before["max"])[self._later].to_numpy()

    def starting_partway(self) -> LaterPieces:
        """Which start after the one before them, and later than a new run that logs as often would."""
        first, last, length = (self._spans[name] for name in ("min", "max", "size"))
        period = (last - first) / (length - 1).clip(lower=1)
        return ((first > self._before["min"]) & (first > 1.5 * period))[self._later].to_numpy()
