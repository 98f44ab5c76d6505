"""Running a pipeline by its name: which commit that means, and the files that come with it.

`planning/workflow.py` asks `resolver` whether the WDL is a name. If so, the bundle is gathered from one commit. From
there on it is like any other, and a run keeps a copy of it. A command asks a server once, and all its runs get that
commit. Defaults that name the pipeline's files become inputs, anew whenever a rerun changes anything.
"""
