"""The forecaster's targets: python -m bench.forecast FOLDER. It exits with 1 if one is missed.

FOLDER holds the curves that docs/forecaster.md lists, and scaling_sample.csv.gz.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import postacc_jax as pa
from bench import data, forecast_monitor
from bench import forecast_protocols as protocols
from bench.forecast_baselines import paper, weighted_power_law
from bench.forecast_protocols import MODES, Case
from bench.timing import best_time
from postacc_jax.curves import find_groups

TARGETS = {  # of the last value's error, in each mode
    "lcbench": (0.58, 0.52, 0.48),
    "taskset": (0.88, 0.87, 0.85),
    "dopamine": (0.98, 0.92, 0.60),
    "dreamer": (0.98, 0.92, 0.62),
    "lcdb10": (0.54, 0.50, 0.47),
}
Check = tuple[str, bool]  # a line of the report, and whether its target is met
Row = list[tuple[Case, pa.Forecaster]]  # the cases of one share seen


def bands(case: Case, distribution: pa.Distribution) -> np.ndarray:
    return distribution.scores(np.nan_to_num(case.at, nan=1.0), 0.9)


def pooled(row: Row, figures: list) -> np.ndarray:
    """The mean over curves, of figures for each case."""
    return np.average(figures, axis=0, weights=[len(case.seen) for case, _ in row])


def figures(rows: list[Row], mode: str) -> np.ndarray:
    """For each share seen: the error, the last value's, and the coverage."""

    def of(case: Case, forecaster: pa.Forecaster) -> tuple[float, float, float]:
        value, low, high = bands(case, protocols.distribution(case, forecaster, mode))
        return case.error(value), case.error(case.last_value), case.coverage(low, high)

    return np.array([pooled(row, [of(*part) for part in row]) for row in rows])


def covers(share: float) -> Check:
    return f"    the 90% interval covers {share:.1%} (target 86% to 95%)", 0.86 <= share <= 0.95


def accuracy(name: str, rows: list[Row]) -> Iterator[Check]:
    for mode, target in zip(MODES, TARGETS.get(name, [np.inf] * 3), strict=True):
        error, last, coverage = figures(rows, mode).T
        ratio = (error / last).mean()
        yield f"{name}, {mode}: {ratio:.3f} of the last value's error (target {target})", ratio <= target
        yield covers(coverage.mean())


def taggers(rows: list[Row]) -> Iterator[Check]:
    theirs = [
        [pooled(row, [case.error(rival(case)) for case, _ in row]) for rival in (paper, weighted_power_law)]
        for row in rows
    ]
    for mode in MODES[:2]:
        for share, (error, _, coverage), (papers, law) in zip(
            (10, 20), figures(rows, mode), theirs, strict=True
        ):
            line = f"taggers, {mode}, {share}% seen: MAPE {error:.3f}; weighted power law {law:.3f}"
            yield (
                f"{line}; {error / papers:.2f} of the paper's {papers:.3f} (target 0.35)",
                error <= 0.35 * papers,
            )
            yield covers(coverage)


def vision(folder: Path, forecaster: pa.Forecaster) -> Iterator[Check]:
    case = protocols.vision(folder)
    last, law = case.error(case.last_value), case.error(weighted_power_law(case))
    rivals = f"last value {last:.4f}, weighted power law {law:.4f}"
    for mode in MODES[:2]:
        error, _, coverage = figures([[(case, forecaster)]], mode)[0]
        yield f"vision, {mode}: {error:.4f} (target 0.021); {rivals}", error <= 0.021
        yield covers(coverage)


def regret(name: str, row: Row) -> Iterator[Check]:
    last = np.concatenate([protocols.regrets(case, case.last_value) for case, _ in row]).mean()
    most = 0.5 if name == "lcdb10" else 1
    for mode in MODES[1:]:
        found = [
            protocols.regrets(case, bands(case, protocols.distribution(case, own, mode))[0])
            for case, own in row
        ]
        ours = np.concatenate(found).mean()
        yield (
            f"{name}, {mode}, 10% seen: regret {ours:.3f}; last value {last:.3f} (target {most} of it)",
            ours <= most * last,
        )


def contests(case: Case, forecaster: pa.Forecaster, rng: np.random.Generator) -> pd.DataFrame:
    """Each curve's stated chance and whether it won: in its whole group, and in a random pair from it."""
    distribution, group = forecaster.predict(case.seen), find_groups(case.seen.keys).index
    last = np.isfinite(case.truth).sum(axis=1) - 1
    at, final = (
        values[np.arange(len(last)), last] for values in (case.at, case.seen.scale.mirror(case.truth))
    )
    order = rng.permutation(len(group))
    pair = pd.Series(order).groupby(group[order]).cumcount().to_numpy()[np.argsort(order)] // 2
    tables = []
    for contest in (group, group * len(group) + pair):
        keys = pd.MultiIndex.from_arrays([contest, np.arange(len(group))], names=["task", "curve"])
        renamed = pa.Curves.from_flat(
            *(getattr(case.seen, n) for n in ("layout", "size", "score", "weight", "scale")), keys
        )
        result = pa.compare(replace(distribution, batch=renamed), at, crossings=False)
        won = pd.Series(final == pd.Series(final).groupby(contest).transform("max"))
        credit = won / won.groupby(contest).transform("sum")  # a tie is shared
        tables.append(pd.DataFrame({"chance": result.probability, "won": credit})[result.rivals > 0])
    return pd.concat(tables)


