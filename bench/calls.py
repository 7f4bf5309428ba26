"""Times every public call and command: python -m bench.calls [WORD ...] [--only warm|cold]

Warm: seconds at a usual size and at ten times that. Cold: seconds of a new process at the usual size, with an
empty compilation cache and then a filled one. Words choose the rows whose names hold one of them.
"""

import argparse
import contextlib
import io
import itertools
import os
import tempfile
from functools import cache

import numpy as np

import postacc_jax as pa
from bench.timing import best_time, process

SHAPES = {  # the curves' lengths, at a scale
    "one": lambda scale: np.array([10_000 * scale]),
    "short": lambda scale: np.full(2000 * scale, 12),
    "long": lambda scale: np.full(4, 10_000 * scale),
    "ragged": lambda scale: np.random.default_rng(0).lognormal(3.5, 1.2, 600 * scale).astype(int) + 1,
}


@cache
def curves(shape, scale):
    """Noisy power laws, six to a corpus, each on its own sizes."""
    import pandas as pd

    rng, sizes, scores = np.random.default_rng(1), [], []
    for count in SHAPES[shape](scale):
        sizes.append(np.linspace(5e3, 8e5, count).round() + rng.integers(1000))
        top, drop, power, noise = rng.uniform([85, 5, 0.2, 0.02], [98, 25, 0.7, 0.2])
        scores.append(top - drop * (sizes[-1] / 5e3) ** -power + rng.normal(0, noise, count))
    keys = [(f"corpus{i // 6}", f"tagger{i % 6}") for i in range(len(sizes))]
    return pa.Curves(sizes, scores, keys=pd.MultiIndex.from_tuples(keys, names=["corpus", "tagger"]))


def saved(curves):
    pa.save("saved.h5", pa.fit_traces(curves), force=True)
    return "saved.h5"


def sweep(curves, **settings):
    pa.run_sweep(curves, "swept.h5", force=True, **settings).close()
    return "swept.h5"


