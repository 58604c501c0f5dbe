"""Exact posteriors, predictives and evidence. Nothing here knows of PyMC."""
