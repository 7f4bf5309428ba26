"""The general solver and Huber's loss: python -m bench.families [PART ...] [--baseline PATH] [--lcdb FOLDER]

The parts are long, short, huber, bytes and processes. Rows without a peer are timed against the checkout at PATH.
Fits run warm on one core, with the paper's settings like the peer's. Linux only, because it pins cores.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import postacc_jax as pa
from bench.data import from_family
from bench.speed import USER, beside_minpack, cost
from bench.timing import pin, process, report
from postacc_jax.solvers import descent, problems
from postacc_kernels import backend

FAMILIES = [*((name, None) for name in ("pow4", "mmf4", "wbl4", "logpower3", "vap3")), ("mmf4", USER)]


def baseline_costs(checkout, calls):
    """`cost` of each of these argument lists, by the checkout's own code."""
    program = f"from bench.speed import USER, cost; print([{', '.join(f'cost({call})' for call in calls)}])"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("", "kernels"))
    }
    return json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=checkout))


def against(work, ours, theirs, target, unit="us"):
    figure = f"{ours:7.2f} {unit}"
    if theirs is None:
        return report(work, figure)
    report(
        work, f"{figure}, baseline {theirs:.1f}: {theirs / ours:.1f}x", f"{target}x", theirs / ours >= target
    )


def long(arguments):
    for name, pattern in FAMILIES:
        beside_minpack(name, arguments.curves, 1600, 100, pattern)
    beside_minpack("bnsl", arguments.curves // 2, 1600, 50)
    for work, settings in (
        ("the defaults", {"anchor": None, "recency": None}),
        ("0.5 points of noise", {"noise": 0.5}),
    ):
        seconds = cost("mmf4", arguments.curves, 1600, repeats=2, **settings)
        report(f"mmf4, 1,600 levels, {work}", f"{seconds * 1e6:7.3f} us")


def short(arguments):
    count = 30 * arguments.curves
    calls = [f"{name!r}, {count}, 16, {'USER' if pattern else None}, repeats=2" for name, pattern in FAMILIES]
    baselines = baseline_costs(arguments.baseline, calls) if arguments.baseline else [None] * len(calls)
    for (name, pattern), theirs in zip(FAMILIES, baselines, strict=True):
        work = f"{pattern.name if pattern else name}, {count:,} curves of 16 levels"
        against(work, cost(name, count, 16, pattern) * 1e6, theirs and theirs * 1e6, 2.5)
    beside_minpack("bnsl", count // 5, 16, 1.5)


def huber(arguments):
    count, robust = arguments.curves, {"repeats": 1, "loss": "huber"}
    (theirs,) = (
        baseline_costs(arguments.baseline, [f"'pow3', {count}, 160, **{robust}"])
        if arguments.baseline
        else [None]
    )
    ours = cost("pow3", count, 160, **robust)
    against(f"Huber's loss, pow3, {count} curves of 160 levels", ours * 1e6, theirs and theirs * 1e6, 20)
    shorter, longer = (cost("pow3", max(count // 8, 1), levels, **robust) for levels in (1600, 16_000))
    figure = f"{longer * 1e6:7.2f} us against {shorter * 1e6:.1f}: {longer / shorter:.2f}x"
    report("Huber's loss, 16,000 levels against 1,600", figure, "at most 2x", longer <= 2 * shorter)


def moved_bytes(curves, pattern, **settings):
    """The traces under the GPU's shapes, and the bytes that would cross, as a multiple of those read and stored."""
    moved = []

    def counted(module, name, size):
        def call(*arguments, fn=getattr(module, name)):  # noqa: B008
            result = fn(*arguments)
            moved.append(size(arguments, result))
            return result

        return mock.patch.object(module, name, call)

    def from_host(arguments, _):
        return sum(v.nbytes for v in jax.tree.leaves(arguments[2:]) if isinstance(v, np.ndarray))

    with ExitStack() as patches:
        for patch in (
            mock.patch.object(
                backend, "CPU", backend.CPU._replace(general=backend.GPU.general, block=backend.GPU.block)
            ),
            counted(problems, "padded", lambda _, sent: sent.nbytes),
            counted(descent, "download", lambda _, part: part.base.nbytes),
            counted(descent.attempts, "run_plan", from_host),
        ):
            patches.enter_context(patch)
        traces = pa.fit_traces(curves, pattern, **settings)
    return traces, sum(moved) / curves.layout.total / (8 * (2 + len(traces.params) + 2) + 1)


def transfers(_):
    for name, count, levels, loss in (
        ("mmf4", 700, 17, "squared"),
        ("mmf4", 9, 1300, "squared"),
        ("vap3", 700, 17, "squared"),
        ("pow3", 150, 70, "huber"),
    ):
        _, ratio = moved_bytes(pa.Curves(*from_family(name, count, levels)), name, loss=loss)
        work = f"bytes moved, {name}, {loss}, {levels:,} levels"
        report(work, f"{ratio:7.2f}x the observations and results", "at most 2x", ratio <= 2)


def processes(arguments):
    inputs = {"the bundled curves": ((), (2, 2))}
    if arguments.lcdb:
        inputs["LCDB 1.0"] = ((arguments.lcdb.resolve() / "lcdb10.csv.gz",), (2, 3))

    def twice(table, checkout):
        with tempfile.TemporaryDirectory() as folder:
            sweep = (
                "-m",
                "postacc_jax.sweep",
                *table,
                "--patterns",
                "all",
                "--out",
                Path(folder, "a.h5"),
                "--force",
            )
            return [process(*sweep, cache=folder, checkout=checkout)[0] for _ in range(2)]

    for name, (table, targets) in inputs.items():
        baselines = twice(table, arguments.baseline) if arguments.baseline else [None] * 2
        for run, *figures in zip(("first", "second"), twice(table, None), baselines, targets, strict=True):
            against(f"12 families on {name}, {run} run", *figures, unit="s")


def main():
    parts = {"processes": processes, "long": long, "short": short, "huber": huber, "bytes": transfers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument(
        "--baseline", type=lambda path: Path(path).resolve(), help="a checkout of the last release"
    )
    parser.add_argument("--lcdb", type=Path, help="the folder of lcdb10.csv.gz")
    parser.add_argument("--curves", type=int, default=37, help="of 1,600 levels; other counts follow from it")
    arguments = parser.parse_args()
    for name in (name for name in parts if name in arguments.parts):
        if name != "processes":
            pin(1)
        parts[name](arguments)


if __name__ == "__main__":
    main()
