"""Caper's settings that do nothing here. They are accepted, so that its files and command lines keep working."""

_SERVER = "it belongs to Caper's server mode, which this release does not have"
_LEADER = "it belongs to Caper's leader jobs (hpc submit), which this release does not have"
_CLOUD = "it belongs to Caper's cloud backends, which this release does not have"
_COMMAND = "give it on the command line of the command that it belongs to"


def _because(reason: str, keys: str) -> dict[str, str]:
    return dict.fromkeys(keys.split(), reason)


UNUSED_SWITCHES = {
    **_because(_SERVER, "hold no-server-heartbeat disable-auto-write-metadata"),
    **_because(_CLOUD, "use-gsutil-for-s3 use-google-cloud-life-sciences"),
}

UNUSED_VALUES = {
    **_because(
        _SERVER,
        """port hostname ip server-heartbeat-file server-heartbeat-timeout java-heap-server max-concurrent-workflows
        auto-write-metadata auto-update-metadata""",
    ),
    **_because(
        _LEADER,
        """leader-job-name slurm-leader-job-resource-param sge-leader-job-resource-param
        pbs-leader-job-resource-param lsf-leader-job-resource-param""",
    ),
    **_because(
        _CLOUD,
        """gcp-prj gcp-region gcp-zones gcp-out-dir out-gcs-bucket gcp-loc-dir tmp-gcs-bucket gcp-monitoring-script
        gcp-call-caching-dup-strat gcp-service-account-key-json aws-batch-arn aws-region aws-out-dir out-s3-bucket
        aws-loc-dir tmp-s3-bucket aws-call-caching-dup-strat""",
    ),
}

UNUSED_KEYS = {
    **UNUSED_SWITCHES,
    **UNUSED_VALUES,
    **_because(
        _COMMAND,
        """inputs options labels imports str-label metadata-output dry-run debug format hide-result-before
        show-subworkflow show-completed-task show-stdout delete num-threads""",
    ),
}
