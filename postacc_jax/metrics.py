"""The paper's quality measures, all in percent. The last axis holds the control levels; NaN ones are left out."""

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

Levels = Float[np.ndarray, "... level"]


@np.errstate(all="ignore")
def _mean(values: Levels) -> Float[np.ndarray, "..."]:
    return np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)


def _minus(left: ArrayLike, right: ArrayLike) -> Levels:
    """By position: NumPy would let two pandas series align themselves by their labels."""
    return np.asarray(left, float) - np.asarray(right, float)


@np.errstate(all="ignore")
def pe(estimate: ArrayLike, observed: ArrayLike) -> Levels:
    """Percentage error (equation 10). NaN where the observation is 0."""
    observed = np.asarray(observed, float)
    return 100 * _minus(estimate, observed) / np.where(observed == 0, np.nan, np.abs(observed))


def mape(estimate: ArrayLike, observed: ArrayLike) -> Float[np.ndarray, "..."]:
    """The mean of the unsigned percentage errors.

    >>> float(mape([99, 51], [100, 50]))
    1.5
    """
    return _mean(np.abs(pe(estimate, observed)))


def crosses(observed: ArrayLike, other_observed: ArrayLike) -> Bool[np.ndarray, "..."]:
    """Whether two curves cross or touch."""
    lead = _minus(observed, other_observed)
    return np.logical_and((lead >= 0).any(axis=-1), (lead <= 0).any(axis=-1))


def re(
    estimate: ArrayLike,
    observed: ArrayLike,
    other_observed: ArrayLike,
    other_estimate: ArrayLike | None = None,
) -> Levels:
    """Reliability estimation: 1 where an estimate keeps the order of two observed curves, and 0 where not.

    The estimate is compared with the other curve's observation (equation 12, for curves that do not cross)
    or, if that is given, with its estimate (equation 13, for curves that do).
    """
    rival = other_observed if other_estimate is None else other_estimate
    agreement = np.sign(_minus(observed, other_observed)) * np.sign(_minus(estimate, rival))
    return np.where(np.isnan(agreement), np.nan, agreement > 0 if other_estimate is None else agreement >= 0)


def rer(
    estimate: ArrayLike,
    observed: ArrayLike,
    other_observed: ArrayLike,
    other_estimate: ArrayLike | None = None,
) -> Float[np.ndarray, "..."]:
    """The share of control levels where `re` is 1 (equation 14)."""
    return 100 * _mean(re(estimate, observed, other_observed, other_estimate))


def dmr(estimate: ArrayLike, observed: ArrayLike, others_observed: ArrayLike) -> Float[np.ndarray, "..."]:
    """Decision-making robustness (equation 15): the share of other runs against which a run's RER is 100.

    `others_observed` is (..., other, level). Those whose curve crosses or touches this one are left out, so
    it may hold this run too. NaN if none is left.
    """
    estimate, observed = (np.asarray(v, float)[..., None, :] for v in (estimate, observed))
    ratio = rer(estimate, observed, others_observed)
    return 100 * _mean(np.where(crosses(observed, others_observed) | np.isnan(ratio), np.nan, ratio == 100))
