"""What all answers about curves have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from postacc_jax.curves.batch import Curves


@dataclass(frozen=True, repr=False, eq=False)
class Result(ABC):
    """An answer for each of some curves.

    `result[...]` selects curves as `Curves` does. `status` has a word for each, and `advice` a sentence on
    what to do about it. Printing gives what the matching command prints.
    """

    ADVICE: ClassVar[Mapping[str, str]]  # for each status

    curves: Curves

    @property
    def keys(self) -> pd.Index:
        return self.curves.keys

    def __len__(self) -> int:
        return len(self.curves)

    def __getitem__(self, which: Any) -> Self:
        """Every field that is an array, or has `for_curves`, holds the curves on its first axis."""
        layout, index, rows = self.curves.locate(which)
        chosen: dict[str, Any] = {"curves": self.curves.subset(layout, index, rows)}
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                chosen[field.name] = value[rows]
            elif hasattr(value, "for_curves"):
                chosen[field.name] = value.for_curves(rows)
        return replace(self, **chosen)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    @property
    @abstractmethod
    def status(self) -> Shaped[np.ndarray, "curve ..."]: ...

    @property
    def advice(self) -> Shaped[np.ndarray, "curve ..."]:
        """What each status means, and what to do about it."""
        return np.vectorize(self.ADVICE.__getitem__, otypes=[object])(self.status)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def __repr__(self) -> str:
        return str(self)
