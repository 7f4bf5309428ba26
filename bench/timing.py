"""Clocks, processes and the rows that the benchmarks print."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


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


def _environment(cache: str | None, checkout: Path | None) -> dict[str, str]:
    changes = {"JAX_COMPILATION_CACHE_DIR": cache} if cache else {}
    if checkout:
        changes["PYTHONPATH"] = os.pathsep.join(str(checkout.resolve() / part) for part in ("", "kernels"))
    return os.environ | changes


def process(
    *arguments: object, cache: str | None = None, checkout: Path | None = None
) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process.

    It has its own compilation cache if one is named, and runs the code of another checkout if one is.
    """
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=_environment(cache, checkout), cwd=checkout
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def printed_number(program: str, checkout: Path | None = None) -> float:
    """What a Python program prints, in a process of its own."""
    command = [sys.executable, "-c", program]
    return float(subprocess.check_output(command, env=_environment(None, checkout), cwd=checkout))


def report(work: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{work:48} {figure:58} {target:14} {verdict}".rstrip(), flush=True)


def settings_grid(count: int) -> dict[str, list[float]]:
    """That many recencies for a sweep, around the default."""
    return {"recencies": [2 + (i - count // 2) / count for i in range(count)]}
