"""The attempts that earlier owners of a run made, from its events."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from caper_like.base.digests import digest
from caper_like.base.files import LineFollower
from caper_like.base.quantities import seconds_of
from caper_like.embedded.results import Result
from caper_like.embedded.reuse_key import key_of
from caper_like.embedded.steps import CallPlace
from caper_like.runs.events import FOR_A_LATER_OWNER, JUDGED, Event, Transition, read_events


class Note(Struct, omit_defaults=True):
    """What an attempt's events hold for a later owner."""

    key: str
    replicate: int = 0
    retries: int = 0
    result: Result | None = None
    retry_of: str | None = None
    """The folder of the attempt that failed."""


class PastAttempt(Struct, eq=False):
    place: CallPlace
    number: int
    status: str = ""
    folder: str = ""
    note: Note | None = None
    outputs: dict[str, Any] = {}
    time: float = 0.0
    """Of its end."""
    inputs_digest: str = ""
    """Format 1 has no key of a task that was not kept for reuse."""

    @property
    def has_begun(self) -> bool:
        return bool(self.folder) or self.has_ended

    @property
    def has_ended(self) -> bool:
        return self.status in JUDGED


class Past:
    def __init__(self, events: Path) -> None:
        self.latest: dict[CallPlace, PastAttempt] = {}
        self._by_key: dict[str, list[PastAttempt]] = {}
        self._keyless: dict[CallPlace, PastAttempt] = {}
        self.last_event: Event | None = None
        for event in read_events(LineFollower(events)):
            self.last_event = event
            if event.call:
                self._apply(event, (event.workflow, event.call, event.shard))

    def replicate_at(self, place: CallPlace) -> int | None:
        attempt = self.latest.get(place)
        return attempt.note.replicate if attempt and attempt.note else None

    def take(self, key: str, replicate: int, place: CallPlace, inputs: dict[str, Any]) -> PastAttempt | None:
        """The last attempt at the same task. A shard's number tells nothing, since the list may have changed."""
        keyless = self._keyless.pop(place, None)
        if keyless and keyless.inputs_digest == _digest_of(inputs):
            return keyless
        same = self._by_key.get(key, [])
        fitting = [each for each in same if each.place == place]
        if not fitting:
            fitting = [each for each in same if each.note and each.note.replicate == replicate]
        if not fitting:
            return None
        found = fitting[-1]
        same[:] = [each for each in same if each.folder != found.folder and each.place != found.place]
        return found

    def abandon_the_untaken(self) -> list[str]:
        """Returns the folders of the attempts that may have a job, and that no call has asked for."""
        left = [*self._keyless.values(), *(each for same in self._by_key.values() for each in same)]
        self._keyless = {place: each for place, each in self._keyless.items() if each.has_ended}
        self._by_key = {key: [each for each in same if each.has_ended] for key, same in self._by_key.items()}
        return [each.folder for each in left if each.folder and not each.has_ended]

    def _apply(self, event: Event, place: CallPlace) -> None:
        attempt = self.latest.get(place)
        if not attempt or attempt.number < event.attempt:
            attempt = self.latest[place] = PastAttempt(place, event.attempt)
        if attempt.number != event.attempt:
            return
        if event.transition:
            self._add_transition(attempt, event.transition)
        if event.key == "executionStatus" and not attempt.has_ended:
            attempt.status = event.value
            attempt.time = seconds_of(event.time) or 0.0
        elif event.key == "callRoot":
            attempt.folder = event.value
        elif event.kind == "json" and not event.key:
            self._add_details(attempt, msgspec.json.decode(event.value))

    def _add_transition(self, attempt: PastAttempt, transition: Transition) -> None:
        attempt.folder = transition.folder or attempt.folder
        if transition.note:
            details = msgspec.json.decode(transition.details)
            self._add_details(attempt, details | {FOR_A_LATER_OWNER: msgspec.json.decode(transition.note)})

    def _add_details(self, attempt: PastAttempt, details: dict[str, Any]) -> None:
        attempt.folder = details.get("callRoot", attempt.folder)
        attempt.outputs = details.get("outputs", attempt.outputs)
        was_noted = attempt.note is not None
        if FOR_A_LATER_OWNER in details:
            attempt.note = msgspec.convert(details[FOR_A_LATER_OWNER], Note)
        else:
            self._add_details_of_format_1(attempt, details)
        if attempt.note and not was_noted:
            self._by_key.setdefault(attempt.note.key, []).append(attempt)

    def _add_details_of_format_1(self, attempt: PastAttempt, details: dict[str, Any]) -> None:
        hashes = details.get("callCaching", {}).get("hashes")
        if hashes:
            attempt.note = Note(key_of(hashes), retries=attempt.number - 1)
        elif "callCaching" in details:
            attempt.inputs_digest = _digest_of(details["inputs"])
            self._keyless[attempt.place] = attempt


def _digest_of(inputs: dict[str, Any]) -> str:
    return digest(msgspec.json.encode(inputs, order="sorted"))
