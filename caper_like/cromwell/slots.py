"""All the connections that a Cromwell server allows. While we hold them, even one without Gate.java serves nobody else.

Giving up on a connection would free its slot, so a request that takes too long is left to finish in a thread.
"""

import http.client
import queue
import selectors
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from caper_like.cromwell.config import SLOTS

CLIENTS_SECONDS, OWN_SECONDS = 120.0, 30.0
_CLAIM_SECONDS = 15

_Idle = queue.SimpleQueue[http.client.HTTPConnection]


class HttpRequest(NamedTuple):
    method: str
    path: str
    body: bytes | None = None
    headers: Mapping[str, str] = {}


class HttpAnswer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class SlotLost(Exception):
    """A connection closed or was never ours, so another process may be talking to Cromwell."""


class Overdue(Exception):
    """Cromwell is still working on this request, or on those before it."""


def bound_sockets() -> list[socket.socket]:
    """One for each slot. They have their ports before Cromwell starts, so that it can be told whom to admit."""
    sockets = [socket.socket() for _ in range(SLOTS)]
    for each in sockets:
        each.bind(("127.0.0.1", 0))
    return sockets


class Slots:
    def __init__(self, sockets: Sequence[socket.socket], port: int, on_loss: Callable[[], None]) -> None:
        """Raises SlotLost unless every slot answers, which only one that is ours can."""
        self._on_loss = on_loss
        self._all = [http.client.HTTPConnection("127.0.0.1", port) for _ in sockets]
        # One slot is kept for the server's own requests, so that slow clients cannot stop its runs.
        self._own = _Idle()
        self._clients = _Idle()
        self.lost = False
        try:
            for connection, each in zip(self._all, sockets, strict=True):
                connection.sock = each
                connection.auto_open = False
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                each.settimeout(_CLAIM_SECONDS)
                each.connect(("127.0.0.1", port))
        except OSError as error:
            raise self._loss() from error
        for connection in self._all:
            self._exchange(connection, HttpRequest("GET", "/engine/v1/version"))
            connection.sock.settimeout(None)
            idle = self._own if connection is self._all[0] else self._clients
            idle.put(connection)

    def request(self, request: HttpRequest, is_own: bool) -> HttpAnswer:
        """Raises SlotLost or Overdue."""
        idle, seconds = (self._own, OWN_SECONDS) if is_own else (self._clients, CLIENTS_SECONDS)
        deadline = time.monotonic() + seconds
        answer = Future[HttpAnswer]()
        try:
            connection = idle.get(timeout=0 if is_own else seconds)
            threading.Thread(target=self._send, args=(idle, connection, request, answer), daemon=True).start()
            return answer.result(deadline - time.monotonic())
        except (queue.Empty, TimeoutError):
            raise Overdue from None

    def check(self) -> None:
        """Raise SlotLost if Cromwell has closed a connection. One that is in use is checked by its request."""
        for idle in (self._own, self._clients):
            for _ in range(idle.qsize()):
                try:
                    connection = idle.get_nowait()
                except queue.Empty:
                    break
                is_closed = _is_closed(connection)
                idle.put(connection)
                if is_closed:
                    raise self._loss()
        if self.lost:
            raise SlotLost

    def close(self) -> None:
        """Only once Cromwell is gone."""
        self.lost = True
        for connection in self._all:
            connection.close()

    def _send(
        self, idle: _Idle, connection: http.client.HTTPConnection, request: HttpRequest, answer: Future[HttpAnswer]
    ) -> None:
        try:
            try:
                result = self._exchange(connection, request)
            finally:
                idle.put(connection)
            answer.set_result(result)
        except Exception as error:
            answer.set_exception(error)

    def _exchange(self, connection: http.client.HTTPConnection, request: HttpRequest) -> HttpAnswer:
        try:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            answer = HttpAnswer(response.status, response.getheader("Content-Type", "text/plain"), response.read())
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


def _is_closed(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has nothing to read but its end. `select` itself fails past descriptor 1023."""
    if connection.sock is None:
        return True
    with selectors.PollSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))
