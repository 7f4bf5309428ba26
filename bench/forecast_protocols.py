"""The protocols that cut curves into what a forecast sees and what it is scored on."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

import postacc_jax as pa
from bench import data
from postacc_jax.curves import Ragged, find_groups
from postacc_jax.forecasts.training import shipped

SHARES = (0.1, 0.2, 0.4)
MODES = ("alone", "group", "history")


class Case(NamedTuple):
    seen: pa.Curves
    at: np.ndarray  # (curve, target), padded with NaN
    truth: np.ndarray
    measure: Callable[[np.ndarray, np.ndarray], np.ndarray]  # each curve's error, given forecast and truth
    history: pa.Curves | None = None

    def error(self, forecast: np.ndarray) -> float:
        return float(self.measure(forecast, self.truth).mean())

    @property
    def last_value(self) -> np.ndarray:
        return np.broadcast_to(self.seen.last_score[:, None], self.at.shape)

    def coverage(self, low: np.ndarray, high: np.ndarray) -> float:
        inside = (low <= self.truth) & (self.truth <= high)
        return float(np.mean(inside, axis=1, where=np.isfinite(self.truth)).mean())


def points(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 100 * np.abs(forecast - truth)[:, 0]


def mape(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return 100 * np.mean(np.abs(forecast / truth - 1), axis=1, where=np.isfinite(truth))


def log_rms(forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.log(forecast / truth) ** 2, axis=1, where=np.isfinite(truth)))


def cut(curves: pa.Curves, share: float, start: float = 1.0, measure: Callable = points) -> Case:
    """Sizes up to `share` of the last are seen, if five or more, and those from `start` of it are targets."""
    curves = curves[curves.up_to(1.01 * share * curves.last_size).layout.count >= 5]
    wanted = curves.size >= start * curves.layout.spread(curves.last_size)
    at, truth = (curves.layout.keep(wanted).pad(v[wanted]) for v in (curves.size, curves.score))
    return Case(curves.up_to(1.01 * share * curves.last_size), at, truth, measure)


def runs(folder: Path, name: str, split: str) -> pa.Curves:
    """Each task's first 100 runs with finite scores, in the file's order, if there are 6 or more."""
    table = pd.read_csv(folder / f"{name}.csv.gz").query("split == @split")
    table = table[np.isfinite(table["score"]).groupby([table["task"], table["run"]]).transform("all")]
    keys = table[["task", "run"]].drop_duplicates().groupby("task").head(100)
    keys = pd.MultiIndex.from_frame(keys[keys.groupby("task")["run"].transform("size") >= 6])
    curves = pa.read_curves(
        table[pd.MultiIndex.from_frame(table[["task", "run"]]).isin(keys)],
        size="size", score="score", by=["task", "run"], kind=shipped.RUN_FILES[name], axis="steps",
    )  # fmt: skip
    return curves[curves.keys.get_indexer(keys)]


def cut_runs(curves: pa.Curves, share: float) -> Case:
    """Every other run is finished. An error is in units of its task's interquartile range, and at most 5."""
    task = curves.keys.get_level_values("task")
    last = pd.Series(curves.last_score).groupby(task)
    spread = pd.Series(
        (last.transform("quantile", 0.75) - last.transform("quantile", 0.25)).array, curves.keys
    )
    finished = last.cumcount().to_numpy() % 2 == 0
    case = cut(curves[~finished], share)
    unit = np.maximum(spread[case.seen.keys].to_numpy(), 1e-9)
    return case._replace(
        measure=lambda forecast, truth: np.minimum(np.abs(forecast - truth)[:, 0] / unit, 5),
        history=curves[finished],
    )


def vision(folder: Path) -> Case:
    table = pd.read_csv(folder / "scaling_sample.csv.gz").query("domain == 'IC'")
    curves = table.groupby(["task", "model"])
    seen, later = ([rows[rows.training == part] for _, rows in curves] for part in (1, 0))
    layout = Ragged(np.array([len(rows) for rows in later]))
    at, truth = (layout.pad(pd.concat(later)[name].to_numpy(float)) for name in ("size", "loss"))
    keys = pd.MultiIndex.from_tuples(list(curves.groups), names=["task", "model"])
    sizes, scores = ([rows[name] for rows in seen] for name in ("size", "loss"))
    return Case(pa.Curves(sizes, scores, "error", keys=keys), at, truth, log_rms)


def member(forecaster: pa.Forecaster, i: int) -> pa.Forecaster:
    return pa.Forecaster(jax.tree.map(lambda v: v[i : i + 1], forecaster.network))


def distribution(case: Case, forecaster: pa.Forecaster, mode: str) -> pa.Distribution:
    history = case.history if mode == "history" else None
    return forecaster.predict(case.seen, history=history, context=mode != "alone")


def sets(
    folder: Path, tuning: bool
) -> Iterator[tuple[str, Callable[[pa.Forecaster], list[list[tuple[Case, pa.Forecaster]]]]]]:
    """For each set, the cases of each share seen, with the forecaster that may be scored on them.

    That is the whole one on a test split. Training curves are scored by the one member that left them out.
    """

    def scored(curves: pa.Curves, case: Callable, shares: tuple, held_out: bool) -> Callable:
        folds = np.zeros(len(curves), int) if held_out else shipped.folds(curves)
        cases = [[(case(folds == i, share), i) for i in np.unique(folds)] for share in shares]
        return lambda whole: [
            [(one, whole if held_out else member(whole, i)) for one, i in row] for row in cases
        ]

    for name in shipped.RUN_FILES:
        curves = runs(folder, name, "train" if tuning else "test")
        yield name, scored(curves, lambda own, share, c=curves: cut_runs(c[own], share), SHARES, not tuning)
    for version in ("10", "11"):
        whole = data.lcdb(folder, version)
        held_out = version == "10" and not tuning
        known = data.training_split(whole)
        curves = data.test_split(whole) if held_out else known

        def case(own: np.ndarray, share: float, curves: pa.Curves = curves, known: pa.Curves = known) -> Case:
            return cut(curves[own], share)._replace(history=known[~own] if curves is known else known)

        yield f"lcdb{version}", scored(curves, case, SHARES, held_out)
    taggers = pa.example_curves()
    yield (
        "taggers",
        scored(taggers, lambda own, share: cut(taggers[own], share, 0.375, mape), SHARES[:2], False),
    )


def regrets(case: Case, choice: np.ndarray) -> np.ndarray:
    """For each group, how far the curve with the best `choice` ends behind the best.

    In points on a bounded scale, and otherwise as a share of the gap from the median to the best.
    """
    kind, group = case.seen.scale, find_groups(case.seen.keys).index
    last = np.isfinite(case.truth).sum(axis=1) - 1
    rows = np.arange(len(group))
    table = pd.DataFrame(
        {
            "group": group,
            "at": case.at[rows, last],
            "final": kind.mirror(case.truth[rows, last]),
            "choice": kind.mirror(choice[rows, last]),
        }
    )
    found = []
    for _, rivals in table.groupby("group"):
        best = rivals["final"].max()
        unit = kind.top / 100 if kind.top else best - rivals["final"].median()
        if len(rivals) > 1 and unit > 0:
            found.append((best - rivals["final"][rivals["choice"].idxmax()]) / unit)
    return np.array(found)
