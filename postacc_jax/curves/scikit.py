"""Curves from scikit-learn, which need not be installed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from postacc_jax.curves.batch import Curves
from postacc_jax.curves.kinds import find_kind
from postacc_jax.errors import InputError


def from_sklearn(result: Sequence[Any] | Mapping[str, Sequence[Any]], kind: str | None = None) -> Curves:
    """The test scores of `sklearn.model_selection.learning_curve`, averaged over the folds that did not fail.

    Args:
        result: the tuple that it returns, or a dict of them by name, to compare estimators.
        kind: by default "fraction", or "loss" if the scores are those of a `neg_` scorer: all negative, in
            training and in test. For "loss" and the errors such scores lose their minus sign.

    >>> from_sklearn(([10, 20], [[1, 1], [1, 1]], [[0.6, 0.8], [0.7, 0.9]])).scores
    array([[0.7, 0.8]])
    """
    results = result if isinstance(result, Mapping) else {0: result}
    sizes, scores, negated = [], [], True
    for name, parts in results.items():
        try:
            size, train, test = (np.asarray(part, float) for part in parts[:3])
            sizes.append(np.broadcast_to(size[:, None], test.shape).ravel())
        except (TypeError, ValueError, IndexError, KeyError):
            raise InputError(
                f"curve {name}: expected the (sizes, train scores, test scores) of learning_curve"
            ) from None
        scores.append(test.ravel())
        both = np.append(train, test)
        # A perfect fit has the negated loss -0.0, while the R2 of a constant on its training set is +0.0.
        negated &= bool((np.signbit(both) | np.isnan(both)).all())
    kind = kind or ("loss" if negated else "fraction")
    sign = -1 if negated and find_kind(kind).sign < 0 else 1
    return Curves(sizes, [np.ma.masked_invalid(sign * score) for score in scores], kind, keys=list(results))
