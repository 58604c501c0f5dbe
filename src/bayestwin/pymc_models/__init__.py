"""Each model in PyMC, as the textbook writes it and collapsed to sufficient statistics."""
