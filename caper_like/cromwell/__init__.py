"""All that knows Cromwell: installation, configuration, process, log, database and metadata."""
