"""Speed beside the peers: python -m bench.speed [pow3] [families] [--lcdb FOLDER]

Times are the best of a few warm runs, from NumPy arrays to NumPy arrays, on one core unless stated.
The anchor and the recency are the paper's, like the peers', unless stated.
Linux only, because it pins cores.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import postacc_jax as pa
from bench import peers
from bench.data import PAPER, PLAIN, from_family
from bench.timing import best_time, pin, process, report

DEFAULTS = {"anchor": None, "recency": None}
# A family as a user would write it, with nothing declared linear.
USER = pa.Pattern(
    "user",
    lambda x, a, b, c, d: c - a / (1 + jnp.power(x / d, b)),
    {"a": (0, np.inf), "b": (0.01, 5), "c": (-np.inf, np.inf), "d": (50, 5e10)},
    asymptote="c",
)


def fit(sizes, scores, pattern="pow3", **settings):
    traces = pa.fit_traces(pa.Curves(sizes, scores), pattern, **(PAPER | settings))
    return traces.params, traces.slope, traces.status, traces.sse


def cost(name, count, levels, pattern=None, repeats=5, noise=0.0, **settings):
    """Seconds for each trend that exists."""
    sizes, scores = from_family(name, count, levels)
    scores = np.minimum(scores + np.random.default_rng(1).normal(0, noise, scores.shape), 100)
    seconds = best_time(lambda: fit(sizes, scores, pattern or name, **settings), repeats)
    return seconds / count / (levels + 1 - len(peers.PEERS[name].ranges))


def minpack(name, count, levels, pattern=None):
    """The peer's seconds for each trend, and the share of its fits within the ranges that beat ours by 0.1%."""
    peer, (sizes, scores) = peers.PEERS[name], from_family(name, count, levels)
    found = []
    seconds = best_time(
        lambda: found.append([peers.minpack_trace(peer, *c) for c in zip(sizes, scores, strict=True)]),
        2,
        False,
    )
    ours, (low, high) = (
        fit(sizes, scores, pattern or name)[3][:, len(peer.ranges) - 1 :],
        np.transpose(peer.ranges),
    )
    beaten = [
        ((low <= p) & (p <= high)).all()
        and sse > 1.001 * problem.sse(p) + 1e-6 * np.square(problem.y - 100).sum()
        for x, y, trace, row in zip(sizes, scores, found[0], ours, strict=True)
        for problem, p, sse in zip(peers.problems(peer, x, y, 100.0), trace, row, strict=True)
    ]
    return seconds / ours.size, np.mean(beaten)


