"""`postacc forecast`."""

import argparse
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import forecasting
from postacc_jax.cli.options import number, numbers
from postacc_jax.errors import InputError
from postacc_jax.wording import percent

if TYPE_CHECKING:
    from postacc_jax.curves import Curves
    from postacc_jax.decisions import Gain

SUMMARY = "Say what score to expect at a larger size, what a target takes, and what a budget buys."
EXAMPLES = """\
  postacc forecast curves.csv --at 300k,800k
  postacc forecast curves.csv --target 97 --unit-cost 0.05
  postacc forecast curves.csv --budget 5000 --unit-cost 0.05 --json"""


def _score(text: str) -> tuple[float, bool]:
    """A number, and whether it has a percent sign."""
    return number(text.removesuffix("%")), text.endswith("%")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--at", type=numbers, metavar="SIZE,..", help="sizes (default: 2, 4 and 10 times the last)")
    add("--target", type=_score, metavar="SCORE", help="also give the size that reaches this score")
    add(
        "--min-gain",
        type=forecasting.positive,
        default=1.0,
        metavar="POINTS",
        help="that a doubling must bring to be worth it (default: 1)",
    )
    forecasting.add_arguments(parser)


def _in_units(curves: "Curves", target: float, is_percent: bool) -> float:
    top = curves.scale.top
    if is_percent and top is None:
        raise InputError(f"a {curves.kind} has no percentages: write the target without %")
    if not is_percent and curves.kind == "percent" and 0 < target <= 1 < curves.score.min():
        raise InputError(f"the scores are percentages: for a target of {target:g}, write {percent(target)}")
    if not is_percent and curves.kind == "fraction" and 1 < target <= 100:
        raise InputError(f"the scores are fractions: for a target of {target:g}, write {target:g}%")
    return target / (100 / top) if is_percent and top else target


def _cells(result: "Gain") -> list[list[dict[str, Any]]]:
    """For JSON: each curve's forecasts with their gains."""
    gains = {"gain": result.value, "gain_low": result.low, "gain_high": result.high}
    cells, width = (
        forecasting.records(result.columns() | result.forecast.columns() | gains),
        result.at.shape[1],
    )
    return [cells[i * width : (i + 1) * width] for i in range(len(result))]


def run(arguments: argparse.Namespace) -> None:
    curves = forecasting.read_curves(arguments)
    target = None if arguments.target is None else _in_units(curves, *arguments.target)

    from postacc_jax.decisions import gain, judge, size_for
    from postacc_jax.forecasts import describe

    distribution = forecasting.distribution(arguments, curves)
    terms = {"coverage": arguments.coverage, **forecasting.prices(arguments)}
    gains = gain(distribution, arguments.at, **terms)
    bought = gain(distribution, budget=arguments.budget, **terms) if arguments.budget else None
    need = None if target is None else size_for(distribution, target, **terms)
    verdicts = judge(distribution, arguments.min_gain, arguments.coverage)
    if not arguments.json:
        print("\n" + describe(*(answer for answer in (gains, bought, need, verdicts) if answer is not None)))
        return
    parts: dict[str, list[Any]] = {
        "forecasts": _cells(gains),
        "verdict": forecasting.records(verdicts.columns()),
    }
    if bought is not None:
        parts["budget"] = [cells[0] for cells in _cells(bought)]
    if need is not None:
        renamed = {"target": "score", "value": "size"}
        parts["target"] = forecasting.records(
            {renamed.get(name, name): v for name, v in need.columns().items()}
        )
    rows = forecasting.curve_records(curves, {})
    rows = [row | {name: part[i] for name, part in parts.items()} for i, row in enumerate(rows)]
    forecasting.print_json({"kind": curves.kind, "coverage": arguments.coverage, "curves": rows})
