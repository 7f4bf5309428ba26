"""Where chunks are computed: this machine's devices, or a Dask cluster. Only a few are in flight at a time."""

import contextlib
import itertools
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

import jax

from postacc_jax.errors import InputError
from postacc_jax.parallel import as_worker, worker_count
from postacc_jax.store import Writes
from postacc_jax.sweep.chunks import Chunk, compute
from postacc_jax.sweep.grid import Grid
from postacc_kernels import backend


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


def _name(device: jax.Device) -> str:
    return f"{device.platform}:{device.id}" + ("" if device.platform == "cpu" else f" ({device.device_kind})")


@contextlib.contextmanager
def local(grid: Grid, devices: list[jax.Device]) -> Iterator[Executor]:
    with jax.default_device(devices[0]):
        threads = (
            max(worker_count(), len(devices))
            if devices[0].platform == "cpu"
            else worker_count() * len(devices)
        )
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


_grids: dict[str, Grid] = {}


def _remote(key: str, sent: bytes, device: str | None, chunk: Chunk) -> Writes:
    """Runs on a worker. The grid is unpickled once, since each new copy of a pattern would compile anew."""
    import cloudpickle

    grid = _grids.get(key)
    if grid is None:
        _grids.clear()
        grid = _grids.setdefault(key, cloudpickle.loads(sent))
    return as_worker(compute, find_devices(device)[0] if device else backend.device())(grid, chunk)


@contextlib.contextmanager
def cluster(grid: Grid, key: str, address: str, device: str | None) -> Iterator[Executor]:
    try:
        import cloudpickle
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: install postacc_jax with the extra `cluster`") from None
    try:
        client = distributed.Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {address}: {' '.join(str(error).split())}") from None
    sent = cloudpickle.dumps(grid)

    def wait(flying: set[Any]) -> set[Any]:
        with client.as_current():
            done = distributed.wait(flying, return_when="FIRST_COMPLETED").done
        for future in done:
            if future.status == "error" and not isinstance(error := future.exception(), InputError):
                raise InputError(f"a worker failed with {error!r}; run the same command again to resume")
        return done

    with client:
        try:
            yield Executor(
                f"the cluster at {address} (workers: {len(client.nthreads())})",
                lambda chunk: client.submit(_remote, key, sent, device, chunk, pure=False),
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
