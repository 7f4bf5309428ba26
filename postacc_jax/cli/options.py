"""Arguments that several commands share."""

import argparse
import sys
from typing import TYPE_CHECKING

from postacc_jax import wording
from postacc_jax.wording import printable

if TYPE_CHECKING:
    from postacc_jax.curves import Curves


def number(text: str) -> float:
    """Such as 5e-4, 300000 or 300k."""
    try:
        return wording.number(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def numbers(text: str) -> list[float]:
    parts = text.split(",")
    if any(len(part) == 3 and part.isdigit() and part[0] == "0" for part in parts[1:]):
        raise argparse.ArgumentTypeError(
            f"commas separate values, so write {text!r} without thousands separators"
        )
    return [number(part) for part in parts]


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="tables of curves; by default the bundled taggers"
    )
    group = parser.add_argument_group("reading tables (inferred where not given)")
    group.add_argument("--size", metavar="COLUMN", help="the column of training sizes")
    group.add_argument("--score", metavar="COLUMN", help="the column of scores")
    group.add_argument("--by", type=names, metavar="COLUMN,..", help="the columns that name a curve")
    group.add_argument("--kind", help="percent, fraction, percent_error, error, loss or reward")
    group.add_argument(
        "--axis",
        choices=("data", "steps"),
        help="what the sizes count: training data, or the steps of one run",
    )
    group.add_argument("--weights", metavar="COLUMN", help="the column of the observations' weights")
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark, . or ,")
    group.add_argument(
        "--encoding", help="of a text file that is not UTF-8, UTF-16 or Windows-1252, such as cp1251"
    )


def read_input(arguments: argparse.Namespace) -> "Curves":
    """The curves that `add_input`'s arguments name. Says how their columns were understood."""
    from postacc_jax.tables import EXAMPLE, read_curves

    given = ("size", "score", "by", "kind", "weights", "decimal", "encoding", "axis")
    curves = read_curves(arguments.files or EXAMPLE, **{name: getattr(arguments, name) for name in given})
    aside = sys.stderr if getattr(arguments, "json", False) else sys.stdout
    for line in curves.notes:
        print(printable(line), file=aside, flush=True)
    return curves
