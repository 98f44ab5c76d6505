"""All the connections that a Cromwell server allows. While we hold them, it serves nobody else."""

import http.client
import queue
import select
from collections.abc import Callable, Mapping
from typing import NamedTuple

from caper_like.cromwell.config import SLOTS

_CLAIM_SECONDS = 15
_REQUEST_SECONDS = 120


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class SlotLost(Exception):
    """A connection closed or was never ours, so another process may be talking to Cromwell."""


class Slots:
    def __init__(self, port: int, on_loss: Callable[[], None]) -> None:
        """Raises SlotLost unless every slot answers, which only one that is ours can."""
        self._on_loss = on_loss
        self._all = [http.client.HTTPConnection("127.0.0.1", port, timeout=_CLAIM_SECONDS) for _ in range(SLOTS)]
        self._idle: queue.SimpleQueue[http.client.HTTPConnection] = queue.SimpleQueue()
        self.lost = False
        try:
            for connection in self._all:
                connection.connect()
                connection.auto_open = False
        except OSError as error:
            raise self._loss() from error
        for connection in self._all:
            self._exchange(connection, "GET", "/engine/v1/version", None, {})
            connection.sock.settimeout(_REQUEST_SECONDS)
            self._idle.put(connection)

    def request(self, method: str, path: str, body: bytes | None = None, headers: Mapping[str, str] = {}) -> Answer:
        connection = self._idle.get()
        try:
            return self._exchange(connection, method, path, body, headers)
        finally:
            self._idle.put(connection)

    def check(self) -> None:
        """Raise SlotLost if Cromwell has closed a connection. One that is in use is checked by its request."""
        for _ in range(self._idle.qsize()):
            try:
                connection = self._idle.get_nowait()
            except queue.Empty:
                break
            closed = connection.sock is None or select.select([connection.sock], [], [], 0)[0]
            self._idle.put(connection)
            if closed:
                raise self._loss()
        if self.lost:
            raise SlotLost

    def close(self) -> None:
        """Only once Cromwell is gone."""
        self.lost = True
        for connection in self._all:
            connection.close()

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: bytes | None,
        headers: Mapping[str, str],
    ) -> Answer:
        try:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            answer = Answer(response.status, response.getheader("Content-Type", "text/plain"), response.read())
        except (OSError, http.client.HTTPException) as error:
            raise self._loss() from error
        if response.will_close:
            self._loss()
        return answer

    def _loss(self) -> SlotLost:
        if not self.lost:
            self.lost = True
            self._on_loss()
        return SlotLost()
