"""Folds, and the nested training sets inside each."""

import heapq
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from postacc_jax.errors import InputError
from postacc_jax.taggers import Corpus

SPLITS = ("auto", "documents", "blocks", "sentences")
MAX_LEVELS = 100_000
_UNEVEN = 1.5  # "auto" gives up on documents when a fold would be this many times its share


class Fold(NamedTuple):
    """Numbers of sentences. Each training set is a prefix of `train`."""

    train: Int[np.ndarray, " train"]
    test: Int[np.ndarray, " test"]
    sizes: Int[np.ndarray, " train"]  # the words in each prefix


def _deal(sizes: Int[np.ndarray, " n"], folds: int, random: np.random.Generator) -> Int[np.ndarray, " n"]:
    """Give each unit, in random order, to the fold that has the fewest words."""
    loads = [(0, fold) for fold in range(folds)]
    owner = np.empty(len(sizes), dtype=np.int64)
    for unit in random.permutation(len(sizes)).tolist():
        load, owner[unit] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[unit]), loads[0][1]))
    return owner


def _blocks(corpus: Corpus, folds: int) -> Int[np.ndarray, " sentence"]:
    """Runs of sentences with about equal numbers of words, none of them empty."""
    ranks = np.arange(1, folds)
    cuts = np.searchsorted(corpus.offsets, ranks * len(corpus.words) / folds)
    cuts = np.minimum(np.maximum.accumulate(cuts - ranks), len(corpus) - folds) + ranks
    return np.searchsorted(cuts, np.arange(len(corpus)), "right")


def make_folds(corpus: Corpus, folds: int = 10, split: str = "auto", seed: int = 0) -> tuple[list[Fold], str]:
    """The folds, and the split that made them. They depend on the lengths of sentences, not on tags."""
    if split not in SPLITS:
        raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if folds < 2:
        raise InputError(f"need 2 or more folds, not {folds}; for a single test set add --first-folds 1")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    if len(corpus) < folds:
        raise InputError(f"{corpus.name} has {len(corpus):,} sentences, too few for {folds:,} folds")
    random = np.random.default_rng(seed)
    order = random.permutation(len(corpus))
    lengths = corpus.lengths
    documents = np.unique(corpus.documents, return_inverse=True)[1]
    if split in ("auto", "documents"):
        owner = _deal(np.bincount(documents, lengths), folds, random)[documents]
        loads = np.bincount(owner, lengths, folds)
        if split == "documents" and not loads.all():
            raise InputError(f"{corpus.name} has {documents.max() + 1} documents, too few for {folds} folds")
        if split == "auto":
            split = "documents" if loads.all() and loads.max() <= _UNEVEN * loads.mean() else "blocks"
    if split == "blocks":
        owner = _blocks(corpus, folds)
    elif split == "sentences":
        owner = _deal(lengths, folds, random)
    trains = (order[owner[order] != fold] for fold in range(folds))
    return [
        Fold(train, np.flatnonzero(owner == fold), np.cumsum(lengths[train]))
        for fold, train in enumerate(trains)
    ], split


def plan_levels(
    folds: list[Fold], kernel: int, step: int, max_size: int | None = None
) -> tuple[Int[np.ndarray, " level"], Int[np.ndarray, "level fold"]]:
    """Each level's mean size in words, and the sentences that each fold trains on there.

    Level i ends at the first sentence end at or beyond word `kernel + (i - 1) * step`.
    """
    if kernel < 1 or step < 1:
        raise InputError(f"the kernel and the step must be 1 word or more, not {kernel} and {step}")
    available = min(int(fold.sizes[-1]) for fold in folds)
    if kernel > available:
        raise InputError(f"the kernel of {kernel:,} words is more than the {available:,} left to train on")
    if max_size is not None and max_size < kernel:
        raise InputError(f"the largest size, {max_size:,}, is under the kernel of {kernel:,} words")
    targets = range(kernel, min(available, max_size or available) + 1, step)
    if len(targets) > MAX_LEVELS:
        raise InputError(f"{len(targets):,} levels are over the limit of {MAX_LEVELS:,}; take a longer step")
    last = np.stack([np.searchsorted(fold.sizes, targets) for fold in folds], axis=1)
    means = np.mean([fold.sizes[last[:, number]] for number, fold in enumerate(folds)], axis=0)
    # A step shorter than a sentence would give the same training set twice.
    sizes, distinct = np.unique(np.rint(means).astype(np.int64), return_index=True)
    return sizes, last[distinct] + 1
