"""The trends of a batch of curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from postacc_jax.curves import Result, pick
from postacc_jax.errors import InputError
from postacc_jax.patterns import Pattern
from postacc_jax.solvers import Family, Settings, Status, Trends
from postacc_jax.traces.plausible import PlausibleScores, dictates_asymptote
from postacc_jax.traces.rule import StoppingRule
from postacc_jax.traces.shapes import scores_at
from postacc_jax.traces.stopping import Limit, Stop
from postacc_jax.traces.text import curve_table
from postacc_jax.traces.uncertainty import standard_errors
from postacc_jax.wording import SHOWN, amount, score

Padded = Float[np.ndarray, "curve level"]


class Unloaded(NamedTuple):
    """Stands for a stored pattern whose code is not at hand."""

    name: str
    names: tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Traces(Result):
    """Every trend of some curves. Attributes are read-only (curve, level) arrays, and level i is index i - 1.

    Values are in the user's units, and NaN where no trend exists. They are those of the fits, which may pass
    the bound; `estimate` gives the ones to report. `traces[i]` selects curves as `Curves` does, and reads
    only those from a store.
    """

    ADVICE: ClassVar[Mapping[Any, str]] = {
        Status.NONE: "The curve ends before this level.",
        Status.OK: "The trend is valid.",
        Status.TOO_FEW: Stop.ADVICE["too_few"],
        Status.FLAT: Stop.ADVICE["not_improving"],
        Status.AT_LIMIT: "A parameter sits on a limit of its range. Use a later level, or another pattern.",
        Status.NOT_CONVERGED: "The solver ran out of steps. Give a start, or narrow the pattern's ranges.",
        Status.NOT_APPLICABLE: Stop.ADVICE["not_applicable"],
        Status.FAILED: "No finite fit was found. Give a start, or check the pattern on these sizes.",
    }

    pattern: Pattern | Unloaded
    settings: Settings
    trends: Trends  # on the curves' flat axis, in memory, on disk or on a device
    _limits: Any = None  # stored asymptotes

    def __getitem__(self, which: Any) -> "Traces":
        layout, index, rows = self.curves.locate(which)
        trends, limits = jax.tree.map(lambda flat: flat[index], (self.trends, self._limits))
        return Traces(self.curves.subset(layout, index, rows), self.pattern, self.settings, trends, limits)

    @cached_property
    def _loaded(self) -> Trends:
        return jax.tree.map(lambda flat: flat[:], self.trends)

    @property
    def family(self) -> Family:
        if isinstance(self.pattern, Unloaded):
            raise InputError(
                f"this needs the code of the pattern {self.pattern.name}: use load(path, patterns=[...])"
            )
        return Family.of(self.pattern, self.curves.scale)

    @property
    def flat_asymptote(self) -> Float[np.ndarray, " trend"]:
        if self._limits is not None:
            return self._limits[:]
        if isinstance(self.pattern, Pattern) and self.pattern.asymptote_index is not None:
            return self.trends.params[self.pattern.asymptote_index][:]
        return self.evaluate(slice(None), np.inf)

    def _padded(
        self, flat: Shaped[np.ndarray, " trend"], fill: float = np.nan
    ) -> Shaped[np.ndarray, "curve level"]:
        """Read-only, since for curves of one length it is the trends' own memory."""
        padded = self.curves.layout.pad(flat, fill, copy=False)
        padded.flags.writeable = False
        return padded

    @property
    def asymptote(self) -> Padded:
        """The score at infinite size. NaN for a pattern that has none."""
        return self._padded(self.flat_asymptote)

    @property
    def slope(self) -> Padded:
        """Each trend's derivative at its own last size, in score per unit of size."""
        return self._padded(self.trends.slope[:])

    @property
    def sse(self) -> Padded:
        """The weighted squared error, the anchor's term included."""
        return self._padded(self.trends.sse[:])

    @property
    def status(self) -> Int[np.ndarray, "curve level"]:
        """Values of `Status`."""
        return self._padded(self.trends.status[:], Status.NONE.value)

    @property
    def params(self) -> dict[str, Padded]:
        return {n: self._padded(p[:]) for n, p in zip(self.pattern.names, self.trends.params, strict=True)}

    @cached_property
    def stderr(self) -> dict[str, Padded]:
        """The parameters' standard errors, computed on first use."""
        if self.settings.loss != "squared":
            raise InputError("standard errors assume the squared loss: outliers would dominate them")
        errors = standard_errors(self.curves, self.family, self.settings, self._loaded)
        return dict(zip(self.pattern.names, map(self._padded, errors.T), strict=True))

    def evaluate(self, trends: Int[np.ndarray, "..."] | slice, size: ArrayLike) -> Float[np.ndarray, "..."]:
        """The trends at these places of the flat axis, each at its own size. NaN at place -1."""
        flat = self._loaded.params
        params = [p[trends] if isinstance(trends, slice) else pick(p, trends) for p in flat]
        return scores_at(self.family, self.curves.scale, params, size)

    def predict(self, size: ArrayLike) -> Float[np.ndarray, "curve level ..."]:
        """Every trend at a size: the instantaneous configuration. Several sizes add a last axis."""
        sizes = checked_sizes(size)
        flat = np.empty((self.curves.layout.total, sizes.size))
        for column, value in zip(flat.T, sizes.ravel(), strict=True):
            column[:] = self.evaluate(slice(None), value)
        return self.curves.layout.pad(flat.reshape(len(flat), *sizes.shape), copy=False)

    def estimate(self, trend: Int[np.ndarray, " curve"], at: ArrayLike) -> Float[np.ndarray, "curve at"]:
        """One trend of each curve, such as `stop.trend`, at some sizes, as a sweep reports it.

        It stays within the bounds, gives way to observations that have become flat, and is NaN for a run that
        diverged.
        """
        sizes = np.atleast_1d(checked_sizes(at))
        if not sizes.size:
            return np.empty((len(self), 0))
        rows = np.arange(len(self))[:, None]
        scores = PlausibleScores.of(self.curves).estimate(rows, sizes, self.evaluate(trend[:, None], sizes))
        if np.isinf(sizes).any():
            scores[:, np.isinf(sizes)] = self.estimate_asymptote(trend)[:, None]
        return scores

    def estimate_asymptote(self, trend: Int[np.ndarray, " curve"]) -> Float[np.ndarray, " curve"]:
        """The asymptote of one trend of each curve, or NaN where it is no finding of the observations."""
        if dictates_asymptote(self.pattern, self.settings.anchor):
            return np.full(len(self), np.nan)
        if isinstance(self.pattern, Unloaded):
            values = pick(self.flat_asymptote, trend)
        else:
            values = self.evaluate(trend, np.inf)
        sound = pick(self._loaded.status, trend, 0) == Status.OK
        rows = np.arange(len(self))
        return PlausibleScores.of(self.curves).asymptote(rows, np.where(sound, values, np.nan))

    @cached_property
    def _rule(self) -> StoppingRule:
        return StoppingRule(self.curves, self.family, self.settings, self._loaded)

    @property
    def gain(self) -> Padded:
        """The slope in points for each doubling of size, as the stopping rule reads it."""
        return self._padded(self._rule.trace.gain)

    def stop(self, threshold: float | None = None, min_gain: float | None = None) -> Stop:
        """Where each run stops.

        Args:
            threshold: the paper's limit, the slope's angle in degrees. It depends on the unit of size.
            min_gain: the limit in points for each doubling of size. It is 1 if neither limit is given.
        """
        return self._rule.stop(Limit.checked(threshold, min_gain))

    def to_frame(self) -> pd.DataFrame:
        """One row for each trend."""
        curves, trends = self.curves, self._loaded
        status = pd.Categorical.from_codes(trends.status, [s.name.lower() for s in Status])
        columns = {"level": curves.layout.level, "size": curves.size, "score": curves.score, "status": status}
        columns |= {"asymptote": self.flat_asymptote, "slope": trends.slope, "sse": trends.sse}
        for name, values in zip(self.pattern.names, trends.params, strict=True):
            columns[f"param_{name}" if name in columns else name] = values
        return curves.key_frame(columns, curves.layout.owner)

    def __str__(self) -> str:
        """Each curve's last trend."""
        shown = self[:SHOWN]
        last, kind = shown.curves.layout.last, self.curves.kind
        status = [Status(code).name.lower() for code in pick(shown.trends.status, last, Status.TOO_FEW.value)]
        status = np.where(shown.curves.diverged, "diverged", status).tolist()
        numbers = {
            "levels": [f"{count:,}" for count in shown.curves.layout.count],
            "last size": [amount(size) for size in shown.curves.last_size],
            "last score": [score(value, kind) for value in shown.curves.last_score],
            "asymptote": [score(value, kind) for value in shown.estimate_asymptote(last)],
        }
        heading = (
            f"The last {self.pattern.name} trend of each curve, "
            f"with anchor {self.settings.anchor:g} and recency {self.settings.recency:g}:"
        )
        names = shown.curves.key_frame({"status": status})
        return f"{heading}\n{curve_table(names, numbers, len(self), 'curve')}"


def checked_sizes(sizes: ArrayLike) -> Float[np.ndarray, "..."]:
    try:
        sizes = np.asarray(sizes, float)
    except (TypeError, ValueError):
        raise InputError(f"sizes to predict at must be numbers, not {sizes!r:.40}") from None
    if not (sizes > 0).all():
        raise InputError(f"sizes to predict at must be above 0, not {sizes[~(sizes > 0)].flat[0]:g}")
    return sizes
