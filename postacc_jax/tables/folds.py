"""Folds whose sizes differ by a few words, as when each training set ends with its sentence."""

import numpy as np

from postacc_jax.curves import Flat, Ragged

_SENTENCE = 50  # words


def _tolerance(size: Flat) -> Flat:
    """A hundredth, or a sentence if that is more, but never over a tenth."""
    return np.clip(_SENTENCE, size / 100, size / 10)


def has_near_sizes(layout: Ragged, size: Flat) -> bool:
    """Whether any sizes of tidy curves are close enough for `common_sizes` to be worth its cost."""
    gap = np.where(layout.level > 1, np.diff(size, prepend=0), np.nan)
    wider = np.fmax(np.roll(gap, 1), np.roll(gap, -1))  # as at the edge of a level's sizes
    return bool(((gap <= _tolerance(size)) & (2 * gap <= wider)).any())


def common_sizes(curves: Ragged, folds: Ragged, size: Flat) -> Flat:
    """The sizes, with those that stand for one level in several folds replaced by their mean.

    They must also be far closer to each other than to their neighbours in their own folds, so a dense curve
    keeps all its sizes. Both layouts cut the same flat axis.
    """
    starts = (np.diff(size, prepend=0) < 0) | (folds.level == 1)
    if (
        3 * (starts.sum() - len(folds)) < folds.total
    ):  # in order, so a fold also begins where the sizes go back
        folds = Ragged(np.diff(np.flatnonzero(starts), append=folds.total))
    order = _by_size(curves, size)
    ordered, spacing = size[order], _spacing(folds, size)[order]
    reach = np.where(np.isfinite(spacing), np.minimum(_tolerance(ordered), spacing / 5), 0)
    linked = np.append(False, np.diff(ordered) <= np.minimum(reach[1:], reach[:-1])) & (curves.level > 1)
    levels = Ragged(np.diff(np.flatnonzero(~linked), append=curves.total))
    width = ordered[levels.last] - ordered[levels.start]
    merged = (width > 0) & (width <= 2 * np.minimum.reduceat(reach, levels.start))
    mean = levels.sum(ordered) / levels.count
    mean = np.where(levels.sum(ordered % 1) == 0, mean.round(), mean)
    common = np.empty_like(size)
    common[order] = np.where(levels.spread(merged), levels.spread(mean), ordered)
    return common


def _by_size(layout: Ragged, size: Flat) -> np.ndarray:
    return np.argsort(
        layout.owner + 1j * size, kind="stable"
    )  # complex numbers sort by their real part first


def _spacing(folds: Ragged, size: Flat) -> Flat:
    """The distance from each size to the nearest other of its fold, which is infinite if it has none."""
    order = _by_size(folds, size)
    before = np.where(folds.level > 1, np.diff(size[order], prepend=0), np.inf)
    spacing = np.empty_like(size)
    spacing[order] = np.minimum(before, np.append(before[1:], np.inf))
    return spacing
