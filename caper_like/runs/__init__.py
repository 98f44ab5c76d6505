"""A run's life (check, prepare, execute, finish), its record, and finding runs."""
