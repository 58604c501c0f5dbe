"""Regressions given as a formula: Bambi builds the model, and `bayestwin.twin` integrates it.

A `specification` is checked before any row is read. `building` hands it to Bambi, and copies the
resulting `design` into plain data. That and the twin make a `fitted` model, which can be saved,
and predicts without reading the formula again.
"""
