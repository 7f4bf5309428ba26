"""Forked workers, and the commands' cache of compiled kernels."""

import json
import os
import subprocess
import sys

import pytest

from postacc_jax.compilation import cache_compilations
from postacc_jax.errors import InputError

# Prints what each call gives in a forked child: before JAX has started, and after.
FORKS = """
import json, multiprocessing, signal, sys, warnings
warnings.simplefilter("ignore")

def in_fork(*calls, first=""):
    def child(pipe):
        signal.alarm(40)
        exec(first, globals())
        answers = {}
        for call in calls:
            try:
                eval(call)
                answers[call] = "done"
            except Exception as error:
                answers[call] = str(error)
        pipe.send(answers)
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=child, args=(theirs,)).start()
    theirs.close()
    return ours.recv()

import postacc_jax as pa
SIZES, SCORES, TEXT = [1, 2, 4, 8, 16], [60, 70, 75, 78, 79], [[("a", "X"), ("b", "Y")]] * 20
"""


def run(program, **environment):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")


@needs_fork
def test_a_fork_computes_before_jax_has_started_and_is_refused_after(tmp_path):
    calls = [
        "pa.fit_traces(curves)",
        "pa.fit_traces(curves, 'mmf4', loss='huber')",
        "traces.stop(min_gain=2)",
        "traces.predict([50])",
        "pa.forecast(curves, 50)",
        "pa.gain(curves, 50)",
        "pa.size_for(curves, 80)",
        "pa.compare(curves, 50)",
        "pa.judge(curves)",
        "pa.Monitor('percent', sizes=SIZES, scores=SCORES)",
        f"pa.run_sweep(curves, {str(tmp_path / 'a.h5')!r})",
        "pa.measure_curve(TEXT, kernel=4)",
        "pa.taggers.Merialdo().train(TEXT).tag(['a'])",
        "pa.taggers.baum_welch(TEXT, [['a']], TEXT)",
    ]
    program = f"""{FORKS}
curves, imported = pa.Curves(SIZES, SCORES), [pa.fit_traces, pa.judge, pa.measure_curve, pa.run_sweep]
before = in_fork("pa.forecast(curves, 50)")
traces = pa.fit_traces(curves)
print(json.dumps([before, in_fork(*{calls})]))
"""
    before, after = json.loads(run(program).stdout)
    assert list(before.values()) == ["done"]
    assert {call: said for call, said in after.items() if '"spawn"' not in said} == {}


@needs_fork
def test_a_fork_is_judged_rightly_where_only_the_child_loads_this_package():
    program = f"""{FORKS}
import jax.numpy as jnp
call = "pa.forecast(pa.Curves(SIZES, SCORES), 50)"
own = in_fork(call, first="jnp.ones(3).block_until_ready()")
jnp.ones(3).block_until_ready()
print(json.dumps([own[call], in_fork(call)[call]]))
"""
    own, inherited = json.loads(run(program).stdout)
    assert own == "done" and '"spawn"' in inherited


COMMAND = """
import os
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["FOLDER"]
from postacc_jax.cli import process
process.set_up()
"""
PROGRAM = """
import os, jax
from postacc_jax.compilation import cache_compilations
jax.jit(abs)(1)
for _ in range(2):
    assert cache_compilations(os.environ["FOLDER"]) == os.environ["FOLDER"]
"""


@pytest.mark.parametrize("opening", [COMMAND, PROGRAM], ids=["command", "program"])
def test_damaged_entries_of_the_cache_are_replaced(tmp_path, opening):
    program = f"""{opening}
import jax, warnings
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
def double(x): return 2 * x
def triple(x): return 3 * x
def square(x): return x * x
assert [int(jax.jit(f)(5)) for f in (double, triple, square)] == [10, 15, 25]
warnings.warn("of another matter")
print(events.count("/jax/compilation_cache/cache_hits"))
"""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": "",
        "FOLDER": str(tmp_path / "cache"),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    assert int(run(program, **cache).stdout) == 0
    (cut,), (emptied,) = (tmp_path.glob(f"cache/*{name}*") for name in ("double", "triple"))
    cut.write_bytes(cut.read_bytes()[:100])
    emptied.write_bytes(b"")
    healing = run(program, **cache)
    assert int(healing.stdout) == 1
    assert "another matter" in healing.stderr and "cache" not in healing.stderr
    assert int(run(program, **cache).stdout) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="it has other permissions")
def test_a_folder_that_others_can_write_to_is_no_cache(tmp_path):
    tmp_path.chmod(0o777)
    for folder, message in ((tmp_path, "others can write"), (__file__, "cannot keep")):
        with pytest.raises(InputError, match=message):
            cache_compilations(folder)
