"""`postacc compare`."""

import argparse
import math
from typing import Any

from postacc_jax.cli import answers
from postacc_jax.cli.answers import SHOWN
from postacc_jax.cli.options import number
from postacc_jax.errors import InputError
from postacc_jax.wording import (
    CLEAR,
    NO_FORECAST,
    amount,
    cell,
    chance,
    percent,
    printable,
    rough,
    span,
    table,
)

SUMMARY = "Say which curve leads at a size, with what probability, and where the curves cross."
EXAMPLES = """\
  postacc compare curves.csv --at 800k
  postacc compare curves.csv --at 800k --within tagger
  postacc compare curves.csv --budget 5000 --unit-cost 0.05"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--at", type=number, metavar="SIZE", help="the size (default: 4 times the group's largest)")
    add(
        "--within",
        metavar="COLUMN",
        help="compare curves that agree in it, or none (default: corpus or dataset)",
    )
    answers.add_arguments(parser)


def _crossing(row: dict[str, Any]) -> str:
    events = {"overtaken_at": "passed by the leader", "overtakes_at": "passes the leader"}
    found = [f"{text} near {rough(row[key])}" for key, text in events.items() if not math.isnan(row[key])]
    return NO_FORECAST.get(row["status"], "; ".join(found))


def _lines(group: dict[str, Any], within: str | None, kind: str, level: str) -> list[str]:
    rows = group["curves"][:SHOWN]
    names = [answers.name(row, without=within) for row in rows]
    place = printable(f"{within} {group['group']}, at" if within else "At") + f" size {amount(group['at'])}"
    place += f", which costs {amount(group['cost'])} more" if "cost" in group else ""
    if not rows[0]["leads"]:
        return [f"{place}: {NO_FORECAST[rows[0]['status']]}"]
    spec = answers.common_places(kind, rows)
    columns = {
        "curve": names,
        "last score": [cell(row["last_score"], spec) for row in rows],
        "forecast": [cell(row["value"], spec) for row in rows],
        level: [span(row["low"], row["high"], spec) for row in rows],
        "chance to lead": [chance(row["probability"]) for row in rows],
    }
    verdict = "leads" if rows[0]["probability"] >= CLEAR else "is ahead, but the lead is open"
    rivals = sum(row["status"] == "ok" for row in rows) > 1
    verdict = f"{verdict} ({chance(rows[0]['probability'])})" if rivals else "has no rival with a forecast"
    notes = ["", *map(_crossing, rows)]
    lines = [
        f"  {line}  {note}".rstrip() for line, note in zip(table(columns, 1).splitlines(), notes, strict=True)
    ]
    more = [f"  ... and {len(group['curves']) - SHOWN:,} more"] if len(group["curves"]) > SHOWN else []
    return [f"{place}: {names[0]} {verdict}.", *lines, *more]


def run(arguments: argparse.Namespace) -> None:
    if arguments.at is not None and arguments.budget is not None:
        raise InputError("give --at or --budget, not both: a budget sets the size")
    curves = answers.read_curves(arguments)
    if len(curves) < 2:
        raise InputError("a comparison needs two curves, and the input has one: see --by")

    from postacc_jax.curves import find_groups
    from postacc_jax.decisions import contests

    found = find_groups(curves.keys, arguments.within or "auto")
    within, place = ", ".join(found.columns) or None, found.index
    shown = curves if arguments.json else curves[place < SHOWN]
    groups = contests(shown, arguments.at, find_groups(shown.keys, found.columns), *answers.terms(arguments))
    if arguments.json:
        settings = {"kind": curves.kind, "coverage": arguments.coverage, "within": within}
        answers.print_json(settings | {"groups": groups})
        return
    for group in groups:
        print("", *_lines(group, within, curves.kind, f"{percent(arguments.coverage)} interval"), sep="\n")
    if place.max() >= SHOWN:
        print(f"\n... and {place.max() + 1 - SHOWN:,} more groups: --json gives all")
