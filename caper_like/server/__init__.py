"""The long-lived service: a guarded Cromwell server, its gateway, its clients, and leader jobs."""
