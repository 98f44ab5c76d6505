"""The ways to name a file in a git repository. Reading a name asks no server."""

import os
import re
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from caper_like.base.errors import Refused
from caper_like.base.lazy import lazy_pattern

_LOGIN = r"""(?P<login>[^/?#\s"'<>\\]*@)?"""
"""Only one that can be told from the text around it, and so be taken out of records."""
_GITHUB = lazy_pattern(rf"(?P<scheme>https?://{_LOGIN})?(www\.)?github\.com/(?P<rest>.*)", re.I | re.S)
_DOCKSTORE = lazy_pattern(r"#workflow/(.*)|(?:https?://)?(?:www\.)?dockstore\.org/workflows/([^?#]*).*", re.I | re.S)
_GIT = lazy_pattern(r"git\+(?=[^/]*:)|(?=git@[\w.-]+:)")
_DOWNLOAD = lazy_pattern(
    r"user-attachments/.*|[^/]+/[^/]+/(raw|archive|files|zipball|tarball|releases(?!/tag/))/.*|.*[?&]raw=.*", re.S
)
"""Addresses at which GitHub sends a file itself."""
_PAGE = lazy_pattern(r"(?:blob|tree|raw|commit|releases/tag)/(.+)", re.S)
_HOST = r"(?:\w[\w.-]*|\[[0-9a-f:]+\])"
_USER = r"(?:\w[\w.-]*@)?"
_SERVER = lazy_pattern(
    rf"(?P<scheme>https?://){_LOGIN}(?P<host>{_HOST}(?::\d+)?/)"
    rf"|(?:ssh|git)://{_USER}{_HOST}(?::\d+)?/|file://(?=/)|{_USER}{_HOST}:(?![:-]|//)",
    re.I,
)
_NO_REVISION = lazy_pattern(r"^-|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")
_FORMS = "Write git+URL@VERSION#PATH, as in git+https://gitlab.com/lab/pipeline.git@v1.2#main.wdl"


class RepositoryName(Struct, frozen=True):
    repository: str
    """Its address for git, without a login."""
    revision: str = ""
    """A branch, a tag or a commit. Empty for the default branch."""
    path: str = ""
    """Of a file or a folder, or a workflow's name on Dockstore."""
    is_of_a_page: bool = False
    """If so, `revision` goes on with the path. Only the repository can tell where it ends."""
    is_dockstores: bool = False
    login: str = ""

    @property
    def spelling(self) -> str:
        """The same for all who type this name, with whichever login."""
        return f"{identity_of(self.repository)}@{self.revision}#{self.path}"


def looks_like_a_name(text: str) -> bool:
    if not any(clue in text.lower() for clue in ("git", "#workflow/", "dockstore")):
        return False
    github = _GITHUB.match(text)
    if github:
        return not (github["scheme"] and _DOWNLOAD.fullmatch(github["rest"]))
    return bool(_GIT.match(text) or _DOCKSTORE.match(text))


def parse(text: str) -> RepositoryName | None:
    """None for a path or a plain URL. Raises Refused, and never quotes the text, which may hold a password."""
    if not looks_like_a_name(text):
        return None
    text = text.strip()
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise Refused("The pipeline's name has a line break or control character in it.", "Type it on one line.")
    github = _GITHUB.match(text)
    dockstore = _DOCKSTORE.match(text)
    if github:
        login = (github["login"] or "").removesuffix("@")
        name = replace(_on_github(github["rest"], bool(github["scheme"])), login=login)
    elif dockstore:
        name = _on_dockstore(unquote(dockstore[1] or dockstore[2] or ""))
    else:
        name = _in_full(text.removeprefix("git+"))
    if _NO_REVISION.search(name.revision.partition("/")[0] if name.is_of_a_page else name.revision):
        raise Refused(f"{name.revision} cannot be a branch, a tag or a commit.", "Name one of those, such as v1.2.")
    return replace(name, path=name.path.strip("/"))


def is_an_address(url: str) -> bool:
    """Whether git would take it for a server or a folder, and neither for an option nor for a program to run."""
    return bool(_SERVER.match(url)) and url.isprintable()


