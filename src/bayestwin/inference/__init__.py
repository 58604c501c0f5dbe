"""MAP and sampling for any `Target`, whitened from its own gradients."""

from bayestwin._compiledir import ensure_compiledir

ensure_compiledir()
