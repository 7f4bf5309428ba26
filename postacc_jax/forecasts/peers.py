"""Chooses the few related curves that each forecast attends to, in time linear in the number of curves."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from postacc_jax.curves import Curves, Ragged
from postacc_jax.forecasts.features import MIN_OBSERVATIONS, Summary, summarise
from postacc_kernels.forecast.extrapolants import PAST, to_z, window
from postacc_kernels.forecast.peers import COLUMNS, SLOTS, Pairs, Peers

CANDIDATES = (64, 96)  # at most, of a curve's group and of its learner; those that reach furthest come first
_LOOKS = PAST[::2].astype(np.float32)
_TOP = 4  # of a group's best curves are always peers
_GOLDEN = (5**0.5 - 1) / 2

Labels = Int[np.ndarray, " curve"]
Chosen = Int[np.ndarray, "curve slot"]  # places in the pool, or -1


class Relations(NamedTuple):
    """Curves with equal numbers are runs on one task, the same learner, and one learner with other seeds."""

    group: Labels
    learner: Labels
    family: Labels


class _Candidates(NamedTuple):
    """All curves, sorted by a label and then by how much they are likely to tell."""

    order: Labels
    layout: Ragged
    label: Labels

    @classmethod
    def of(cls, label: Labels, summary: Summary) -> "_Candidates":
        layout = Ragged(np.bincount(label))
        # Among curves of one length, any first few are spread evenly over the scores, from the best.
        spread = np.empty(len(label))
        spread[np.lexsort((-summary.origin, label))] = (layout.level - 1) * _GOLDEN % 1
        reach = np.round(4 * np.log2(summary.last_size / summary.last_size.max()))
        return cls(np.lexsort((spread, -reach, label)), layout, label)

    def first(self, rows: Labels, most: int) -> Chosen:
        start, count = (v[self.label[rows], None] for v in (self.layout.start, self.layout.count))
        places = np.arange(min(most, count.max()))
        return np.where(places < count, self.order[np.minimum(start + places, len(self.order) - 1)], -1)


def _profiles(summary: Summary, span: Float[np.ndarray, " curve"]) -> Float[np.ndarray, "curve column"]:
    t, u = summary.series.t, summary.series.u
    apart = 64.0 * np.arange(len(t))[:, None]  # lays all curves on one rising axis
    wanted = np.clip(span[:, None] * np.linspace(-1, 0, COLUMNS), t[:, :1], t[:, -1:])
    return np.interp(wanted + apart, (t + apart).ravel(), u.ravel()).astype(np.float32)


def _least_units(parts: list[Curves], group: Labels) -> Float[np.ndarray, " curve"]:
    """A reward that has not moved has no scale of its own, so it takes one from its group."""
    high, low = np.full((2, group.max() + 1), [[-np.inf], [np.inf]])
    for ufunc, ends in ((np.maximum, high), (np.minimum, low)):
        ufunc.at(
            ends, group, np.concatenate([ufunc.reduceat(part.score, part.layout.start) for part in parts])
        )
    return 0.003 * (high - low)[group]


def _smallest(cost: Float[np.ndarray, "curve candidate"], count: int) -> Int[np.ndarray, "curve slot"]:
    order = np.argsort(cost, axis=1, kind="stable")[:, :count]
    return np.where(np.isfinite(np.take_along_axis(cost, order, 1)), order, -1)


class Pool:
    """Curves that inform each other: some batches of one kind, end to end. None of the curves may be empty."""

    def __init__(self, parts: list[Curves], relations: Relations) -> None:
        least = np.split(_least_units(parts, relations.group), np.cumsum(list(map(len, parts))))
        summaries = [summarise(part, own) for part, own in zip(parts, least, strict=False)]
        self.summary: Summary = jax.tree.map(lambda *v: np.concatenate(v), *summaries)
        self.relations = relations
        self.count = np.concatenate([part.layout.count for part in parts])
        series = self.summary.series
        self._span = np.maximum(-series.t[:, 0], 1e-6)
        self._log_size = np.log2(self.summary.last_size)
        self._jitter = (series.jitter * series.mass).sum(axis=1) / series.mass.sum(axis=1)
        self.profile = _profiles(self.summary, self._span)
        self._group, self._learner = (_Candidates.of(label, self.summary) for label in relations[:2])

    def _values(
        self, curves: Chosen, t: Float[np.ndarray, "curve any look"]
    ) -> Float[np.ndarray, "curve any look"]:
        """Profiles at their nearest columns."""
        place = t * ((COLUMNS - 1) / self._span[curves]).astype(np.float32)[..., None] + np.float32(
            COLUMNS - 0.5
        )
        return self.profile.take(np.clip(place, 0, COLUMNS - 1).astype(np.intp) + COLUMNS * curves[..., None])

    def _compare(self, rows: Labels, others: Chosen, same_task: bool) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The candidates' pairs; their z at each curve's last size; and how poorly each would serve."""
        summary, own, present = self.summary, rows[:, None], others >= 0
        ceiling, lead = summary.series.ceiling[own], self._log_size[others] - self._log_size[own]
        t = (-window(summary.series.t[own, 0])[..., None] * _LOOKS).astype(np.float32)
        mine, theirs = self._values(own, t), self._values(others, t - lead[..., None].astype(np.float32))
        shift = (summary.origin[others] - summary.origin[own]) / summary.unit[own]
        stretch = summary.unit[others] / summary.unit[own]
        if not same_task:  # scores without a ceiling have no common scale, so the rises so far are matched
            matched = np.ptp(mine, axis=2) / np.maximum(np.ptp(theirs, axis=2), 0.02)
            stretch = np.where(np.isinf(ceiling), matched, stretch)
            shift = np.where(np.isinf(ceiling), -matched * theirs[..., -1], shift)
        shift, stretch = (
            np.clip(v, -1e9, 1e9).astype(np.float32) for v in (shift, np.where(present, stretch, 0))
        )
        top = ceiling[..., None].astype(np.float32)
        z = to_z(shift[..., None] + stretch[..., None] * theirs, top, np)
        miss, now = z - to_z(mine, top, np), z[..., -1]
        distance = np.abs(miss - miss[..., -1:]).mean(axis=2) + (0.6 if same_task else 0.15) * np.abs(now)

        count = present.sum(axis=1, keepdims=True)
        repeat = present & (self.relations.family[others] == self.relations.family[own]) & same_task
        repeat &= repeat.sum(axis=1, keepdims=True) < count  # a name that all share says nothing
        rank = ((np.sign(now) + 1) * present).sum(axis=1, keepdims=True) / np.maximum(2 * count, 1)
        cost = np.log(distance + 1e-4) - np.clip(lead, -1, 2) - 1.5 * repeat
        facts = np.broadcast_arrays(
            shift, stretch, lead, self._span[others], self._jitter[others], repeat, rank, count
        )
        return Pairs._make(facts), np.where(present, now, -np.inf), np.where(stretch > 0, cost, np.inf)

    @np.errstate(all="ignore")
    def choose(self, rows: Labels) -> tuple[Chosen, Pairs]:
        """The peers of some curves, in the kernel's slots."""
        own, group = rows[:, None], self.relations.group
        mates, namesakes = (
            kind.first(rows, most)
            for kind, most in zip((self._group, self._learner), CANDIDATES, strict=True)
        )
        mates, namesakes = (
            np.where(mates == own, -1, mates),
            np.where(group[namesakes] == group[own], -1, namesakes),
        )
        mate_pairs, level, mate_cost = self._compare(rows, mates, same_task=True)
        namesake_pairs, _, namesake_cost = self._compare(rows, namesakes, same_task=False)

        count, slots = (mates >= 0).sum(axis=1, keepdims=True), np.arange(SLOTS[0])
        later = _TOP - 1 + (slots - _TOP + 1) * (count - _TOP) // (SLOTS[0] - _TOP)
        ranks = np.where((slots < _TOP) | (count <= SLOTS[0]), slots, later)
        ranked = np.take_along_axis(
            np.argsort(-level, axis=1, kind="stable"), np.minimum(ranks, mates.shape[1] - 1), 1
        )
        picks = [
            (mates, mate_pairs, np.where(ranks < count, ranked, -1)),
            (mates, mate_pairs, _smallest(mate_cost, SLOTS[1])),
            (namesakes, namesake_pairs, _smallest(namesake_cost, SLOTS[2])),
        ]
        chosen = np.full((len(rows), sum(SLOTS)), -1)
        pairs = Pairs._make(np.zeros(chosen.shape, np.float32) for _ in Pairs._fields)
        for start, (candidates, found, places) in zip(np.cumsum([0, *SLOTS]), picks, strict=False):
            columns, filled = slice(start, start + places.shape[1]), places >= 0
            chosen[:, columns] = np.where(filled, np.take_along_axis(candidates, places, 1), -1)
            for field, values in zip(pairs, found, strict=True):
                field[:, columns] = np.take_along_axis(values, places, 1) * filled
        pairs.span[chosen < 0] = 1.0
        return chosen, pairs

    def peers(self, rows: Labels) -> tuple[Peers, np.ndarray]:
        """With which of the curves can be forecast."""
        chosen, pairs = self.choose(rows)
        return Peers(self.profile[chosen], pairs), self.informed(rows, chosen)

    def informed(self, rows: Labels, chosen: Chosen) -> np.ndarray:
        """Whether each curve, or one of its peers, has enough observations for a forecast."""
        enough = self.count >= MIN_OBSERVATIONS
        return enough[rows] | (enough[chosen] & (chosen >= 0)).any(axis=1)
