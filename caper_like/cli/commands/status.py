"""status."""

import click

from caper_like.cli.options import Context, command
from caper_like.cli.output import print_json, result
from caper_like.runs.record import Run


@command()
@click.argument("name", metavar="RUN", default="last")
@click.option("--all", "show_all", is_flag=True, help="Show every shard of a scatter, and every sample of a cohort.")
def status(context: Context, name: str, show_all: bool) -> None:
    """Show the state of a run's tasks, or of a cohort's samples.

    RUN is a label or a run's id, and is the newest run by default. For a cohort, give a study's name, a batch's id or
    a pattern of labels.

    \b
    Example:
      launcher status study
    """
    from caper_like.cli.text import cohort, joint, studies
    from caper_like.cli.text.status import status_lines
    from caper_like.diagnose.subject import Subject
    from caper_like.manage.listing import entry_of
    from caper_like.manage.status import Overview, StatusNode
    from caper_like.planning.joint.staleness import StalenessCheck
    from caper_like.runs.engine_activity import occupation_of

    def fields_of(run: Run, overview: Overview, tree: list[StatusNode]) -> dict[str, object]:
        entry = entry_of(run)
        fields = {field: getattr(entry, field) for field in entry.__struct_fields__}
        fields["pipeline"] = run.record.pipeline
        fields["busy"] = occupation_of(run)
        standing = standings.of(run)
        fields["drawn_from"] = standing and standing.as_json()
        return fields | {"counts": overview.counts, "calls": tree, "overrides": overview.subject.overrides.in_effect()}

    finder = context.finder()
    runs = finder.latest([name])
    study = finder.study(name)
    standings = StalenessCheck(finder.projects)
    overviews = [Overview(Subject.of_run(run, context.settings)) for run in runs]
    if len(runs) == 1 and not study:
        tree = overviews[0].tree()
        lines = status_lines(runs[0], overviews[0], tree, show_all, standings)
        context.print(fields_of(runs[0], overviews[0], tree), "\n".join(lines))
    elif context.as_json:
        entries = [fields_of(run, each, each.tree()) for run, each in zip(runs, overviews, strict=True)]
        print_json(studies.with_its_samples(entries, study) if study else entries)
    else:
        lines = cohort.status_lines(runs, overviews, show_all, study)
        result("\n".join([*lines, *joint.warning_lines(runs, standings)]))
