"""A measurement in words and tables."""

from typing import TYPE_CHECKING

import pandas as pd
from numpy.typing import ArrayLike

from postacc_jax.traces import REASONS
from postacc_jax.wording import amount, cell, curve_name, span, table

if TYPE_CHECKING:
    from postacc_jax.measure.result import Measurement

_SCORES = {
    "accuracy": "accuracy",
    "known_accuracy": "known",
    "unknown_accuracy": "unknown",
    "sentence_accuracy": "sentences",
    "cap_error": "right tag cut",
}


def _tagsets(rows: pd.DataFrame) -> dict[str, list[str]]:
    return {"tagset": list(rows["tagset"])} if "tagset" in rows else {}


def _prefixes(result: "Measurement") -> list[str]:
    tagsets = _tagsets(result.rows.tail(len(result)))
    return [f"{name}: " for name in tagsets["tagset"]] if tagsets else [""] * len(result)


def _scores(result: "Measurement") -> list[str]:
    last = result.rows.tail(len(result))
    names, first = _tagsets(last), last.iloc[0]
    scores = {label: [cell(v, ".2f") for v in last[name]] for name, label in _SCORES.items()}
    title = f"{curve_name([first['corpus'], first['tagger']])}, percentages after {first['size']:,} words:"
    return [title, table(names | scores, len(names))]


def _forecast(result: "Measurement", at: ArrayLike | None) -> list[str]:
    outlook = result.outlook(at)
    if outlook["accuracy"].isna().all():
        return []
    columns = _tagsets(outlook)
    columns["words"] = [f"{n:,.0f}{' (full corpus)' * (n == result.corpus_size)}" for n in outlook["size"]]
    left = len(columns)
    columns["accuracy"] = [cell(value, ".2f") for value in outlook["accuracy"]]
    columns["90% interval"] = [
        span(*ends, ".2f") for ends in zip(outlook["low"], outlook["high"], strict=True)
    ]
    columns["gain"] = [cell(value, "+z.2f") for value in outlook["gain"]]
    if "cost" not in outlook:
        return ["forecast:", table(columns, left)]
    columns["cost"] = [amount(value) for value in outlook["cost"]]
    return [f"forecast, with the cost of the words beyond your {result.corpus_size:,}:", table(columns, left)]


def _verdicts(result: "Measurement") -> list[str]:
    lines, min_gain = [], result.limit.min_gain or 1
    answers = _prefixes(result), result.status, result.advice, result.verdicts.gain, result.curves.last_size
    for prefix, status, advice, gain, size in zip(*answers, strict=True):
        expected = f"doubling {size:,.0f} words is forecast to bring {gain:+z.2f} points"
        limit = f"against a minimum gain of {min_gain:g}"
        limit += ", but that is not sure enough yet" * bool(status == "continue" and gain < min_gain)
        lines.append(prefix + (advice if status == "too_few" else f"{expected}, {limit}: {advice}"))
    return lines


def _papers_rule(result: "Measurement") -> list[str]:
    if result.limit.threshold is None:
        return []
    lines = [
        "the paper's rule answers another question: where the slope of its fitted trend fell under "
        f"{result.limit.threshold:g} degrees"
    ]
    for prefix, size, status in zip(_prefixes(result), result.stop.size, result.stop.status, strict=True):
        answer = f"CLevel {size:,.0f} words" if status == "stopped" else f"no CLevel: {REASONS[status]}"
        lines.append(prefix + answer)
    return lines


def _early_stop(result: "Measurement") -> list[str]:
    if result.levels == len(result.planned):
        return []
    rule = "the forecast" if result.limit.threshold is None else "the paper's rule"
    return [
        f"stopped after {result.levels:,} of {len(result.planned):,} levels by {rule}, which saved "
        f"{result.work_saved:.1f}% of the training work"
    ]


def summary(result: "Measurement", at: ArrayLike | None) -> str:
    paragraphs = (
        _scores(result),
        _forecast(result, at),
        _verdicts(result),
        _papers_rule(result),
        _early_stop(result),
    )
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
