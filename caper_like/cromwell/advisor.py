"""Answering Cromwell's questions about files, so that it reuses by the same rules as the embedded engine.

backend_templates/CheckedReuse.java asks them, and Advisor.java has their form.
"""

import os
import shutil
import socket
import struct
import threading
from contextlib import suppress
from pathlib import Path

from caper_like.base.errors import as_launcher_error
from caper_like.base.files import exists, is_link, read_json_if_whole, real_path, walk, write_json
from caper_like.base.patience import Patience
from caper_like.base.reporter import Reporter
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.reuse.identity import Identities
from caper_like.reuse.inputs import is_spoilt
from caper_like.reuse.outputs import Stamp, is_no_newer, is_unchanged, is_withheld, stamps_of
from caper_like.settings.catalogue import HIDDEN_FOLDER, Settings
from caper_like.wdl.types import PATH_KINDS

_HEADER = struct.Struct(">ii")
_AT_A_TIME = 8
_RC = "/execution/rc"


class Advisor:
    def __init__(self, settings: Settings) -> None:
        self._identities = Identities(settings)
        self._file_error_wait = settings.file_error_wait
        self._own_end, self._cromwells_end = socket.socketpair()
        self._questions = self._own_end.makefile("rb")
        self._reading, self._writing = threading.Lock(), threading.Lock()

    def __enter__(self) -> int:
        """The standard input for a Cromwell that the block starts."""
        return self._cromwells_end.fileno()

    def __exit__(self, *_: object) -> None:
        self._cromwells_end.close()
        for _number in range(_AT_A_TIME):  # they end with Cromwell, and no abort waits for one that reads a file
            threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError, ValueError, struct.error), self._own_end, self._questions:
            while True:
                with self._reading:
                    number, length = _HEADER.unpack(self._questions.read(_HEADER.size))
                    question = self._questions.read(length)
                answer = self._answer_or_refusal(os.fsdecode(question).split("\0")).encode(errors="replace")
                with self._writing:
                    self._own_end.sendall(_HEADER.pack(number, len(answer)) + answer)

    def _answer_or_refusal(self, words: list[str]) -> str:
        """After a refusal, the task runs."""
        try:
            return Patience(self._file_error_wait, Reporter(), refusal_seconds=0).insist(lambda: self._answer(words))
        except Exception as error:
            return f"!{as_launcher_error(error)}"

    def _answer(self, words: list[str]) -> str:
        match words:
            case ["list", path]:
                return self._identities.of_list(path) or path.removesuffix(".tmp")[-32:]
            case ["folder", path]:
                return self._identities.of_folder(path)
            case ["output", path, own_hash]:
                return self._identities.as_its_twin(path, own_hash, by="cromwell")
            case ["reuse", source, links] if objection := _objection_to(source, links):
                shutil.rmtree(f"{links}/execution", ignore_errors=True)
                return f"!{objection}"
        return "yes"


def stamp_outputs(call: FinishedCall) -> None:
    """A call that only links to another's files goes by that one's stamps."""
    if call.folder.startswith("/") and not is_link(call.folder + _RC):
        paths = (value for _, value, kind in call.outputs if value and kind in PATH_KINDS)
        with suppress(FileNotFoundError, PermissionError):
            stamps = stamps_of(path for path in paths if path.startswith("/"))
            by_name = {path.removeprefix(f"{call.folder}/"): stamp for path, stamp in stamps.items()}
            (Path(call.folder) / HIDDEN_FOLDER).mkdir(exist_ok=True)
            write_json(_stamps_file(call.folder), by_name)


def _objection_to(source: str, links: str) -> str | None:
    """Of reusing the call in the folder `source`, whose outputs and logs have just been linked into `links`."""
    ran_in = real_path(rc := source + _RC).removesuffix(_RC)
    if is_spoilt(ran_in):
        return "An input changed while that task waited or ran."
    if is_withheld(ran_in) or is_withheld(source):
        return "That task's files are being cleaned up."
    stamps = read_json_if_whole(_stamps_file(ran_in), dict[str, Stamp])
    stamped = {real_path(os.path.join(ran_in, name)): stamp for name, stamp in (stamps or {}).items()}
    changed = [path for path, then in stamped.items() if not is_unchanged(path, then)]
    # The links of a call that was itself reused may have been replaced. A hard link is the source's own file.
    for link in (f"{folder}/{name}" for folder, _, names in walk(links) for name in names):
        file = real_path(link if is_link(link) else source + link.removeprefix(links))
        is_known = file in stamped or (stamps is not None and file.startswith(f"{ran_in}/"))
        changed += [] if is_known or (exists(link) and is_no_newer(link, rc)) else [file]
    return f"{changed[0]} has changed since its task ended." if changed else None


def _stamps_file(call_folder: str) -> str:
    return f"{call_folder}/{HIDDEN_FOLDER}/outputs.json"
