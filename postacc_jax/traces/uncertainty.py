"""Standard errors of the parameters, by the linear approximation that SciPy's `curve_fit` and NIST use.

They are `sqrt(diag(inv(J' W J)) * sse / (observations - parameters))`, with J the Jacobian and W the weights.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from postacc_jax.curves import Curves
from postacc_jax.parallel import in_blocks, in_parallel, worker_count
from postacc_jax.solvers import OCTAVE, CompressedPrefixes, Family, Settings, Status, Trends, table_groups
from postacc_kernels import backend
from postacc_kernels.backend import compiled
from postacc_kernels.general.projection import derivative, limit
from postacc_kernels.general.tables import Objective, Prefixes, Table, read_rows


@compiled("family", "rows")
def _variances(
    family: Family,
    rows: int,
    table: Table,
    objective: Objective,
    trend: Int[Array, " trend"],
    params: list[Array],
) -> Float[Array, "trend parameter"]:
    """The diagonal of the inverse of J'WJ."""
    model, target = family.model, objective.target
    points, _, _ = read_rows(table, Prefixes.of(table, trend), objective.recency, 0, rows)

    def weighted(params: list[Array]) -> Array:
        params = [p[None] for p in params]
        values = jnp.sqrt(points.weight) * points.values(model, target, params)
        return jnp.concatenate([values, jnp.sqrt(objective.anchor) * limit(model, target, params)])

    params = family.mirror_params(params, target)
    jacobian = jnp.stack([derivative(weighted, i)(params).T for i in range(len(params))], axis=-1)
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
        prefixes = CompressedPrefixes(curves[group], anchor, settings.recency)
        prefixes.compress(OCTAVE / 2)
        rows = max(6 << ((prefixes.rows - 1) // 6).bit_length(), len(trends.params))
        chosen = np.flatnonzero(wanted[span])
        at = chosen + span.start
        variances = in_blocks(
            partial(_variances, family, rows, prefixes.table, prefixes.objective),
            (prefixes.place[chosen], [p[at] for p in trends.params]),
            max(min(backend.tuning().block, prefixes.capacity) // rows, 16),
        )
        out[at] = np.sqrt(variances * (trends.sse[at] / freedom[at])[:, None])

    in_parallel(fill, table_groups(curves.layout, worker_count()))
    return out
