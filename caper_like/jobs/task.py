"""A task, as an engine hands it to the dispatcher, and the fixed parts of its script."""

from pathlib import Path

from msgspec import Struct

from caper_like.jobs.node.records import OWN_RC
from caper_like.reuse.versions import Version
from caper_like.settings.catalogue import HIDDEN_FOLDER

STREAMS_TO_FILES = "exec >stdout 2>stderr || exit; "
"""Comes before the command in a script that shows nothing of its output. A replay takes it out."""
INTO_SCRATCH = '[ -z "$2" ] || cd "$2" || exit; set --'
"""Comes just before the command. A task's script is given its TMPDIR, and then its scratch folder if it has one."""


class CallId(Struct, frozen=True, array_like=True):
    name: str
    """The workflow's name, then each call on the way."""
    shards: tuple[int, ...] = ()
    """The task's index in each scatter on the way."""


class Remote(Struct, omit_defaults=True):
    folder: str
    """The attempt's URL."""
    inputs: dict[str, str] = {}
    """From the path that the command sees to a URL. For a Directory, both end in a slash.

    A path on the host in place of a URL is a small file that travels with the script. "" makes an empty folder.
    """
    uploads: list[str] | None = None
    """Names and bash globs below the work folder, or None for all of it. A folder goes whole, and the streams always."""
    run: str = ""
    """The id of its run, by which one query finds all that run's jobs."""


class Task(Struct, omit_defaults=True):
    """What an engine hands over to be run."""

    folder: str
    name: str
    work_dir: str
    exit_file: str
    """The script writes the command's exit code here."""
    attributes: dict[str, str]
    root: str
    """The output folder, as the script's paths spell it."""
    retry_of: str | None = None
    """The folder of the attempt that this one repeats."""
    script_file: str | None = None
    """Where the engine has put the script, if not in the usual place."""
    reuse_key: str | None = None
    """What the engine will remember its result by."""
    hashed_at: float | None = None
    """When the engine began to look at its inputs, if that may be a while ago."""
    accepted_codes: str | None = None
    """Its continueOnReturnCode, where the engine has told it."""
    scratch: str | None = None
    """The folder on the node that it is to work in, with its variables not yet expanded."""
    dependencies: dict[str, Version] | None = None
    """The version of each file, program and variable that it reads, as it was when the task was handed over."""
    changed: list[str] = []
    """Those of them that kept a finished task from being reused in its place."""
    depth: int = 0
    """How many tasks lie behind it, where intermediate files are deleted. The deepest goes first, to finish a sample."""
    priority: float = 0
    """The seconds from its start to its workflow's end, as far as can be told. The highest goes first."""
    reserves_rc: bool = False
    """Its engine takes any file named rc in the work folder for the task's end."""
    call: CallId = CallId("")
    """Format 1 does not have it."""
    can_run_bare: bool = False
    """Its script can be told to run only the command."""
    remote: Remote | None = None
    """Where its files are, if its job shares no disk with us."""

    @property
    def own_dir(self) -> str:
        return f"{self.folder}/{HIDDEN_FOLDER}"

    @property
    def scratch_link(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def collecting_script(self) -> Path:
        """Where there is one, it is run once the task's files are back from scratch."""
        return Path(self.own_dir, "collect.sh")

    @property
    def script(self) -> Path:
        return Path(self.script_file or script_in(self.folder))


def script_in(call_folder: str) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/task.sh"


def own_rc_mark(call_folder: str) -> str:
    """It exists if the file rc in the work folder is the task's own."""
    return f"{call_folder}/{HIDDEN_FOLDER}/{OWN_RC}"
