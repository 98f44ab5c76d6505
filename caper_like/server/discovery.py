"""Finding a server: by its heartbeat file, or at the host and port that were set."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from caper_like.base.errors import Unavailable
from caper_like.base.hostname import this_host
from caper_like.base.quantities import timestamp
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.writing import in_new_folder, write_text
from caper_like.runs import hosts
from caper_like.settings.catalogue import Settings, home

if TYPE_CHECKING:
    from caper_like.server.cromwell_client import Client

_CAPERS_HEARTBEAT = "~/.caper/default_server_heartbeat"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_START_ONE = "Start one with `launcher server`, or use `launcher run`, which needs none."


class Ours(NamedTuple):
    """A server of ours, whose folder we can reach. Runs are handed to it there."""

    folder: Path
    state: str


def folder_for(settings: Settings) -> Path:
    return Path(f"{settings.file_db}.server") if settings.file_db else settings.own_dir / "server"


def heartbeat_file(settings: Settings) -> Path:
    return settings.server_heartbeat_file or home() / "server_heartbeat"


def announce(settings: Settings, folder: Path, address: str | None = None) -> None:
    """The file itself is in Caper's form, for Caper's client. The one beside it names the server's folder."""
    if not settings.no_server_heartbeat:
        write_json(in_new_folder(_pointer(settings)), str(folder))
        if address:
            write_text(heartbeat_file(settings), address)


def announced(settings: Settings) -> Ours | None:
    folder = None if settings.no_server_heartbeat else read_json_if_whole(_pointer(settings), str)
    if not folder:
        return None
    state = hosts.state_of(Path(folder), settings.server_heartbeat_timeout / 1000)
    return Ours(Path(folder), state)


def find(settings: Settings) -> "Ours | Client":
    """The server to submit to. Raises Unavailable, and says which, if it is stopped, dead or on another port."""
    ours = announced(settings)
    if ours and ours.state not in ("stopped", "dead") and not _points_elsewhere(settings, ours):
        return ours
    address = _other_address(settings, ours) or (None if ours else ("localhost", settings.port))
    if address:
        try:
            return _identify(*address)
        except Unavailable:
            if not ours:
                raise Unavailable(
                    f"No server is running: there is no heartbeat, and nothing at {address[0]}:{address[1]}.",
                    _START_ONE,
                ) from None
    assert ours
    record = hosts.read(ours.folder)
    if ours.state not in ("stopped", "dead") and record:
        message = f"Wrong host or port: nothing is at {settings.hostname or 'localhost'}:{settings.port}."
        advice = f"Your server is at {record.host}:{record.port}. Leave the two settings out to use it."
        raise Unavailable(message, advice)
    last = timestamp(hosts.last_sign_of_life(ours.folder))
    fate = f"was stopped at {last}" if ours.state == "stopped" else f"is dead: its last heartbeat was at {last}"
    raise Unavailable(
        f"The server {fate}.",
        f"Start it again with `launcher server`, on the same output folder. Its log is in {ours.folder}.",
    )


def foreign(settings: Settings) -> "Client | None":
    """A server with workflows that our own records lack, if the settings or Caper's heartbeat point to one."""
    ours = announced(settings) if {"hostname", "port"} & settings.given.keys() else None
    address = _other_address(settings, ours)
    found = _identify(*address) if address else None
    return None if isinstance(found, Ours) else found


def _pointer(settings: Settings) -> Path:
    return Path(f"{heartbeat_file(settings)}.json")


def _points_elsewhere(settings: Settings, ours: Ours) -> bool:
    """A port in the configuration file is the server's own too, so only one that was typed now can mean another."""
    record = hosts.read(ours.folder)
    places = {key: settings.place_of(key) for key in ("hostname", "port")}
    typed = {key for key, place in places.items() if place and place.line is None}
    if not record or not record.port:
        return False
    names = {record.host}
    if record.owner and record.owner.host == this_host():
        names |= {*_LOOPBACK, this_host()}
    has_another_port = "port" in typed and settings.port not in (0, record.port)
    has_another_host = "hostname" in typed and settings.hostname not in names
    return has_another_port or has_another_host


def _other_address(settings: Settings, ours: Ours | None) -> tuple[str, int] | None:
    if {"hostname", "port"} & settings.given.keys():
        is_ours = ours and ours.state not in ("stopped", "dead") and not _points_elsewhere(settings, ours)
        return None if is_ours else (settings.hostname or "localhost", settings.port)
    if settings.no_server_heartbeat:
        return None
    for file in (heartbeat_file(settings), Path(_CAPERS_HEARTBEAT).expanduser()):
        is_fresh = file.exists() and time.time() - file.stat().st_mtime < settings.server_heartbeat_timeout / 1000
        if is_fresh and not Path(f"{file}.json").exists():
            host, _, port = file.read_text(errors="replace").strip().rpartition(":")
            return (host, int(port)) if port.isdecimal() else None
    return None


def _identify(host: str, port: int) -> "Ours | Client":
    from caper_like.server import access
    from caper_like.server.cromwell_client import Client

    client = Client(host, port)
    nonce = os.urandom(16).hex()
    answer = client.ask("GET", "/engine/v1/version", headers={access.NONCE_HEADER: nonce})
    proof = answer.headers.get(access.PROOF_HEADER)
    if access.token_file().exists() and access.matches(proof, access.proof(access.token(), nonce)):
        folder = Path(client.ask("GET", "/launcher/v1/server", auth=("launcher", access.token())).json()["folder"])
        return Ours(folder, hosts.state_of(folder))
    return client
