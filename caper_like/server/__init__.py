"""The gateway, finding a server and submitting to it, and leader jobs."""
