"""Invented tasks: learning curves over the size of the data, training runs, and rewards."""

import numpy as np
from jaxtyping import Float

from postacc_jax.forecasts.training.tasks import Rng, Runs, Task, log_uniform

Column = Float[np.ndarray, "run 1"]


class _Draws:
    """Random settings for the runs of one task. Learners are alike to some degree, and seeds of one more so."""

    def __init__(self, rng: Rng) -> None:
        learners, seeds = int(log_uniform(rng, 2, 25)), rng.choice([1, 1, 1, 2, 3, 5])
        self.rng, self.family = rng, np.repeat(np.arange(max(learners // seeds, 2)), seeds)
        self.runs = len(self.family)
        self._variety = 0.0 if rng.random() < 0.08 else log_uniform(rng, 0.05, 1)
        self._luck = rng.choice([0, 0.03, 0.1]) * (self._variety > 0)

    def share(self, variety: float = 1.0) -> Column:
        """Uniform from 0 to 1. `variety` scales how much the learners differ in it."""
        rng, own = self.rng, min(variety * self._variety, 1)
        learner = rng.normal(size=self.family[-1] + 1)[self.family]
        normal = np.sqrt(1 - own**2) * rng.normal() + own * learner + self._luck * rng.normal(size=self.runs)
        return (1 / (1 + np.exp(-1.7 * normal)))[:, None]

    def uniform(self, low: float, high: float, variety: float = 1.0) -> Column:
        return low + (high - low) * self.share(variety)

    def scale(self, low: float, high: float, variety: float = 1.0) -> Column:
        return low * (high / low) ** self.share(variety)

    def happens(self, chance: float) -> Column:
        return self.share() < chance

    def white(self, levels: int) -> Runs:
        """Noise, part of which the runs may share: they are tested on the same data."""
        rng, common, freedom = self.rng, self.rng.choice([0, 0, 0.4, 0.8]), self.rng.choice([4, 30])
        return common * rng.normal(size=levels) + np.sqrt(1 - common**2) * rng.standard_t(
            freedom, (self.runs, levels)
        )

    def walk(self, t: Float[np.ndarray, " level"]) -> Runs:
        return np.cumsum(self.white(len(t)) * np.sqrt(np.diff(t, prepend=t[0])), axis=1)

    def noise(self, levels: int, memory: float) -> Runs:
        """Noise whose neighbouring values are correlated by `memory`."""
        kernel = np.fft.rfft(memory ** np.arange(levels), 2 * levels) * np.sqrt(1 - memory**2)
        return np.fft.irfft(np.fft.rfft(self.white(levels), 2 * levels) * kernel)[:, :levels]

    def task(self, size: Float[np.ndarray, " level"], cost: Runs) -> Task:
        return Task(np.broadcast_to(size, cost.shape), cost, np.arange(self.runs), self.family)


def _decline(draws: _Draws, x: Runs, knee: Column) -> Runs:
    """A fall from about 1 towards 0 as x grows from 1."""
    power, form = draws.scale(0.1, 1.3, 0.6), draws.rng.integers(8)
    if form <= 1:
        return x**-power
    if form == 2:
        return (1 + x / knee) ** -power
    if form == 3:
        return 1 / (1 + (x / knee) ** (1.5 * power))
    if form == 4:
        return np.exp(-((x / knee) ** np.minimum(1.5 * power, 1)))
    if form == 5:
        share = draws.share()
        return share * x**-power + (1 - share) * (1 + x / knee) ** -draws.scale(0.1, 1.5)
    sharpness = draws.scale(0.7, 4)
    fall = (1 + (x / knee) ** sharpness) ** (-power / sharpness)
    second = draws.scale(1, 4 * x.max())
    return fall if form == 6 else fall * (1 + (x / second) ** 2) ** (power * draws.uniform(-0.3, 0.4))


def _wandering(draws: _Draws, log: Runs, t: Float[np.ndarray, " level"]) -> Runs:
    """The pace of learning drifts."""
    pace = draws.walk(t) * log_uniform(draws.rng, 0.01, 0.3) * (draws.rng.random() < 0.75)
    return log[:, :1] + np.cumsum(np.diff(log, prepend=log[:, :1]) * np.exp(np.clip(pace, -1.5, 1.5)), axis=1)


def _counted(rng: Rng, error: Runs, count: int | None = None) -> Runs:
    """Errors as counts out of a small test set, which is the same at every level, or drawn anew."""
    count, error = count or int(log_uniform(rng, 15, 1500)), np.clip(error, 0, 1)
    fresh = rng.choice([0.3, 0.6, 1, 1])
    return (
        np.clip(np.round(count * error + fresh * (rng.binomial(count, error) - count * error)), 0, count)
        / count
    )


def data_curves(rng: Rng) -> Task:
    """Errors that decline smoothly to a floor, with drift, noise, and at times a wild start."""
    draws = _Draws(rng)
    if rng.random() < 0.4:
        size = np.arange(int(log_uniform(rng, 12, 500))) + rng.choice([1, 1, 1, 2, log_uniform(rng, 0.1, 30)])
        t = np.log2(size / size[0])
    else:
        span = rng.uniform(4, 16)
        t = np.linspace(0, span, int(np.clip(span / log_uniform(rng, 0.06, 1.5), 6, 160)))
    span = t[-1]
    if rng.random() < 0.15:  # the far future
        t = np.append(t, span + np.cumsum(rng.uniform(0.5, 3, 7)))
    x = np.broadcast_to(np.exp2(t), (draws.runs, len(t)))
    fall = _decline(draws, x, draws.scale(0.25, 2 ** (0.7 * span)))
    middle = np.median(fall[:, np.searchsorted(t, 0.6 * span)])
    floor = np.minimum(middle * draws.scale(0.07, 8, 0.3), 5) * (rng.random() < 0.9)
    start = draws.uniform(0.7, 1, 0.5) if rng.random() < 0.4 else draws.scale(0.05, 1, 0.3)
    log = _wandering(draws, np.log((fall + floor + 1e-9) / (1 + floor) * start), t)
    if rng.random() < 0.03:
        log[:] = log[:, -1:]
    sigma = log_uniform(rng, 5e-4, 0.1) if rng.random() < 0.88 else log_uniform(rng, 1e-6, 0.3)
    noise = draws.noise(len(t), rng.choice([0, 0, rng.uniform(0.3, 0.9)]))
    noise *= np.exp2(-rng.uniform(-0.05, 0.3) * np.clip(t - 0.6 * span, -6, 3))
    log += sigma * draws.scale(0.6, 1.6) * (noise + rng.choice([0, 0, 0.3, 1]) * draws.walk(t))
    log[:, rng.choice([0, int(rng.integers(len(t)))])] += rng.exponential(1, draws.runs) * (
        rng.random(draws.runs) < 0.04
    )
    error = np.exp(np.minimum(log, 0))
    if rng.random() < 0.1:  # noise that does not shrink with the error
        error = np.clip(error + log_uniform(rng, 5e-4, 0.03) * draws.white(len(t)), 0, 1)
    if rng.random() < 0.12:  # so few mistakes that a score is at times perfect
        count = int(log_uniform(rng, 15, 300))
        usual = np.median(error[:, np.searchsorted(t, 0.5 * span)]) + 1e-9
        return draws.task(
            np.exp2(t),
            _counted(rng, np.minimum(error / usual * log_uniform(rng, 0.5, 3) / count, 0.6), count),
        )
    return draws.task(np.exp2(t), _counted(rng, error) if rng.random() < 0.12 else error)


def learning_rates(rng: Rng, levels: int) -> Float[np.ndarray, " level"]:
    """A schedule with a peak of 1: constant, cosine, linear or in steps, at times after a warm-up."""
    done, form = (np.arange(levels) + 0.5) / levels, rng.integers(6)
    drops = np.sort(rng.uniform(0.3, 0.92, rng.integers(1, 4)))
    rate = (
        np.ones(levels) if form < 3
        else (1 + np.cos(np.pi * done)) / 2 if form == 3
        else 1 - done if form == 4
        else rng.choice([0.1, 0.3, 0.5]) ** np.searchsorted(drops, done)
    )  # fmt: skip
    if rng.random() < 0.35:
        rate = rate * np.minimum(done / log_uniform(rng, 0.02, 0.3), 1) ** rng.choice([1, 1, 2])
    return rate + 1e-3


def _spikes(draws: _Draws, levels: int) -> Runs:
    """Sudden rises that fade."""
    rng = draws.rng
    starts = rng.random((draws.runs, levels)) < draws.happens(0.15) * rng.uniform(0.5, 3) / levels
    heights = starts * np.exp(rng.normal(-1, 1, starts.shape))
    fade = np.fft.rfft(rng.uniform(0, 0.85) ** np.arange(levels), 2 * levels)
    return np.maximum(np.fft.irfft(np.fft.rfft(heights, 2 * levels) * fade)[:, :levels], 0)


def _runs(rng: Rng, overfitting: float) -> tuple[_Draws, Runs]:
    """Costs of training runs, near 1 at the start."""
    draws, levels = _Draws(rng), int(log_uniform(rng, 10, 600))
    rate, t = learning_rates(rng, levels), np.log2(np.arange(1, levels + 1))
    progress = np.cumsum(rate) / rate.sum() * draws.scale(1, 3000, 0.6)
    # A late take-off: nothing is learnt until some progress is made.
    delay = draws.happens(0.15) * draws.scale(0.01, 0.6) * np.median(progress[:, -1])
    soft = delay * rng.choice([0.01, 0.1, 0.3]) + 1e-9
    progress = np.where(delay > 0, soft * np.logaddexp(0, (progress - delay) / soft), progress)
    fall = _decline(draws, 1 + progress, draws.scale(0.3, 10))
    floor = draws.scale(0.01, 0.8, 0.25)
    log = _wandering(draws, np.log(floor + (1 - floor) * fall / _first(fall, delay) + 1e-9), t)
    learnt = 1 - np.exp(np.minimum(log, 0))
    # A high rate keeps the cost above where the run would settle, and makes it noisy.
    settling = np.convolve(np.pad(rate, (5, 0), "edge"), rng.uniform(0, 0.7) ** np.arange(6), "valid")
    settling /= settling.max()
    log += draws.scale(0.003, 0.5) * learnt * settling ** rng.uniform(0.3, 1)
    onset = (progress / (np.median(progress[:, -1]) * draws.scale(0.02, 1.5))) ** draws.uniform(0.8, 2)
    log += draws.happens(overfitting) * draws.scale(0.03, 1.0) * np.log1p(onset)
    sigma = draws.scale(3e-4, 0.1, 0.5) * (0.15 + settling**0.5) * (rng.choice([0, 0.2, 1]) + learnt)
    log += sigma * draws.noise(levels, rng.choice([0, rng.uniform(0.2, 0.95)])) + _spikes(draws, levels)
    return draws, np.exp(np.minimum(log, 8))


def _first(fall: Runs, delay: Column) -> Column:
    """A run that waits for its take-off starts at chance."""
    return np.where(delay > 0, fall[:, :1], 1)


def loss_runs(rng: Rng) -> Task:
    draws, cost = _runs(rng, overfitting=0.45)
    return draws.task(np.arange(1.0, cost.shape[1] + 1), cost)


def error_runs(rng: Rng) -> Task:
    """They start at chance, which for an F1 or a mean precision is a score of 0."""
    draws, cost = _runs(rng, overfitting=0.08)
    chance = rng.choice([1, 1, 0.99, 0.9, 0.5, rng.uniform(0.05, 0.9)])
    error = np.minimum(chance * cost, min(1.1 * chance, 1))
    return draws.task(
        np.arange(1.0, cost.shape[1] + 1), _counted(rng, error) if rng.random() < 0.3 else error
    )


def reward_runs(rng: Rng) -> Task:
    """One to three stages of learning, with wobbles and collapses."""
    draws, levels = _Draws(rng), int(log_uniform(rng, 20, 800))
    done, reward = np.arange(1, levels + 1) / levels, np.zeros((draws.runs, levels))
    for stage in range(rng.integers(1, 4)):
        middle = draws.scale(0.01 + 0.1 * stage, 1.5) * np.exp(
            rng.choice([0, 0.1, 0.4]) * rng.normal(size=(draws.runs, 1))
        )
        reward += draws.scale(0.1, 1) / (1 + (done / middle) ** -draws.scale(0.7, 6))
    reached = reward + rng.choice([0.003, 0.03, 0.3]) * reward.max()
    period = log_uniform(rng, 0.05, 0.5)
    wobble = np.sin(2 * np.pi * (done / period + rng.random((draws.runs, 1)))) * (rng.random() < 0.15)
    slow = draws.noise(levels, np.exp(-1 / (levels * log_uniform(rng, 0.01, 0.3))))
    changes = log_uniform(rng, 0.005, 0.2) * (slow + 2 * wobble) + log_uniform(rng, 1e-3, 0.3) * draws.white(
        levels
    )
    reward = (reward + reached * changes) * np.exp(-_spikes(draws, levels))
    return draws.task(np.arange(1.0, levels + 1), -(np.maximum(reward, 0) if rng.random() < 0.4 else reward))
