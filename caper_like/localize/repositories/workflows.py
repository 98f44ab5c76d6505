"""Which WDL of a repository a name means: by its path, by its name on Dockstore, or because it is the only one."""

import posixpath
import re
import shlex
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from caper_like.base.debug_log import ignoring
from caper_like.base.digests import digest
from caper_like.base.errors import LauncherError, Refused, nearest
from caper_like.base.lazy import lazy_pattern
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.writing import in_new_folder
from caper_like.localize.repositories.names import shortest_name
from caper_like.localize.repositories.revisions import Revision
from caper_like.localize.repositories.snapshot import LINK
from caper_like.localize.repositories.tree import Tree
from caper_like.localize.small_files import read_remote

_DOCKSTORE_FILES = (".dockstore.yml", ".github/.dockstore.yml")
_A_WORKFLOW = lazy_pattern(rb"(?m)^[ \t]*workflow\s+\w+\s*\{")
_MOST_LISTED = 40
_LARGEST_ANSWER = 32 * 2**20


class _Registered(NamedTuple):
    name: str
    """Empty for the one that has the repository's own name."""
    path: str


class _Descriptor(msgspec.Struct):
    url: str


def path_of(tree: Tree, revision: Revision, wanted: str, is_dockstores: bool) -> str:
    """Raises Refused with the workflows that there are."""
    if tree.has_file(wanted) and (not is_dockstores or "." in wanted):
        return posixpath.normpath(wanted)
    registered = _registered(tree)
    named = next((each.path for each in registered if each.name.lower() == wanted.lower()), None)
    if named and (wanted or is_dockstores):
        return named
    folder = posixpath.join(wanted, "")
    files = [each.path for each in registered if each.path.startswith(folder)] or _with_a_workflow(tree, folder)
    is_the_only_one = len(set(files)) == 1
    why = ""
    if is_dockstores and re.fullmatch(r"[\w-]*", wanted):
        try:
            return _by_the_registry(tree, revision, wanted)
        except LauncherError as error:
            if not is_the_only_one or wanted:
                why = f" Dockstore was asked too. {error}"
                is_the_only_one = False
    if is_the_only_one:
        return files[0]
    where = f"{tree.repository.identity} at {revision.name}"
    if files and not why:
        inside = f" in {wanted}" if wanted else ""
        message = f"{where} has {len(set(files))} workflows{inside}."
    else:
        what = f"workflow or file {wanted}" if wanted else "workflow of its own name"
        message = f"{where} has no {what}.{why}"
        files = [*(each.path for each in registered), *_with_a_workflow(tree, "")]
    raise Refused(message, _choices(tree, revision, wanted, files, registered))


def _choices(tree: Tree, revision: Revision, wanted: str, files: list[str], registered: list[_Registered]) -> str:
    if not files:
        return "No .wdl file in it has a workflow. Check the repository and the version."
    names = {each.path: each.name for each in registered}
    files = list(dict.fromkeys(files))
    words = {word: path for path in files for word in (names.get(path), posixpath.basename(path), path) if word}
    meant = nearest(wanted, words) or nearest(posixpath.basename(wanted), words)
    files.sort(key=lambda path: path != words.get(meant or ""))
    lines = [shlex.quote(shortest_name(tree.repository.url, revision.name, path)) for path in files[:_MOST_LISTED]]
    if len(files) > _MOST_LISTED:
        rest = [names.get(path) or path for path in files[_MOST_LISTED:]]
        lines.append(f"Or, in place of the path: {', '.join(rest)}")
    return "\n  ".join(["Name one of these:", *lines])


def _with_a_workflow(tree: Tree, folder: str) -> list[str]:
    """A large file is not fetched to find out."""
    entries = tree.snapshot.entries.items()
    files = ((path, entry) for path, entry in entries if path.startswith(folder) and path.lower().endswith(".wdl"))
    contents = ((path, tree.snapshot.content(entry)) for path, entry in files if entry.mode != LINK)
    return [path for path, content in contents if content is None or _A_WORKFLOW.search(content)]


def _registered(tree: Tree) -> list[_Registered]:
    """Dockstore too passes over what it cannot read."""
    import yaml

    file = next(filter(tree.has_file, _DOCKSTORE_FILES), None)
    document = None
    with ignoring(yaml.YAMLError, RecursionError):
        document = file and yaml.load(tree.read(file), yaml.BaseLoader)
    listed = document.get("workflows") if isinstance(document, dict) else None
    if not isinstance(listed, list):
        return []
    found = []
    for each in listed:
        match each:
            case {"subclass": str(language), "primaryDescriptorPath": str(path)}:
                name = each.get("name", "")
                path = path.lstrip("/")
                if isinstance(name, str) and language.lower() == "wdl" and tree.has_file(path):
                    found.append(_Registered(name, posixpath.normpath(path)))
    return found


def _by_the_registry(tree: Tree, revision: Revision, entry: str) -> str:
    """Of a workflow that was registered by hand. The files still come from the repository, which knows the commit."""
    repository = tree.repository
    note = repository.folder / f"{tree.commit}-{digest(entry)}.json"
    path = read_json_if_whole(note, str)
    if path:
        return path
    repository.require_network("Its answer")
    place = repository.url.removeprefix("https://").removesuffix(".git")
    settings = repository.repositories.settings
    tool = quote(f"#workflow/{place}/{entry}".rstrip("/"), safe="")
    url = f"{settings.dockstore_url.rstrip('/')}/tools/{tool}/versions/{quote(revision.name, safe='')}/WDL/descriptor"
    try:
        source = msgspec.json.decode(read_remote(url, settings, _LARGEST_ANSWER), type=_Descriptor).url
    except msgspec.DecodeError:
        raise Refused("Its answer is not that of a TRS API: check dockstore-url.") from None
    version = rf"/{re.escape(place.partition('/')[2])}/(?:raw/)?{re.escape(revision.name)}/+(.+)"
    named = re.search(version, source, re.IGNORECASE)
    if not named or not tree.has_file(named[1]):
        raise Refused(f"It names {source}, which is not in the repository.")
    path = posixpath.normpath(named[1])
    write_json(in_new_folder(note), path)
    return path
