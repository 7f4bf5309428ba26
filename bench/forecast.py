"""The forecaster's targets, beside three baselines: python -m bench.forecast FOLDER.

FOLDER holds lcdb10.csv.gz, lcdb11.csv.gz and scaling_sample.csv.gz. Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import postacc_jax as pa
from bench import data, forecast_monitor
from bench.forecast_baselines import BASELINES, Task, cut, log_rms, mape, points
from bench.forecast_train import corpus_folds, dataset_folds
from postacc_jax.curves import find_groups
from postacc_jax.curves.ragged import Ragged

COVERAGE = 0.9
Check = tuple[str, bool]  # a line of the report, and whether its target is met


def by_everyone(task: Task) -> np.ndarray:
    """Value, low and high from the public call."""
    result = pa.forecast(task.seen, np.nan_to_num(task.at, nan=1.0), COVERAGE)
    return np.stack([result.value, result.low, result.high])


def by_stranger(curves: pa.Curves, folds: np.ndarray) -> Callable[[Task], np.ndarray]:
    """Forecasts each of these rising curves with the one member that was trained without it."""

    def predict(task: Task) -> np.ndarray:
        bands, fold = np.empty((3, *task.at.shape)), folds[curves.keys.get_indexer(task.seen.keys)]
        for i in np.unique(fold):
            member = pa.Forecaster(jax.tree.map(lambda v, i=i: v[i : i + 1], pa.Forecaster.shipped().network))
            bands[:, fold == i] = member.predict(task.seen[fold == i]).scores(task.at[fold == i], COVERAGE)
        return bands

    return predict


def vision(folder: Path) -> Task:
    table = pd.read_csv(folder / "scaling_sample.csv.gz").query("domain == 'IC'")
    seen, later = (
        [rows[rows.training == part] for _, rows in table.groupby(["task", "model"])] for part in (1, 0)
    )
    layout = Ragged(np.array([len(rows) for rows in later]))
    at, truth = (layout.pad(pd.concat(later)[name].to_numpy(float)) for name in ("size", "loss"))
    return Task(
        pa.Curves([rows["size"] for rows in seen], [rows["loss"] for rows in seen], "error"),
        at,
        truth,
        log_rms,
    )


def per_curve(values: np.ndarray, task: Task) -> float:
    return float(np.mean(values, axis=1, where=np.isfinite(task.truth)).mean())


def interval_score(low: np.ndarray, high: np.ndarray, task: Task) -> float:
    """The width, plus 2 / (1 - coverage) times the distance of the truth from the interval, in points."""
    miss = np.maximum(low - task.truth, 0) + np.maximum(task.truth - high, 0)
    return per_curve(high - low + 2 / (1 - COVERAGE) * miss, task) * 100 / task.seen.scale.target


def calibrated(value: np.ndarray, task: Task) -> np.ndarray:
    """One width for each half doubling of distance, set with hindsight on the very targets that are scored."""
    distance = np.round(2 * np.log2(task.at / task.seen.size[task.seen.layout.last][:, None]))
    width = np.zeros_like(value)
    for step in np.unique(distance[np.isfinite(distance)]):
        width[distance == step] = np.quantile(np.abs(value - task.truth)[distance == step], COVERAGE)
    return np.clip([value - width, value + width], 0, task.seen.scale.target)


def accuracy(name: str, task: Task, predict: Callable, versus: str | None, target: float) -> Iterator[Check]:
    value, low, high = predict(task)
    others = {key: baseline(task) for key, baseline in BASELINES.items()}
    error, errors = task.error(value), {key: task.error(v) for key, v in others.items()}
    listed = ", ".join(f"{key} {v:.3f}" for key, v in errors.items())
    yield (
        f"{name}, {len(task.seen)} curves: error {error:.3f}; {listed}",
        error <= errors["weighted power law"],
    )
    figure = error / errors[versus] if versus else error
    yield f"    {figure:.3f}{f' of {versus}' if versus else ''} (target {target})", figure <= target
    covered = per_curve((low <= task.truth) & (task.truth <= high), task)
    yield f"    the 90% interval covers {covered:.1%} (target 85% to 96%)", 0.85 <= covered <= 0.96
    ours, theirs = (
        interval_score(low, high, task),
        interval_score(*calibrated(others["weighted power law"], task), task),
    )
    yield f"    interval score {ours:.2f}; weighted power law {theirs:.2f}", ours < theirs


def winners(name: str, curves: pa.Curves, within: str, predict: Callable) -> Iterator[Check]:
    """Among the curves of each group that reach its largest size."""
    task = cut(curves, 0.1)
    largest = (
        pd.Series(task.at[:, 0])
        .groupby(find_groups(task.seen.keys, within).index)
        .transform("max")
        .to_numpy()
    )
    task = task.select(task.at[:, 0] >= 0.99 * largest)
    group, rising = find_groups(task.seen.keys, within).index, task.seen.scale.mirror
    final = pd.Series(rising(task.truth[:, 0]))
    won = (final == final.groupby(group).transform("max")).to_numpy()
    guesses = (predict(task)[0], BASELINES["last value"](task))
    picks = [pd.Series(rising(v[:, 0])).groupby(group).idxmax()[np.bincount(group) > 1] for v in guesses]
    ours, theirs = (won[pick].mean() for pick in picks)
    line = f"{name}, {len(picks[0])} contests, 10% seen: the winner is named in {ours:.0%}; last value {theirs:.0%}"
    if predict is by_everyone:
        stated = pa.compare(task.seen, task.at[:, 0], within=within).probability[picks[0]]
        line += f"; mean stated chance {stated.mean():.0%}"
    yield line, True


def held_out(folder: Path, tuning: bool) -> Iterator[Check]:
    taggers, lcdb = pa.example_curves(), data.lcdb(folder, "10")
    stranger = by_stranger(taggers, corpus_folds(taggers))
    for share in (0.1, 0.2):
        yield from accuracy(
            f"taggers, {share:.0%} seen", cut(taggers, share, 0.375, mape), stranger, "paper", 0.4
        )
    yield from winners("taggers", taggers, "corpus", stranger)
    if tuning:
        curves = data.training_split(lcdb)
        sets = [("LCDB 1.0 out of fold", curves, by_stranger(curves, dataset_folds(curves)), 0.5)]
    else:
        sets = [
            ("LCDB 1.0 test", data.test_split(lcdb), by_everyone, 0.5),
            ("LCDB 1.1", data.lcdb(folder, "11"), by_everyone, 0.55),
        ]
        yield from accuracy("scaling, vision", vision(folder), by_everyone, None, 0.023)
    for name, curves, predict, target in sets:
        for share in (0.1, 0.2, 0.4):
            yield from accuracy(
                f"{name}, {share:.0%} seen", cut(curves, share, 1, points), predict, "last value", target
            )
        yield from winners(name, curves, "dataset", predict)


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def speed() -> Iterator[Check]:
    pa.forecast(pa.Curves(*data.synthetic(1, 16)), 8e6)
    for count, levels, target in (
        (10_000, 16, 2.0),
        (100_000, 16, None),
        (1, 16, None),
        (1, 1_000_000, None),
    ):
        curves = pa.Curves(*data.synthetic(count, levels))
        took = seconds(lambda c=curves: pa.forecast(c, [2e6, 8e6]), 1 if count > 10_000 else 3)
        yield (
            f"{count:,} curves of {levels:,} levels: {took:.3g} s"
            + (f" (target {target})" if target else ""),
            took <= (target or took),
        )
    for levels in (100, 1_000, 10_000, 100_000):
        (sizes,), (scores,) = data.synthetic(1, levels)
        monitor, rest = (
            pa.Monitor(sizes=sizes[:-51], scores=scores[:-51]),
            zip(sizes[-51:], scores[-51:], strict=True),
        )
        took = 1000 * seconds(lambda m=monitor, r=rest: m.update(*next(r)), 51)
        yield f"a monitor step after {levels:,} observations: {took:.1f} ms (target 5)", took <= 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["accuracy", "monitor", "speed"])
    parser.add_argument("--tuning", action="store_true", help="use only curves that designs may be chosen on")
    args = parser.parse_args()
    parts = {
        "accuracy": held_out(args.folder, args.tuning),
        "monitor": forecast_monitor.checks(args.folder, args.tuning),
        "speed": speed(),
    }
    missed = 0
    for part in [args.only] if args.only else parts:
        for line, met in parts[part]:
            print(line + ("" if met else "  MISSED"), flush=True)
            missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
