"""A batch of learning curves."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from postacc_jax.curves.kinds import Kind, accuracy_kind, find_kind
from postacc_jax.curves.ragged import Ragged, pick
from postacc_jax.errors import InputError

Flat = Float[np.ndarray, " observation"]
PerCurve = Float[np.ndarray, " curve"]


class NoSuchCurve(InputError, IndexError, KeyError):
    """It is also what Python expects of a wrong index or key."""

    __str__ = InputError.__str__  # a KeyError would quote its message


class Curves:
    """Learning curves of one kind: for each, scores at increasing sizes.

    `scores` is one curve, a 2-D batch or a list of curves of different lengths. `sizes` and `weights` have
    the same form, or are one grid for all. Observations may come in any order. Scores at a repeated size
    are averaged, and so are their weights. Without a `kind` the scores are an accuracy: a percentage if one
    passes 1, and else a fraction. `axis` says what the sizes count: "data" for the size of the training
    set, "steps" for the epochs or steps of one run.

    A score that is NaN or infinite is missing, unless no finite one follows: then the run has `diverged`. To
    pad a curve, mask its scores or give NaN sizes. In a batch on one grid NaN pads too, except for a loss.

    >>> curves = Curves([100, 200, 200, 400], [80, 84, 86, 88], kind="percent")
    >>> curves.scores
    array([[80., 85., 88.]])
    """

    # One flat axis of observations, cut into curves by `layout`.
    layout: Ragged
    size: Flat
    score: Flat
    weight: Flat | None
    stderr: Flat | None = None  # of a score that is the mean of repeats, and NaN for another
    scale: Kind
    keys: pd.Index
    diverged_at: PerCurve  # the size from which no score is finite, or NaN
    axis: str | None = None
    notes: tuple[str, ...] = ()  # how a table's columns were understood

    def __init__(
        self,
        sizes: ArrayLike | Sequence[ArrayLike],
        scores: ArrayLike | Sequence[ArrayLike],
        kind: str | None = None,
        weights: ArrayLike | Sequence[ArrayLike] | None = None,
        keys: Sequence[Any] | pd.Index | None = None,
        axis: str | None = None,
    ) -> None:
        check_axis(axis)
        score, count, masked = _flatten(scores, "scores", None)
        layout = Ragged(count)
        size = _flatten(sizes, "sizes", count)[0]
        weight = None if weights is None else _flatten(weights, "weights", count)[0]
        index, scale = _index(keys, len(count)), accuracy_kind(score) if kind is None else find_kind(kind)

        def place(i: int) -> str:
            return f"curve {index[layout.owner[i]]}, observation {layout.level[i]}"

        check(size, score, weight, scale, place)
        failed = ~np.isfinite(score) & ~masked
        if failed.any() and scale.name != "loss" and len(_end_to_end(sizes)[1]) < len(count):
            failed = np.isinf(score)
        diverged_at = divergence(layout, size, score, failed)
        layout, size, score, weight, stderr = tidy(layout, size, score, weight)
        if kind is None and _mostly_fall(layout, score):
            raise InputError(
                'these scores fall as the size grows, unlike an accuracy: give their kind, such as kind="loss"'
            )
        vars(self).update(
            vars(self.from_flat(layout, size, score, weight, scale, index, diverged_at, axis, stderr))
        )

    @classmethod
    def from_flat(
        cls,
        layout: Ragged,
        size: Flat,
        score: Flat,
        weight: Flat | None,
        scale: Kind,
        keys: pd.Index,
        diverged_at: PerCurve | None = None,
        axis: str | None = None,
        stderr: Flat | None = None,
    ) -> "Curves":
        """Wraps arrays that are already checked and tidy."""
        curves = cls.__new__(cls)
        vars(curves).update(layout=layout, size=size, score=score, weight=weight, scale=scale, keys=keys)
        curves.diverged_at = np.full(len(layout), np.nan) if diverged_at is None else diverged_at
        curves.axis, curves.stderr = axis, stderr
        return curves

    @property
    def kind(self) -> str:
        return self.scale.name

    @property
    def diverged(self) -> Bool[np.ndarray, " curve"]:
        """Which runs ended in scores that are NaN or infinite."""
        return ~np.isnan(self.diverged_at)

    @property
    def last_size(self) -> PerCurve:
        """Each curve's largest size. It is NaN for a curve without observations, and so is `last_score`."""
        return pick(self.size, self.layout.last)

    @property
    def last_score(self) -> PerCurve:
        return pick(self.score, self.layout.last)

    @property
    def sizes(self) -> Float[np.ndarray, "curve level"]:
        """As (curve, level), padded with NaN, like `scores`."""
        return self.layout.pad(self.size)

    @property
    def scores(self) -> Float[np.ndarray, "curve level"]:
        return self.layout.pad(self.score)

    def __len__(self) -> int:
        return len(self.layout)

    def locate(self, which: Any) -> tuple[Ragged, Any, Any]:
        """The layout, flat index and positions of the curves at a position, slice, list or mask, or with a key."""
        chosen = self._positions(which)
        if len(chosen) and (np.diff(chosen) == 1).all():
            run = slice(chosen[0], chosen[-1] + 1)
            return Ragged(self.layout.count[run]), self.layout.span(run), run
        return *self.layout.select(chosen), chosen

    def _positions(self, which: Any) -> np.ndarray:
        try:
            if isinstance(which, list) and any(isinstance(key, str | tuple) for key in which):
                return np.concatenate([self._positions(key) for key in which])
            place = self.keys.get_loc(which) if isinstance(which, str | tuple) else which
            one_run = isinstance(place, slice | int | np.integer)  # which needs no array of all the positions
            return np.atleast_1d(np.asarray((range if one_run else np.arange)(len(self))[place], int))
        except (LookupError, TypeError, pd.errors.InvalidIndexError):
            raise NoSuchCurve(
                f"{which!r:.60} is no key, position or mask of these {len(self):,} curves"
            ) from None

    def subset(self, layout: Ragged, index: Any, rows: Any = slice(None)) -> "Curves":
        """The observations at `index` of the flat axis, as the curves at `rows`."""
        columns = {"size": self.size, "score": self.score, "weight": self.weight, "stderr": self.stderr}
        return self._with_observations(
            layout, {name: None if v is None else v[index] for name, v in columns.items()}, rows
        )

    def _with_observations(self, layout: Ragged, columns: dict[str, Any], rows: Any) -> "Curves":
        return Curves.from_flat(
            layout,
            **columns,
            scale=self.scale,
            keys=self.keys[rows],
            diverged_at=self.diverged_at[rows],
            axis=self.axis,
        )

    def __getitem__(self, which: Any) -> "Curves":
        return self.subset(*self.locate(which))

    def up_to(self, size: ArrayLike) -> "Curves":
        """The observations at sizes up to `size`, which is one number or one for each curve."""
        size = _flatten(
            [size] if np.isscalar(size) or getattr(size, "ndim", 1) == 0 else size, "sizes", None
        )[0]
        if np.shape(size) not in ((1,), (len(self),)):
            raise InputError(f"give one size, or one for each of the {len(self)} curves, not {np.size(size)}")
        seen = self.size <= self.layout.spread(np.broadcast_to(size, len(self)))
        earlier = self.subset(self.layout.keep(seen), seen)
        earlier.diverged_at = np.where(self.diverged_at <= size, self.diverged_at, np.nan)
        return earlier

    def scheme(self, kernel: float | None = None, step: float | None = None) -> "Curves":
        """The first observation at or beyond each of `kernel`, `kernel + step`, ..., once.

        Without a kernel each curve starts at its first size; without a step all from there on are kept.
        """
        for name, value in (("kernel", kernel), ("step", step)):
            if not isinstance(value, Real | None) and getattr(value, "ndim", None) != 0:
                raise InputError(f"the {name} must be a number, not {value!r:.40}")
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"the {name} must be a positive size, not {value:g}")
        if kernel is None and step is None:
            return self
        size = self.size
        origin = size[self.layout.spread(self.layout.start)] if kernel is None else kernel
        beyond = size * (1 + 1e-12) - origin  # 0.3 is at 0.1 + 2 * 0.1
        kept = beyond >= 0
        if step is not None:
            passed = np.floor(beyond / step)
            kept &= (self.layout.level == 1) | (passed > np.roll(passed, 1))
        return self.subset(self.layout.keep(kept), kept)

    def key_frame(self, columns: dict[str, Any], rows: Any = slice(None)) -> pd.DataFrame:
        """`columns` beside the keys of the curves at `rows`. A key's name that clashes gets `curve_`."""
        keys = self.keys[rows].to_frame(index=False)
        names: list[str] = []
        for name in keys.columns:
            while name in columns or name in names:
                name = f"curve_{name}"
            names.append(name)
        return pd.concat([keys.set_axis(names, axis=1), pd.DataFrame(columns)], axis=1)

    def to_frame(self) -> pd.DataFrame:
        """One row for each observation. A run that diverged ends in one with an infinitely bad score."""
        dead, ends = np.flatnonzero(self.diverged), self.layout.end[self.diverged]
        columns: dict[str, tuple[Flat, Any]] = {
            "size": (self.size, self.diverged_at[dead]),
            "score": (self.score, -self.scale.sign * np.inf),
        }
        columns |= {} if self.weight is None else {"weight": (self.weight, 1.0)}
        whole = {name: np.insert(flat, ends, last) for name, (flat, last) in columns.items()}
        return self.key_frame(whole, np.insert(self.layout.owner, ends, dead))

    def __repr__(self) -> str:
        return f"<Curves: {len(self)} of kind {self.kind}, {self.layout.total} observations>"