def wide_sweep(curves):
    """Twelve curves, under one setting for every fifty."""
    return sweep(curves[:12], anchors=np.linspace(0, 1, len(curves) // 50))


def reading(read):
    def call(path):
        with pa.load(path) as store:
            return read(store)

    return call


def monitor(curves):
    sizes = itertools.count(curves.size[-1] + 8, 8)
    return pa.Monitor(curves.kind, sizes=curves.size, scores=curves.score), sizes, curves.score[-1]


def table(curves):
    curves.to_frame().rename(columns={"score": "accuracy"}).to_csv("curves.csv", index=False)
    return "curves.csv"


ALL = "short long ragged"
# The name, the shapes, the call, and what makes its argument from curves. A star marks a shape to time cold too.
CALLS = [
    ("fit_traces", "*" + ALL, pa.fit_traces, None),
    ("predict", ALL, lambda traces: traces.predict([1e6, 8e6]), pa.fit_traces),
    ("fit_traces and stop", "*" + ALL, lambda c: pa.fit_traces(c[:]).stop(), None),
    ("Traces.to_frame", "ragged", lambda traces: traces.to_frame(), pa.fit_traces),
    ("forecast", "*" + ALL, lambda c: pa.forecast(c, [1e6, 8e6]), None),
    ("forecast at 100 sizes", "short", lambda c: pa.forecast(c, np.geomspace(1e4, 1e8, 100)), None),
    ("gain", "ragged", lambda c: pa.gain(c, [1e6, 8e6]), None),
    ("size_for", "ragged", lambda c: pa.size_for(c, 92), None),
    ("judge", "ragged", pa.judge, None),
    ("compare", "*" + ALL, lambda c: pa.compare(c, 4e6, within=None), None),
    ("compare within", "short", lambda c: pa.compare(c, 4e6, within="corpus"), None),
    ("Monitor.update", "one", lambda made: made[0].update(next(made[1]), made[2]), monitor),
    ("Forecast.to_frame", "short", lambda f: f.to_frame(), lambda c: pa.forecast(c, [1e6, 8e6])),
    ("repr of a forecast", "short", repr, lambda c: pa.forecast(c, [1e6, 8e6])),
    ("save", "short long", lambda traces: pa.save("new.h5", traces, force=True), pa.fit_traces),
    ("load and repr", "*short", reading(repr), saved),
    ("Store.traces, one curve", "short long", reading(lambda s: s.traces()[1].asymptote), saved),
    ("Store.traces, every other", "short", reading(lambda s: s.traces()[::2].asymptote), saved),
    ("Store.traces, all", "ragged", reading(lambda s: s.traces().to_frame()), saved),
    ("Store.runs", "short", reading(lambda s: s.runs), lambda c: sweep(c, min_gains=range(1, 11))),
    ("Store.ranking, many settings", "short", reading(lambda s: s.ranking), wide_sweep),
    ("run_sweep", ALL, sweep, None),
    ("run_sweep, many settings", "short", wide_sweep, None),
    ("run_sweep, 20 limits", "ragged", lambda c: sweep(c, min_gains=np.geomspace(0.2, 4, 20)), None),
    (
        "run_sweep, 9 schemes",
        "ragged",
        lambda c: sweep(c, kernels=[5e3, 1e4, 4e4], steps=[1e3, 5e3, 2e4]),
        None,
    ),
    ("run_sweep, window, rivals", "ragged", lambda c: sweep(c, window=(3e5, 8e5), within="tagger"), None),
    ("run_sweep, forecast", "ragged", lambda c: sweep(c, at=4e6, forecast=True, min_gains=[1, 2]), None),
    ("run_sweep, summary", "short", lambda c: sweep(c, summary="runs.csv", min_gains=range(1, 6)), None),
]
COMMANDS = ["forecast --target 92", "forecast --json", "compare", "compare --json", "sweep --force"]


def command(words):
    from postacc_jax.cli import main

    def call(path):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert not main([*words.split(), path])

    return call


def rows():
    commands = [(f"postacc {w}", "ragged" if "json" in w else "*ragged", command(w), table) for w in COMMANDS]
    for name, shapes, call, prepare in CALLS + commands:
        for shape in shapes.split():
            yield f"{name}: {shape.lstrip('*')}", shape, call, prepare or (lambda c: c)


def warm(call, argument):
    once = best_time(lambda: call(argument), 1)
    return best_time(lambda: call(argument), min(int(0.2 / once), 30), False) if once < 0.07 else once


def cold(name, argument):
    """Making the curves takes a few hundredths of these seconds."""
    given = repr(argument) if isinstance(argument, str) else f"calls.curves({name.split(': ')[1]!r}, 1)"
    code = f"from bench import calls; next(r[2] for r in calls.rows() if r[0] == {name!r})({given})"
    with tempfile.TemporaryDirectory() as folder:
        return [process("-c", code, cache=folder)[0] for _ in range(2)]


def show(name, *cells):
    print(f"{name:42}" + "".join(f"{c:>10{'' if isinstance(c, str) else '.3g'}}" for c in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--only", choices=["warm", "cold"])
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join([os.getcwd(), os.environ.get("PYTHONPATH", "")])  # noqa: PTH109
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    print("; ".join(f"{n}: {len(f(1)):,} curves, {f(1).sum():,} observations" for n, f in SHAPES.items()))
    show("seconds", "warm", "at 10x", "ratio", "cold", "cached")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, shape, call, prepare in rows():
            is_cold, shape = shape[0] == "*" and arguments.only != "warm", shape.lstrip("*")
            if not any(word in name for word in arguments.words) or (
                arguments.only == "cold" and not is_cold
            ):
                continue
            cells = ["", "", ""]
            if arguments.only != "cold":
                usual, large = (warm(call, prepare(curves(shape, scale))) for scale in (1, 10))
                cells = [usual, large, large / usual]
            show(name, *cells, *(cold(name, prepare(curves(shape, 1))) if is_cold else ()))
        if arguments.only != "warm" and any(word in "postacc --help" for word in arguments.words):
            seconds = min(process("-m", "postacc_jax.sweep", "--help")[0] for _ in range(3))
            show("postacc --help", "", "", "", seconds)


if __name__ == "__main__":
    main()
