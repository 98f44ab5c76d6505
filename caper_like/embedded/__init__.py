"""The embedded engine, which runs a workflow inside launcher's own process.

A call goes through these modules, which `execution` drives:

- `graph` unfolds the workflow, and says which calls are ready.
- `calls` reuses a result (`reuse`, `linking`), or makes attempts and decides on retries. Only a window of each call's
  shards is laid out on disk at a time.
- `attempt` evaluates the inputs, command and outputs. It reaches its files through a `workspace`, on disk or in
  `bucket`.
- `events` records what happens.

The engine keeps no state of its own. A later owner of a run evaluates the workflow again (`resuming`). It takes the
outputs of finished calls from events.jsonl if they are still the same task, and hands the others to the dispatcher,
which adopts their jobs. That works because a subworkflow's id, and so its folder, follows from its parent's.

`walk` goes through a workflow without running a task, for `forecast`, `stub` and `size_check`.
"""
