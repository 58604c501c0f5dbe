"""Multilevel regression: Gaussian given a few scalars, which are integrated numerically."""
