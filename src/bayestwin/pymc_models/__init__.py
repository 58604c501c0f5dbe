"""Each model in PyMC, as the textbook writes it and collapsed to sufficient statistics."""

from bayestwin._support.compiledir import ensure_compiledir

ensure_compiledir()
