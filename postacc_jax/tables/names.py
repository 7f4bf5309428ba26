"""What the usual names of columns mean."""

import re
from collections.abc import Sequence
from functools import lru_cache


def _words(text: str) -> list[str]:
    return text.split()


SIZES = _words(
    "size words tokens samples examples instances observations obs images documents sentences n anchor x"
)
COUNTERS = _words("epoch epochs step steps iteration iterations iter episode episodes timesteps updates")
_REPEATS = _words("fold folds seed seeds repeat repetition rep replicate trial split")
_EXTRAS = _words(
    "time seconds secs sec s ms minutes hours duration elapsed runtime traintime timestamp date "
    "note notes comment comments remark remarks heading index unnamed"
)
_CIRCUMSTANCES = _words("cost price usd memory mb gb gpu host hostname status")  # or settings, or learners
METRICS = {
    "accuracy": _words(
        "accuracy acc f1 fscore fmeasure auc auroc precision recall bleu rouge iou miou dice uas las"
    ),
    "error": _words("error err wer cer"),
    "loss": _words("loss nll perplexity ppl bpc mse rmse mae mape crossentropy logloss squared absolute"),
    "reward": _words("reward rew return"),
    "score": _words("score scores value y"),
}
_COUNTING = _words(
    "train training set n num number no of data dataset sample corpus count total global trainer in seen"
)
HELD_OUT = _words("val valid validation dev test eval heldout")
TRAINING = _words("train training")
AVERAGES = _words("mean avg average")
_PLAIN = _words("rate score scores percent pct epoch")
_SPREAD = _words("std stdev stddev sd sem stderr var ci")
_ENDS = _words("standard se min max low high lower upper")  # of a score, or part of a setting's name
_NUMBERING = _words("cv k random id idx index no nr num number outer inner data model test train")

_GLUED = re.compile(
    r"^(n|train|training|val|valid|test|dev|eval|data|dataset|sample)(train|size|acc|accuracy|loss)$"
)
_PAIRS = re.compile(r"\b(cross) (entropy)\b|\b(f) (score|measure)\b|\b(m )?(io) (u)\b")
_NUMBERED = re.compile(rf"(?i)(?<![a-z])({'|'.join(_REPEATS)})[ _=-]?\d+")


@lru_cache(1 << 16)
def words(name: str) -> tuple[str, ...]:
    """`valLoss (%)` and `VALLOSS` are val, loss."""
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    text = " ".join(_GLUED.sub(r"\1 \2", part) for part in parts)
    return tuple(_PAIRS.sub(lambda pair: pair[0].replace(" ", ""), text).split())


def is_one_of(name: str, group: Sequence[str]) -> bool:
    return any(word in group for word in words(name))


@lru_cache(1 << 16)
def size_rank(name: str) -> int | None:
    """Lower for a likelier size column, and None for another column. A unit in brackets is left out."""
    parts = words(re.sub(r"[(\[][^()\[\]]*[)\]]", "", name))
    known = SIZES + COUNTERS
    rest = [word for word in parts if word not in _COUNTING] or (["n"] if "n" in parts else [])
    if rest and rest[0] == "sizes":
        return 0
    return known.index(rest[0]) if rest and all(word in known for word in rest) else None


def axis(name: str) -> str | None:
    """What a column of sizes counts. Tokens may be a training set, or the progress of one run."""
    if is_one_of(name, [*COUNTERS, "seen"]):
        return "steps"
    unclear = is_one_of(name, ["tokens", "x"]) and not is_one_of(name, ["set", "corpus", "dataset"])
    return None if size_rank(name) is None or unclear else "data"


@lru_cache(1 << 16)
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


def without_repeat(name: str) -> str:
    """`svm_fold2` is svm."""
    return (
        re.sub(r"([ _])[ _]+", r"\1", _NUMBERED.sub("", name)).strip(" _-/")
        if _NUMBERED.search(name)
        else name
    )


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
    circumstance = bool(words(name)) and set(words(name)) <= {*_CIRCUMSTANCES}
    return circumstance or is_extra(name) or size_rank(without_run(name)) is not None


def is_model_size(name: str) -> bool:
    """Larger models are often trained on more data, so their curves need not overlap."""
    return is_one_of(name, ["params", "parameters", "model"])


def is_plain(name: str) -> bool:
    """A score's name with nothing in it that could name a learner."""
    return set(words(name)) <= {*METRICS.get(str(metric(name)), ()), *HELD_OUT, *TRAINING, *AVERAGES, *_PLAIN}


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
