"""The command line: argument parsing and printing.

Each command is a module with `SUMMARY`, `EXAMPLES`, `add_arguments(parser)` and `run(arguments)`. They
import the rest of the package inside `run`, which keeps `--help` instant.
"""

import argparse
import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from postacc_jax import __version__
from postacc_jax.cli import compare, forecast, measure, report, sweep
from postacc_jax.errors import InputError
from postacc_jax.wording import printable

COMMANDS = {"forecast": forecast, "compare": compare, "sweep": sweep, "report": report, "measure": measure}
_RESUMABLE = ("sweep", "measure")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse would take -1e3 for an option

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    examples = (re.findall(f"  postacc {name} .*", module.EXAMPLES)[0] for name, module in COMMANDS.items())
    parser = _Parser(
        prog="postacc",
        description="Predict the rest of a learning curve from its first stretch.",
        epilog="\n".join(["examples:", *examples]),
    )
    parser.add_argument("--version", action="version", version=f"postacc {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        epilog = f"examples:\n{module.EXAMPLES}"
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY, epilog=epilog)
        module.add_arguments(command)
    return parser


def _find_users_modules(arguments: argparse.Namespace) -> None:
    """As under `python -m`, but only on request: a folder of data should not be able to supply code."""
    names = [getattr(arguments, "tagger", None) or "", *(getattr(arguments, "patterns", None) or ())]
    if any(":" in name for name in names) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _how_to_resume(arguments: argparse.Namespace) -> str:
    if arguments.command == "measure" and getattr(arguments, "force", False):
        return ": run the same command again, without --force, to resume"
    return ": run the same command again to resume" * (arguments.command in _RESUMABLE)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = argparse.Namespace(command=None)
    try:
        _parser().parse_args(argv, arguments)
        _find_users_modules(arguments)
        if "jax" not in sys.modules:
            from postacc_jax.cli import process

            process.set_up()
        COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        print(f"\ninterrupted{_how_to_resume(arguments)}", file=sys.stderr, flush=True)
        os._exit(130)  # a normal exit would wait for the threads that are inside XLA
    return 0
