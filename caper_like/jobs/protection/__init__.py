"""Keeping a task from altering its inputs, and letting it work on copies where it tries to.

launcher makes a plan (`planner`), and judges the task's logs (`refusals`). The other modules are part of the runners,
so they import as little as those do.

Small inputs get private copies, mounted over the originals, and large ones are mounted read-only. That takes a
namespace or a container's binds. Without either, Landlock forbids writes to the large ones. A folder is also copied or
mounted in place of its link, which is put back afterwards. A task that was refused a write is repeated with real
copies.
"""