def check_axis(axis: object) -> None:
    if not isinstance(axis, str | None) or axis not in (None, "data", "steps"):
        raise InputError(f'the axis is "data", "steps" or None, not {axis!r:.40}')


def require_curves(curves: object) -> None:
    if not isinstance(curves, Curves):
        raise InputError(
            f"expected Curves, not a {type(curves).__name__}: make them with read_curves or Curves"
        )


def _end_to_end(values: Any) -> tuple[Flat, np.ndarray, Any]:
    """A flat copy of one curve or of many, each one's length, and which values were masked."""
    if isinstance(values, str | dict | set):  # which would give their letters, their keys, or any order
        raise TypeError(f"not a {type(values).__name__}")
    if not hasattr(values, "dtype") or values.dtype == object:
        values = values.to_numpy() if isinstance(values, pd.DataFrame) else list(values)
    if not (len(values) and np.ndim(values[0] if isinstance(values, list) else np.asarray(values)[0])):
        values = [values]
    if isinstance(values, list) or values.dtype == object:
        # np.ma would ask a Series for an attribute that pandas 2 warns about.
        rows = [np.asarray(row) if isinstance(row, pd.Series) else row for row in values]
        joined, lengths = np.ma.concatenate(rows), np.array([len(row) for row in rows])
    else:
        joined, lengths = np.ma.asarray(values), np.full(len(values), values.shape[1])
    if joined.dtype.kind == "c":
        raise TypeError("not complex ones")
    flat = np.ma.filled(joined.astype(float), np.nan).reshape(lengths.sum())
    return flat, lengths, np.ma.getmask(joined).ravel()


