"""Freeing disk space. Nothing here follows a link, touches a live run, or breaks another run's outputs."""
