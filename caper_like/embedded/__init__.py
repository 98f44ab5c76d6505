"""The embedded engine, which runs a workflow inside launcher's own process."""
