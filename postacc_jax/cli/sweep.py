"""`postacc sweep`, which is also `python -m postacc_jax.sweep`."""

import argparse
from typing import Any

from postacc_jax.cli import options
from postacc_jax.cli.options import names, number, numbers
from postacc_jax.errors import InputError
from postacc_jax.files import user_path
from postacc_jax.wording import printable

SUMMARY = "Fit every trend of every curve over a grid of settings, and say where each run stops."
EXAMPLES = """\
  postacc sweep --out example.h5
  postacc sweep curves.csv --out sweep.h5 --at 300k,800k --summary runs.csv
  postacc sweep curves.csv --out sweep.h5 --patterns all --recencies 0,2 --min-gains 0.5,1
  postacc sweep curves.csv --out sweep.h5 --method paper --thresholds 5.2e-4"""

_OPTIONS = """patterns method kernels steps anchors recencies loss delta thresholds min_gains at window within
forecast verify keep summary force dry_run device scheduler chunk_size"""
_PAPER = {"method": "paper", "at": [3e5, 5e5, 8e5], "window": (3e5, 8e5)}
_PAPER_THRESHOLD = 5.2e-4  # of the paper's running example


def _window(text: str) -> tuple[float, float]:
    low, colon, high = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError(f"{text!r} is not LOW:HIGH")
    return number(low or "0"), number(high or "inf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    add = parser.add_argument_group("output").add_argument
    add("--out", default="sweep.h5", metavar="FILE", help="the store (default: sweep.h5)")
    add("--summary", metavar="FILE", help="also write the runs as CSV")
    add("--force", action="store_true", help="replace existing output")
    add("--keep", choices=["traces", "runs"], help="runs: store only each run's stop and its trend")
    add("--dry-run", action="store_true", help="only print the number of trends and the disk space")

    add = parser.add_argument_group("the grid (lists are separated by commas)").add_argument
    add(
        "--patterns",
        type=names,
        metavar="NAME,..",
        help="built-in names, all, or module:name (default: pow3)",
    )
    add(
        "--method",
        choices=["default", "paper"],
        help="default: anchor 0 and recency 2; paper: anchor 1 and recency 0, as for the bundled taggers",
    )
    add(
        "--min-gains",
        type=numbers,
        metavar="POINTS,..",
        help="stop under this gain per doubling (default: 1)",
    )
    add(
        "--thresholds",
        type=numbers,
        metavar="DEGREES,..",
        help="stop under this slope, the limit that the paper uses",
    )
    add("--kernels", type=numbers, metavar="SIZE,..", help="first sizes to use (default: each curve's first)")
    add("--steps", type=numbers, metavar="SIZE,..", help="distances between sizes (default: use all)")
    add(
        "--anchors",
        type=numbers,
        metavar="WEIGHT,..",
        help="pull toward the bound (default: the method's)",
    )
    add(
        "--recencies",
        type=numbers,
        metavar="POWER,..",
        help="weigh by size to this power (default: the method's, or 0 with --anchors)",
    )
    add("--loss", choices=["squared", "huber"], help="huber resists outliers")
    add(
        "--delta",
        type=number,
        help="the residual past which Huber's loss is linear (default: from the noise)",
    )

    add = parser.add_argument_group("scoring").add_argument
    add("--at", type=numbers, metavar="SIZE,..", help="sizes to estimate each run's score at")
    add(
        "--window",
        type=_window,
        metavar="LOW:HIGH",
        help="sizes for MAPE and DMR (default: all beyond the stop)",
    )
    add("--forecast", action="store_true", help="add the forecast at those sizes, with a 90%% interval")
    add(
        "--within",
        metavar="COLUMN",
        help="compare curves that agree in it, or none (default: corpus, dataset, task or benchmark)",
    )
    add("--verify", type=int, default=0, metavar="N", help="refit N random trends with another solver")

    add = parser.add_argument_group("where to compute").add_argument
    add("--device", help="cpu, gpu or gpu:0,2 (default: all local devices)")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
    add("--chunk-size", type=int, metavar="TRENDS", help="the unit of work and of resuming")


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in _OPTIONS.split() if (value := getattr(arguments, name)) is not None}
    if arguments.files:
        return given
    return _PAPER | ({} if "min_gains" in given else {"thresholds": [_PAPER_THRESHOLD]}) | given


def run(arguments: argparse.Namespace) -> None:
    for output in filter(None, (arguments.out, arguments.summary)):
        if user_path(output).resolve() in [user_path(file).resolve() for file in arguments.files]:
            raise InputError(f"{output} is an input, and cannot be an output too")
    curves = options.read_input(arguments)

    from postacc_jax.sweep import SweepSize, run_sweep

    result = run_sweep(
        curves, arguments.out, log=lambda line: print(line, flush=True), **_settings(arguments)
    )
    if isinstance(result, SweepSize):
        print(result)
        return
    with result:
        print(f"\n{result}\n")
    print(printable(f"wrote {' and '.join(filter(None, (arguments.out, arguments.summary)))}"))
