"""init, config, install, doctor and completion."""

import os
from pathlib import Path

import click

from caper_like.base.errors import Refused, nearest
from caper_like.base.files import unused_name
from caper_like.base.urls import redact
from caper_like.base.writing import in_new_folder, write_text
from caper_like.cli.options import Context, command
from caper_like.cli.output import as_text, print_json, result, say, styled, table
from caper_like.settings import loading
from caper_like.settings.catalogue import BACKENDS, ENGINE, GROUPS, KUBERNETES, SETTINGS, home
from caper_like.settings.ignored_keys import UNUSED_KEYS
from caper_like.settings.starter import starter_file

_RESULT_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}
_BEFORE_KUBERNETES = """\
Kubernetes needs three things:
  1. A login to the cluster, so that `kubectl get jobs` works.
  2. A bucket folder that this machine can write to. Put it in kubernetes-out-dir.
  3. The same right for jobs. For S3, put its keys in a Secret, and set kubernetes-secret=bucket:
       kubectl create secret generic bucket --from-env-file=FILE
     FILE has the two lines AWS_ACCESS_KEY_ID=... and AWS_SECRET_ACCESS_KEY=...
     If a service account has that right, set kubernetes-service-account instead."""


@command(needs_settings=False)
@click.argument("backend")
@click.option("--force", is_flag=True, help="Replace an existing file. The old one is kept under another name.")
def init(context: Context, backend: str, force: bool) -> None:
    """Write a configuration file for your machine, cluster or cloud.

    BACKEND says where tasks run: local, slurm, sge, pbs, lsf, kubernetes, gcp or aws. Edit the file, and then
    test it with `launcher doctor`.
    """
    if backend.lower() not in BACKENDS:
        meant = nearest(backend, BACKENDS)
        listed = f"Name your cluster's scheduler, not the cluster: {', '.join(BACKENDS)}."
        raise Refused(f"There is no backend {backend}.", f"Did you mean {meant}?" if meant else listed)
    named = context.conf or os.environ.get("LAUNCHER_CONF")
    path = Path(named).expanduser().absolute() if named else home() / "default.conf"
    in_use = loading.configuration_file(named)
    if path.exists() and path.stat().st_size:
        if not force:
            raise Refused(f"{path} already exists.", "Edit it, or replace it with --force.")
        backup = unused_name(path)
        path.rename(backup)
        say(as_text(f"The old file is now {backup}."))
    elif in_use and not named and in_use != path:
        say(as_text(f"{in_use} is no longer read. Copy over any settings that you still need."))
    write_text(in_new_folder(path), starter_file(backend.lower()), mode=0o600)
    if backend.lower() == KUBERNETES:
        say(as_text(_BEFORE_KUBERNETES))
    flag = f" -c {context.conf}" if context.conf else ""
    say(as_text(f"Edit this file, then test it with: launcher doctor{flag}"))
    if context.as_json:
        print_json({"file": path})
    else:
        result(as_text(path))


@command(*GROUPS)
@click.option("--all", "show_all", is_flag=True, help="Also list the settings that have no value.")
def config(context: Context, show_all: bool) -> None:
    """Show the value of each setting, and where it was set."""
    settings, file = context.settings, context.settings.file
    entries = {key: (loading.shown(settings, key), str(settings.place_of(key) or "default")) for key in SETTINGS}
    if context.as_json:
        print_json({key: {"value": value or None, "source": source} for key, (value, source) in entries.items()})
        return
    say(as_text(f"Configuration file: {file or f'none (launcher init writes {home()}/default.conf)'}"))
    profiles = loading.profiles_in_words(settings)
    if profiles:
        say(as_text(profiles))
    overrides = [(redact(str(each)), str(each.place)) for each in settings.override]
    rows = []
    for key in sorted(entries, key=lambda key: key not in settings.given):
        is_given = key in settings.given
        values = overrides if key == "override" and overrides else [entries[key]]
        for value, source in values:
            if value or show_all:
                rows.append([styled(key, bold=is_given), as_text(value), styled(source, dim=not is_given)])
    result(table(rows))
    unused = loading.unused_entries(file) if file else []
    for entry in unused:
        say(as_text(f"{entry.place}: {entry.key} is not used: {UNUSED_KEYS[entry.key]}."))


@command(ENGINE)
def install(context: Context) -> None:
    """Install Cromwell and Java before a run needs them."""
    from caper_like.cromwell.installation import Installation

    engine = Installation(context.settings, context.reporter)
    engine.check_pins()
    parts = {
        "cromwell": engine.jar("cromwell"),
        "womtool": engine.jar("womtool"),
        "java": engine.java.path,
        "prepared": engine.prepared,
    }
    context.reporter.close()
    if context.as_json:
        print_json({"version": engine.version, **parts})
    else:
        result(as_text(f"Cromwell {engine.version} is ready, on Java {engine.java.version}: {parts['cromwell']}"))


@command(*GROUPS)
@click.option("--wait", default=300, metavar="SECONDS", help="How long the test job may take. Default: 300")
def doctor(context: Context, wait: int) -> int:
    """Test your settings and your cluster with one tiny job."""
    from caper_like.manage.doctor.examine import examine

    checks = []
    for check in examine(context.settings, context.reporter, wait):
        checks.append(check)
        if not context.as_json:
            context.reporter.close()
            verdict = styled(f"{check.result:<8}", fg=_RESULT_COLOURS[check.result])
            result(f"{verdict}{check.subject:<12}{as_text(check.message)}")
            if check.fix:
                result(f"{'':<20}{styled(check.fix, fg='cyan')}")
    if context.as_json:
        print_json(checks)
    return 3 if any(check.result == "error" for check in checks) else 0


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that sets up Tab completion in your shell.

    Add this line to ~/.bashrc: eval "$(launcher completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "launcher", "_LAUNCHER_COMPLETE", f"{shell}_source")
