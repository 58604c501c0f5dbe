"""The exact twin of a user's own PyMC or Bambi model, from that model's log density."""

from bayestwin.model_twin.result import Twin, is_user_model, twin

__all__ = ["Twin", "is_user_model", "twin"]
