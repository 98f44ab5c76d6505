"""Caper's settings that do nothing here. They are accepted, so that its files and command lines keep working."""

_ALWAYS_WRITTEN = "metadata.json is always written, once, when a run ends"
_CLOUD = "it belongs to Caper's cloud backends, which this release does not have"
_COMMAND = "give it on the command line of the command that it belongs to"


def _because(reason: str, keys: str) -> dict[str, str]:
    return dict.fromkeys(keys.split(), reason)


UNUSED_SWITCHES = {
    **_because(_ALWAYS_WRITTEN, "disable-auto-write-metadata"),
    **_because(_CLOUD, "use-gsutil-for-s3 use-google-cloud-life-sciences"),
}

UNUSED_VALUES = _because(
    _CLOUD,
    """gcp-prj gcp-region gcp-zones gcp-out-dir out-gcs-bucket gcp-loc-dir tmp-gcs-bucket gcp-monitoring-script
    gcp-call-caching-dup-strat gcp-service-account-key-json aws-batch-arn aws-region aws-out-dir out-s3-bucket
    aws-loc-dir tmp-s3-bucket aws-call-caching-dup-strat""",
)

UNUSED_KEYS = {
    **UNUSED_SWITCHES,
    **UNUSED_VALUES,
    **_because(_ALWAYS_WRITTEN, "auto-write-metadata auto-update-metadata"),
    **_because(
        _COMMAND,
        """inputs options labels imports str-label hold metadata-output dry-run debug format hide-result-before
        show-subworkflow show-completed-task show-stdout delete num-threads""",
    ),
}
