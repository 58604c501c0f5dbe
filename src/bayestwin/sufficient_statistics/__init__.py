"""Rows become centred, mergeable statistics, which both twins read."""
