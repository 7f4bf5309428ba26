"""The solutions of all prefixes, kept on the device.

Each trend has a few *slots*. The solution in slot k of trend t is record `k * capacity + t`.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from postacc_kernels.backend import compiled, materialize
from postacc_kernels.general.lanes import pack, take, unpack
from postacc_kernels.general.linalg import Vector
from postacc_kernels.model import RegressionModel

Records = Float[Array, "record field"]
ABSENT = 0.0  # with an infinite error
PENDING = 1.0
CONVERGED = 2.0
LEVEL = 3.0  # converged where the coordinates have no effect, as under an amplitude of 0
ROUGH = 4.0  # the panels are too wide for it


class Solution(NamedTuple):
    coordinates: Vector
    linear: Vector
    sse: Any
    damping: Any
    threshold: Any  # Huber's
    state: Any

    @classmethod
    def absent(cls, model: RegressionModel) -> "Solution":
        coordinates: Any = [0.0] * len(model.nonlinear)
        linear: Any = [0.0] * len(model.linear)
        return cls(coordinates=coordinates, linear=linear, sse=0.0, damping=0.0, threshold=0.0, state=ABSENT)

    def params(self, model: RegressionModel, first_x: Array) -> list[Array]:
        return model.join(model.decode(self.coordinates, first_x), self.linear)


def fetch(
    model: RegressionModel, records: Records, index: Int[Array, " lane"], exists: Any = None
) -> Solution:
    fields = take(records, materialize(index)).T
    found = unpack(
        materialize(fields if exists is None else jnp.where(exists[None], fields, ABSENT)),
        Solution.absent(model),
    )
    return found._replace(sse=jnp.where(found.state == ABSENT, jnp.inf, found.sse))


def store(
    records: Records, index: Int[Array, " lane"], wanted: Bool[Array, " lane"], found: Solution
) -> Records:
    rows = materialize(materialize(pack(found)).T)
    return records.at[jnp.where(wanted, index, len(records))].set(
        rows, mode="drop", wrap_negative_indices=False
    )


@compiled("count", "fields")
def blank(count: int, fields: int) -> Records:
    return jnp.zeros((count, fields))


@compiled(donate=("records",))
def put_starts(
    records: Records, index: Int[Array, " start"], starts: Float[Array, "start coordinate"]
) -> Records:
    """Makes pending solutions of these coordinates. Indices past the last record are skipped."""
    rest = jnp.zeros((len(starts), records.shape[1] - starts.shape[1])).at[:, -1].set(PENDING)
    return records.at[index].set(jnp.concatenate([starts, rest], axis=1), mode="drop")


@compiled("capacity")
def states(records: Records, capacity: int) -> Int[Array, " trend"]:
    """Of the first slot, and of the second in the upper four bits."""
    return (records[:capacity, -1] + 16 * records[capacity : 2 * capacity, -1]).astype(jnp.uint8)
