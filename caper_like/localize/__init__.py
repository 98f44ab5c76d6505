"""Bringing remote inputs to this machine: the cache, uploads and sample sheets.

The cache knows a file by its URL without credentials, so a newly signed link finds the same copy. For a cloud,
`uploader` streams files into its bucket instead.

Caper's download library, autouri, is not used: it cannot resume, leaves broken downloads under their real names, and
takes 229 MB.
"""
