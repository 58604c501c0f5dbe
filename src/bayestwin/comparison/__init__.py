"""Fit a model both ways, and say whether the twins agree."""
