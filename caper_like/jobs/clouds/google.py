"""Google Batch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.lazy import lazy_pattern
from caper_like.jobs.clouds.base import API_SECONDS, Cloud, with_log

_ENDPOINT_VARIABLE = "CLOUDSDK_API_ENDPOINT_OVERRIDES_BATCH"  # gcloud's own, for private endpoints
SIGN_IN = "Set gcp-service-account-key-json, or run: gcloud auth application-default login"
CHANGE_OF_STATE = lazy_pattern(r"^Job state is set from \w+ to \w+ for job [\w/-]+\.? *")
_MOST_EVENTS = 3


def log_command(uid: str, project: str) -> list[str]:
    return ["gcloud", "logging", "read", f"labels.job_uid={uid}", f"--project={project}", "--freshness=30d"]


class Google(Cloud):
    name = "gcp"
    title = "Google Batch"
    scheme = "gs"
    required = ("gcp-prj", "gcp-out-dir")

    @property
    def region(self) -> str:
        zones = self.settings.gcp_zones
        if zones and "gcp-region" not in self.settings.given:
            return zones[0].rpartition("-")[0]
        return self.settings.gcp_region

    @property
    def zones(self) -> list[str]:
        """Cromwell's own default is us-central1-b, whatever the region."""
        return self.settings.gcp_zones or [f"{self.region}-{letter}" for letter in "bc"]

    @property
    def environment(self) -> dict[str, str]:
        """Cromwell's Batch client ignores the configured key, and without a project asks a metadata server for one."""
        key = self.settings.gcp_service_account_key_json
        project = {"GOOGLE_CLOUD_PROJECT": self.settings.gcp_prj or ""}
        return project | ({"GOOGLE_APPLICATION_CREDENTIALS": str(key)} if key else {})

    def setting_problems(self) -> Iterator[Problem]:
        yield from super().setting_problems()
        outside = [zone for zone in self.zones if zone.rpartition("-")[0] != self.region]
        if outside:
            advice = f"Name zones of one region, such as {self.region}-b, or change gcp-region."
            yield Problem(f"{outside[0]} is not a zone of {self.region}.", advice, self.settings.place_of("gcp-zones"))
        key = self.settings.gcp_service_account_key_json
        if key and not os.access(key, os.R_OK):
            place = self.settings.place_of("gcp-service-account-key-json")
            yield Problem(f"Cannot read {key}.", "Check the path.", place)

    def credential_problem(self) -> Problem | None:
        from caper_like.storage.gcs import credentials

        key = self.settings.gcp_service_account_key_json
        place = self.settings.place_of("gcp-service-account-key-json")
        if credentials(key) or (key and not os.access(key, os.R_OK)):
            return None
        if key:
            return Problem(f"{key} is not a service account's key.", "Download the key again, as JSON.", place)
        return Problem("There are no credentials for Google Cloud.", SIGN_IN)

    @property
    def endpoint(self) -> str:
        return os.environ.get(_ENDPOINT_VARIABLE, "https://batch.googleapis.com").rstrip("/")

    def session(self) -> Any:
        """One of requests, which signs in by itself. Raises Unavailable."""
        from google.auth.transport.requests import AuthorizedSession

        from caper_like.storage.gcs import credentials

        login = credentials(self.settings.gcp_service_account_key_json)
        if not login:
            raise Unavailable("there are no credentials")
        return AuthorizedSession(login, refresh_timeout=API_SECONDS)

    def cancel(self, job_ids: Sequence[str]) -> None:
        for answer in self._ask("DELETE", job_ids):
            if answer.status_code >= 400 and answer.status_code != 404:
                raise Unavailable(f"it answered {answer.status_code}")

    def reasons(self, job_ids: Sequence[str]) -> dict[str, str]:
        """Cromwell keeps Batch's events only for a job that succeeds."""
        reasons = {}
        with ignoring(Unavailable, ValueError):
            for job_id, answer in zip(job_ids, self._ask("GET", job_ids), strict=True):
                if answer.ok:
                    reasons[job_id] = self._reason(answer.json())
        return reasons

    def _reason(self, job: dict[str, Any]) -> str:
        events = (event.get("description", "") for event in job.get("status", {}).get("statusEvents", ()))
        telling = dict.fromkeys(filter(None, (CHANGE_OF_STATE.sub("", event) for event in events)))
        reason = " ".join(list(telling)[-_MOST_EVENTS:]) or "The job failed."
        if "uid" not in job or job.get("logsPolicy", {}).get("destination") != "CLOUD_LOGGING":
            return reason
        return with_log(reason, log_command(job["uid"], self.settings.gcp_prj or ""))

    def _ask(self, method: str, job_ids: Sequence[str]) -> list[Any]:
        """Batch's answer about each job."""
        import requests
        from google.auth.exceptions import GoogleAuthError

        session = self.session()
        urls = [f"{self.endpoint}/v1/{job}" for job in job_ids]
        try:
            with ThreadPoolExecutor(8) as pool:
                return list(pool.map(lambda url: session.request(method, url, timeout=API_SECONDS), urls))
        except (requests.RequestException, GoogleAuthError):
            raise Unavailable("it cannot be reached, or refuses these credentials") from None
