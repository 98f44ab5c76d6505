"""What a path tells of the task that made the file.

Both engines lay a run out as Cromwell does, as WORKFLOW/ID/call-NAME/shard-N/attempt-N/execution/FILE, with a further
WORKFLOW/ID/call-NAME for each subworkflow. A file has only its path. A task itself is known by its CallId.
"""

from caper_like.base.lazy import lazy_pattern

CALL_PREFIX = "call-"
CALL_FOLDER = f"/{CALL_PREFIX}"
"""As it begins, inside a path."""

CROMWELLS_JOB_CONTROL = lazy_pattern(r"(script|stdout|stderr)\.(check|kill)")
"""The files that Cromwell puts in a work folder at any time, to look for the task's job or to end it."""

_ID = "[0-9a-f-]{36}"
WORKFLOW_ID = lazy_pattern(rf"(?<=/){_ID}(?={CALL_FOLDER})")
"""In a task's path: that of the workflow, and of each subworkflow."""
_BEFORE_THE_FIRST_ID = lazy_pattern(rf".*?/(?={_ID}{CALL_FOLDER})")
_WORKFLOW_FOLDER = lazy_pattern(rf".*?/{_ID}(?={CALL_FOLDER})")
_ID_AS_A_FOLDER = lazy_pattern(rf"/{_ID}(?={CALL_FOLDER})")
_FROM_THE_WORKFLOW = lazy_pattern(rf"[^/]+/{_ID}{CALL_FOLDER}.*")
_SHARD = lazy_pattern(rf"{CALL_FOLDER}(\w+)/shard-(\d+)/")
_WAY_TO_AN_OUTPUT = lazy_pattern(rf".*/({CALL_PREFIX}[^/]+)/(.*/)?execution/")
_ATTEMPT = lazy_pattern(r"/attempt-\d+(?=/execution/)")
_WORK_FOLDER = lazy_pattern(rf".*{CALL_FOLDER}[^/]+/(shard-\d+/)?(attempt-\d+/)?(cacheCopy/|try-\d+/)?execution/")


def call_folder(workflow_folder: str, call: str, shard: int) -> str:
    """A call outside any scatter has the shard -1."""
    folder = f"{workflow_folder}{CALL_FOLDER}{call}"
    return f"{folder}/shard-{shard}" if shard >= 0 else folder


def is_of_a_task(path: str) -> bool:
    """Whether it lies in the folder of a call. Of a longer text, whether it may name such a path."""
    return CALL_FOLDER in path


def workflow_folder_of(path: str) -> str | None:
    """That of the outermost workflow."""
    found = _WORKFLOW_FOLDER.match(path)
    return found[0] if found else None


def from_the_workflow_name(path: str) -> str | None:
    """The part that is the same wherever the output folder is."""
    found = _FROM_THE_WORKFLOW.search(path)
    return found[0] if found else None


def from_the_workflow_id(path: str) -> str:
    """A path that is no task's stays whole."""
    return _BEFORE_THE_FIRST_ID.sub("", path, count=1)


def shards_named_in(text: str) -> list[tuple[str, str]]:
    """The call and the index of each shard on the way to a file."""
    return _SHARD.findall(text)


def by_call_and_file(text: str) -> str:
    """With an output's path cut down to what is the same in every run."""
    return _WAY_TO_AN_OUTPUT.sub(r"\1/", text) if is_of_a_task(text) else text


def place_in_its_workflow(path: str) -> str:
    """The part that is the same in every run and attempt. Empty for a path that is no task's."""
    _, *between_the_ids = _ID_AS_A_FOLDER.split(path)
    return _ATTEMPT.sub("", "".join(between_the_ids))


def below_the_work_folder(path: str) -> str | None:
    found = _WORK_FOLDER.match(path)
    return path[found.end() :] if found else None
