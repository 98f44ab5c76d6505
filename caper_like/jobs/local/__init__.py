"""The executor for this machine.

A task without a container, scratch or job-setup is *plain*, and `jobs/node/shared_runner.py` runs all of those. Three
things make a plain task cheap:

- Its record is saved only if it lasts. Until then try-1.started holds it. A power cut may lose both, and the embedded
  engine then makes a new attempt in a new folder. Cromwell cannot, so its tasks' records are synced.
- Its script runs only the command. The runner writes rc, and waits for background writers only if some are left.
- Short tasks are sent ahead, while nothing else wants the room. The runner starts each as another ends, and gives back
  those that have waited a quarter of a second.
"""
