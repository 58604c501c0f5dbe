"""Fitted models in words and formulas, for reports."""
