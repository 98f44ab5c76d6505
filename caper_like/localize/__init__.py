"""Bringing remote inputs to this machine: transfers, the cache and sample sheets."""
