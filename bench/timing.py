"""Clocks, processes and the rows that the benchmarks print."""

import os
import subprocess
import sys
import time
from collections.abc import Callable


def best_time(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def pin(cores: int) -> None:
    """Confines this process and its children. Call it before JAX starts its threads."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])


def process(*arguments: object, cache: str | None = None) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process, with its own compilation cache if one is named."""
    environment = os.environ | ({"JAX_COMPILATION_CACHE_DIR": cache} if cache else {})
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def report(work: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{work:48} {figure:58} {target:14} {verdict}".rstrip(), flush=True)


def settings_grid(count: int) -> dict[str, list[float]]:
    """That many recencies for a sweep, around the default."""
    return {"recencies": [2 + (i - count // 2) / count for i in range(count)]}
