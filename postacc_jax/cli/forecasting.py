"""What `postacc forecast` and `postacc compare` share: arguments, and the forms of an answer."""

import argparse
import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import options
from postacc_jax.cli.options import number
from postacc_jax.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from postacc_jax.curves import Curves
    from postacc_jax.forecasts import Distribution


def _coverage(text: str) -> float:
    share = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(f"it is a share between 0 and 1, such as 0.9 or 90%, not {text}")
    return share


def positive(text: str) -> float:
    if not 0 < (value := number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"it must be above 0 and finite, not {text}")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=positive, metavar="MONEY", help="say what this buys for each curve")
    add("--unit-cost", type=positive, metavar="MONEY", help="the price of one unit of size, such as a word")
    add(
        "--have",
        type=positive,
        metavar="SIZE",
        help="what is paid for already, if the curves end short of it",
    )
    add("--coverage", type=_coverage, default=0.9, metavar="SHARE", help="of the intervals (default: 0.9)")
    add("--up-to", type=positive, metavar="SIZE", help="ignore later observations, to check a forecast")
    add("--json", action="store_true", help="print JSON; notes go to the standard error")
    add = parser.add_argument_group("what informs a forecast").add_argument
    add(
        "--within",
        default="auto",
        metavar="COLUMN",
        help="runs on one task agree in it, or none (default: corpus, dataset, task or benchmark)",
    )
    add(
        "--history", action="append", metavar="FILE", help="finished runs, or the same learners on other data"
    )
    add("--no-context", dest="context", action="store_false", help="forecast each curve alone")
    add("--forecaster", metavar="FILE", help="weights that train_forecaster made")
    options.add_input(parser)


def read_curves(arguments: argparse.Namespace) -> "Curves":
    curves = options.read_input(arguments)
    return curves.up_to(arguments.up_to) if arguments.up_to else curves


def distribution(arguments: argparse.Namespace, curves: "Curves") -> "Distribution":
    from postacc_jax.forecasts import Forecaster, distribution_of

    history = (
        options.read_input(argparse.Namespace(**vars(arguments) | {"files": arguments.history}))
        if arguments.history
        else None
    )
    forecaster = Forecaster.load(arguments.forecaster) if arguments.forecaster else None
    found = distribution_of(curves, arguments.within, history, arguments.context, forecaster)
    if (found.status == "too_few").all():
        longest = curves.layout.count.max(initial=0)
        raise InputError(
            f"a forecast needs 3 observations or a --history, and the longest curve has {longest}"
        )
    return found


def prices(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"unit_cost": arguments.unit_cost, "have": arguments.have}


def records(columns: Mapping[str, "np.ndarray"]) -> list[dict[str, Any]]:
    rows = zip(*(values.ravel().tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def curve_records(curves: "Curves", columns: Mapping[str, "np.ndarray"]) -> list[dict[str, Any]]:
    """For each curve: its key, what was observed, and these columns."""
    observed = {
        "observations": curves.layout.count,
        "last_size": curves.last_size,
        "last_score": curves.last_score,
    }
    rows = records({**observed, "diverged_at": curves.diverged_at, **columns})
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
