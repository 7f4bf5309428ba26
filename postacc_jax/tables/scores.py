"""Works out which columns of a table hold the scores."""

from collections.abc import Collection

import numpy as np
from jaxtyping import Float

from postacc_jax.errors import InputError
from postacc_jax.tables import names, numbers
from postacc_jax.tables.source import Source
from postacc_jax.wording import match

Values = Float[np.ndarray, " value"]
Samples = dict[str, Values]


def score_columns(source: Source, wanted: str | None, taken: list[str]) -> list[str]:
    """One column, or one for each learner."""
    if wanted:
        runs = [name for name in source.columns if match(wanted, [names.without_run(name)])]
        return runs if runs and not match(wanted, source.columns) else [source.find(wanted)]
    free = [name for name in source.columns if name not in taken]
    named = [name for name in free if names.metric(names.without_run(name)) and not names.is_spread(name)]
    samples = _samples(source, named)
    found = _likeliest(source, samples)
    if found and names.is_plain(names.without_run(found[0])):
        return _with_dead_runs(source, free, set(found))
    unnamed = _samples(source, [name for name in free if not names.metric(names.without_run(name))])
    if named and not found:  # `loss` may hold the names of losses, but is more often a damaged column
        return named[:1]
    chosen = set(_learners({name: samples[name] for name in found}, unnamed))
    if not chosen:
        raise InputError(f"{source.label} has no score column; choose one of {source.listed()} with --score")
    return _with_dead_runs(source, free, chosen)


def _with_dead_runs(source: Source, free: list[str], chosen: Collection[str]) -> list[str]:
    owns = set(map(names.without_run, chosen))
    return [name for name in free if name in chosen or _never_scored(source, name, owns)]


def _never_scored(source: Source, name: str, scored: set[str]) -> bool:
    """Whether a column is that of a run that diverged at once, beside those of other runs."""
    own = names.without_run(name)
    if names.is_measurement(name) or names.is_spread(name) or names.is_one_of(own, names.TRAINING):
        return False
    column = source.columns[name]
    if not len(column) or not all(numbers.is_nan_or_inf(part).all() for part in (column[:1], column)):
        return False
    learners = (other for other in scored if not names.is_plain(other) and not names.is_plain(own))
    return own in scored or any(names.metric(other) == names.metric(own) for other in learners)


def _samples(source: Source, columns: list[str]) -> Samples:
    return {name: values for name in columns if len(values := numbers.sample(source.columns[name]))}


def _likeliest(source: Source, samples: Samples) -> list[str]:
    """The best of the columns named as scores. Several, such as `acc_svm` and `acc_nb`, are one for each learner."""
    several = {names.without_run(name) for name, values in samples.items() if len(values) > 1}
    owns = list(dict.fromkeys(map(names.without_run, samples)))
    tested = set(_tested(owns))
    ranks = {
        own: (
            names.is_plain(own) and own not in several,  # such as the one test score that ends a log
            own not in tested,
            names.metric(own) == "score",
            not names.is_plain(own),
            not names.is_one_of(own, names.HELD_OUT),
        )
        for own in owns
    }
    top = min(ranks.values(), default=None)
    best = {own: None for own in owns if ranks[own] == top}
    found = [name for name in samples if names.without_run(name) in best]
    if len(best) > 1 and (
        any(map(names.is_plain, best)) or len(set(map(names.metric, best))) > 1 or len(found) > len(best)
    ):
        choices = " or ".join(map(repr, list(best)[:8]))
        raise InputError(f"{source.label}: the score could be {choices}; choose with --score")
    return found


def _tested(columns: list[str]) -> list[str]:
    """Without the scores on training data. A learner may be called `self-training`."""
    held_out = any(names.is_one_of(name, names.HELD_OUT) for name in columns)
    return [
        name
        for name in columns
        if not names.is_one_of(name, names.TRAINING)
        or not (held_out or names.is_plain(name) or "train" in names.words(name))
    ]


def _learners(found: Samples, others: Samples) -> list[str]:
    """Learners have any names, so a column with values like the scores' is another one."""
    tested = _tested([*found, *others])
    others = {name: others[name] for name in tested if name in others} or ({} if found else others)
    unlikely = {n for n in others if names.is_measurement(n) or names.is_repeat(n) or names.is_spread(n)}
    averages = {n for n in others if set(names.words(n)) <= {*names.AVERAGES, "total"}}
    varying = {name: values for name, values in others.items() if name not in unlikely and _varies(values)}
    found = found or {name: values for name, values in varying.items() if name not in averages} or varying
    if not found:
        return []
    scores, first = np.concatenate(list(found.values())), next(iter(found.values()))
    with np.errstate(all="ignore"):
        low, high = scores.min() - np.ptp(scores) / 2, scores.max() + np.ptp(scores) / 2
    alike = [
        name
        for name, values in others.items()
        if name not in found
        and name not in averages
        and (name not in unlikely or _could_be_a_learner(name, values))
        and low <= values.min() < values.max() <= high
        and _in_step(values, first)
    ]
    return [*found, *alike]


def _could_be_a_learner(name: str, values: Values) -> bool:
    """Such as `SD-net`, `Index tagger` and `Model S`, unlike `fit time`, `svm sd` and `Unnamed: 0`."""
    if names.size_rank(name) is not None:  # `words` may be a set of features
        return bool((values % 1).any()) and not names.is_one_of(name, names.COUNTERS)
    last = names.words(name)[-1]
    telling = names.is_measurement(last) or names.is_spread(last) or names.is_repeat(name)
    return last != name.lower() and last.isalpha() and (name.endswith(" S") or not telling)


def _varies(values: Values) -> bool:
    """Whether numbers change from row to row as scores do, unlike an identifier."""
    return bool((values % 1).any()) or len(np.unique(values)) > len(values) / 3


def _in_step(values: Values, scores: Values) -> bool:
    count = min(len(values), len(scores))
    with np.errstate(all="ignore"):
        return count > 2 and bool(np.corrcoef(values[:count], scores[:count])[0, 1] > 0.5)


def learner_names(columns: list[str]) -> list[str]:
    """What tells score columns apart, less the number of a fold or seed: those columns are averaged."""
    if len(set(map(names.without_run, columns))) == 1:
        return [name.rpartition(" - ")[0] or name for name in columns]
    return [names.without_repeat(name) for name in columns]
