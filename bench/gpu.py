"""A GPU's speed and results beside the same machine's CPU: python -m bench.gpu [sweep] [calls]

`--device cpu --curves 64` runs the same steps without a GPU.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import numpy as np

import postacc_jax as pa
from bench.data import from_family, synthetic
from bench.timing import best_time, report, settings_grid
from postacc_jax.parallel import core_count
from postacc_jax.sweep.executors import find_devices

LEVELS = 1600


def runs_of(curves, folder, device, settings):
    """The runs of a sweep, and its seconds."""
    out, start = Path(folder, f"{time.monotonic_ns()}.h5"), time.perf_counter()
    with pa.run_sweep(curves, out, keep="runs", device=device, at=1e6, **settings_grid(settings)) as store:
        seconds = time.perf_counter() - start
        runs = store.read_runs(columns=["status", "level", "at_1000000", "mape", "holdout_error"])
    out.unlink()
    return runs, seconds


def sweep(device, count, folder):
    curves = pa.Curves(*synthetic(count, LEVELS))
    some = curves[: max(count // 4, 1)]
    with ThreadPoolExecutor() as pool:  # both compile at once
        first = pool.submit(runs_of, curves, folder, device, 1)
        runs_of(some, folder, "cpu", 1)
    report("the first sweep, which compiles", f"{first.result()[1]:.0f} s")
    for settings in (64, 16):
        runs, seconds = min(
            (runs_of(curves, folder, device, settings) for _ in range(2)), key=lambda one: one[1]
        )
        rate = count * LEVELS * settings / seconds
        work = f"{count:,} curves of {LEVELS:,} levels, {settings} settings"
        report(work, f"{rate / 1e6:,.0f} million trends a second", "1,000", rate >= 1e9)
    expected, seconds = runs_of(some, folder, "cpu", 16)
    report(
        f"  {core_count()} CPU cores, {len(some):,} curves",
        f"{some.layout.total * 16 / seconds / 1e6:,.0f} million",
    )
    found = runs[runs["curve"] < len(some)].reset_index(drop=True)
    same = (found["status"] == expected["status"]) & (found["level"].fillna(0) == expected["level"].fillna(0))
    gap = (found.select_dtypes(float) - expected.select_dtypes(float))[same].abs().max(axis=None)
    figure = f"{same.sum():,} of {len(same):,} stops equal; scores within {gap:.1e} points"
    report("  against the CPU", figure, "all; 1e-4", bool(same.all() and gap <= 1e-4))


def calls(device, count, folder):
    """Where no device is chosen, against the CPU chosen."""

    def stops(curves, name):
        return pa.fit_traces(curves, name).stop().level

    def small_sweep(curves, device):
        return runs_of(curves, folder, device, 1)[0]["level"].to_numpy()

    cpu = jax.devices("cpu")[0]
    for name, number, levels in (
        ("pow3", 1, 160),
        ("pow3", count // 16, LEVELS),
        ("mmf4", count // 64, LEVELS),
    ):
        work = partial(stops, pa.Curves(*from_family(name, max(number, 1), levels)), name)
        with ThreadPoolExecutor() as pool:
            found = pool.submit(work)
            expected = jax.default_device(cpu)(work)()
        ours, theirs = best_time(work, 2, False), best_time(jax.default_device(cpu)(work), 2, False)
        equal = np.isclose(found.result(), expected, equal_nan=True).mean()
        figure = f"{ours * 1e3:,.1f} ms against {theirs * 1e3:,.1f} ms; {equal:.1%} of stops equal"
        report(
            f"{name}, fit and stop, {max(number, 1):,} of {levels:,} levels",
            figure,
            "no slower",
            ours <= 1.2 * theirs,
        )
    ours, theirs = (best_time(partial(small_sweep, pa.example_curves(), one)) for one in (None, "cpu"))
    report(
        "a sweep of the bundled curves",
        f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms",
        "no slower",
        ours <= 1.2 * theirs,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sweep", "calls"])
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--curves", type=int, default=32_500, help=f"of {LEVELS:,} levels")
    arguments = parser.parse_args()
    try:
        device = find_devices(arguments.device)[0]
    except pa.InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"{device.device_kind}, JAX {jax.__version__}; warm, from NumPy's arrays to the finished store")
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            {"sweep": sweep, "calls": calls}[part](arguments.device, arguments.curves, folder)


if __name__ == "__main__":
    main()
