"""Owning, conducting and ending runs, the same way in the foreground, a server and a leader."""
