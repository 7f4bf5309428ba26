"""What `postacc forecast` and `postacc compare` share: arguments, and the forms of an answer."""

import argparse
import json
import math
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import options
from postacc_jax.cli.options import number
from postacc_jax.errors import InputError
from postacc_jax.wording import places, printable

if TYPE_CHECKING:
    from postacc_jax.curves import Curves

SHOWN = 40  # curves in a terminal; JSON holds all


def _coverage(text: str) -> float:
    share = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(f"it is a share between 0 and 1, such as 0.9 or 90%, not {text}")
    return share


def _positive(text: str) -> float:
    if not 0 < (value := number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"it must be above 0 and finite, not {text}")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=_positive, metavar="MONEY", help="say what this buys for each curve")
    add("--unit-cost", type=_positive, metavar="MONEY", help="the price of one unit of size, such as a word")
    add("--coverage", type=_coverage, default=0.9, metavar="SHARE", help="of the intervals (default: 0.9)")
    add("--up-to", type=_positive, metavar="SIZE", help="ignore later observations, to check a forecast")
    add("--json", action="store_true", help="print JSON; notes go to the standard error")
    options.add_input(parser)


def read_curves(arguments: argparse.Namespace) -> "Curves":
    if arguments.budget and not arguments.unit_cost:
        raise InputError("--budget needs --unit-cost, the price of one unit of size")
    curves = options.read_input(arguments)
    curves = curves.up_to(arguments.up_to) if arguments.up_to else curves

    from postacc_jax.forecasts import long_enough

    if not long_enough(curves).any():
        longest = curves.layout.count.max(initial=0)
        raise InputError(f"a forecast needs 3 observations, and the longest curve has {longest}")
    return curves


def terms(arguments: argparse.Namespace) -> tuple[float, float | None, float | None]:
    return arguments.coverage, arguments.budget, arguments.unit_cost


def common_places(kind: str, cells: list[dict[str, Any]]) -> str:
    """One format for the scores of a table."""
    known = [c for c in cells if c["status"] == "ok"]
    largest = max((abs(c["value"]) for c in known), default=math.nan)
    widths = (c["high"] - c["low"] for c in known)
    return places(kind, largest, min((w for w in widths if w > 1e-7 * largest), default=math.nan))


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
