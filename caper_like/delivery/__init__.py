"""A folder of results to hand on."""
