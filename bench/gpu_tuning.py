"""Tries block shapes for a GPU: python -m bench.gpu_tuning 'widths=(1024, 8192), strides=(48, 4)' ...

Each argument replaces fields of `backend.GPU`, in a process of its own. They compile side by side, and take turns
to time one chunk's fits, and then its stops and scores. `--profile` lists the kernels that take the most time.
"""

import argparse
import ast
import multiprocessing
import tempfile
import time
from collections import Counter
from pathlib import Path

import jax

import postacc_jax as pa
from bench.data import synthetic
from bench.timing import best_time, settings_grid
from postacc_jax.parallel import as_worker
from postacc_jax.solvers import ResidentCurves
from postacc_kernels import backend

LEVELS = 1600


def profile(work, trends, most):
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        data = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    times, counts = Counter(), Counter()
    for plane in (plane for plane in data.planes if "GPU" in plane.name):
        for event in (event for line in plane.lines if "Stream" in line.name for event in line.events):
            module = dict(event.stats).get("hlo_module", "")
            for name in ("all", module, f"{module} {event.name}"):
                times[name] += event.duration_ns
                counts[name] += 1
    return "; ".join(f"{name[:44]} {ns / trends:.3f} x{counts[name]}" for name, ns in times.most_common(most))


def trial(fields, arguments, turn):
    changes = {
        one.arg: ast.literal_eval(one.value) for one in ast.parse(f"f({fields})").body[0].value.keywords
    }
    backend.GPU = backend.GPU._replace(**changes)
    start, device = time.perf_counter(), backend.device()
    if device.platform == "cpu":  # for a rehearsal
        backend.CPU = backend.GPU
    curves = pa.Curves(*synthetic(backend.GPU.widths[-1], LEVELS))
    trends = curves.layout.total

    def measure(name, work, count):
        work()
        with turn:
            ready, figure = time.perf_counter() - start, best_time(work, 2, False) / count * 1e9
            print(f"{fields}: {name} {figure:.2f} ns a trend, ready after {ready:.0f} s", flush=True)
            if arguments.profile:
                print("   ", profile(work, count, arguments.profile), flush=True)

    def fit():
        return pa.fit_traces(ResidentCurves.of(curves)).trends.status.values.block_until_ready()

    measure("fits", as_worker(fit, device), trends)
    with tempfile.TemporaryDirectory() as folder:
        options = {"keep": "runs", "force": True, "device": device.platform, "chunk_size": 2 * trends}
        options |= settings_grid(arguments.settings)
        if fields in arguments.tunings[: arguments.sweeps]:
            measure(
                "sweep",
                lambda: pa.run_sweep(curves, f"{folder}/a.h5", **options).close(),
                trends * arguments.settings,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tunings", nargs="+")
    parser.add_argument("--profile", type=int, default=0, metavar="KERNELS")
    parser.add_argument("--sweeps", type=int, default=1, help="how many of the tunings also run a sweep")
    parser.add_argument("--settings", type=int, default=16, help="of that sweep")
    arguments, context = parser.parse_args(), multiprocessing.get_context("spawn")
    turn = context.Lock()
    processes = [context.Process(target=trial, args=(one, arguments, turn)) for one in arguments.tunings]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


if __name__ == "__main__":
    main()
