"""What failed, why, and what to do next."""
