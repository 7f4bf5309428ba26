"""`postacc forecast`."""

import argparse
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import answers
from postacc_jax.cli.answers import SHOWN
from postacc_jax.cli.options import number, numbers
from postacc_jax.errors import InputError
from postacc_jax.wording import NO_FORECAST, amount, cell, percent, rough, span, table

if TYPE_CHECKING:
    from postacc_jax.curves import Curves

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
    answers.add_arguments(parser)


def _in_units(curves: "Curves", target: float, is_percent: bool) -> float:
    top = curves.scale.top
    if is_percent and top is None:
        raise InputError(f"a {curves.kind} has no percentages: write the target without %")
    if not is_percent and curves.kind == "percent" and 0 < target <= 1 < curves.score.min():
        raise InputError(f"the scores are percentages: for a target of {target:g}, write {percent(target)}")
    if not is_percent and curves.kind == "fraction" and 1 < target <= 100:
        raise InputError(f"the scores are fractions: for a target of {target:g}, write {target:g}%")
    return target / (100 / top) if is_percent and top else target


def _target(need: dict[str, Any], holds: bool, level: str) -> str:
    start = f"A score of {need['score']:.10g}"
    if need["status"] == "reached":
        lost = "" if holds else ", but the last score falls short of it"
        return f"{start} was reached at size {amount(need['size'])}{lost}."
    if need["status"] == "probably_never":
        luck = f" With luck, at size {rough(need['low'])} or more." if need["low"] < need["size"] else ""
        return f"{start}: probably never.{luck}"
    text = f"{start} takes a size of about {rough(need['size'])} "
    text += f"({level}: {rough(need['low'])} to {rough(need['high'])})"
    if "cost" in need:
        text += f", which costs about {rough(need['cost'])} more "
        text += f"({rough(need['cost_low'])} to {rough(need['cost_high'])})"
    return text + "."


def _budget(bought: dict[str, Any], spec: str, level: str) -> str:
    worth = f"{cell(bought['value'], spec)}, a gain of {cell(bought['gain'], '+' + spec)} "
    worth += f"({level}: {span(bought['gain_low'], bought['gain_high'], '+' + spec)})"
    result = NO_FORECAST.get(bought["status"], worth)
    return f"A budget of {amount(bought['cost'])} takes the size to {amount(bought['at'])}: {result}."


def _lines(row: dict[str, Any], curves: "Curves", level: str) -> list[str]:
    cells, seen = row["forecasts"], f"{row['observations']:,} observation{'s' * (row['observations'] != 1)}"
    if cells[0]["status"] == "too_few":
        return [seen, NO_FORECAST["too_few"]]
    spec = answers.common_places(curves.kind, cells)
    columns = {
        "size": [amount(c["at"]) for c in cells],
        "forecast": [cell(c["value"], spec) for c in cells],
        level: [span(c["low"], c["high"], spec) for c in cells],
        "gain": [cell(c["gain"], "+" + spec) for c in cells],
        "gain's interval": [span(c["gain_low"], c["gain_high"], "+" + spec) for c in cells],
    }
    if "cost" in cells[0]:
        columns["cost"] = [amount(c["cost"]) for c in cells]
    lines = [f"{seen}, the last {cell(row['last_score'], spec)} at size {amount(row['last_size'])}"]
    lines += table(columns, 0).splitlines()
    lines += [f"{amount(c['at'])}: {NO_FORECAST[c['status']]}" for c in cells if c["status"] != "ok"]
    lines += [_budget(row["budget"], spec, level)] if "budget" in row else []
    if need := row.get("target"):
        lines.append(_target(need, curves.scale.sign * (row["last_score"] - need["score"]) >= 0, level))
    return lines


def run(arguments: argparse.Namespace) -> None:
    curves = answers.read_curves(arguments)
    target = None if arguments.target is None else _in_units(curves, *arguments.target)

    from postacc_jax.decisions import prospects

    rows = prospects(
        curves if arguments.json else curves[:SHOWN], arguments.at, target, *answers.terms(arguments)
    )
    if arguments.json:
        answers.print_json({"kind": curves.kind, "coverage": arguments.coverage, "curves": rows})
        return
    for row in rows:
        named = f"{answers.name(row)}: " if len(curves) > 1 else ""
        print(f"\n{named}" + "\n  ".join(_lines(row, curves, f"{percent(arguments.coverage)} interval")))
    if len(curves) > SHOWN:
        print(f"\n... and {len(curves) - SHOWN:,} more curves: --json gives all")
