"""Working out the values of WDL expressions."""
