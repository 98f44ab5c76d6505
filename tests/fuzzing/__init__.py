"""Mutating what launcher parses. tests/fast/test_fuzzing.py tries a few cases, and scripts/fuzz as many as you like."""
