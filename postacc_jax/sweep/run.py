"""Running a sweep."""

import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from postacc_jax import __version__
from postacc_jax.curves import Curves, Within, require_curves
from postacc_jax.errors import InputError
from postacc_jax.files import beside, check_output, followed, user_path, writing
from postacc_jax.patterns import Pattern
from postacc_jax.store import VERSION, Store, load, open_writer, progress
from postacc_jax.sweep import executors, verification
from postacc_jax.sweep.final import finish_runs
from postacc_jax.sweep.grid import SweepGrid
from postacc_jax.sweep.plan import ChunkedSweep, SweepSize
from postacc_jax.sweep.scoring import MAX_RIVALS, Rivals
from postacc_jax.sweep.summary import write_summary
from postacc_kernels import backend

Numbers = float | Sequence[float | None] | None
_NOT_CSV = (".h5", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".gz", ".zip")


def run_sweep(
    curves: Curves,
    out: str | os.PathLike[str] = "sweep.h5",
    *,
    patterns: str | Pattern | Sequence[str | Pattern] = "pow3",
    method: str = "default",
    kernels: Numbers = None,
    steps: Numbers = None,
    anchors: Numbers = None,
    recencies: Numbers = None,
    loss: str = "squared",
    delta: float | None = None,
    thresholds: Numbers = None,
    min_gains: Numbers = None,
    at: Numbers = None,
    window: tuple[float | None, float | None] | None = None,
    within: Within = "auto",
    forecast: bool = False,
    verify: int = 0,
    keep: str = "traces",
    summary: str | os.PathLike[str] | None = None,
    force: bool = False,
    dry_run: bool = False,
    device: str | None = None,
    scheduler: str | None = None,
    chunk_size: int | None = None,
    log: Callable[[str], None] | None = None,
    **unknown: Any,
) -> Store | SweepSize:
    """Fits a grid of patterns and settings to the curves, stores the results and opens them.

    Options in the plural, and `at`, take one value or several. After an interruption, the same call goes on
    from the last finished chunk.

    Args:
        patterns: built-in names, "all", `module:name` or your own `Pattern`s.
        method, anchors, recencies, loss, delta: as in `fit_traces`.
        kernels, steps: as in `Curves.scheme`.
        thresholds, min_gains: the limits, as in `Traces.stop`. They all share each fit.
        at: sizes to estimate each run's score at.
        window: the least and the greatest size for MAPE and DMR. By default all beyond the stop.
        within: the key or keys in which the curves of a group agree, "auto" or None. DMR compares within groups.
        forecast: add the forecast at the sizes `at`, with a 90% interval.
        verify: refit this many random trends with another solver. The store's `verification` has the result.
        keep: "traces", or "runs" to store only each run's stop and its trend.
        summary: a CSV file for the runs.
        force: replace `out` and `summary`, and discard a partial sweep of other input or settings.
        dry_run: fit and write nothing, and return the numbers of trends, runs and bytes instead of a store.
        device: "cpu", "gpu" or "gpu:0,2". By default all local devices, or the CPU for a small sweep.
        scheduler: the address of a Dask scheduler to compute on.
        chunk_size: about how many trends a chunk holds.
        log: gets a line of text now and then. With it, a terminal also shows a progress bar.
    """
    for name in unknown:
        known = list(inspect.signature(run_sweep).parameters)[2:-1]
        raise InputError(f"unknown setting {name!r}: choose from {', '.join(known)}")
    require_curves(curves)
    grid = SweepGrid.checked(
        curves,
        patterns=patterns,
        method=method,
        kernels=kernels,
        steps=steps,
        anchors=anchors,
        recencies=recencies,
        thresholds=thresholds,
        min_gains=min_gains,
        at=at,
        window=window,
        within=within,
        forecast=forecast,
        keep=keep,
        loss=loss,
        delta=delta,
    )
    verification.check_verifiable(verify, loss)
    if dry_run:
        return ChunkedSweep(curves, grid, backend.CPU.chunk).size
    path = followed(user_path(out))
    table = None if summary is None else followed(user_path(summary))
    _check_outputs(path, table, force)
    _compute(curves, grid, path, table, force, device, scheduler, chunk_size, log)
    store = load(out, grid.patterns)
    if verify:
        store.verification = verification.verify(store, verify)
        if log:
            log(verification.verdict(store.verification))
    return store


def _compute(
    curves: Curves,
    grid: SweepGrid,
    out: Path,
    table: Path | None,
    force: bool,
    device: str | None,
    scheduler: str | None,
    chunk_size: int | None,
    log: Callable[[str], None] | None,
) -> None:
    say = log or (lambda line: None)
    devices = executors.find_devices(None if scheduler else device)
    if not (device or scheduler):
        devices = executors.worthwhile(devices, curves.layout.total * grid.block_count)
    platform = (device or "").partition(":")[0] if scheduler else devices[0].platform
    if chunk_size is None:
        chunk_size = backend.tuning(platform.lower() or "cpu").chunk
    plan, rivals = ChunkedSweep(curves, grid, chunk_size), Rivals(curves, grid.within)
    key = grid.fingerprint(curves, plan.chunk_size, __version__, VERSION)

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
        open_writer(
            out, force, plan.layout, grid.to_json(), plan.count, key, summarise, plan.inputs
        ) as writer,
    ):
        counted = f"{len(curves):,} curve{'s' * (len(curves) > 1)}"
        say(f"fitting {plan.size.trends:,} trends of {counted} on {workers.description}")
        if writer.done.any():
            say(f"resuming: {writer.done.sum():,} of {plan.count:,} chunks are done")
        if (rivals.size > MAX_RIVALS).any():
            say(f"no DMR for groups of over {MAX_RIVALS:,} curves; --within makes smaller ones")
        todo = (chunk for chunk in plan.chunks() if not writer.done[chunk.number])
        stored = np.zeros(len(curves), bool)  # the curves whose observations this process has written
        with tqdm(
            total=plan.count,
            initial=int(writer.done.sum()),
            unit="chunk",
            leave=False,
            disable=None if log else True,
        ) as bar:
            for chunk, writes in workers.run(todo):
                rows = slice(chunk.first_curve, chunk.first_curve + len(chunk.curves))
                if not stored[rows].all():
                    writes, stored[rows] = writes + plan.observation_writes(chunk), True
                writer.write(writes + plan.known_writes(chunk), chunk.number)
                bar.update()
        finish_runs(writer, plan, rivals)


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
    check_output(table, force or (found is not None and bool(found.done.all())))
