"""Deciding which of a task's inputs are copied for it, and which it may only read."""

import os
from collections.abc import Iterable

from caper_like.base.files import read_bytes
from caper_like.base.lazy import lazy_pattern
from caper_like.base.paths import is_below, is_within
from caper_like.jobs import epilogue
from caper_like.jobs.protection.editing import editable_paths, silenced_paths, silently_refused_links
from caper_like.jobs.protection.inputs import Original, ProtectedInputs
from caper_like.jobs.protection.plan import COPIES, ProtectionPlan
from caper_like.jobs.protection.unfollowed_links import unfollowed_paths
from caper_like.jobs.record import Job
from caper_like.reuse import lists
from caper_like.reuse.shell_command import Mentions

SMALL_BYTES, SMALL_COUNT = 16 * 2**20, 64
"""What is copied for one task before it has shown a need, in all."""
_PROGRAMS = (".py", ".r", ".pl", ".rb", ".sh", ".jl", ".js", ".jar")
"""These find their libraries beside their real paths, so their links stay."""
_MOST_MOUNTED = 256
_NAMES_A_SHELL_SCRIPT = lazy_pattern(r"\.(?:ba)?sh[\"' ]")
_WALKS_A_FOLDER = lazy_pattern(r"(?<![\w./-])(?:find|du|cp|tar|rsync)\s.*")
"""These take a link to a folder for a file."""


def plan_for(job: Job, inputs: ProtectedInputs) -> ProtectionPlan:
    plan = ProtectionPlan(job.task.folder, in_container=job.environment.is_container)
    plan.may_use_namespace = not job.without_namespace
    if job.refusal:
        _replace_links(plan, inputs, job.refusal)
    else:
        plan.replaced = _needing_a_copy(job, inputs)
    private = {original: path for path, original in plan.replaced.items()}
    # A String that was made from a File holds the original's path.
    plan.covered = dict(list(private.items())[:SMALL_COUNT])
    others = [original for original in inputs.originals.values() if original.path not in private]
    small = _smallest(others)
    plan.covered |= {path: f"{job.prefix}.copy-{number}" for number, path in enumerate(small)}
    for path in [path for path in plan.covered if is_below(path, plan.covered)]:
        del plan.covered[path]
    for original in others:
        if original.path not in plan.covered and not is_below(original.path, plan.covered):
            plan.read_only.append(original.path)
            plan.watched += original.files
    for link, path in inputs.linked.items():
        is_small = path in small and all(os.path.realpath(each) in small for each in inputs.originals[path].leads_to)
        if is_small and not _is_program(path):
            plan.replaceable[link] = path
        elif link not in plan.replaced and inputs.originals[path].can_be_copied and not _is_program(path):
            plan.clonable[link] = path
    _make_folders_real(plan, job, inputs)
    return plan


def _make_folders_real(plan: ProtectionPlan, job: Job, inputs: ProtectedInputs) -> None:
    """A small one is copied over its link, and a large one mounted there. Failing that, it is copied if it is walked."""
    folders = {link: inputs.originals[path] for link, path in inputs.linked.items() if link not in plan.replaced}
    folders = {
        link: each for link, each in folders.items() if each.is_a_folder and not is_within(plan.folder, each.path)
    }
    walks = "\n".join(_WALKS_A_FOLDER.findall(_command_of(job).replace("\\\n", " "))) if folders else ""
    for link, folder in folders.items():
        is_covered = folder.path in plan.covered
        # A relative link that leaves the original would lead elsewhere from another place.
        can_be_mounted = is_covered or not any("/../" in target for target in folder.leads_to)
        is_walked = link in walks and folder.can_be_copied
        if is_covered and link in plan.replaceable:
            plan.replaced[link] = plan.replaceable.pop(link)
            plan.covered[folder.path] = link
        elif can_be_mounted and len(plan.mounted) < _MOST_MOUNTED:
            plan.mounted[link] = folder.path
            if is_walked:
                plan.replaceable[link] = folder.path
        elif is_walked:
            plan.replaced[link] = folder.path


def _needing_a_copy(job: Job, inputs: ProtectedInputs) -> dict[str, str]:
    """By its link, each that the command is seen to change, might change unnoticed, or would not follow."""
    originals = {link: inputs.originals[path] for link, path in inputs.linked.items()}
    originals = {link: each for link, each in originals.items() if each.can_be_copied}
    script = _command_of(job) if originals else ""
    large = {link for link, each in originals.items() if each.size > SMALL_BYTES}
    files = {link for link, each in originals.items() if not each.is_a_folder}
    texts = [script]
    wanted: set[str] = set()
    if large or _NAMES_A_SHELL_SCRIPT.search(script):
        from caper_like.jobs.protection.called_scripts import CalledScripts

        called = CalledScripts(script, "" if job.environment.is_container else os.environ.get("PATH", ""))
        texts += called.shell_texts()
        if large:
            wanted |= large & called.edited_unseen()
    for text in texts:
        wanted |= silently_refused_links(text) | (files & unfollowed_paths(text))
        if large:
            at_risk = editable_paths if job.without_namespace else silenced_paths
            wanted |= large & (Mentions(text, {}).edited | at_risk(text))
    return {link: each.path for link, each in originals.items() if link in wanted}


def _command_of(job: Job) -> str:
    """Without launcher's own part of the script, which names no input, and takes longer to read than most commands."""
    script = os.fsdecode(read_bytes(job.task.script) or b"")
    return script.replace(epilogue.await_writers(), "")


def _replace_links(plan: ProtectionPlan, inputs: ProtectedInputs, refusal: str) -> None:
    """All of them, since a task that stops at the first refusal shows no more."""
    for link, path in inputs.linked.items():
        is_wanted = not _is_program(path) or os.path.basename(link) in refusal
        if is_wanted and inputs.originals[path].can_be_copied:
            plan.replaced[link] = path
    if not any(os.path.basename(path) in refusal for path in inputs.listed):
        return
    copyable = [path for path in inputs.listed.values() if inputs.originals[path].can_be_copied]
    places = _places(plan, copyable)
    moved = {path: places[real] for path, real in inputs.listed.items() if real in places}
    for link, path in inputs.lists.items():
        text = lists.with_paths_replaced(path, lambda each: moved.get(each, each), str)
        if text:
            plan.replaced[link] = os.path.realpath(path)
            plan.texts[link] = os.fsencode(text)
    plan.replaced |= {place: path for path, place in places.items()}


def _smallest(originals: Iterable[Original]) -> dict[str, None]:
    chosen: dict[str, None] = {}
    size = count = 0
    for original in sorted(originals, key=lambda each: each.size):
        fits = size + original.size <= SMALL_BYTES and count + original.entries <= SMALL_COUNT
        if fits and original.can_be_copied:
            chosen[original.path] = None
            size += original.size
            count += original.entries
    return chosen


def _places(plan: ProtectionPlan, originals: Iterable[str]) -> dict[str, str]:
    """Copies keep their names, and those from one folder stay together."""
    numbers: dict[str, int] = {}
    places = {}
    for path in originals:
        folder, name = os.path.split(path)
        places[path] = f"{plan.folder}/{COPIES}/listed-{numbers.setdefault(folder, len(numbers))}/{name}"
    return places


def _is_program(path: str) -> bool:
    return path.lower().endswith(_PROGRAMS) and os.path.isfile(path)
