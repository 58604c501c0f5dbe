"""`bt.twin`: compile a PyMC or Bambi model, find its structure, and name the engine's results."""
