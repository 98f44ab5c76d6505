"""job.tar: all that a job needs apart from its inputs. It keeps the job's request small, and users' text out of it."""

import io
import posixpath
import shlex
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from caper_like.base.urls import is_remote
from caper_like.jobs.remote.record import INPUTS, ROOT, WORK_DIR
from caper_like.jobs.remote.steps import OWN_DIR, rclone_name, rclone_path, script_text
from caper_like.jobs.task import Remote
from caper_like.storage.base import bucket_and_key


def archive_of(remote: Remote, script: Path) -> bytes:
    files = {
        f"{OWN_DIR}/task.sh": script.read_bytes(),
        f"{OWN_DIR}/wrapper.sh": script_text("wrapper").encode(),
        f"{OWN_DIR}/uploads.sh": _uploads_script(remote.uploads).encode(),
        **{name: text.encode() for name, text in _input_lists(remote.inputs)},
    }
    folders = {INPUTS, WORK_DIR, f"{ROOT}/tmp"}
    for path, source in remote.inputs.items():
        folders.add(posixpath.dirname(path) if source else path.rstrip("/"))
        if source and not is_remote(source):
            files[path] = Path(source).read_bytes()

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as archive:
        for folder in sorted(folders):
            archive.addfile(_entry(folder, tarfile.DIRTYPE, 0))
        for path, content in files.items():
            archive.addfile(_entry(path, tarfile.REGTYPE, len(content)), io.BytesIO(content))
    return packed.getvalue()


def _entry(path: str, kind: bytes, size: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(posixpath.relpath(path, ROOT))
    entry.type = kind
    entry.size = size
    entry.mode = 0o777
    entry.mtime = int(time.time())
    return entry


def _input_lists(inputs: dict[str, str]) -> Iterator[tuple[str, str]]:
    """A script of calls to the functions in fetch.sh, and the keys that it needs from each bucket."""
    keys: dict[str, dict[str, str]] = defaultdict(dict)
    calls = []
    for path, url in inputs.items():
        if not is_remote(url):
            continue
        if url.endswith("/"):
            calls.append(["folder", rclone_path(url), rclone_name(path)])
            continue
        bucket, key = bucket_and_key(url)
        keys[f"{url.partition(':')[0]}:{bucket}"][path] = key
    for number, (bucket, by_path) in enumerate(keys.items()):
        yield f"{OWN_DIR}/list-{number}", "".join(f"{rclone_name(key)}\n" for key in by_path.values())
        calls.append(["files", bucket, str(number)])
        calls += [["place", f"{number}/{key}", path, inputs[path]] for path, key in by_path.items()]
    yield f"{OWN_DIR}/inputs.sh", "".join(f"{shlex.join(call)}\n" for call in calls)


def _uploads_script(uploads: Sequence[str] | None) -> str:
    """Sets `names`. Each pattern counts both as it stands and as a glob, so a name may have brackets in it."""
    patterns = [posixpath.normpath(each) for each in uploads or ()]
    if uploads is None or "." in patterns:
        return "shopt -s dotglob\nnames=(*)\n"
    inside = [each for each in patterns if each.split("/")[0] not in ("", "..")]
    return (
        "IFS= names=(stdout stderr)\n"
        f'for pattern in {shlex.join(inside)}; do names+=("$pattern" $pattern); done\n'
        "unset IFS\n"
    )
