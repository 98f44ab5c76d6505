"""server, submit and ui."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from caper_like.base.errors import Refused
from caper_like.cli.commands.run import print_dry_run
from caper_like.cli.options import Context, command, command_line, no_stub_option, run_arguments
from caper_like.cli.output import as_text, print_json, result, say
from caper_like.planning.request import Request
from caper_like.settings.catalogue import CLIENT, LEADERS, PRICES, RUN_GROUPS, SERVER, Settings

if TYPE_CHECKING:
    from caper_like.server.lifetime import Lifetime


@command(*RUN_GROUPS, CLIENT, SERVER, PRICES)
@click.option("--dry-run", is_flag=True, help="Write Cromwell's configuration, but start nothing.")
def server(context: Context, dry_run: bool) -> None:
    """Start a server that runs the workflows that you submit.

    Only clients that have its token can use it. Give it workflows with `launcher submit`.
    """
    from caper_like.server import serving

    if dry_run:
        folder = serving.dry_run(context.settings, context.reporter)
        context.print({"folder": folder}, str(folder))
    else:
        serve(context, context.settings, serving.new_lifetime(context.settings, context.reporter))


def serve(context: Context, settings: Settings, lifetime: "Lifetime") -> None:
    from caper_like.server import access, serving
    from caper_like.web.pages import pages

    def on_ready(url: str) -> None:
        context.reporter.close()
        token = f"The token is in {access.token_file()}."
        say(as_text(f"Ready at {url}, with outputs in {settings.local_out_dir}. {token}"))
        context.print({"url": url, "folder": lifetime.folder, "token_file": access.token_file()}, url)

    serving.serve(settings, lifetime, context.reporter, [pages(settings, is_in_a_server=True)], on_ready)


@command(*RUN_GROUPS, CLIENT, hidden_groups=(LEADERS,))
@run_arguments
@no_stub_option
@click.option("--each", is_flag=True, help="Submit one run for each inputs file that is named after the WDL.")
def submit(context: Context, dry_run: bool, hold: bool, each: bool, **asked: Any) -> int:
    """Submit a workflow to a server, and print the run's id."""
    from caper_like.server import submitting

    requests = _one_for_each(asked) if each else [Request(**asked, command=command_line())]
    if dry_run:
        plans = submitting.plans_for(requests, context.settings, context.reporter)
        return max(print_dry_run(plan, context) for plan in plans)
    submitted = []
    for one in submitting.submit(requests, context.settings, context.reporter, hold):
        submitted.append(one._asdict())
        if not context.as_json:
            result(one.run or one.id)
    if context.as_json:
        print_json(submitted)
    return 0


def _one_for_each(asked: dict[str, Any]) -> list[Request]:
    """Each run's label is its file's name, after the -s label if there is one."""
    from caper_like.base.streams import require_rereadable

    files = list(filter(_names_a_file, asked["assignments"]))
    if asked["samples"]:
        raise Refused("--each and --samples both make several runs.", "Use one of them.")
    if not files or asked["inputs"]:
        message = "--each takes inputs files after the WDL, in place of -i."
        raise Refused(message, "As in: launcher submit WDL --each *.json")
    for location in filter(None, (asked[key] for key in ("wdl", "options", "labels", "imports"))):
        require_rereadable(location)
    assignments = tuple(word for word in asked["assignments"] if word not in files)
    shared = replace(Request(**asked), is_sample=True, assignments=assignments)
    stems = (Path(file.partition("?")[0]).stem for file in files)
    labels = ("-".join(filter(None, (asked["str_label"], stem))) for stem in stems)
    return [replace(shared, inputs=file, str_label=label) for file, label in zip(files, labels, strict=True)]


def _names_a_file(word: str) -> bool:
    """As opposed to KEY=VALUE."""
    key, equals, _ = word.partition("=")
    return not equals or "/" in key or Path(word).exists()


@command(PRICES)
@click.option("--port", default=0, help="The port to listen on. Default: any free port.")
def ui(context: Context, port: int) -> None:
    """Show your runs on a page in your browser.

    It prints a link that works only on this machine, and the ssh command that lets you open it from another.
    """
    import getpass
    import signal

    from caper_like.base.hostname import this_host
    from caper_like.server import access
    from caper_like.server.http import Listener
    from caper_like.web.pages import pages

    listener = Listener(None, port, None)
    token = access.passing_token()
    listener.serve([pages(context.settings)], token)
    url = f"http://127.0.0.1:{listener.port}/?token={token}"
    context.print({"url": url}, url)
    login = f"{getpass.getuser()}@{this_host()}"
    say(f"From another machine, first: ssh -L {listener.port}:127.0.0.1:{listener.port} {login}")
    say("The link works until you press Ctrl-C.")
    signal.pause()
