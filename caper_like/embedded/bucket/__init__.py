"""Tasks whose files are in a bucket. A file there is known by its URL, and only `read_*` downloads one.

`size`, `glob` and reuse answer from the job's record of results. Every request runs in the background, and an outage
becomes an OSError, so the host waits it out as it does a disk's.
"""
