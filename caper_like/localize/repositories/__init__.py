"""Files in git repositories, by the names that GitHub and Dockstore give them.

A commit is kept as a `snapshot`. A WDL from 1.2 on gets the whole commit as a folder, a checkout. An earlier one gets
single files.

A file in a checkout is known by its content, and a result's dependencies are looked up in the checkout of the run that
asks. Cromwell goes by paths, so a single file's folder is named by its content. Either way, a new commit that leaves a
file alone reruns no task.
"""
