"""What a user asks to have run."""

from msgspec import Struct


class Request(Struct, frozen=True):
    """Each file is a path or a URL."""

    wdl: str
    inputs: str | None = None
    assignments: tuple[str, ...] = ()
    options: str | None = None
    labels: str | None = None
    imports: str | None = None
    str_label: str | None = None
    metadata_output: str | None = None
    command: tuple[str, ...] = ()
    """The command line that repeats it, without secrets."""
    rerun_of: str | None = None
    origins: dict[str, str] = {}
    """For a rerun: where the user had each of the kept WDL files."""
