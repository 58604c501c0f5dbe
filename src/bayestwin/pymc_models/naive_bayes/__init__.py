"""Naive Bayes, in PyMC."""
