"""A sweep on a cluster without workers, or with workers that run other code."""

import logging
import shutil
from pathlib import Path

import distributed
import pytest

import postacc_jax as pa
import postacc_kernels
from postacc_jax.store import writer
from postacc_jax.sweep import executors

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture
def cluster(monkeypatch):
    """No workers yet. They will be threads of this process."""
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0.05)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **local) as cluster:
        yield cluster


@pytest.fixture
def sweep(cluster, taggers, tmp_path):
    def run():
        options = {"scheduler": cluster.scheduler_address, "chunk_size": 300}
        with pa.run_sweep(taggers[:16], tmp_path / "a.h5", **options) as store:
            return len(store.runs)

    return run


def test_a_sweep_says_that_it_waits_for_workers_and_takes_one_that_comes(cluster, sweep, monkeypatch):
    said = []

    class Operator(logging.Handler):
        def emit(self, record):
            said.append(record.getMessage())
            cluster.scale(1)

    monkeypatch.setattr(executors._log, "handlers", [Operator(logging.WARNING)])
    assert sweep() == 16
    assert len(said) == 1 and f"{cluster.scheduler_address} has no workers" in said[0]


def test_a_sweep_gives_up_when_all_workers_have_left_and_resumes(cluster, sweep, monkeypatch, caplog):
    write = writer.Writer.write

    def leave(self, *args):
        cluster.scale(0)
        cluster.sync(cluster._correct_state)
        write(self, *args)

    cluster.scale(1)
    cluster.wait_for_workers(1)
    with monkeypatch.context() as patch, pytest.raises(pa.InputError, match="has no workers; start one"):
        patch.setattr(executors, "PATIENCE", 0.1)
        patch.setattr(writer.Writer, "write", leave)
        sweep()
    assert "has no workers; waiting" in caplog.text
    cluster.scale(1)
    assert sweep() == 16


@pytest.mark.parametrize("knows_its_code", [True, False])
def test_a_worker_with_other_code_is_refused(cluster, sweep, monkeypatch, knows_its_code):
    checked_task = executors._checked_task

    def change_the_workers_code(code):
        if knows_its_code:
            monkeypatch.setattr(executors, "CODE", "of another commit")
        else:
            monkeypatch.delattr(executors, "CODE")
        return checked_task(code)

    monkeypatch.setattr(executors, "_checked_task", change_the_workers_code)
    cluster.scale(1)
    with pytest.raises(pa.InputError, match=r"worker at tcp://127.0.0.1:\d+ has another version"):
        sweep()


def test_code_is_known_by_its_source_wherever_it_is_installed(tmp_path):
    package = Path(postacc_kernels.__file__).parent
    copy = shutil.copytree(package, tmp_path / ".venv" / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    file = copy / "hmm.py"
    file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    assert executors.code_digest([copy]) == executors.code_digest([package])
    file.write_bytes(file.read_bytes().replace(b"512", b"256"))
    assert executors.code_digest([copy]) != executors.code_digest([package])
