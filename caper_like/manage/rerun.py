"""Running a run again as it was submitted, from what was kept with it."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from caper_like.base.errors import LauncherError, Problem, Refused
from caper_like.base.quantities import some_of, timestamp
from caper_like.base.reporter import Reporter
from caper_like.manage import original_wdl
from caper_like.manage.replaced_cohorts import ReplacedCohorts
from caper_like.planning import engines, restored_variables
from caper_like.planning.prepare import Plan
from caper_like.planning.request import Request
from caper_like.runs import batches, hosts, sources, start_folder, submitted
from caper_like.runs.finder import Finder
from caper_like.runs.metadata import texts_in
from caper_like.runs.record import ENDED, LOST, Run
from caper_like.server import submitting
from caper_like.settings import loading
from caper_like.settings.catalogue import SETTINGS, Settings


def still_failed(names: Sequence[str], finder: Finder) -> list[Run]:
    """Those that failed, and that no later run has replaced: their rerun, or one of their sample in their project."""
    projects = finder.projects
    named = finder.latest(names)
    folders = {projects.folder_of(run) for run in named}
    neighbours = [run for folder in folders for run in projects.runs_under(folder)]
    repeated = {run.record.rerun_of for run in (*projects.listed, *neighbours)}
    newest = {projects.sample_of(run): run for run in reversed(neighbours)}
    # Another sheet's sample of the same name replaces none of a batch's or a study's.
    of_sheets = finder.latest(name for name in names if batches.is_id(name) or finder.study(name))
    standing = {run.record.run for run in (*newest.values(), *of_sheets)}
    failed = [run for run in named if run.is_left_by_a_failure]
    return [run for run in failed if run.record.run not in repeated and run.record.run in standing]


class RerunChanges(NamedTuple):
    """What a rerun does otherwise than the run that it repeats."""

    inputs: str | None = None
    assignments: tuple[str, ...] = ()
    str_label: str | None = None
    force: tuple[str, ...] = ()
    has_the_latest_wdl: bool = False
    until: tuple[str, ...] | None = None
    """None keeps that of the run."""


def plans_for(
    runs: Sequence[Run], changes: RerunChanges, current: Settings, reporter: Reporter
) -> tuple[list[tuple[Run, Plan]], list[Problem]]:
    """Of those that can be repeated, and why the others cannot. Of several, a problem names its samples."""
    _insist_on_distinct_labels(runs, changes.str_label)
    plans = []
    replaced_cohorts = ReplacedCohorts()
    asked_at = timestamp()
    labels: dict[Problem, list[str]] = {}
    for run in runs:
        try:
            request = request_for(run, changes.inputs, changes.assignments, changes.str_label)
            request = replace(request, force=changes.force, asked_at=asked_at)
            request = request if changes.until is None else replace(request, until=changes.until)
            plan = plan_for(run, request, changes.has_the_latest_wdl, current, reporter)
            Refused.raise_any(replaced_cohorts.problems_of(run, plan))
            plans.append((run, plan))
        except Refused as refusal:
            if len(runs) == 1:
                raise
            for problem in refusal.problems:
                is_in_a_kept_file = problem.place and problem.place.source.startswith(str(run.submitted))
                problem = replace(problem, place=None, excerpt="") if is_in_a_kept_file else problem
                labels.setdefault(problem, []).append(run.record.str_label or run.record.run)
    named = (replace(each, message=f"{some_of(of)} cannot be run again. {each.message}") for each, of in labels.items())
    return plans, list(named)


def _insist_on_distinct_labels(runs: Sequence[Run], new_label: str | None) -> None:
    """Under one label, only the last would be gathered."""
    labels = {run.record.str_label for run in runs}
    if new_label and len(labels) > 1:
        advice = f"Leave -s out. For a second study, use `launcher run` with the sheet and -s {shlex.quote(new_label)}."
        raise Refused(f"-s would give all {len(labels):,} samples the label {new_label}.", advice)


def going_on_with(some: int, of: int) -> str:
    return f"Going on with {some} of the {of} runs."


def number_going_on(said: str) -> int | None:
    """For the page, which has only what the command has said. None if it has left out no run so far."""
    found = re.search(r"^Going on with (\d+) of the \d+ runs\.$", said, re.MULTILINE)
    return int(found[1]) if found else None


def request_for(run: Run, inputs: str | None, assignments: Sequence[str], str_label: str | None) -> Request:
    if run.status not in ENDED:
        first = f"Go on with `launcher resume {run.handle}`" if run.status == LOST and not run.moved else "Wait for it"
        message = f"Run {run.record.run} is {run.status}, so its tasks would run twice."
        raise Refused(message, f"{first}, or: launcher abort {run.handle}")
    submitted.insist_that_it_is_whole(run, Refused)
    # Unlike a run that is resumed, it takes the outputs of its sources as they are now.
    drawing = sources.drawing_of(run)
    had_inputs = submitted.inputs_of(run) if drawing and inputs else {}
    return replace(kept_request(run, inputs, assignments, str_label), drawing=drawing, had_inputs=had_inputs)


def kept_request(
    run: Run, inputs: str | None = None, assignments: Sequence[str] = (), str_label: str | None = None
) -> Request:
    name = run.record.run
    workflow = submitted.workflow_of(run)
    if not workflow:
        raise Refused(f"The files that were kept with run {name} are gone.", "Start it from its WDL with: launcher run")
    options, labels, kept_inputs = (str(run.submitted / f"{part}.json") for part in ("options", "labels", "inputs"))
    if inputs and os.path.exists(inputs):
        inputs = os.path.abspath(inputs)
    return Request(
        str(run.submitted / "wdl" / workflow.main),
        inputs or kept_inputs,
        tuple(assignments),
        options,
        labels,
        str_label=str_label or run.record.str_label,
        task=workflow.task,
        rerun_of=name,
        had_engine=engines.name_of(run),
        origins=workflow.origins,
        pipeline=run.record.pipeline,
        paths=workflow.paths,
        is_sample=run.record.is_sample or batches.is_folder(run.record.server),
        is_a_test=run.record.is_a_test,
        study=run.record.study if str_label in (None, run.record.str_label) else None,
        folder=start_folder.of_run(run) or os.getcwd(),
        has_kept_inputs=not inputs,
        moved=start_folder.project_move(run),
        own_inputs=tuple(run.record.own_files),
        had_forced=run.record.forced,
        until=tuple(run.record.until),
    )


def plan_for(run: Run, request: Request, latest: bool, current: Settings, reporter: Reporter) -> Plan:
    """With `latest`, it has the WDL as that is now."""
    if not start_folder.of_run(run):
        message = f"The run was started in {run.record.cwd}, which is gone. Relative paths now start in {os.getcwd()}."
        reporter.warn(Problem(message, "If the project is somewhere else now, type the command there."))
    if latest:
        request = original_wdl.with_latest_wdl(request, run)
    else:
        original_wdl.warn_of_changes(run, reporter)
    settings = settings_for(run, current, reporter)
    if kind_of_host(run) == "server":  # whose own variables its tasks get
        plan = _checked(run, request, settings, reporter)
        submitting.fit_to(Path(run.record.server or ""), [plan])
        return plan
    with restored_variables.variables_of(run):
        plan = _checked(run, request, settings, reporter)
    restored_variables.tell_what_is_lacking(run, reporter, plan)
    return plan


def _checked(run: Run, request: Request, settings: Settings, reporter: Reporter) -> Plan:
    try:
        return Plan(request, settings, reporter)
    except LauncherError as error:
        links = kept_links(run)
        error.problems = [_with_advice_on_links(each, links) for each in error.problems]
        raise


def _with_advice_on_links(problem: Problem, links: set[str]) -> Problem:
    if not any(link in problem.message for link in links):
        return problem
    advice = "Links are kept without their logins and signatures. If this one had any, give the whole link again."
    return replace(problem, advice=f"{advice} {problem.advice}")


def kept_links(run: Run) -> set[str]:
    return {text for text in texts_in(submitted.inputs_of(run)) if text.lower().startswith(("http://", "https://"))}


def settings_for(run: Run, current: Settings, reporter: Reporter) -> Settings:
    """The run's own, under any flags of this command. Secrets are not kept, so they are today's.

    With --profile and another name than the run had, all are today's but its output folder.
    """
    kept = submitted.settings_of(run)
    flags = loading.only(current, lambda each: each.place.source.startswith("--"))
    if "profile" in flags and (current.profile or "").lower() != (kept.profile or "").lower():
        return Settings({"local-out-dir": kept.given["local-out-dir"]} | current.given, current.file)
    todays = loading.under_profile(current, kept.profile)
    secrets = {key: given for key, given in (todays.given | flags).items() if SETTINGS[key].secret}
    for key in set(run.record.secret_keys) - secrets.keys():
        message = f"Run {run.record.run} had {key} set. That is a secret, and was not kept."
        reporter.warn(Problem(message, f"Give --{key} again, or put it in the configuration file."))
    return Settings(loading.overlaid(secrets | kept.given, flags), current.file)


def kind_of_host(run: Run) -> str:
    """alone, leader or server. A run whose server is no longer up runs alone."""
    folder = Path(run.record.server or run.folder)
    record = hosts.read(folder)
    if record and (record.run or batches.is_folder(folder)):
        return "leader" if record.job else "alone"
    is_up = not run.moved and hosts.state_of(folder) not in ("stopped", "dead")  # a copied record names the original
    return "server" if is_up else "alone"


def are_samples_of_a_cohort(runs: Sequence[Run]) -> bool:
    """If so, they run again side by side as they first did."""
    labels = {run.record.str_label for run in runs}
    if len(runs) < 2 or len(labels) < len(runs) or not all(map(_is_for_a_batch, runs)):
        return False
    return len(set(map(circumstances_of, runs))) == 1 and restored_variables.had_the_same_variables(runs)


def circumstances_of(run: Run) -> tuple[str, ...]:
    """What runs must have in common to be repeated by one host."""
    record = run.record
    return record.out_dir, record.cwd, record.name, record.backend, kind_of_host(run)


def _is_for_a_batch(run: Run) -> bool:
    if run.record.study:
        return kind_of_host(run) != "server"
    return batches.is_folder(run.record.server) and run.status != "Succeeded"
