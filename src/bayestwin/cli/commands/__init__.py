"""The work of each command, which returns its exit status."""
