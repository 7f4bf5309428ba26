"""The squared errors of some trends, summed from their residuals: O(level) a trend."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from postacc_jax.curves import Curves, Index, Ragged
from postacc_jax.parallel import in_parallel, on_host
from postacc_jax.solvers.settings import Settings
from postacc_jax.solvers.trends import Family
from postacc_kernels.backend import compiled
from postacc_kernels.model import Params
from postacc_kernels.powers import log

_GROUP = 1 << 16  # residuals that a thread holds at a time

Values = Float[Array, " residual"]


@compiled("family")
def _terms(
    family: Family, target: Array, recency: Array, x: Values, y: Values, last_x: Values, params: list[Values]
) -> Values:
    """`(x / last_x)**recency * (y - f(x))**2`, on the rising curve."""
    log_x = log(x)
    return jnp.exp(recency * (log_x - log(last_x))) * (y - family.model.value(x, log_x, target, params)) ** 2


def squared_errors(
    curves: Curves, family: Family, settings: Settings, params: Params, chosen: Index, owner: Index
) -> Float[np.ndarray, " chosen"]:
    """Of the trends with these parameters, places on the flat axis and curves. The anchor's term is included.

    The family's asymptote must be its additive constant or the bound, as on the grid solver.
    """
    target, level = curves.scale.target, chosen + 1 - curves.layout.start[owner]
    params = family.mirror_params(params, target)

    def add_up(group: slice) -> np.ndarray:
        prefixes, seen = curves.layout.select(owner[group], level[group])
        last_x, *repeated = (prefixes.spread(v[group]) for v in (last_size, *params))
        arrays = (curves.size[seen], curves.scale.mirror(curves.score[seen]), last_x, repeated)
        terms = on_host(partial(_terms, family, target, settings.recency), arrays)
        return prefixes.sum(terms if curves.weight is None else terms * curves.weight[seen])

    last_size = curves.size[chosen]
    sse = np.concatenate(in_parallel(add_up, Ragged(level).groups(1 + level.sum() // _GROUP)))
    if family.offset is not None:
        sse += family.anchor(settings) * (target - params[family.offset]) ** 2
    return sse
