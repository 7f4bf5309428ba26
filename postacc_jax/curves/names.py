"""What the usual names of columns mean."""

import re
from collections.abc import Sequence

from postacc_jax.errors import InputError


def _words(text: str) -> list[str]:
    return text.split()


SIZES = _words("size n_train ntrain words tokens samples examples instances sentences n anchor x")
COUNTERS = _words(
    "epoch epochs step steps iteration iterations iter episode episodes timesteps"
)  # may start at 0
REPEATS = _words("fold folds seed seeds repeat repetition rep replicate trial split")
EXTRAS = _words(
    "time seconds secs sec s ms minutes hours duration elapsed runtime traintime timestamp date "
    "note notes comment comments remark remarks index unnamed"
)
METRICS = {
    "accuracy": _words("accuracy acc f1 auc auroc precision recall bleu iou dice uas las"),
    "error": _words("error err wer cer"),
    "loss": _words("loss nll perplexity ppl mse rmse mae entropy logloss squared absolute"),
    "reward": _words("reward return"),
    "score": _words("score value y"),
}
_COUNTING = _words(
    "train training set n num number no of data dataset sample corpus count total global trainer in"
)
_HELD_OUT = _words("val valid validation dev test eval heldout")
_TRAINING = _words("train training")
PARTS = _HELD_OUT + _TRAINING
_PLAIN = _words("mean avg average rate score percent pct epoch")
_SPREAD = _words("std stdev stddev standard sd se sem stderr var ci min max low high lower upper")


def words(name: str) -> list[str]:
    """`valLoss (%)` is val, loss."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_one_of(name: str, group: Sequence[str]) -> bool:
    return any(word in group for word in words(name))


def size_rank(name: str) -> int | None:
    """Lower for a likelier size column, and None for another column. A unit in brackets is left out."""
    parts = words(re.sub(r"[(\[].*?[)\]]", "", name))
    known = SIZES + COUNTERS
    rest = [word for word in parts if word not in _COUNTING] or (["n"] if "n" in parts else [])
    if rest and rest[0] == "sizes":
        return 0
    return known.index(rest[0]) if rest and all(word in known for word in rest) else None


def metric(text: str) -> str | None:
    """The key of METRICS that a text names. A squared error is a loss."""
    found = [key for key, group in METRICS.items() if is_one_of(text, group)]
    found = [key for key in found if key != "score" and not (key == "error" and "loss" in found)] or found
    return found[0] if len(found) == 1 else None


def is_spread(name: str) -> bool:
    return is_one_of(name.rpartition(" - ")[2], _SPREAD)


def score_columns(names: Sequence[str], place: str) -> list[str]:
    """The likeliest score column. Several, such as `acc_svm` and `acc_nb`, are one for each learner."""

    def rank(name: str) -> tuple[bool, bool, bool, bool]:
        own = name.rpartition(" - ")[2]  # Weights & Biases writes "run - metric"
        qualified = any(
            w not in (*METRICS[str(metric(own))], *_HELD_OUT, *_TRAINING, *_PLAIN) for w in words(name)
        )
        return is_one_of(own, _TRAINING), metric(own) == "score", qualified, not is_one_of(own, _HELD_OUT)

    ranks = {name: rank(name) for name in names if metric(name.rpartition(" - ")[2]) and not is_spread(name)}
    best = [name for name in ranks if ranks[name] == min(ranks.values())]
    if len(best) > 1 and (
        not ranks[best[0]][2] or len({metric(name.rpartition(" - ")[2]) for name in best}) > 1
    ):
        raise InputError(f"{place}: the score could be {' or '.join(map(repr, best))}; choose with --score")
    return best


def match(wanted: str, names: Sequence[str]) -> str | None:
    """The column that a user means, in any letter case."""
    return (
        wanted
        if wanted in names
        else next((n for n in names if n.casefold() == wanted.strip().casefold()), None)
    )
