"""`postacc report`."""

import argparse

from postacc_jax.cli.options import names, number
from postacc_jax.wording import printable

SUMMARY = "Write a store's answers, runs and plots as one HTML file that works offline."
EXAMPLES = """\
  postacc sweep curves.csv --out sweep.h5
  postacc report sweep.h5 --out report.html
  postacc report sweep.h5 --out report.html --at 2M --within task --force"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("store", metavar="STORE", help="the file that a sweep wrote")
    add("--out", default="report.html", metavar="FILE", help="the page (default: report.html)")
    add("--force", action="store_true", help="replace existing output")
    add(
        "--at",
        type=number,
        metavar="SIZE",
        help="where to compare (default: the sweep's largest --at if ahead of all curves, or as compare does)",
    )
    add(
        "--within",
        default="auto",
        metavar="COLUMN,..",
        help="compare curves that agree in these, or none (default: the sweep's, or as compare does)",
    )
    add("--coverage", type=number, default=0.9, metavar="SHARE", help="of the intervals (default: 0.9)")
    add("--patterns", type=names, default=[], metavar="MODULE:NAME,..", help="your own, to draw their trends")


def run(arguments: argparse.Namespace) -> None:
    from postacc_jax.report import write_report

    options = {name: getattr(arguments, name) for name in ("at", "within", "coverage", "patterns", "force")}
    write_report(
        arguments.store, arguments.out, log=lambda line: print(printable(line), flush=True), **options
    )
    print(printable(f"wrote {arguments.out}"))
