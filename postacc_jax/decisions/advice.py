"""The answers of `postacc forecast` and `postacc compare`, with their prices, as plain records."""

from typing import Any

import numpy as np

from postacc_jax.curves import Curves, Groups, pick
from postacc_jax.decisions.comparison import HORIZON, compare, largest_sizes
from postacc_jax.forecasts import Distribution, forecast, gain, size_for

Record = dict[str, Any]
MULTIPLES = (2, 4, 10)  # of the last size, where no size is asked for


def _records(**columns: np.ndarray) -> list[Record]:
    rows = zip(*(v.ravel().tolist() for v in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _described(curves: Curves, **columns: np.ndarray) -> list[Record]:
    size, score = (pick(v, curves.layout.last) for v in (curves.size, curves.score))
    rows = _records(observations=curves.layout.count, last_size=size, last_score=score, **columns)
    keys = curves.keys.to_frame(index=False).to_dict("records")
    return [{"curve": key} | row for key, row in zip(keys, rows, strict=True)]


def prospects(
    curves: Curves,
    at: list[float] | None,
    target: float | None,
    coverage: float,
    budget: float | None,
    unit_cost: float | None,
) -> list[Record]:
    """For each curve: its forecasts, what the budget buys, and what the target takes."""
    outlook, rows = Distribution.of(curves), _described(curves)
    last = pick(curves.size, curves.layout.last, 1.0)[:, None]  # an empty curve has no answer at any size
    sizes = np.tile(at, (len(curves), 1)) if at else last * np.array([MULTIPLES])
    if budget and unit_cost:
        sizes = np.hstack([sizes, last + budget / unit_cost])

    def costs(**sizes: np.ndarray) -> dict[str, np.ndarray]:
        return {name: np.maximum(size - last, 0) * unit_cost for name, size in sizes.items() if unit_cost}

    f, g = forecast(outlook, sizes, coverage), gain(outlook, sizes, coverage)
    scores = {"value": f.value, "low": f.low, "high": f.high, "status": f.status}
    cells = _records(at=sizes, **scores, gain=g.value, gain_low=g.low, gain_high=g.high, **costs(cost=sizes))
    for i, row in enumerate(rows):
        row["forecasts"] = cells[i * sizes.shape[1] : (i + 1) * sizes.shape[1]]
        if budget and unit_cost:
            row["budget"] = row["forecasts"].pop()
    if target is not None:
        need = size_for(outlook, target, coverage)
        prices = costs(cost=need.value[:, None], cost_low=need.low[:, None], cost_high=need.high[:, None])
        needs = _records(
            score=need.target, size=need.value, low=need.low, high=need.high, status=need.status, **prices
        )
        for row, record in zip(rows, needs, strict=True):
            row["target"] = record
    return rows


def contests(
    curves: Curves,
    at: float | None,
    within: Groups,
    coverage: float,
    budget: float | None,
    unit_cost: float | None,
) -> list[Record]:
    """For each group: the size, its price, and the group's curves from the best forecast down."""
    group = within.index
    largest = largest_sizes(curves, group)
    # Data that is already there serves every curve of the group, and so does what a budget adds.
    sizes = largest + budget / unit_cost if budget and unit_cost else HORIZON * largest
    sizes = sizes if at is None else np.full_like(sizes, at)
    result = compare(curves, sizes[group], coverage, within.columns)
    rows = _described(curves, **{name: getattr(result, name) for name in result.COLUMNS if name != "at"})
    prices = {"cost": np.maximum(sizes - largest, 0) * unit_cost} if unit_cost else {}
    groups: list[Record] = [{"group": None, "curves": []} | record for record in _records(at=sizes, **prices)]
    for i in np.argsort(-curves.scale.sign * result.value, kind="stable"):
        groups[group[i]]["curves"].append(rows[i])
        groups[group[i]]["group"] = ", ".join(map(str, within.key(group[i]).values())) or None
    return groups