def beside_minpack(name, count, levels, target, pattern=None):
    ours, (theirs, beaten) = (
        cost(name, count, levels, pattern),
        minpack(name, max(1, 320 // levels), levels, pattern),
    )
    figure = (
        f"{ours * 1e6:7.3f} us, MINPACK {theirs * 1e6:5.0f} us: {theirs / ours:6.1f}x, better on {beaten:.1%}"
    )
    report(
        f"{pattern.name if pattern else name}, {count:,} curves of {levels:,} levels",
        figure,
        f"{target}x",
        theirs / ours >= target,
    )
    return ours


def other_peers(levels, ours):
    sizes, scores = from_family("pow3", max(1, 160 // levels), levels)
    trends, jaxopt = len(sizes) * (levels - 2), peers.jaxopt_traces()
    region = best_time(
        lambda: [peers.trust_region_trace(peers.PEERS["pow3"], *c) for c in zip(sizes, scores, strict=True)],
        1,
        False,
    )
    masked = best_time(lambda: jaxopt(sizes, scores), 1)
    times = {"trust region": region / trends, "jaxopt": masked / trends}
    report("", ", ".join(f"{name} {t * 1e6:.0f} us: {t / ours:.0f}x" for name, t in times.items()))


def on_cores(cores):
    code = f"from bench import speed, timing; timing.pin({cores}); print(speed.cost('pow3', 2000, 1600, repeats=15))"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def as_process(*arguments):
    """The first run, with an empty compilation cache, and the second."""
    with tempfile.TemporaryDirectory() as folder:
        command = ("-m", "postacc_jax.sweep", *arguments, "--out", Path(folder, "a.h5"), "--force")
        return [process(*command, cache=folder)[0] for _ in range(2)]


def all_cores(parts, lcdb):
    if "pow3" in parts:
        ratio = on_cores(1) / on_cores(2)
        report("pow3, two cores against one", f"{ratio:.2f}x", "1.8x", ratio >= 1.8)
        imports = min(process("-c", "import jax, pandas, h5py")[0] for _ in range(3))
        first, second = (seconds - imports for seconds in as_process())
        figure = f"{second:.2f} s beyond {imports:.2f} s of imports; first run {first:.2f} s"
        report("the example sweep as a process, second run", figure, "1.5 s", second <= 1.5)
    if "families" in parts and lcdb:
        first, second = as_process(lcdb / "lcdb10.csv.gz", "--patterns", "all")
        report(
            "12 families on all of LCDB 1.0, as a process",
            f"{second:.1f} s; first run {first:.1f} s",
            "60 s",
            second <= 60,
        )


def pow3():
    start, one = time.perf_counter(), from_family("pow3", 1, 160)
    fit(*one)
    cold, warm = time.perf_counter() - start, best_time(lambda: fit(*one), 20)
    report(
        "one curve of 160 levels, warm", f"{warm * 1e3:.2f} ms; first call {cold:.1f} s", "5 ms", warm <= 5e-3
    )
    costs = {}
    for count, levels, target in ((1000, 1600, 250), (10_000, 160, 150), (100_000, 16, 80)):
        costs[levels] = beside_minpack("pow3", count, levels, target)
        other_peers(levels, costs[levels])
    for name, settings in (("the paper's settings", PAPER), ("the defaults", DEFAULTS)):
        ours, theirs = cost("pow3", 300, 1500, **settings), minpack("pow3", 1, 1500)[0]
        figure = f"{ours * 1e6:7.3f} us, MINPACK {theirs * 1e6:5.0f} us: {theirs / ours:6.1f}x"
        report(f"pow3, 300 curves of 1,500 levels, {name}", figure, "1000x", theirs / ours >= 1000)
    for count in (700, 64):
        beside_minpack("pow3", count, 1600, 250)
    report("one curve of 1,600 levels", f"{cost('pow3', 1, 1600) * 1e6:6.2f} us")
    for noise in (0.5, 1, 2):
        report(
            f"pow3 with {noise} points of noise, 1,600 levels",
            f"{cost('pow3', 1000, 1600, noise=noise) * 1e6:6.2f} us",
        )
    ratio = cost("pow3", 1000, 16_000, repeats=1) / costs[1600]
    report("cost of a trend, 16,000 levels against 1,600", f"{ratio:.2f}x", "at most 1.3x", ratio <= 1.3)
    for count, levels in ((1000, 1600), (10_000, 160), (100_000, 16)):
        seconds = cost("pow3", count, levels, **DEFAULTS)
        report(f"pow3 at the defaults, {levels:,} levels", f"{seconds * 1e6:6.2f} us")
    for levels in (1600, 16):
        sizes = from_family("pow3", 160_000 // levels, levels)[0]
        seconds = best_time(partial(fit, sizes, 98 - 900 * sizes**-0.47, **PLAIN), 2) / sizes.size
        report(f"pow3 without noise or anchor, {levels:,} levels", f"{seconds * 1e6:6.2f} us")


def families():
    for name, pattern in (*((name, None) for name in pa.PATTERNS), ("mmf4", USER)):
        on_grid = (pattern or pa.PATTERNS[name]).structure.grid
        beside_minpack(name, 1000 if on_grid else 40, 1600, 100 if on_grid else 20, pattern)
        beside_minpack(name, 10_000 if on_grid else 200, 16, 2, pattern)
    for name in ("pow3", "mmf4"):
        for count, levels in ((100, 16), (4, 160)):
            seconds = cost(name, count, levels, repeats=1, loss="huber")
            report(f"{name} with Huber's loss, {count} curves of {levels} levels", f"{seconds * 1e6:6.0f} us")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pow3", "families"], help="pow3, families or both")
    parser.add_argument(
        "--lcdb", type=Path, help="the folder of lcdb10.csv.gz, for the sweep of all families"
    )
    arguments = parser.parse_args()
    all_cores(arguments.parts, arguments.lcdb)
    pin(1)
    for part in arguments.parts:
        {"pow3": pow3, "families": families}[part]()


if __name__ == "__main__":
    main()