def calibration(name: str, rows: list[Row]) -> Iterator[Check]:
    rng = np.random.default_rng(0)
    table = pd.concat(contests(*part, rng) for row in rows for part in row)
    for least in (0.5, 0.9, 0.99):
        if len(sure := table[table["chance"] > least]):
            won, error = sure["won"].mean(), np.sqrt(least * (1 - least) / len(sure))
            line = f"{name}: {len(sure)} chances over {least:.0%}, {sure['chance'].mean():.1%} on average"
            yield f"{line}, came true in {won:.1%}", won >= least - 2 * error


def identical(forecaster: pa.Forecaster) -> Iterator[Check]:
    rng, keys = (
        np.random.default_rng(0),
        pd.MultiIndex.from_product([range(500), ["a", "b"]], names=["task", "model"]),
    )
    for sizes in (1000 * 2.0 ** np.arange(7), np.arange(1.0, 31)):
        for noise in (0.3, 1.5):
            scores = 90 - 25 * (sizes / sizes[0]) ** -0.45 + rng.normal(0, noise, (len(keys), len(sizes)))
            share = (
                2
                * (
                    pa.compare(
                        pa.Curves(sizes, scores, "percent", keys=keys), forecaster=forecaster
                    ).probability
                    > 0.9
                ).mean()
            )
            line = f"identical learners, {len(sizes)} sizes, noise {noise}: over 90% in {share:.1%} of pairs"
            yield f"{line} (target at most 15%)", share <= 0.15


def unrelated(name: str, rows: list[Row]) -> Check:
    """Groups of 12 curves, drawn at random from all the tasks."""

    def shuffled(case: Case) -> Case:
        seen, order = case.seen, np.random.default_rng(0).permutation(len(case.seen))
        keys = pd.MultiIndex.from_arrays([order // 12, order], names=["task", "curve"])
        return case._replace(
            seen=pa.Curves.from_flat(
                seen.layout, seen.size, seen.score, None, seen.scale, keys, axis=seen.axis
            )
        )

    mixed = figures([[(shuffled(case), own) for case, own in row] for row in rows], "group")[:, 0]
    rise = (mixed / figures(rows, "alone")[:, 0]).mean() - 1
    return f"{name}: unrelated groups change the error by {rise:+.1%} (target under 3%)", rise < 0.03


def held_out(folder: Path, tuning: bool, forecaster: pa.Forecaster, only: str) -> Iterator[Check]:
    for name, scored in protocols.sets(folder, tuning):
        rows = [[part for part in row if len(part[0].seen)] for row in scored(forecaster)]
        if only == "accuracy":
            yield from taggers(rows) if name == "taggers" else accuracy(name, rows)
            yield from [] if name == "taggers" else [unrelated(name, rows)]
        else:
            yield from regret(name, rows[0])
            yield from calibration(name, rows)
    if only == "winners":
        yield from identical(forecaster)
    elif not tuning:
        yield from vision(folder, forecaster)


def speed() -> Iterator[Check]:
    for count, levels, target in (
        (10_000, 16, 2.0),
        (100_000, 16, np.inf),
        (1, 16, np.inf),
        (1, 1_000_000, np.inf),
    ):
        keys = pd.MultiIndex.from_arrays(np.divmod(np.arange(count), 20), names=["dataset", "learner"])
        curves = pa.Curves(*data.synthetic(count, levels), keys=keys)
        alone, related = (
            best_time(
                lambda c=curves, context=context: pa.forecast(c, [2e6, 8e6], context=context),
                1 + (count < 50_000),
                count < 50_000,
            )
            for context in (False, True)
        )
        yield (
            f"{count:,} curves of {levels:,} levels: {alone:.3g} s alone, {related:.3g} s with context",
            related <= target,
        )
    for levels in (100, 1_000, 10_000, 100_000):
        (sizes,), (scores,) = data.synthetic(1, levels)
        monitor, rest = (
            pa.Monitor("percent", sizes=sizes[:-51], scores=scores[:-51]),
            zip(sizes[-51:], scores[-51:], strict=True),
        )
        took = 1000 * np.median(
            [best_time(lambda m=monitor, r=rest: m.update(*next(r)), 1, False) for _ in range(51)]
        )
        yield f"a monitor step after {levels:,} observations: {took:.1f} ms (target 3)", took <= 3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["accuracy", "winners", "monitor", "speed"])
    parser.add_argument("--tuning", action="store_true", help="use only curves that designs may be chosen on")
    parser.add_argument("--weights", type=Path, help="for accuracy and winners, in place of the shipped ones")
    args = parser.parse_args()
    forecaster = pa.Forecaster.load(args.weights) if args.weights else pa.Forecaster.shipped()
    parts = {name: held_out(args.folder, args.tuning, forecaster, name) for name in ("accuracy", "winners")}
    parts |= {"monitor": forecast_monitor.checks(args.folder, args.tuning), "speed": speed()}
    missed = 0
    for part in [args.only] if args.only else parts:
        for line, met in parts[part]:
            print(line + ("" if met else "  MISSED"), flush=True)
            missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
