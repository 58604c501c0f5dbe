"""Counts and moments by class, for a table whose columns each have their own likelihood."""
