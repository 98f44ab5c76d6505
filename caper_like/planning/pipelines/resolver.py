"""From a pipeline's name to one commit and one WDL in it."""

import functools
import os
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.reporter import Reporter
from caper_like.localize.repositories import names, workflows
from caper_like.localize.repositories.git import NoSuchObject
from caper_like.localize.repositories.names import RepositoryName
from caper_like.localize.repositories.repository import Repositories, Repository
from caper_like.localize.repositories.revisions import Revision
from caper_like.localize.repositories.tree import Tree
from caper_like.planning.pipelines import pins
from caper_like.planning.pipelines.pins import Pin
from caper_like.planning.request import Request
from caper_like.runs.pipeline import Pipeline
from caper_like.settings.catalogue import Settings


class FoundPipeline(NamedTuple):
    pipeline: Pipeline
    tree: Tree


def find(request: Request, settings: Settings, reporter: Reporter) -> FoundPipeline | None:
    """None for a path, a plain URL, and the copy that was kept with a run."""
    earlier = request.pipeline
    if earlier:
        version = earlier.revision.commit if earlier.revision.kind == "commit" else earlier.revision.ref
        name = RepositoryName(earlier.repository, version, earlier.path) if request.latest else None
    else:
        name = name_in(request.wdl, reporter)
    if not name:
        return None
    repository = repositories_for(request, settings, reporter).at(name.repository, name.login)
    command = pins.command_digest(request, name)
    newest, wanted, error = None, "", None
    try:
        newest, wanted = repository.resolve(name)
    except LauncherError as failure:  # a branch may be deleted while a study is on one of its commits
        error = failure

    def path_now() -> str:
        assert newest
        return workflows.path_of(Tree(repository, newest.commit), newest, wanted, name.is_dockstores)

    pin = None if earlier else pins.pin_for(request, settings, name, command, newest, path_now)
    if pin and (not newest or newest.commit != pin.revision.commit):
        revision = pin.revision
        path = pin.path
        tree = _tree_of(pin, repository)
        reporter.warn(_warning_of_a_pin(pin, newest, error))
    elif newest:
        revision = newest
        path = pin.path if pin else path_now()
        tree = Tree(repository, newest.commit)
        _tell_of_a_move(repository, revision, reporter)
        repository.remember(revision)
    else:
        assert error
        raise error
    pipeline = Pipeline(
        repository=repository.url,
        revision=revision,
        path=path,
        typed=earlier.typed if earlier else name.spelling,
        asked_at=request.asked_at,
        command_digest=command,
    )
    reporter.note_once(f"Pipeline: {pipeline.described()}.")
    if revision.kind == "branch" and revision == newest and not earlier:
        exact = replace(pipeline, revision=Revision("commit", revision.short, revision.commit))
        reporter.note_once(f"The branch {revision.name} can move. This commit stays the same: {exact.name}")
    if request.latest and settings.offline and revision.kind != "commit":
        message = f"offline is set, so --latest means the commit of {revision.name} that was last fetched."
        reporter.warn(Problem(message, "To get a newer one, first use `launcher fetch` where there is network."))
    return FoundPipeline(pipeline, tree)


def name_in(text: str, reporter: Reporter) -> RepositoryName | None:
    """A file that is here wins, as it does in a folder of clones such as github.com/ORG/REPO."""
    if names.looks_like_a_name(text) and os.path.isfile(text):
        advice = "For the one in the repository, begin with https://. For this one without a warning, begin with ./"
        reporter.warn(Problem(f"{text} is a file in this folder, so that file is used.", advice))
        return None
    name = names.parse(text)
    if name and ":" in name.login:
        message = "Others on this machine can see a password that you type in a command, though it is not stored."
        reporter.warn(Problem(message, "Leave it out of the address, and use git's credential helper or an SSH key."))
    return name


def repositories_for(request: Request, settings: Settings, reporter: Reporter) -> Repositories:
    by_cache = _of_a_command(request.asked_at, reporter)
    key = str(settings.download_dir), settings.offline
    return by_cache.setdefault(key, Repositories(settings, reporter))


@functools.lru_cache(maxsize=1)
def _of_a_command(asked_at: str, reporter: Reporter) -> dict[tuple[str, bool], Repositories]:
    """Shared by all the requests of one command, so that it asks each server once."""
    return {}


def _tree_of(pin: Pin, repository: Repository) -> Tree:
    try:
        return Tree(repository, pin.revision.commit)
    except NoSuchObject:
        message = f"{pin.who} is on commit {pin.revision.short}, which {repository.url} no longer has."
        raise Refused(message, f"To go on with the newest commit, {pin.way_on}.") from None


def _warning_of_a_pin(pin: Pin, newest: Revision | None, error: LauncherError | None) -> Problem:
    stays = f"{pin.who} stays on commit {pin.revision.short}."
    if not newest:
        return Problem(f"{error} {stays}", "To change that, name another version.")
    advice = f"To follow it, {pin.way_on}. The tasks that have changed then run again."
    return Problem(f"The {newest.kind} {newest.name} has moved to commit {newest.short}. {stays}", advice)


def _tell_of_a_move(repository: Repository, revision: Revision, reporter: Reporter) -> None:
    before = repository.remembered().get(revision.ref)
    if not before or before.commit == revision.commit:
        return
    message = f"The {revision.kind} {revision.name} has moved from commit {before.short} to {revision.short}."
    if revision.kind == "tag":
        reporter.warn(Problem(message, f"This uses the new one. For the old one, write {before.short} as the version."))
    else:
        reporter.note_once(message)
