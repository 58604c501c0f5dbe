"""Multilevel regression: Gaussian given its hyperparameters, which are integrated numerically."""
