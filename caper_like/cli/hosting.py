"""Being the process that owns a run: in the foreground, detached, or taking up one that was lost."""

import os
from collections.abc import Callable

from caper_like.base.debug_log import ignoring
from caper_like.base.reporter import Row
from caper_like.cli.endings import follow, print_results, say_ending
from caper_like.cli.options import Context
from caper_like.cli.output import say
from caper_like.cli.terminal import Terminal, in_background
from caper_like.lifecycle import foreground
from caper_like.lifecycle.host_services import OnEnd
from caper_like.lifecycle.resume import AlreadyResumed
from caper_like.planning.prepare import Plan
from caper_like.runs.record import Run


def terminal_for(context: Context) -> Terminal:
    terminal = Terminal(context.reporter)
    if context.settings.on_hangup == "continue":
        terminal.outlive()
    return terminal


def run_here(plan: Plan, context: Context, terminal: Terminal) -> Run:
    try:
        return foreground.run_here(plan, context.reporter, _on_end(context), lambda run: terminal.keep_log_in(run.log))
    except AlreadyResumed as taken:
        say(f"{taken} It is of this same command, so this one only follows it.")
        follow([taken.run], context)
        return taken.run


def run_detached(make_plan: Callable[[], Plan], context: Context) -> int:
    def announce(run: Run) -> None:
        context.reporter.close()
        say(f"It goes on in the background. Follow it with: launcher watch {run.record.run}")
        record = run.record
        context.print(
            {"run": record.run, "id": record.id, "status": record.status, "engine": record.engine}, record.run
        )

    terminal = Terminal(context.reporter)

    def work(detach: Callable[[], None]) -> int:
        def on_start(run: Run) -> None:
            announce(run)
            terminal.keep_log_in(run.log)
            detach()

        try:
            return print_results([foreground.run_here(make_plan(), context.reporter, _on_end(context), on_start)])
        except AlreadyResumed as taken:
            say(str(taken))
            announce(taken.run)
            return 0

    return in_background(work, terminal)


def resume_detached(run: Run, context: Context) -> int:
    """Returns 0 once the run has its new process."""
    from caper_like.manage.rerun import kept_request
    from caper_like.planning.restored_variables import restore_variables
    from caper_like.runs import submitted

    submitted.insist_that_it_is_whole(run)
    terminal = Terminal(context.reporter)

    def work(detach: Callable[[], None]) -> int:
        def on_start(run: Run) -> None:
            context.reporter.close()
            say(f"Run {run.record.run} goes on in the background. Follow it with: launcher watch {run.record.run}")
            terminal.keep_log_in(run.log)
            detach()

        restore_variables(run, context.reporter)
        with ignoring(OSError):
            os.chdir(run.record.cwd)  # a relative path in job-setup starts there
        plan = None if run.has_begun else Plan(kept_request(run), submitted.settings_of(run), context.reporter)
        return print_results([foreground.resume_here(run, context.reporter, plan, _on_end(context), on_start)])

    return in_background(work, terminal)


def _on_end(context: Context) -> OnEnd:
    def on_end(run: Run, rows: list[Row]) -> None:
        context.reporter.close()
        say_ending(run, context, rows)

    return on_end
