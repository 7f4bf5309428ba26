"""Standard errors of the parameters, by the linear approximation that SciPy's `curve_fit` and NIST use.

They are `sqrt(diag(inv(J' W J)) * sse / (observations - parameters))`, with J the Jacobian and W the weights.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_jax.curves import Curves
from postacc_jax.parallel import in_blocks, in_parallel
from postacc_jax.solvers import OCTAVE, CompressedPrefixes, Family, Settings, Status, Trends
from postacc_kernels.backend import compiled
from postacc_kernels.general import projection


@compiled("family")
def _variances(
    family: Family, target: Array, problems: projection.Problems, params: list[Array]
) -> Float[Array, "problem parameter"]:
    """The diagonal of the inverse of J'WJ."""

    def weighted(params: list[Array]) -> Array:
        return problems.root_weight.T * projection.values(family.model, problems.log_x.T, target, params)

    params = family.mirror_params(params, target)
    jacobian = jnp.stack([projection.derivative(weighted, params, i).T for i in range(len(params))], axis=-1)
    norms = jnp.linalg.norm(jacobian, axis=1)
    triangle = jnp.linalg.qr(jacobian / norms[:, None], mode="r")
    inverse = jax.lax.linalg.triangular_solve(
        triangle, jnp.broadcast_to(jnp.eye(len(params)), triangle.shape)
    )
    return jnp.square(inverse).sum(axis=2) / norms**2


def standard_errors(
    curves: Curves, family: Family, settings: Settings, trends: Trends
) -> Float[np.ndarray, "trend parameter"]:
    """NaN unless the trend is OK and has more observations than parameters. The anchor counts as one."""
    out = np.full((curves.layout.total, len(trends.params)), np.nan)
    anchor = family.anchor(settings)
    freedom = curves.layout.level + (anchor > 0) - len(trends.params)
    wanted = (trends.status == Status.OK) & (freedom > 0)

    def fill(group: slice) -> None:
        span = curves.layout.span(group)
        if not wanted[span].any():
            return
        for batch in CompressedPrefixes(curves[group], anchor, settings.recency, OCTAVE / 2).batches(
            np.flatnonzero(wanted[span])
        ):
            at = batch.trends + span.start
            arrays = (batch.problems, [p[at] for p in trends.params])
            variances = in_blocks(
                partial(_variances, family, curves.scale.target), arrays, batch.capacity // 8
            )
            out[at] = np.sqrt(variances * (trends.sse[at] / freedom[at])[:, None])

    in_parallel(fill, curves.layout.groups(1 + (len(out) >> 16)))
    return out
