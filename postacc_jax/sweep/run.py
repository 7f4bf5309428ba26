"""Running a sweep."""

import os
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from postacc_jax.curves import Curves
from postacc_jax.errors import InputError
from postacc_jax.files import beside, check_output, user_path, writing
from postacc_jax.store import Store, load, open_writer, progress
from postacc_jax.sweep import executors
from postacc_jax.sweep.final import compare_runs
from postacc_jax.sweep.plan import CHUNK_SIZE, Plan
from postacc_jax.sweep.scoring import MAX_RIVALS, Rivals
from postacc_jax.sweep.summary import write_summary

_NOT_CSV = (".h5", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip")


def run_sweep(
    curves: Curves,
    out: str | os.PathLike[str],
    *,
    force: bool = False,
    summary: str | os.PathLike[str] | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    log: Callable[[str], None] | None = None,
    **settings: Any,
) -> Store:
    """Fits a grid of patterns and settings to the curves, stores the results and opens them.

    After an interruption, the same call goes on from the last finished chunk.

    Args:
        force: replace `out` and `summary`, and discard a partial sweep of other input or settings.
        summary: a CSV file for the runs.
        device: "cpu", "gpu" or "gpu:0,2". By default all local devices.
        scheduler: the address of a Dask scheduler to compute on.
        chunk_size: about how many trends a chunk holds.
        log: gets a line of text now and then. With it, a terminal also shows a progress bar.
        settings: `patterns`, `kernels`, `steps`, `anchors`, `recencies`, `thresholds`, `min_gains` and `at`,
            each one value or several, and `window=(low, high)`, `within`, `forecast`, `keep`, `loss` and `delta`.
            They mean what the command line's options do.
    """
    say = log or (lambda line: None)
    out, table = user_path(out), None if summary is None else user_path(summary)
    _check_outputs(out, table, force)
    devices = executors.find_devices(None if scheduler else device)
    platform = (device or "").partition(":")[0] if scheduler else devices[0].platform
    plan = Plan(
        curves, CHUNK_SIZE.get(platform, CHUNK_SIZE["cpu"]) if chunk_size is None else chunk_size, **settings
    )
    grid, rivals = plan.grid, Rivals(curves, plan.grid.within)
    key = grid.fingerprint(curves, plan.chunk_size, _version())

    def summarise(partial: Path) -> None:
        if table is not None:
            with load(partial) as store:
                write_summary(store, table)

    executor = (
        executors.cluster(grid, key, scheduler, device) if scheduler else executors.local(grid, devices)
    )
    with (
        jax.default_device(devices[0]),
        executor as workers,
        open_writer(out, force, plan.layout, grid.to_json(), plan.count, key, summarise) as writer,
    ):
        say(
            f"fitting {plan.trends:,} trends of {len(curves):,} curve{'s' * (len(curves) > 1)} on {workers.description}"
        )
        if writer.done.any():
            say(f"resuming: {writer.done.sum():,} of {plan.count:,} chunks are done")
        if (rivals.size > MAX_RIVALS).any():
            say(f"no DMR for groups of over {MAX_RIVALS:,} curves; --within makes smaller ones")
        todo = (chunk for chunk in plan.chunks() if not writer.done[chunk.number])
        with tqdm(
            total=plan.count,
            initial=int(writer.done.sum()),
            unit="chunk",
            leave=False,
            disable=None if log else True,
        ) as bar:
            for chunk, writes in workers.run(todo):
                writer.write(writes + plan.known_writes(chunk), chunk.number)
                bar.update()
        compare_runs(writer, curves, grid, rivals)
    return load(out, grid.patterns)


def _check_outputs(out: Path, table: Path | None, force: bool) -> None:
    check_output(out, force)
    if out.suffix.lower() in (".csv", *_NOT_CSV[1:]):
        raise InputError(f"a store is an HDF5 file, so it cannot be {out}; --summary writes the runs as CSV")
    if table is None:
        return
    if table.resolve() in [beside(out, suffix).resolve() for suffix in ("", ".partial", ".lock")]:
        raise InputError(f"the store and the summary cannot both be {table}")
    if table.suffix.lower() in _NOT_CSV:
        raise InputError(f"the summary is a CSV file, so it cannot be {table}")
    with writing(out):
        found = progress(beside(out, ".partial")) if table.exists() else None
    # A sweep that was killed just before its last rename has written the summary itself.
    check_output(table, force or (found is not None and bool(found[1].all())))


def _version() -> str:
    try:
        return version("postacc_jax")
    except PackageNotFoundError:
        return ""
