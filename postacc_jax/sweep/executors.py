"""Where chunks are computed: this machine's devices, or a Dask cluster. Only a few are in flight at a time."""

import contextlib
import hashlib
import itertools
import logging
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple

import jax

import postacc_kernels
from postacc_jax.curves import Curves
from postacc_jax.errors import InputError
from postacc_jax.parallel import as_worker, core_count, once_for_each, refuse_fork
from postacc_jax.store import Writes
from postacc_jax.sweep.chunks import Chunk, compute
from postacc_jax.sweep.grid import SweepGrid
from postacc_kernels import backend

PATIENCE = 15 * 60  # seconds without any worker; a batch system may need minutes to start one
_POLL_SECONDS = 2
_log = logging.getLogger(__name__)


class Executor(NamedTuple):
    description: str
    submit: Callable[[Chunk], Any]  # gives a future of the chunk's writes
    wait: Callable[[set[Any]], set[Any]]  # gives some finished futures
    capacity: Callable[[], int]  # chunks in flight

    def run(self, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Writes]]:
        """In the order in which they finish."""
        waiting = iter(chunks)
        flying: dict[Any, Chunk] = {}
        while True:
            for chunk in itertools.islice(waiting, max(self.capacity() - len(flying), 0)):
                flying[self.submit(chunk)] = chunk
            if not flying:
                return
            for future in self.wait(set(flying)):
                yield flying.pop(future), future.result()


def find_devices(choice: str | None) -> list[jax.Device]:
    """All local devices of the default platform, or those of `cpu`, `gpu` or `gpu:0,2`."""
    platform, _, numbers = (choice or "").partition(":")
    try:
        devices = jax.local_devices(backend=platform.lower() or None)
    except RuntimeError:
        raise InputError(
            f"JAX finds no device {platform!r}; a GPU needs its driver and the extra `cuda`"
        ) from None
    known = {str(i): device for i, device in enumerate(devices)}
    for number in set(numbers.split(",") if numbers else ()) - known.keys():
        raise InputError(f"there is no device {platform}:{number}; the numbers are {', '.join(known)}")
    return [known[number] for number in dict.fromkeys(numbers.split(","))] if numbers else devices


def worthwhile(devices: list[jax.Device], trends: int) -> list[jax.Device]:
    """These devices, or the CPU where it would finish a sweep sooner."""
    platform = devices[0].platform
    if platform == "cpu" or trends >= backend.tuning(platform).least_sweep * core_count():
        return devices
    return [backend.host()]


def _name(device: jax.Device) -> str:
    return f"{device.platform}:{device.id}" + ("" if device.platform == "cpu" else f" ({device.device_kind})")


