"""Training the forecaster: from nothing, which makes the shipped weights, or on from those with a user's curves."""

from postacc_jax.forecasts.training.adaptation import train_forecaster

__all__ = ["train_forecaster"]
