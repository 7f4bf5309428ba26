"""`postacc forecast`."""

import argparse
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import answers
from postacc_jax.cli.answers import SHOWN, records
from postacc_jax.cli.options import number, numbers
from postacc_jax.cli.printing import table
from postacc_jax.wording import NO_FORECAST, amount, interval, percent, rough, score

if TYPE_CHECKING:
    from postacc_jax.curves import Curves

SUMMARY = "Say what score to expect at a larger size, what a target takes, and what a budget buys."
EXAMPLES = """\
  postacc forecast curves.csv --at 300k,800k
  postacc forecast curves.csv --target 97 --unit-cost 0.05
  postacc forecast curves.csv --budget 5000 --unit-cost 0.05 --json"""

_MULTIPLES = (2, 4, 10)  # of the last size, where no size is asked for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--at", type=numbers, metavar="SIZE,..", help="sizes (default: 2, 4 and 10 times the last)")
    add("--target", type=number, metavar="SCORE", help="also give the size that reaches this score")
    answers.add_arguments(parser)


def _answer(curves: "Curves", arguments: argparse.Namespace) -> list[dict[str, Any]]:
    import numpy as np

    from postacc_jax.forecasts import forecast, gain, size_for

    rows, last, price = answers.describe(curves), answers.last_sizes(curves)[:, None], arguments.unit_cost
    at = np.tile(arguments.at, (len(curves), 1)) if arguments.at else last * np.array([_MULTIPLES])
    if arguments.budget:
        at = np.hstack([at, last + arguments.budget / price])

    def cost(size: np.ndarray) -> np.ndarray:
        return np.maximum(size - last, 0).ravel() * price

    f, g = forecast(curves, at, arguments.coverage), gain(curves, at, arguments.coverage)
    columns = {"at": at, "value": f.value, "low": f.low, "high": f.high, "status": f.status}
    columns |= {"gain": g.value, "gain_low": g.low, "gain_high": g.high} | (
        {"cost": cost(at)} if price else {}
    )
    cells = records(**{name: v.ravel() for name, v in columns.items()})
    for i, row in enumerate(rows):
        row["forecasts"] = cells[i * at.shape[1] : (i + 1) * at.shape[1]]
        if arguments.budget:
            row["budget"] = row["forecasts"].pop()
    if arguments.target is not None:
        need = size_for(curves, arguments.target, arguments.coverage)
        columns = {
            "score": need.target,
            "size": need.value,
            "low": need.low,
            "high": need.high,
            "status": need.status,
        }
        if price:
            ends = {"cost": need.value, "cost_low": need.low, "cost_high": need.high}
            columns |= {name: cost(v[:, None]) for name, v in ends.items()}
        for row, target in zip(rows, records(**columns), strict=True):
            row["target"] = target
    return rows


def _target(need: dict[str, Any], level: str) -> str:
    start = f"A score of {need['score']:g}"
    if need["status"] == "reached":
        return f"{start} was reached at size {amount(need['size'])}."
    if need["status"] == "probably_never":
        luck = f" With luck, at size {rough(need['low'])} or more." if need["low"] < need["size"] else ""
        return f"{start}: probably never.{luck}"
    text = f"{start} takes a size of about {rough(need['size'])} "
    text += f"({level}: {rough(need['low'])} to {rough(need['high'])})"
    if "cost" in need:
        text += f", which costs about {rough(need['cost'])} more "
        text += f"({rough(need['cost_low'])} to {rough(need['cost_high'])})"
    return text + "."


def _budget(bought: dict[str, Any], kind: str, level: str) -> str:
    worth = f"{score(bought['value'], kind)}, a gain of {score(bought['gain'], kind, '+')} "
    worth += f"({level}: {interval(bought['gain_low'], bought['gain_high'], kind, '+')})"
    result = NO_FORECAST.get(bought["status"], worth)
    return f"A budget of {amount(bought['cost'])} takes the size to {amount(bought['at'])}: {result}."


def _lines(row: dict[str, Any], kind: str, level: str) -> list[str]:
    cells = row["forecasts"]
    if cells[0]["status"] == "too_few":
        return [NO_FORECAST["too_few"]]
    columns = {
        "size": [amount(c["at"]) for c in cells],
        "forecast": [score(c["value"], kind) for c in cells],
        level: [interval(c["low"], c["high"], kind) for c in cells],
        "gain": [score(c["gain"], kind, "+") for c in cells],
        "gain's interval": [interval(c["gain_low"], c["gain_high"], kind, "+") for c in cells],
    }
    if "cost" in cells[0]:
        columns["cost"] = [amount(c["cost"]) for c in cells]
    lines = table(columns, 0).splitlines()
    lines += [f"{amount(c['at'])}: {NO_FORECAST[c['status']]}" for c in cells if c["status"] != "ok"]
    lines += [_budget(row["budget"], kind, level)] if "budget" in row else []
    return lines + ([_target(row["target"], level)] if "target" in row else [])


def run(arguments: argparse.Namespace) -> None:
    curves = answers.read_curves(arguments)
    rows = _answer(curves if arguments.json else curves[:SHOWN], arguments)
    if arguments.json:
        answers.print_json({"kind": curves.kind, "coverage": arguments.coverage, "curves": rows})
        return
    for row in rows:
        last = f"the last {score(row['last_score'], curves.kind)} at size {amount(row['last_size'])}"
        named = f"{answers.name(row)}: " if len(curves) > 1 else ""
        print(f"\n{named}{row['observations']:,} observations, {last}")
        for line in _lines(row, curves.kind, f"{percent(arguments.coverage)} interval"):
            print(f"  {line}")
    if len(curves) > SHOWN:
        print(f"\n... and {len(curves) - SHOWN:,} more curves: --json gives all")
