"""The releases of Cromwell that we know, and how a user gets one that we cannot install."""

OLDEST = 79
NEWEST_TESTED = 89
"""It is also the newest that conda-forge has."""
FIRST_WITH_GOOGLE_BATCH = 88  # in the form that we configure
FIRST_WITH_1_1 = 92
"""With that version of WDL, Cromwell gave `container` and `gpu` a meaning of its own."""

NO_SUCH_RELEASE = 4
"""The installer's exit code for a release that its channel lacks."""


def how_to_bring(release: int) -> str:
    return (
        f"download cromwell-{release}.jar and womtool-{release}.jar from "
        f"https://github.com/broadinstitute/cromwell/releases, and add: "
        f"--cromwell cromwell-{release}.jar --womtool womtool-{release}.jar"
    )
