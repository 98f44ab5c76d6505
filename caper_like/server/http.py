"""A web server in a thread, closed to all who lack the token.

Browsers send a cookie to every port of a host. So the pages are served below a private path, and the cookie is set
only for that.
"""

import errno
import socket
import threading
from collections.abc import Iterable
from urllib.parse import quote, urlencode, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask
from flask import Response, request
from markupsafe import Markup
from waitress.server import create_server

from caper_like.base.errors import Place, Unavailable
from caper_like.base.hostname import this_host
from caper_like.server import access
from caper_like.server.gateway import LARGEST_BODY

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",  # the page sets its own
}


class Listener:
    def __init__(self, host: str | None, port: int, place: Place | None) -> None:
        """The port is taken at once, so that one in use is an error before anything else has started."""
        interface = "127.0.0.1" if host in (None, "localhost") else host or ""
        family = socket.AF_INET6 if ":" in interface else socket.AF_INET
        try:
            self._socket = socket.create_server((interface, port), family=family)
        except OSError as error:
            reason = "it is taken" if error.errno == errno.EADDRINUSE else error.strerror
            raise Unavailable(
                f"Cannot listen on {interface}:{port}: {reason}.",
                "Choose another with --port; 0 picks a free one.",
                place,
            ) from None
        self.port: int = self._socket.getsockname()[1]
        self.is_loopback = interface in _LOOPBACK or interface.startswith("127.")
        self.host = this_host() if interface in ("0.0.0.0", "::") else interface

    def serve(self, blueprints: Iterable[flask.Blueprint], token: str, open_to_all: bool = False) -> None:
        """One of the blueprints must answer the errors of the whole application."""
        app = flask.Flask(__name__, static_folder=None)
        app.config.update(MAX_CONTENT_LENGTH=LARGEST_BODY, MAX_FORM_MEMORY_SIZE=LARGEST_BODY)
        private_path = access.private_path(self.port)
        app.before_request(lambda: self._guard(token, private_path, open_to_all))
        app.after_request(lambda response: _with_headers(response, token))
        for blueprint in blueprints:
            app.register_blueprint(blueprint)
        server = create_server(
            _also_below(private_path, app),
            sockets=[self._socket],
            threads=8,
            max_request_body_size=LARGEST_BODY,
            ident="launcher",
            asyncore_use_poll=True,
        )
        threading.Thread(target=server.run, daemon=True).start()

    def _guard(self, token: str, private_path: str, open_to_all: bool) -> Response | None:
        cookie = f"launcher-{self.port}"
        login = request.authorization
        by_header = False
        if login is not None:
            by_header = access.matches(login.token if login.type == "bearer" else login.password, token)
        # The page that asks for the token also takes a whole link.
        linked = request.args.get("token", "").rpartition("token=")[2].strip()
        by_link = request.method == "GET" and access.matches(linked, token)
        if not (open_to_all or by_header or by_link or access.matches(request.cookies.get(cookie), token)):
            flask.abort(
                401, "Send the token from the file `token` in launcher's home, as Bearer or as the Basic password."
            )
        # A page on another site can make a browser send its cookie, or point a name of its own at our address.
        if not by_header and urlsplit(f"//{request.host}").hostname not in self._own_names():
            flask.abort(403, "This server is not known by that name.")
        origin = request.headers.get("Origin")
        needs_origin = not (by_header or open_to_all)
        is_a_change = request.method not in ("GET", "HEAD")
        if is_a_change and (origin or needs_origin) and urlsplit(origin or "").netloc != request.host:
            flask.abort(403, "Requests from other sites are refused.")
        if by_link:  # keep the token out of the address bar and the history
            redirect = _onward_to(private_path + address_without_token())
            redirect.set_cookie(cookie, token, path=private_path, httponly=True, samesite="Strict")
            return redirect
        return None

    def _own_names(self) -> tuple[str, ...]:
        full_name = "" if self.is_loopback else socket.getfqdn()
        return *_LOOPBACK, self.host, this_host().lower(), full_name


def _also_below(private_path: str, app: flask.Flask) -> WSGIApplication:
    """Programs send the token in a header, and use the plain addresses. A browser uses those below the path."""

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        first, slash, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if access.matches(f"/{first}", private_path):
            environ["SCRIPT_NAME"], environ["PATH_INFO"] = private_path, slash + rest
        return app(environ, start_response)

    return application


def address_without_token() -> str:
    """Of this request, without the private path."""
    query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] != "token"])
    return f"/{quote(request.path.lstrip('/'))}?{query}".removesuffix("?")


def _onward_to(address: str) -> Response:
    """After a click on another site, a browser withholds our cookie from every redirect. So a page of ours leads on."""
    is_direct = request.headers.get("Sec-Fetch-Site") in ("none", "same-origin")
    if is_direct or "text/html" not in request.headers.get("Accept", ""):
        return Response(status=303, headers={"Location": address})
    page = Markup('<meta http-equiv="refresh" content="0; url={0}"><a href="{0}">Continue</a>').format(address)
    policy = {"Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'", "Referrer-Policy": "no-referrer"}
    return Response(page, headers=policy)


def _with_headers(response: Response, token: str) -> Response:
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="launcher"'
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    nonce = request.headers.get(access.NONCE_HEADER)
    if nonce:
        response.headers[access.PROOF_HEADER] = access.proof(token, nonce)
    return response
