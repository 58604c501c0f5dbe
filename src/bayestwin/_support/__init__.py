"""Helpers that know nothing of statistics. None of them is public."""
