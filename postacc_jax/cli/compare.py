"""`postacc compare`."""

import argparse
import math
from typing import TYPE_CHECKING, Any

from postacc_jax.cli import answers
from postacc_jax.cli.answers import SHOWN, records
from postacc_jax.cli.options import number
from postacc_jax.cli.printing import table
from postacc_jax.errors import InputError
from postacc_jax.wording import CLEAR, NO_FORECAST, amount, chance, interval, percent, printable, rough, score

if TYPE_CHECKING:
    from postacc_jax.curves import Curves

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


def _within(curves: "Curves", wanted: str | None) -> str | None:
    from postacc_jax.forecasts.comparison import SAME_DATA

    if wanted is not None:
        return None if wanted == "none" and wanted not in curves.keys.names else wanted
    shared = (n for n in SAME_DATA if n in curves.keys.names)
    return next((n for n in shared if curves.keys.get_level_values(n).has_duplicates), None)


def _answer(curves: "Curves", within: str | None, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    import numpy as np

    from postacc_jax.forecasts.comparison import HORIZON, compare, groups_of, largest_sizes

    group = groups_of(curves, within)
    largest = largest_sizes(curves, group)
    # Data that is already there serves every curve of the group, and so does what a budget adds.
    sizes = largest + arguments.budget / arguments.unit_cost if arguments.budget else HORIZON * largest
    sizes = sizes if arguments.at is None else np.full_like(sizes, arguments.at)
    result = compare(curves, sizes[group], arguments.coverage, within)
    names = ("value", "low", "high", "leads", "probability", "overtaken_at", "overtakes_at", "status")
    found = records(**{n: getattr(result, n) for n in names})
    rows = [start | rest for start, rest in zip(answers.describe(curves), found, strict=True)]
    groups: list[dict[str, Any]] = [{"group": None, "at": at, "curves": []} for at in sizes.tolist()]
    for i in np.argsort(-curves.scale.sign * result.value, kind="stable"):
        groups[group[i]]["curves"].append(rows[i])
        groups[group[i]]["group"] = rows[i]["curve"][within] if within else None
    if arguments.unit_cost:
        for entry, cost in zip(groups, np.maximum(sizes - largest, 0) * arguments.unit_cost, strict=True):
            entry["cost"] = float(cost)
    return groups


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
    columns = {
        "curve": names,
        "last score": [score(row["last_score"], kind) for row in rows],
        "forecast": [score(row["value"], kind) for row in rows],
        level: [interval(row["low"], row["high"], kind) for row in rows],
        "chance to lead": [chance(row["probability"]) for row in rows],
    }
    verdict = "leads" if rows[0]["probability"] >= CLEAR else "is ahead, but the lead is open"
    notes = ["", *map(_crossing, rows)]
    lines = [
        f"  {line}  {note}".rstrip() for line, note in zip(table(columns, 1).splitlines(), notes, strict=True)
    ]
    more = [f"  ... and {len(group['curves']) - SHOWN:,} more"] if len(group["curves"]) > SHOWN else []
    return [f"{place}: {names[0]} {verdict} ({chance(rows[0]['probability'])}).", *lines, *more]


def run(arguments: argparse.Namespace) -> None:
    if arguments.at is not None and arguments.budget is not None:
        raise InputError("give --at or --budget, not both: a budget sets the size")
    curves = answers.read_curves(arguments)
    if len(curves) < 2:
        raise InputError("a comparison needs two curves, and the input has one: see --by")
    within = _within(curves, arguments.within)
    groups = _answer(curves, within, arguments)
    if arguments.json:
        settings = {"kind": curves.kind, "coverage": arguments.coverage, "within": within}
        answers.print_json(settings | {"groups": groups})
        return
    for group in groups[:SHOWN]:
        print("", *_lines(group, within, curves.kind, f"{percent(arguments.coverage)} interval"), sep="\n")
    if len(groups) > SHOWN:
        print(f"\n... and {len(groups) - SHOWN:,} more groups: --json gives all")
