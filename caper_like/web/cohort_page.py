"""The report on many samples: one file for a collaborator, with no secret and no path of this site."""

import os
import re
from collections import Counter
from collections.abc import Callable

from caper_like import __version__
from caper_like.base.urls import SECRET_WORD, redact, without_assigned_secrets
from caper_like.diagnose.cohort import fold
from caper_like.diagnose.report import diagnose
from caper_like.diagnose.subject import Subject
from caper_like.manage import usage
from caper_like.manage.images import images_of
from caper_like.manage.outputs import leaves
from caper_like.manage.status import Overview
from caper_like.runs.document import decoded
from caper_like.runs.record import LOST, Run
from caper_like.settings.catalogue import Settings
from caper_like.web.rendering import render

_OUTPUTS_OF_A_SAMPLE = 50
_SHORTEST_SECRET = 4
_FOLDERS = re.compile(r"""(?<![\w.:/])(?:(?:gs|s3|file):/)?/(?:[^\s/'"`]+/)+""")
_NAMES_A_SECRET = re.compile(SECRET_WORD, re.IGNORECASE).search


def report_of(runs: list[Run], settings: Settings) -> str:
    subjects = [Subject.of_run(run, settings) for run in runs]
    overviews, fit = [Overview(subject) for subject in subjects], _fit_to_share(subjects)
    usages = [usage.usage(overview, settings, most_logs=0) for overview in overviews]
    samples = [
        {
            "run": run.record,
            "status": subject.workflow.status,
            "counts": overview.counts,
            "usage": used,
            "outputs": [
                (str(leaf).partition(".")[2], os.path.basename(leaf.value) if leaf.is_path else fit(leaf.text))
                for leaf in leaves(decoded(subject.workflow.outputs))
                if not _NAMES_A_SECRET(str(leaf))
            ],
        }
        for run, subject, overview, used in zip(runs, subjects, overviews, usages, strict=True)
    ]
    images = (environment.image for subject in subjects for environment, _ in images_of(subject))
    return render(
        "cohort.html",
        standalone=True,
        workflows=sorted({f"{run.record.name} {run.record.version or ''}".strip() for run in runs}),
        statuses=Counter(subject.workflow.status for subject in subjects),
        samples=samples,
        causes=fold(diagnose(subject) for subject in subjects if subject.workflow.status in ("Failed", LOST)),
        usage=usage.combined(usages),
        images=sorted(set(map(fit, images))),
        most_outputs=_OUTPUTS_OF_A_SAMPLE,
        version=__version__,
        fit=fit,
    )


def _fit_to_share(subjects: list[Subject]) -> Callable[[str], str]:
    named = [(str(leaf), leaf.value) for subject in subjects for leaf in leaves(subject.inputs)]
    values = {
        value for name, value in (*named, *os.environ.items()) if isinstance(value, str) and _NAMES_A_SECRET(name)
    }
    secrets = sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
    # These are known, and may have spaces, at which the pattern for any other folder would stop.
    records = [subject.run.record for subject in subjects if subject.run]
    folders = {os.path.dirname(value) for _, value in named if isinstance(value, str) and value.startswith("/")}
    folders |= {folder for record in records for folder in (record.out_dir, record.cwd)}
    awkward = sorted((folder for folder in folders if re.search(r"[\s'\"`]", folder)), key=len, reverse=True)

    def fit(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "HIDDEN")
        for folder in awkward:
            text = text.replace(folder, "/folder")
        return _FOLDERS.sub("", without_assigned_secrets(redact(text)))

    return fit
