"""Working out the values of WDL expressions.

Each file is evaluated by the rules of its own dialect. miniwdl's runtime is not used: it is quadratic in the width of
a scatter, and its values differ from Cromwell's.
"""