def identity_of(repository: str) -> str:
    """Such as github.com/org/repo, over HTTPS and SSH alike."""
    if repository.startswith("file://"):
        return repository.rstrip("/")
    rest = repository.partition("://")[2] or repository.replace(":", "/", 1)
    host, _, path = rest.partition("/")
    host = host.rpartition("@")[2].lower()
    if host == "github.com":
        path = path.lower()
    return f"{host}/{path.strip('/').removesuffix('.git')}"


def shortest_name(repository: str, revision: str, path: str) -> str:
    """The shortest name of a file."""
    if repository.startswith("https://github.com/") and not re.search("[@:#?]", path):
        return f"{repository.removeprefix('https://').removesuffix('.git')}/{path}@{revision}"
    return f"git+{repository}@{revision}#{path.replace('%', '%25')}"


def without_login(url: str) -> tuple[str, str]:
    """The address, and the login that it had."""
    server = _SERVER.match(url)
    if not server or not server["login"]:
        return url, ""
    return server["scheme"] + server["host"] + url[server.end() :], server["login"][:-1]


def _in_full(text: str) -> RepositoryName:
    address, login = without_login(text)
    address, _, path = address.partition("#")
    server = _SERVER.match(address)
    if not server:
        advice = f"{_FORMS}. Leave any password out: git asks your credential helper or your SSH agent."
        raise Refused("This is no address of a git repository.", advice)
    rest = address[server.end() :]
    is_a_folder = address.startswith("file://") and os.path.isdir(rest)
    if is_a_folder:
        at = -1
    elif ".git@" in rest:
        at = rest.index(".git@") + len(".git")
    else:
        at = rest.rfind("@")
    rest, revision = (rest, None) if at < 0 else (rest[:at], rest[at + 1 :])
    if not rest.strip("/") or revision == "":
        lacking = "version" if rest.strip("/") else "repository"
        raise Refused(f"The pipeline's name lacks its {lacking}.", _FORMS)
    return RepositoryName(server[0] + rest.rstrip("/"), revision or "", unquote(path), login=login)


def _on_github(text: str, has_scheme: bool) -> RepositoryName:
    parts = re.fullmatch(r"(\w[\w.-]*)/([\w.-]+)((?:[/@:?#].*)?)", text)
    if not parts or not parts[2].strip("."):
        raise Refused("This names no repository on GitHub.", "Write github.com/ORG/REPO/PATH@VERSION.")
    repository = f"https://github.com/{parts[1]}/{parts[2].removesuffix('.git')}.git"
    rest = parts[3].lstrip("/")
    page = _PAGE.fullmatch(re.split("[?#]", rest)[0])
    if page and (has_scheme or "@" not in rest):
        return RepositoryName(repository, unquote(page[1]).strip("/"), is_of_a_page=True)
    rest, _, fragment = rest.partition("#")
    rest = unquote(rest.partition("?")[0]) if has_scheme else rest
    path, mark, revision = rest.partition("@" if "@" in rest else ":")
    if mark and not revision:
        raise Refused(f"The pipeline's name lacks its version after the {mark}.", "Add one, such as v1.2.")
    if not path and fragment != "readme":
        path = fragment
    return RepositoryName(repository, revision, path, is_dockstores=mark == ":")


def _on_dockstore(text: str) -> RepositoryName:
    parts = re.fullmatch(r"([\w.-]+)/(\w[\w.-]*)/([\w.-]+)(?:/([\w-]+))?/?(?:[:@](.+))?", text)
    if parts and parts[1] in ("github.com", "gitlab.com", "bitbucket.org"):
        host, owner, repository, entry, version = parts.groups("")
        return RepositoryName(f"https://{host}/{owner}/{repository}.git", version, entry, is_dockstores=True)
    if text.startswith("dockstore.org/"):
        advice = "Download its files as a zip from its page on Dockstore, unpack that, and give the WDL's path."
        raise Refused("This workflow is hosted by Dockstore itself, and has no git repository.", advice)
    raise Refused("This names no workflow on Dockstore.", "Write github.com/ORG/REPO/NAME:VERSION, as its page does.")
