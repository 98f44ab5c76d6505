"""A folder of results to hand on.

`gathering` is `outputs --to`. Before it changes anything, it decides where each file goes (`layout`) and what may be
replaced (`folder_changes`). It then places the files, reviews every row of the manifest against its study
(`manifest_review`, `joint_runs`), and writes the lists. The table of samples is made from the manifest, so it outlives
the runs.
"""
