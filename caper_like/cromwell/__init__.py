"""Cromwell as an engine: its installation, configuration, process, log, database and scripts."""
