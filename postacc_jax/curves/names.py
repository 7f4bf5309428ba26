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
_REPEATS = _words("fold folds seed seeds repeat repetition rep replicate trial split")
_EXTRAS = _words(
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
_PLAIN = _words("mean avg average rate score percent pct epoch")
_SPREAD = _words("std stdev stddev sd sem stderr var ci")
_ENDS = _words("standard se min max low high lower upper")  # of a score, or part of a setting's name
_NUMBERING = _words("cv k random id idx index no nr num number outer inner data model test train")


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
    if "neg" in words(text) and found in (["loss"], ["error"]) and "likelihood" not in words(text):
        return "reward"  # scikit-learn negates its losses
    return found[0] if len(found) == 1 else None


def without_run(name: str) -> str:
    """Weights & Biases writes "run - metric"."""
    return name.rpartition(" - ")[2]


def is_spread(name: str) -> bool:
    own = without_run(name)
    return is_one_of(own, _SPREAD) or (is_one_of(own, _ENDS) and (bool(metric(own)) or len(words(own)) == 1))


def is_repeat(name: str) -> bool:
    return is_one_of(name, _REPEATS) and set(words(name)) <= {*_REPEATS, *_NUMBERING}


def is_extra(name: str) -> bool:
    """A time, a note or a row number."""
    parts = words(name)
    return any(word in _EXTRAS for word in (parts if len(parts) < 3 else parts[-1:]))


def is_measurement(name: str) -> bool:
    """A column that usually changes along a curve without being its score."""
    return is_extra(name) or size_rank(without_run(name)) is not None


def is_model_size(name: str) -> bool:
    """Larger models are often trained on more data, so their curves need not overlap."""
    return is_one_of(name, ["params", "parameters", "model"])


def is_plain(name: str) -> bool:
    """A score's name with nothing in it that could name a learner."""
    return set(words(name)) <= {*METRICS.get(str(metric(name)), ()), *_HELD_OUT, *_TRAINING, *_PLAIN}


def score_columns(names: Sequence[str], place: str) -> list[str]:
    """The likeliest score column. Several, such as `acc_svm` and `acc_nb`, are one for each learner."""

    def rank(name: str) -> tuple[bool, bool, bool, bool]:
        own = without_run(name)
        return (
            is_one_of(own, _TRAINING),
            metric(own) == "score",
            not is_plain(name),
            not is_one_of(own, _HELD_OUT),
        )

    ranks = {name: rank(name) for name in names if metric(without_run(name)) and not is_spread(name)}
    best = [name for name in ranks if ranks[name] == min(ranks.values())]
    if len(best) > 1 and (not ranks[best[0]][2] or len({metric(without_run(name)) for name in best}) > 1):
        raise InputError(f"{place}: the score could be {' or '.join(map(repr, best))}; choose with --score")
    return best


def match(wanted: str, names: Sequence[str]) -> str | None:
    """The column that a user means, in any letter case."""
    return (
        wanted
        if wanted in names
        else next((n for n in names if n.casefold() == wanted.strip().casefold()), None)
    )
