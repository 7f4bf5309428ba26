"""A sweep that is killed, starved or spread over devices and workers gives the undisturbed result."""

import errno
import os
import signal
import subprocess
import sys

import distributed
import h5py
import pytest

import postacc_jax as pa
from bench.stores import contents
from postacc_jax.store import writer
from postacc_jax.sweep import executors

GRID = {"anchors": [0, 1], "chunk_size": 300}
ARGUMENTS = ["--anchors", "0,1", "--chunk-size", "300", "--min-gains", "1"]
PAPER = {"at": [3e5, 5e5, 8e5], "window": (3e5, 8e5)}
# The command, sending itself a signal as it is about to write its eighth chunk.
SIGNALLED = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
from postacc_jax.cli import main
from postacc_jax.store import writer
write, writer._COMMIT_SECONDS = writer.Writer.write, 0
def signalled(self, writes, chunk=None):
    if self.variable("progress/done")[:].sum() == 8:
        write(self, writes[:3])
        os.kill(os.getpid(), int(sys.argv[1]))
        time.sleep(60)
    write(self, writes, chunk)
writer.Writer.write = signalled
main(["sweep", *sys.argv[2:]])
"""


@pytest.fixture(scope="module")
def undisturbed(taggers, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "a.h5"
    pa.run_sweep(taggers, path, **GRID, **PAPER).close()
    return contents(path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "a.h5"


def finish(taggers, out, **options):
    lines = []
    pa.run_sweep(taggers, out, log=lines.append, **GRID, **PAPER, **options).close()
    return " ".join(lines)


@pytest.fixture
def full_disk(taggers, out, monkeypatch):
    write = writer.Writer.write

    def fail(self, writes, chunk=None):
        if chunk == 9:
            raise OSError(errno.ENOSPC, "full")
        write(self, writes, chunk)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "_COMMIT_SECONDS", 0)
        patch.setattr(writer.Writer, "write", fail)
        with pytest.raises(pa.InputError, match="No space left on device; run the same command again"):
            finish(taggers, out)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_process_resumes(taggers, out, undisturbed, number):
    command = [sys.executable, "-c", SIGNALLED, str(int(number)), "--out", out, *ARGUMENTS]
    stopped = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert stopped.returncode == {signal.SIGKILL: -9, signal.SIGINT: 130}[number]
    assert (
        number == signal.SIGKILL
        or stopped.stderr.strip() == "interrupted: run the same command again to resume"
    )
    for path in (out, f"{out}.partial"):
        with pytest.raises(pa.InputError, match=r"incomplete.*resumes if run again"):
            pa.load(path)
    assert "resuming: 7 of 20 chunks" in finish(taggers, out)
    assert contents(out) == undisturbed
    assert list(out.parent.iterdir()) == [out]


def test_a_full_disk_loses_no_finished_chunk(taggers, out, undisturbed, full_disk):
    assert "resuming" in finish(taggers, out)
    assert contents(out) == undisturbed


def test_writing_in_small_pieces_changes_nothing(taggers, out, undisturbed, monkeypatch):
    monkeypatch.setattr(writer, "_COMMIT_BYTES", 2000)
    finish(taggers, out)
    assert contents(out) == undisturbed


def test_other_input_or_settings_are_never_mixed_in(taggers, out, full_disk):
    changed = pa.Curves(taggers.sizes, taggers.scores - 1e-9, keys=taggers.keys)
    for curves, options in ((changed, {}), (taggers, {"recencies": 1})):
        with pytest.raises(pa.InputError, match="other input or settings"):
            finish(curves, out, **options)
    assert "resuming" not in finish(changed, out, force=True)


def test_one_changed_observation_is_noticed_only_where_it_has_been_used(taggers, out, full_disk):
    def changed(curve):
        scores = taggers.scores
        scores[curve, 1] -= 1e-9
        return pa.Curves(taggers.sizes, scores, keys=taggers.keys, axis=taggers.axis)

    with pytest.raises(pa.InputError, match="other input or settings"):
        finish(changed(0), out)
    assert "resuming" in finish(changed(-1), out)
    finish(changed(-1), out.with_name("b.h5"))
    assert contents(out) == contents(out.with_name("b.h5"))


def test_another_releases_work_is_kept_and_named(taggers, out, full_disk):
    with h5py.File(f"{out}.partial", "r+") as file:
        file.attrs.update(format_version=[1], fingerprint="of format 1")
    with pytest.raises(pa.InputError, match="another release"):
        finish(taggers, out)
    with pytest.raises(pa.InputError, match="incomplete"):
        pa.load(f"{out}.partial")


def test_links_are_followed_and_resumed(taggers, out, undisturbed, full_disk):
    link, table = out.with_name("link.h5"), out.with_name("link.csv")
    link.symlink_to(out)
    table.symlink_to(out.with_name("real.csv"))
    with pytest.raises(pa.InputError, match="incomplete"):
        pa.load(link)
    assert "resuming" in finish(taggers, link, summary=table)
    assert link.is_symlink() and table.is_symlink() and table.stat().st_size > 1000
    assert contents(out) == undisturbed


def test_a_store_cut_short_while_it_was_laid_out_starts_again(taggers, out, undisturbed):
    with h5py.File(f"{out}.partial", "w") as file:
        file["junk"] = [1] * 1000
    os.truncate(f"{out}.partial", 900)
    finish(taggers, out)
    assert contents(out) == undisturbed


def test_a_second_sweep_on_one_output_is_refused(taggers, out, undisturbed):
    def compete(line):
        with pytest.raises(pa.InputError, match="another process is writing"):
            finish(taggers, out, force=True)

    pa.run_sweep(taggers, out, log=compete, **GRID, **PAPER).close()
    assert contents(out) == undisturbed


def test_several_devices(out, undisturbed):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "postacc_jax.sweep", "--out", out, "--device", "cpu:0,2", *ARGUMENTS]
    assert "on cpu:0, cpu:2 with" in subprocess.check_output(command, env=environment, text=True)
    assert contents(out) == undisturbed


def test_few_chunks_are_in_flight():
    taken = []
    executor = executors.Executor("", lambda chunk: Done(), lambda flying: [flying.pop()], lambda: 3)
    for count, _ in enumerate(executor.run(taken.append(i) for i in range(50))):
        assert len(taken) == min(count + 3, 50)


class Done:
    def result(self):
        return []


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_cluster_that_loses_a_worker(taggers, out, undisturbed, monkeypatch):
    write = writer.Writer.write
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        victim = next(iter(cluster.workers.values())).pid

        def kill(self, writes, chunk=None):
            if chunk == 1:
                os.kill(victim, signal.SIGKILL)
            write(self, writes, chunk)

        monkeypatch.setattr(writer.Writer, "write", kill)
        assert "(workers: 2)" in finish(taggers, out, scheduler=cluster.scheduler_address)
    assert contents(out) == undisturbed
