"""Bayesian models fitted twice, with PyMC and exactly."""