@contextlib.contextmanager
def local(grid: SweepGrid, devices: list[jax.Device]) -> Iterator[Executor]:
    each = backend.tuning(devices[0].platform).threads
    threads = each * len(devices) if each else max(core_count(), len(devices))
    refuse_fork()
    free: queue.SimpleQueue[jax.Device] = queue.SimpleQueue()
    for device in itertools.islice(itertools.cycle(devices), threads):
        free.put(device)

    def work(chunk: Chunk) -> Writes:
        device = free.get()
        try:
            return as_worker(compute, device)(grid, chunk)
        finally:
            free.put(device)

    pool = futures.ThreadPoolExecutor(threads)
    try:
        yield Executor(
            f"{', '.join(map(_name, devices))} with {threads} thread{'s' * (threads > 1)}",
            lambda chunk: pool.submit(work, chunk),
            lambda flying: futures.wait(flying, return_when=futures.FIRST_COMPLETED).done,
            lambda: 3 * threads,
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def code_digest(packages: Iterable[Path]) -> str:
    """A hash of the source and the weights in these folders. A version number stays the same over many commits."""
    digest = hashlib.sha256()
    for package in packages:
        files = {file.relative_to(package).as_posix(): file for file in package.rglob("[!.]*.*")}
        for name in sorted(name for name in files if name.endswith((".py", ".npz"))):
            # A checkout on Windows has other line ends.
            digest.update(name.encode() + b"\0" + files[name].read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


# Taken on import, since the files may be updated under a process that goes on running the old code.
CODE = code_digest([Path(__file__).parents[1], Path(postacc_kernels.__file__).parent])
_received: dict[str, Any] = {}


def _unpickled(name: str, token: str, sent: bytes) -> Any:
    """The last of each name is kept. A new copy of a pattern would compile anew, and one of curves be uploaded anew."""
    last = _received.get(name)
    if last is None or last[0] != token:
        last = _received[name] = token, pickle.loads(sent)
    return last[1]


def _compute_sent(
    grid: tuple[str, bytes], curves: tuple[str, bytes], device: str | None, chunk: bytes
) -> Writes:
    """Runs on a worker."""
    run = as_worker(compute, find_devices(device)[0] if device else backend.device())
    whole = pickle.loads(chunk)._replace(**_unpickled("curves", *curves))
    return run(_unpickled("grid", *grid), whole)


def _checked_task(code: str) -> Callable[..., Writes]:
    """`_compute_sent` on a worker that has this code, whenever it joined. Any other worker refuses.

    A nested function travels whole, and its arguments are bytes, so the check needs nothing of the worker's version.
    """

    def fit_chunk(*sent: Any) -> Writes:
        from distributed import get_worker

        from postacc_jax.sweep import executors

        if getattr(executors, "CODE", None) != code:
            raise InputError(
                f"the worker at {get_worker().address} has another version of postacc_jax: "
                "install the same code on every machine, restart the workers, and run the command again"
            )
        return executors._compute_sent(*sent)

    return fit_chunk


def _wait_for_chunks(client: Any, address: str, flying: set[Any]) -> set[Any]:
    """Some finished futures. A cluster without workers is reported, and given up after `PATIENCE`."""
    import distributed

    empty_since = None
    while True:
        with client.as_current(), contextlib.suppress(TimeoutError):
            return distributed.wait(flying, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED").done
        if client.nthreads():
            empty_since = None
        elif empty_since is None:
            empty_since = time.monotonic()
            _log.warning(
                f"the cluster at {address} has no workers; waiting up to {PATIENCE / 60:g} minutes for one"
            )
        elif time.monotonic() - empty_since > PATIENCE:
            raise InputError(
                f"the cluster at {address} has no workers; start one, and run the same command again to resume"
            )


@contextlib.contextmanager
def cluster(grid: SweepGrid, key: str, address: str, device: str | None) -> Iterator[Executor]:
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: install postacc_jax with the extra `cluster`") from None
    try:
        client = distributed.Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {address}: {' '.join(str(error).split())}") from None
    sent_grid, task = (key, cloudpickle.dumps(grid)), _checked_task(CODE)

    @once_for_each
    def sent_curves(curves: Curves, seen: Curves) -> tuple[str, bytes]:
        return uuid.uuid4().hex, pickle.dumps({"curves": curves, "seen": seen})

    def submit(chunk: Chunk) -> Any:
        rest = pickle.dumps(chunk._replace(curves=None, seen=None))  # type: ignore[arg-type]
        return client.submit(task, sent_grid, sent_curves(chunk.curves, chunk.seen), device, rest, pure=False)

    def wait(flying: set[Any]) -> set[Any]:
        done = _wait_for_chunks(client, address, flying)
        for future in done:
            if future.status == "error" and not isinstance(error := future.exception(), InputError):
                raise InputError(f"a worker failed with {error!r}; run the same command again to resume")
        return done

    with client:
        try:
            yield Executor(
                f"the cluster at {address} (workers: {len(client.nthreads())})",
                submit,
                wait,
                lambda: 2 * sum(client.nthreads().values()) + 1,
            )
        except (
            futures.CancelledError,
            distributed.comm.CommClosedError,
            distributed.client.FutureCancelledError,
        ):
            raise InputError(
                f"the scheduler at {address} is gone; run the same command again to resume"
            ) from None
