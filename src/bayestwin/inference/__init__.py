"""MAP and sampling for any `Target`, whitened from its own gradients."""
