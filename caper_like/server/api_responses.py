"""What Cromwell's REST API would say of runs that no Cromwell knows, from their records."""

from collections.abc import Iterable, Sequence
from typing import Any

from caper_like.runs.record import NOT_STARTED, PARTIAL, Run

_STATUSES = {"Preparing": "Submitted", "Queued": "Submitted", "Paused": "Running", "Lost": "Running"}
# Its clients know no other end without outputs or a failure.
_STATUSES |= {PARTIAL: "Aborted", NOT_STARTED: "Aborted"}


def status_of(run: Run) -> dict[str, Any]:
    return {"id": run.record.id, "status": _STATUSES.get(run.status, run.status)}


def labels_of(run: Run) -> dict[str, str]:
    record = run.record
    capers = {"caper-backend": record.backend, "caper-user": record.user, "caper-str-label": record.str_label}
    return {key: value for key, value in capers.items() if value} | record.labels | {"launcher-run": record.run}


def query(runs: Iterable[Run], criteria: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Of Cromwell's criteria, it knows id, name, status, label, labelor and submission."""

    def wanted(name: str) -> list[str]:
        return [value for key, value in criteria if key.lower() == name]

    rows = []
    for run in runs:
        record = run.record
        labels = labels_of(run)
        row = status_of(run) | {key: getattr(record, key) for key in ("name", "submission", "start", "end")}
        spelt = {f"{key}:{value}" for key, value in labels.items()}
        has_the_fields = all(row[key] in wanted(key) for key in ("id", "name", "status") if wanted(key))
        has_all_labels = spelt.issuperset(wanted("label"))
        has_any_label = not wanted("labelor") or spelt.intersection(wanted("labelor"))
        is_late_enough = all(record.submission >= time for time in wanted("submission"))
        if has_the_fields and has_all_labels and has_any_label and is_late_enough:
            extra = {"labels": labels} if "labels" in wanted("additionalqueryresultfields") else {}
            rows.append({key: value for key, value in row.items() if value} | extra)
    return rows
