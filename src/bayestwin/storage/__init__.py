"""Saved models: a zip file of JSON and arrays, with no pickles and no table of rows."""