def _index(keys: Sequence[Any] | pd.Index | None, count: int) -> pd.Index:
    """The keys, with a name for each of their columns."""
    keys = pd.RangeIndex(count) if keys is None else keys
    try:
        index = keys if isinstance(keys, pd.Index) else pd.Index(keys)
    except (TypeError, ValueError):
        raise InputError(f"keys must be a list with a name for each curve, not {keys!r:.40}") from None
    if len(index) != count:
        raise InputError(f"{len(index)} keys for {count} curves")
    defaults = ["curve"] if index.nlevels == 1 else [f"key_{i}" for i in range(index.nlevels)]
    return index.set_names(
        [str(name or default) for name, default in zip(index.names, defaults, strict=True)]
    )


def _flatten(values: Any, name: str, count: np.ndarray | None) -> tuple[Flat, np.ndarray, Any]:
    """As `_end_to_end`. One row stands for every curve, if `count` gives their lengths."""
    try:
        flat, lengths, masked = _end_to_end(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be numbers, for one curve or a list of curves: {error}") from None
    if count is None or np.array_equal(lengths, count):
        return flat, lengths, masked
    if len(lengths) == 1 and (count == lengths[0]).all():
        return np.tile(flat, len(count)), count, masked
    if len(lengths) not in (1, len(count)):
        raise InputError(f"{name} are given for {len(lengths)} curves, and scores for {len(count)}")
    lengths = np.broadcast_to(lengths, count.shape)
    i = np.flatnonzero(lengths != count)[0]
    raise InputError(f"curve {i} has {lengths[i]} {name} and {count[i]} scores")


def check(size: Flat, score: Flat, weight: Flat | None, kind: Kind, place: Callable[[int], str]) -> None:
    """Refuses the first observation that cannot be right. Those with a missing score are not looked at."""
    if not len(size):
        return
    if not 0 < size.min() <= size.max() < np.inf:
        for i in np.flatnonzero(np.isfinite(score) & ~((size > 0) & (size < np.inf)))[:1]:
            cause = "is missing" if np.isnan(size[i]) else f"is {size[i]:g}, and must be above 0 and finite"
            raise InputError(f"{place(i)}: the size {cause}")
    best = score.max() if kind.sign > 0 else score.min()
    if kind.top is not None and not kind.mirror(best) <= kind.top:
        for i in np.flatnonzero(kind.beyond(score))[:1]:
            raise InputError(
                f"{place(i)}: the score {score[i]:.10g} is beyond {kind.bound:g}, the bound of the kind {kind.name}"
            )
    if weight is not None:
        for i in np.flatnonzero(np.isfinite(score) & ~((weight >= 0) & (weight < np.inf)))[:1]:
            raise InputError(f"{place(i)}: the weight is {weight[i]:g}, and must be 0 or more and finite")


def _mostly_fall(layout: Ragged, score: Flat) -> bool:
    """Whether most of the first 100 curves lose over 2% of their first score, and lose it steadily."""
    judged = falling = 0
    for curve in np.flatnonzero(layout.count >= 3)[:100]:
        own = score[layout.start[curve] : layout.end[curve]]
        means = (
            np.array([part.mean() for part in np.array_split(own, min(len(own), 8))]) if len(own) > 8 else own
        )
        fall = means[0] - means[-1]
        judged += 1
        falling += bool(fall > 0.02 * abs(means[0]) and fall > 0.7 * np.abs(np.diff(means)).sum())
    return falling > judged / 2


def divergence(layout: Ragged, size: Flat, score: Flat, failed: Bool[np.ndarray, " observation"]) -> PerCurve:
    """Each curve's first size with a `failed` score that no finite one follows, or NaN."""
    found, at = np.full(len(layout), np.nan), np.flatnonzero(failed)
    if len(at):
        last, scored = np.zeros(len(layout)), np.isfinite(score)
        np.maximum.at(last, layout.owner[scored], size[scored])
        at = at[(size[at] > last[layout.owner[at]]) & (size[at] < np.inf)]
        np.fmin.at(found, layout.owner[at], size[at])
    return found


def tidy(
    layout: Ragged, size: Flat, score: Flat, weight: Flat | None
) -> tuple[Ragged, Flat, Flat, Flat | None, Flat | None]:
    """Drops what is missing or weightless, sorts each curve by size and averages repeated sizes.

    Gives the layout, sizes, scores and weights, and the standard errors of the means if there are any.
    """
    stderr = None
    columns = [size, score] if weight is None else [size, score, weight]
    present = np.isfinite(score) if weight is None else np.isfinite(score) & (weight > 0)
    if not present.all():
        layout, columns = layout.keep(present), [column[present] for column in columns]

    def rising(size: Flat) -> np.ndarray:
        """Where a new size or a new curve starts."""
        new = np.ones(layout.total + 1, bool)
        np.greater(size[1:], size[:-1], out=new[1:-1])
        new[layout.start] = True
        return new[:-1]

    if not rising(columns[0]).all():
        # The order of repeats is fixed too, so that their mean does not depend on the order of the rows.
        # Complex numbers sort by their real part first, and in one pass over curves that are nearly in order.
        rank, distinct = pd.factorize(columns[0], sort=True)
        order = np.lexsort((*columns[2:], layout.owner * len(distinct) + rank + 1j * columns[1]))
        size, score, *given = (column[order] for column in columns)
        new = rising(size)
        at = np.flatnonzero(new)
        repeats = np.diff(at, append=layout.total)
        with np.errstate(all="ignore"):
            mass = np.add.reduceat(given[0], at) if given else repeats
            base = np.repeat(score[at], repeats)
            mean = score[at] + np.add.reduceat((score - base) * (given[0] if given else 1), at) / mass
            if len(at) < layout.total:
                squares = (score - np.repeat(mean, repeats)) ** 2 * (given[0] if given else 1)
                stderr = np.sqrt(np.add.reduceat(squares, at) / mass / (repeats - 1))
        if not (np.isfinite(mean) & np.isfinite(mass)).all():
            raise InputError("the scores or weights at a repeated size are too large to average")
        layout, columns = layout.keep(new), [size[at], mean, mass / repeats]
    return layout, columns[0], columns[1], None if weight is None else columns[2], stderr
