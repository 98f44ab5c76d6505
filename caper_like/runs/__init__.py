"""The stored format of a run, and reading it."""
