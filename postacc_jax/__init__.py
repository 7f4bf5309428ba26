"""Predict the rest of a learning curve from its first stretch."""
