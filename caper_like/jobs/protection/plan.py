"""What a runner is to do with one try's inputs."""

import marshal

COPIES = "copies"
"""The folder, in a call's, for the private copies that a task has altered, and those that its lists name."""


class ProtectionPlan:
    """Every original is named by its real path."""

    def __init__(self, folder: str, in_container: bool) -> None:
        self.folder = folder
        self.in_container = in_container
        """Its runtime then makes the mounts."""
        self.covered: dict[str, str] = {}
        """For each of these originals, the private copy that is mounted over it."""
        self.read_only: list[str] = []
        self.replaced: dict[str, str] = {}
        """For each of these paths, the original that is copied to it."""
        self.replaceable: dict[str, str] = {}
        """The same, for where nothing can be mounted."""
        self.clonable: dict[str, str] = {}
        """The same, for where nothing else protects the original, and a copy is free."""
        self.mounted: dict[str, str] = {}
        """For each of these links, the folder that is mounted in its place, since `find` does not enter a link."""
        self.texts: dict[str, bytes] = {}
        """What to write in place of a copy, for a list that must name other copies."""
        self.watched: list[str] = []
        """The files without a copy that must not change while the task runs."""
        self.may_use_namespace = True

    def encoded(self) -> bytes:
        return marshal.dumps(vars(self))


def decoded(data: bytes) -> ProtectionPlan:
    plan = ProtectionPlan("", False)
    vars(plan).update(marshal.loads(data))
    return plan
