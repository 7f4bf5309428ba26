"""The baselines that a forecast is set beside."""

import numpy as np

from bench.forecast_protocols import Case
from postacc_jax.curves import Curves
from postacc_jax.traces import fit_traces


def paper(case: Case) -> np.ndarray:
    return fit_traces(case.seen, method="paper").evaluate(case.seen.layout.last[:, None], case.at)


def weighted_power_law(case: Case) -> np.ndarray:
    """No anchor, weights (x / last x)^2 times the spacing in log x, and an asymptote within the bound."""
    seen, last = case.seen, case.seen.layout.last
    spacing = np.concatenate([np.gradient(v) for v in np.split(np.log(seen.size), seen.layout.start[1:])])
    seen = Curves.from_flat(seen.layout, seen.size, seen.score, spacing, seen.scale, seen.keys)
    free, held = (fit_traces(seen, name, anchor=0, recency=2) for name in ("pow3", "pow2"))
    beyond = seen.scale.mirror(free.flat_asymptote[last]) > seen.scale.target
    return np.where(
        beyond[:, None], held.evaluate(last[:, None], case.at), free.evaluate(last[:, None], case.at)
    )
