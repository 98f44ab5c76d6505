"""Telling the user that a run or a batch has ended: by mail, by a POST, or by a command of their own."""

import functools
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from caper_like.base.backoff import retrying
from caper_like.base.errors import LauncherError, Problem, as_launcher_error
from caper_like.base.quantities import count
from caper_like.base.reporter import Reporter
from caper_like.jobs.job_variables import without_secrets
from caper_like.lifecycle import batch_notification
from caper_like.lifecycle.notifier import Notifier
from caper_like.runs import submitted
from caper_like.runs.record import Run
from caper_like.settings.catalogue import Settings

_SECONDS = 30
_COMMAND_SECONDS = 600
_CAUSES = 3


def notify(run: Run, reporter: Reporter, notifier: Notifier | None = None) -> None:
    """Once for each run or batch, whichever process gets here first. A failure is a warning, and changes nothing.

    With a notifier it does not wait. The run's files are read at once even so, since its secrets are deleted next.
    """
    with _warning_of_errors(reporter):
        if run.is_copy:
            return
        settings = submitted.settings_of(run)
        batch = batch_notification.batch_of(run)
        own = [key for key in _SENDERS if not (batch and key in batch_notification.CHANNELS)]
        if batch:
            notify_of_batch(batch, settings, reporter, notifier)
        _send_once(run.folder, own, settings, lambda: _message(run, settings), reporter, notifier)


def notify_of_batch(batch: Path, settings: Settings, reporter: Reporter, notifier: Notifier | None = None) -> None:
    """If all its runs have ended."""
    with _warning_of_errors(reporter):
        if batch_notification.has_ended(batch):
            message = functools.partial(batch_notification.message, batch, settings)
            _send_once(batch, batch_notification.CHANNELS, settings, message, reporter, notifier)


@contextmanager
def _warning_of_errors(reporter: Reporter) -> Iterator[None]:
    try:
        yield
    except (LauncherError, OSError) as error:
        reporter.warn(Problem(f"Notifications, if any were set, were not sent. {as_launcher_error(error)}"))


def _send_once(
    folder: Path,
    channels: Sequence[str],
    settings: Settings,
    message: Callable[[], dict[str, Any]],
    reporter: Reporter,
    notifier: Notifier | None,
) -> None:
    wanted = [key for key in channels if key in settings.given]
    if not wanted:
        return
    try:
        retrying(lambda: (folder / "notified").touch(exist_ok=False))
    except FileExistsError:
        return
    send = functools.partial(_send, wanted, settings, retrying(message), reporter)
    if notifier:
        notifier.add(send)
    else:
        send()


def _send(wanted: list[str], settings: Settings, message: dict[str, Any], reporter: Reporter) -> None:
    for key in wanted:
        try:
            _SENDERS[key](settings, message)
        except (LauncherError, OSError, ValueError, subprocess.SubprocessError) as error:
            reporter.warn(Problem(f"{key} failed: {error}", "The run's result is not affected."))


def _message(run: Run, settings: Settings) -> dict[str, Any]:
    from caper_like.diagnose.report import diagnose
    from caper_like.diagnose.subject import Subject

    record = run.record
    report = diagnose(Subject.of_run(run, settings))
    causes = [
        f"{', '.join(each.calls[:3]) or 'The workflow'}: {each.message} {each.advice}"
        for each in report.problems[:_CAUSES]
    ]
    if len(report.problems) > _CAUSES:
        causes.append(f"And {count(len(report.problems) - _CAUSES, 'more cause')}.")
    if report.note:
        causes.append(f"{report.note} To go on: {report.next}")
    headline = f"{record.str_label or record.name} (run {record.run}): {record.status}"
    fields = {name: getattr(record, name) for name in ("run", "id", "status", "name", "str_label", "metadata")}
    # `text` is the field that chat services show.
    return fields | {"diagnosis": "\n".join(causes), "text": "\n".join([headline, *causes])}


def _mail(settings: Settings, message: dict[str, Any]) -> None:
    import shutil
    from email.message import EmailMessage

    mail = EmailMessage()
    mail["To"] = ", ".join(settings.notify_email or ())
    mail["Subject"] = message["text"].partition("\n")[0]
    metadata = f"Metadata: {message['metadata']}\n" if "metadata" in message else ""
    name = message.get("batch") or message["run"]
    mail.set_content(f"{message['text']}\n\n{metadata}More: launcher troubleshoot {name}\n")
    sendmail = shutil.which("sendmail", path=f"{os.environ.get('PATH')}:/usr/sbin:/usr/lib") or "sendmail"
    subprocess.run([sendmail, "-t", "-oi"], input=mail.as_bytes(), timeout=_SECONDS, check=True, capture_output=True)


def _post(settings: Settings, message: dict[str, Any]) -> None:
    import requests

    try:  # the URL is often the credential, so the library's messages are not passed on
        status = requests.post(settings.notify_url or "", json=message, timeout=_SECONDS).status_code
    except requests.RequestException:
        raise LauncherError("the server cannot be reached.") from None
    if status >= 400:
        raise LauncherError(f"the server answered {status}.")


def _command(settings: Settings, message: dict[str, Any]) -> None:
    told = {f"LAUNCHER_{name.upper()}": message[name] for name in ("run", "id", "status", "metadata", "diagnosis")}
    environment = without_secrets() | {name: value.replace("\0", "") for name, value in told.items()}
    command = ["/bin/bash", "-c", settings.on_finish or ""]
    data = msgspec.json.encode(message)
    # Its output goes to stderr: stdout is for our own result.
    code = subprocess.run(command, input=data, env=environment, stdout=2, timeout=_COMMAND_SECONDS).returncode
    if code:
        raise LauncherError(f"it exited with code {code}.")


_SENDERS = {"notify-email": _mail, "notify-url": _post, "on-finish": _command}
