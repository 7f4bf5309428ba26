"""Writes a store's report: one HTML file that needs no network."""

import contextlib
import os
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import jinja2

from postacc_jax.curves import Within
from postacc_jax.errors import InputError
from postacc_jax.files import check_output, followed, user_path, whole_text
from postacc_jax.patterns import Pattern
from postacc_jax.report import tables
from postacc_jax.report.chart_data import chart_data
from postacc_jax.report.gain_sections import what_more_buys, where_to_stop
from postacc_jax.report.gallery import gallery
from postacc_jax.report.labels import SCORES, counted, describe
from postacc_jax.report.predictions import predict
from postacc_jax.report.runs import SETTINGS, read_runs
from postacc_jax.report.trend_sections import best_family, where_trends_settle
from postacc_jax.report.winner_section import who_wins
from postacc_jax.store import Store, load
from postacc_jax.traces import REASONS
from postacc_jax.wording import NO_FORECAST, percent, printable

MAX_CURVES = 100_000


def _contents(store: Store, at: float | None, within: Within, coverage: float) -> dict[str, Any]:
    if not 0 < (count := len(store.curves)) <= MAX_CURVES:
        raise InputError(
            f"{store.path} has {count:,} curves, and a report takes from 1 to {MAX_CURVES:,}"
            + (": sweep a part of them, or read store.runs" if count else "")
        )
    runs = read_runs(store)
    found = predict(store, at, within, coverage, runs.settings().get("min_gain", 1.0))
    run_columns, cut = tables.run_columns(runs)
    curve_columns = tables.curve_columns(found)
    varying = {column["name"] for column in run_columns}
    return {
        "name": printable(store.path.name),
        "summary": f"{counted(count, 'curve')} of kind {store.kind}, {counted(len(runs.table), 'run')}",
        "notes": runs.notes + cut,
        "sections": [
            who_wins(found),
            where_to_stop(found),
            what_more_buys(found),
            where_trends_settle(found, runs),
            *([best_family(runs.ranking)] if runs.ranking else []),
        ],
        "shared": describe(runs.settings(tuple(name for name in SETTINGS if name not in varying))),
        "score": SCORES[store.kind],
        "gallery": gallery(found, runs),
        "data": {
            "names": tables.name_columns(found, run_columns + curve_columns),
            "runs": run_columns,
            "curves": curve_columns,
            "reasons": REASONS,
            "no_forecast": NO_FORECAST,
            "coverage": percent(coverage),
            "chart": chart_data(found, runs),
        },
    }


def write_report(
    store: Store | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    at: float | None = None,
    within: Within = "auto",
    coverage: float = 0.9,
    patterns: Sequence[Pattern | str] | Pattern | str = (),
    force: bool = False,
    log: Callable[[str], None] | None = None,
) -> None:
    """Writes a page with a store's answers, a table of its runs, and plots.

    Args:
        store: an open store, or its path.
        at: the size at which curves are compared. By default the sweep's largest `at` if that lies ahead of
            every curve, and otherwise as in `compare`: 4 times each group's largest size.
        within: the keys in which rivals agree, as in `compare`. "auto" prefers those that the sweep was given.
        patterns: your own families, so that their trends can be drawn.
        force: replace `out`.
        log: gets the answers, and a line for whatever the page leaves out.
    """
    if at is not None and not isinstance(at, Real):
        raise InputError(f"`at` is one size, not {at!r:.40}")
    if log is not None and not callable(log):
        raise InputError(f"`log` is a function such as print, not {log!r:.40}")
    out, source = followed(user_path(out)), store.path if isinstance(store, Store) else user_path(store)
    if os.path.realpath(out) == os.path.realpath(source):
        raise InputError(f"{out} is the store, and cannot be the report too")
    check_output(out, force)
    with contextlib.nullcontext(store) if isinstance(store, Store) else load(source) as opened:
        opened.add_patterns(patterns)
        contents = _contents(opened, at, within, coverage)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    check_output(out, force)  # it may have appeared meanwhile
    with whole_text(out) as file:
        file.writelines(templates.get_template("page.html").generate(contents))
    if log:
        for line in [*(f"{a.question} {a.headline}" for a in contents["sections"]), *contents["notes"]]:
            log(line)
