"""Large sweeps as processes: python -m bench.large [memory] [overhead] [kills] [--baseline PATH]

They need 5 GB in the temporary folder.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import postacc_jax as pa
from bench.data import synthetic
from bench.stores import contents
from bench.timing import best_time, process, report

SWEEP = ("-m", "postacc_jax.sweep")


def write_table(path, count, levels=1600):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    process("-c", f"from bench import large; large.table({count}, {levels}, {str(path)!r})")


def table(count, levels, path):
    import pyarrow.csv

    sizes, scores = synthetic(count, levels)
    names = pd.Series([f"run{i:06}" for i in range(count)]).repeat(levels).array
    frame = pd.DataFrame(
        {"learner": names, "size": sizes.ravel().astype(int), "accuracy": scores.ravel().round(4)}
    )
    frame.to_parquet(path) if path.endswith("parquet") else pyarrow.csv.write_csv(pyarrow.table(frame), path)


def memory(folder):
    source, out = folder / "in.parquet", folder / "out.h5"
    for count, anchors in ((625, 10), (6250, 10)):
        write_table(source, count)
        seconds, peak = process(*SWEEP, source, "--out", out, "--anchors", ",".join(map(str, range(anchors))))
        figure = f"{peak:.2f} GB, {seconds:.1f} s, {out.stat().st_size / 1e9:.1f} GB on disk"
        report(
            f"{count * anchors * 1600:,} trends: {count:,} curves, {anchors} settings",
            figure,
            "under 2 GB",
            peak < 2,
        )

        def one_curve():
            with pa.load(out) as store:
                return store.traces(anchor=1)[len(store.curves) // 2].asymptote

        report("  opening it and reading one curve", f"{best_time(one_curve) * 1e3:.0f} ms")
        out.unlink()


def overhead(folder, baseline=None):
    for suffix in ("parquet", "csv"):
        write_table(source := folder / f"in.{suffix}", 6250)
        command = (*SWEEP, source, "--out", folder / "out.h5", "--anchors", "0,1", "--recencies", "0,2")

        def second_run(checkout, command=command):
            runs = []
            for _ in range(2):
                runs.append(process(*command, checkout=checkout))
                (folder / "out.h5").unlink()
            return min(runs)

        work, (seconds, peak) = f"10 million observations, 4 settings, from {suffix}", second_run(None)
        if baseline and suffix == "parquet":
            before = second_run(baseline)[0]
            figure = f"{seconds:.1f} s ({peak:.1f} GB), the baseline {before:.1f} s: {before / seconds:.2f}x"
            report(work, figure, "2.5x", before >= 2.5 * seconds)
        else:
            report(work, f"{seconds:.1f} s ({peak:.1f} GB)")


def kills(folder, count=50):
    write_table(source := folder / "in.parquet", 500)
    out, summary = folder / "out.h5", folder / "runs.csv"
    command = (
        *SWEEP,
        source,
        "--out",
        out,
        "--summary",
        summary,
        "--anchors",
        "0,1,2,3",
        "--chunk-size",
        100_000,
    )
    process(*command), out.unlink(), summary.unlink()
    seconds = process(*command)[0]
    expected, rng = (contents(out), summary.read_bytes()), np.random.default_rng(0)
    equal = killed = midway = 0
    while killed < count:
        out.unlink(), summary.unlink()
        with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL) as child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(rng.uniform(0.1, 1) * seconds)
            child.kill()
        if child.returncode:
            midway += Path(f"{out}.partial").exists()
            if not out.exists():
                process(*command)
            killed, equal = killed + 1, equal + ((contents(out), summary.read_bytes()) == expected)
    report(
        f"{count} kills at random moments",
        f"{equal} equal results; {midway} kills left a partial store",
        f"{count}",
        equal == count,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", "overhead", "kills"])
    parser.add_argument(
        "--baseline", type=Path, help="a checkout of another version, to time in the same run"
    )
    arguments = parser.parse_args()
    parts = {"memory": memory, "overhead": partial(overhead, baseline=arguments.baseline), "kills": kills}
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
