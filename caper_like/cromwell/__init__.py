"""Cromwell as an engine: its installation, configuration, process, log, database and scripts.

Cromwell only hands tasks over: its `submit`, `kill` and `check-alive` each append a line to an inbox file. So one template,
provider.conf, serves this machine and every scheduler, and Cromwell never mistakes a kill for an abort or waits for a dead
job. Only on a cloud, or on a user's own backend, does it submit the jobs itself.

Progress and metadata come from its database's journal, so they are live, complete after a kill, and free of its row limit.
It commits a workflow's last status before its outputs, so a success counts only once the `Finished` event has been read.

Given `docker` under that name, it asks a registry, turns call caching off when that fails, and makes folders writable by all.
It ignores `container`, and from release 92 it refuses or drops `gpu`. So those attributes are renamed.

The Java classes in backend_templates are compiled for each jar, and each says what it changes. Gate.java closes the port
because a network namespace would not do: many sites forbid one, and Cromwell needs the network for databases and clouds.
"""
