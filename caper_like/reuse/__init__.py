"""What both engines ask of files before a finished task is reused.

A result has a key and dependencies. The key is a hash of what the WDL gives the task. The dependencies are the files,
programs and variables that its command and lists name, each with the version that it had. They stay out of the key,
because only the run shows which of those files the task itself changes, and because results of format 1 have none.
Such a result is reused unless something that it would depend on is newer than it is.

The rule is applied by `embedded/reuse.py`, and for Cromwell by `cromwell/reuse_check.py` and `resume_check.py`.
"""
