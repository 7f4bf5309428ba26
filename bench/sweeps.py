"""Whole sweeps beside the fits of MINPACK alone: python -m bench.sweeps [long] [short] [host] [--baseline PATH]

Times are warm, on one core, from `Curves` to the finished store. `host` forces a GPU's block shapes on the CPU, and
counts the time outside the compiled functions and the bytes that cross to them and back.
"""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import postacc_jax as pa
from bench.data import synthetic
from bench.timing import pin, printed_number, report, settings_grid
from postacc_kernels import backend

# It uses only what every version has, so that a baseline runs it too.
SHORT = """
import tempfile, postacc_jax as pa
from bench.data import synthetic
from bench.timing import best_time
curves = pa.Curves(*synthetic({count}, {levels}))
with tempfile.TemporaryDirectory() as folder:
    settings = dict(anchors={anchors}, recencies=0, at=1e6, force=True)
    print(best_time(lambda: pa.run_sweep(curves, folder + "/a.h5", **settings).close()))
"""


def sweep_seconds(curves, repeats=2, **options):
    times = []
    for _ in range(1 + repeats):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            pa.run_sweep(curves, Path(folder, "a.h5"), **options).close()
            times.append(time.perf_counter() - start)
    return min(times)


def long(arguments):
    from bench.speed import minpack

    theirs, curves = minpack("pow3", 1, 1600)[0], pa.Curves(*synthetic(arguments.curves, 1600))
    for keep, target in (("runs", 750), ("traces", 600)):
        for method in ("paper", "default"):
            ours = sweep_seconds(curves, keep=keep, method=method) / (len(curves) * 1598)
            figure = f"{ours * 1e9:4.0f} ns, MINPACK {theirs * 1e6:.0f} us: {theirs / ours:.0f}x"
            report(
                f"{len(curves):,} curves of 1,600 levels, {method}, {keep}",
                figure,
                f"{target}x",
                theirs / ours >= target,
            )


def short(arguments):
    for count, levels, anchors in ((30_000, 14, [1]), (5000, 70, [1]), (2000, 12, [1]), (30_000, 14, [0, 1])):
        program = SHORT.format(count=count, levels=levels, anchors=anchors)
        work, ours = f"{count:,} curves of {levels} levels, anchors {anchors}", printed_number(program)
        if arguments.baseline:
            before = printed_number(program, arguments.baseline)
            report(
                work, f"{ours:.3f} s, the baseline {before:.3f} s: {before / ours:.2f}x", "1x", ours <= before
            )
        else:
            report(work, f"{ours:.3f} s")


class Meter:
    """Counts what crosses to and from a device, and the processor time of Python's threads outside JAX's calls."""

    def __init__(self):
        self.counts, self.lock, self.thread = Counter(), threading.Lock(), threading.local()

    def add(self, **amounts):
        with self.lock:
            self.counts.update(amounts)

    def around(self, call, sends, fetches=False):
        def size(values, kind):
            return sum(leaf.nbytes for leaf in jax.tree.leaves(values) if isinstance(leaf, kind))

        def metered(*arguments, **options):
            start = time.thread_time()
            results = call(*arguments, **options)
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(results)):
                jax.block_until_ready(results)
                moved = sends * size((arguments, options), np.ndarray) + fetches * size(arguments, jax.Array)
                self.add(
                    bytes=moved * (not getattr(self.thread, "on_host", False)),
                    calls=1,
                    inside=time.thread_time() - start,
                )
            return results

        return metered

    def on_host(self, call):
        """For work that stays on the CPU beside a GPU too, so that its arrays cross nothing."""

        def metered(*arguments):
            self.thread.on_host = True
            call(*arguments)
            self.thread.on_host = False

        return metered

    def on_thread(self, run):
        def metered(thread):
            run(thread)
            self.add(threads=time.thread_time())

        return metered

    @contextlib.contextmanager
    def installed(self):
        """Only functions that are defined from now on are metered, so the package must not be in use yet."""
        compiled, cpu = backend.compiled, backend.CPU
        # How a kernel runs inside changes nothing that is counted, and a GPU's way is very slow on a CPU.
        gpu, row_cost = backend.GPU, backend.GPU.row_cost
        shapes = gpu._replace(
            general=cpu.general, block=cpu.block, barriers=True, strides=(1,) * len(gpu.widths)
        )

        def metered(*static, **options):
            def decorate(fn):
                # The host runs `_scores` for itself.
                return self.around(compiled(*static, **options)(fn), sends=fn.__name__ != "_scores")

            return decorate

        with (
            mock.patch.object(backend, "compiled", metered),
            mock.patch.object(backend.Tuning, "row_cost", staticmethod(row_cost)),
            mock.patch.object(backend, "CPU", shapes),
            mock.patch.object(jax, "device_put", self.around(jax.device_put, sends=True)),
            mock.patch.object(jax, "device_get", self.around(jax.device_get, sends=False, fetches=True)),
            mock.patch.object(threading.Thread, "run", self.on_thread(threading.Thread.run)),
        ):
            from postacc_jax.solvers import gridded

            with mock.patch.object(gridded, "_settle", self.on_host(gridded._settle)):
                yield


def measure_host(count, settings):
    meter = Meter()
    with meter.installed(), tempfile.TemporaryDirectory() as folder:
        curves, out = pa.Curves(*synthetic(count, 1600)), Path(folder, "a.h5")
        pa.run_sweep(curves, out, keep="runs").close()
        time.sleep(0.1)  # for its threads to end
        out.unlink(), meter.counts.clear()
        start = time.thread_time()
        pa.run_sweep(curves, out, keep="runs", **settings_grid(settings)).close()
        meter.add(threads=time.thread_time() - start)
        time.sleep(0.1)
        trends, counts = curves.layout.total * settings, meter.counts
        work, outside = (
            f"{count:,} curves, {settings} settings",
            (counts["threads"] - counts["inside"]) / trends * 1e9,
        )
        report(
            f"host time, {work}",
            f"{outside:.2f} ns a trend, and {counts['calls']:,} calls of JAX",
            "1 ns",
            outside <= 1,
        )
        moved, stored = counts["bytes"] / trends, out.stat().st_size / trends
        figure = f"{moved:.2f} a trend; the observations and the runs have {stored:.2f}"
        report(f"bytes moved, {work}", figure, "twice those", moved <= 2 * stored)


def host(arguments):
    # Handing the device's arrays back to the system would count as the host's time, and a GPU's are not handed back.
    os.environ.update(MALLOC_ARENA_MAX="1", MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(1 << 40))
    child = multiprocessing.get_context("spawn").Process(
        target=measure_host, args=(arguments.host_curves, 16)
    )
    child.start(), child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["long", "short", "host"])
    parser.add_argument(
        "--baseline", type=Path, help="a checkout of another version, to time in the same run"
    )
    parser.add_argument("--curves", type=int, default=5300, help="for long")
    parser.add_argument("--host-curves", type=int, default=15_000, help="it takes some minutes, and 10 GB")
    arguments = parser.parse_args()
    pin(1)
    for part in arguments.parts:
        {"long": long, "short": short, "host": host}[part](arguments)


if __name__ == "__main__":
    main()
