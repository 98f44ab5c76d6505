"""Keeping a task from altering its inputs, and letting it work on copies where it tries to.

launcher makes a plan (`planner`), and judges the task's logs (`refusals`). The other modules are part of the runners,
so they import as little as those do.
"""
