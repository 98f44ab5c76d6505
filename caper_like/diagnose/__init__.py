"""What failed, why, and what to do next.

`identify` matches a failure against the rows in `causes`. Then `input_causes`, `missing_outputs` and `java_heap` look
at the task's inputs, folder and command. A match without advice is reported as an unknown cause. `findings` adds the
evidence and the remedy, and `run_findings` covers what went wrong outside the workflow. `likeness` alone decides
whether two failures are the same, for a run's shards and for a cohort's samples.
"""
