"""`postacc compare`."""

import argparse
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import forecasting
from postacc_jax.cli.options import number
from postacc_jax.errors import InputError

if TYPE_CHECKING:
    from postacc_jax.decisions import Comparison

SUMMARY = "Say which curve leads at a size, with what probability, and where the curves cross."
EXAMPLES = """\
  postacc compare curves.csv --at 800k
  postacc compare curves.csv --at 800k --within tagger
  postacc compare curves.csv --budget 5000 --unit-cost 0.05"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--at", type=number, metavar="SIZE", help="the size (default: 4 times the group's largest)")
    add(
        "--objective",
        choices=["last", "best"],
        default="last",
        help="best: the best score up to the size (default: last)",
    )
    forecasting.add_arguments(parser)


def _groups(result: "Comparison") -> list[dict[str, Any]]:
    """For JSON: each group's size, its price, and its curves from the best forecast down."""
    columns = result.columns()
    shared = {name: columns.pop(name) for name in ("at", "cost") if name in columns}
    rows, groups = forecasting.curve_records(result.curves, columns), []
    for members in result.members():
        key = [rows[members[0]]["curve"][column] for column in result.groups.columns]
        group = {
            "group": key if len(key) > 1 else next(iter(key), None),
            "curves": [rows[i] for i in members],
        }
        groups.append(group | {name: float(values[members[0]]) for name, values in shared.items()})
    return groups


def run(arguments: argparse.Namespace) -> None:
    curves = forecasting.read_curves(arguments)
    if len(curves) < 2:
        raise InputError("a comparison needs two curves, and the input has one: see --by")

    from postacc_jax.decisions import compare

    result = compare(
        forecasting.distribution(arguments, curves),
        arguments.at,
        arguments.coverage,
        arguments.within,
        objective=arguments.objective,
        budget=arguments.budget,
        **forecasting.prices(arguments),
    )
    if not arguments.json:
        print(f"\n{result}")
        return
    settings = {
        "kind": curves.kind,
        "coverage": arguments.coverage,
        "within": ",".join(result.groups.columns) or None,
    }
    forecasting.print_json(settings | {"groups": _groups(result)})
