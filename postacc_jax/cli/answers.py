"""What `postacc forecast` and `postacc compare` share: arguments, money and the forms of an answer."""

import argparse
import json
import math
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import options
from postacc_jax.cli.options import number
from postacc_jax.errors import InputError
from postacc_jax.wording import printable

if TYPE_CHECKING:
    import numpy as np

    from postacc_jax.curves import Curves

SHOWN = 40  # curves in a terminal; JSON holds all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=number, metavar="MONEY", help="say what this buys for each curve")
    add("--unit-cost", type=number, metavar="MONEY", help="the price of one unit of size, such as a word")
    add("--coverage", type=number, default=0.9, metavar="SHARE", help="of the intervals (default: 0.9)")
    add("--up-to", type=number, metavar="SIZE", help="ignore later observations, to check a forecast")
    add("--json", action="store_true", help="print JSON; notes go to the standard error")
    options.add_input(parser)


def read_curves(arguments: argparse.Namespace) -> "Curves":
    for name in ("budget", "unit_cost", "up_to"):
        if (value := getattr(arguments, name)) is not None and not 0 < value < math.inf:
            raise InputError(f"--{name.replace('_', '-')} must be above 0 and finite, not {value:g}")
    if arguments.budget and not arguments.unit_cost:
        raise InputError("--budget needs --unit-cost, the price of one unit of size")
    curves = options.read_input(arguments)
    curves = curves.up_to(arguments.up_to) if arguments.up_to else curves

    from postacc_jax.forecasts.outlook import Outlook

    if not Outlook.accepts(curves).any():
        longest = curves.layout.count.max(initial=0)
        raise InputError(f"a forecast needs 3 observations, and the longest curve has {longest}")
    return curves


def last_sizes(curves: "Curves") -> "np.ndarray":
    """1 stands in for a curve without observations, which gets no answer at any size."""
    from postacc_jax.curves.ragged import pick

    return pick(curves.size, curves.layout.last, 1.0)


def records(**columns: Any) -> list[dict[str, Any]]:
    rows = zip(*(v.tolist() for v in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def describe(curves: "Curves") -> list[dict[str, Any]]:
    """The start of each curve's answer."""
    from postacc_jax.curves.ragged import pick

    size, score = (pick(v, curves.layout.last) for v in (curves.size, curves.score))
    rows = records(observations=curves.layout.count, last_size=size, last_score=score)
    keys = curves.keys.to_frame(index=False).to_dict("records")
    return [{"curve": key} | row for key, row in zip(keys, rows, strict=True)]


def print_json(answer: dict[str, Any]) -> None:
    """Strict JSON: what is missing or infinite is null."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(v) for key, v in value.items()}
        if isinstance(value, list):
            return [plain(v) for v in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(plain(answer), allow_nan=False, default=str))


def name(row: dict[str, Any], without: str | None = None) -> str:
    return printable(" ".join(str(v) for key, v in row["curve"].items() if key != without))
