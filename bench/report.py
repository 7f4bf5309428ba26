"""Times `postacc report`, and its page in Chromium.

python -m bench.report [--runs 10000] [--shape curves|settings]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import postacc_jax as pa
from bench.timing import process, report

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
# From an action to the frame that shows its result.
TIMED = """async ([selector, text]) => {
    const start = performance.now(), element = document.querySelector(selector);
    if (text) Object.assign(element, { value: text }).dispatchEvent(new Event("input"));
    else element.click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def sweep(path: Path, count: int, settings: int) -> None:
    """Noisy power laws of 32 levels, ten to a dataset."""
    random, sizes = np.random.default_rng(0), np.geomspace(100, 1e5, 32)
    top, drop, power = random.uniform([[85], [10], [0.2]], [[99], [40], [0.7]], (3, count))[..., None]
    scores = top - drop * (sizes / 100) ** -power + random.normal(0, 0.1, (count, 32))
    names = [[f"set {i // 10}" for i in range(count)], [f"learner {i % 10}" for i in range(count)]]
    curves = pa.Curves(sizes, scores, keys=pd.MultiIndex.from_arrays(names, names=["dataset", "learner"]))
    recencies = np.linspace(0, 2, min(settings, 10))
    min_gains = np.geomspace(1, 0.1, settings // len(recencies))
    pa.run_sweep(curves, path, recencies=recencies, min_gains=min_gains, at=1e6, within="dataset").close()


def browse(path: Path) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.locator("#table tbody tr").first.wait_for()
        opened = time.perf_counter() - start
        sort = max(page.evaluate(TIMED, [f"#table th:nth-last-child({i}) button", ""]) for i in (2, 2, 4))
        find = max(page.evaluate(TIMED, ["#filter", text]) for text in ("e", "learner 7", "clevel<20k"))
    return f"open {opened:.2f} s, sort {sort:.0f} ms, filter {find:.0f} ms"


def measure(runs: int, shape: str, folder: Path) -> None:
    count = runs if shape == "curves" else 100
    store, page, cache = folder / f"{count}-{runs}.h5", folder / f"{count}-{runs}.html", str(folder / "cache")
    sweep(store, count, runs // count)
    command = [
        "-c",
        "from postacc_jax.cli import main; raise SystemExit(main())",
        "report",
        store,
        "--out",
        page,
    ]
    seconds, memory = process(*command, cache=cache)
    work = f"{count:,} curves x {runs // count:,} settings"
    work += ", compiling" if runs == 100 else ""
    report(work, f"build {seconds:.1f} s, {memory:.1f} GB of memory, file {page.stat().st_size / 1e6:.1f} MB")
    report("", browse(page))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--shape", nargs="+", choices=["curves", "settings"], default=["settings", "curves"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(100, "curves", Path(temporary))  # fills the compilation cache
        for runs in arguments.runs:
            for shape in arguments.shape:
                measure(runs, shape, Path(temporary))
