"""MAP and sampling for any `Target`, whitened from its own gradients."""

from bayestwin._support.compiledir import ensure_compiledir

ensure_compiledir()
