"""The statistics of a multilevel regression, whose size grows with the groups and not the rows."""
