"""Giving a staged run to a server or leader."""

from pathlib import Path

from caper_like.runs.record import Run


def hand_in(run: Run, server: Path, workflow_id: str, hold: bool) -> None:
    """From here on the server writes the run's record. It need not be up yet."""
    record = run.record
    record.id, record.server, record.owner = workflow_id, str(server), None
    record.hold, record.status = hold, "On Hold" if hold else "Submitted"
    run.save()
    (server / "runs").mkdir(parents=True, exist_ok=True)
    (server / "runs" / record.run).symlink_to(run.folder)
