"""Google Batch."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from caper_like.base.errors import Problem, Unavailable
from caper_like.jobs.clouds.base import API_SECONDS, Cloud

_ENDPOINT_VARIABLE = "CLOUDSDK_API_ENDPOINT_OVERRIDES_BATCH"  # gcloud's own, for private endpoints
_SIGN_IN = "Set gcp-service-account-key-json, or run: gcloud auth application-default login"


class Google(Cloud):
    name = "gcp"
    title = "Google Batch"
    scheme = "gs"
    required = ("gcp-prj", "gcp-out-dir")

    @property
    def region(self) -> str:
        zones = self.settings.gcp_zones
        return (
            zones[0].rpartition("-")[0]
            if zones and "gcp-region" not in self.settings.given
            else self.settings.gcp_region
        )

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
        if outside := [zone for zone in self.zones if zone.rpartition("-")[0] != self.region]:
            advice = f"Name zones of one region, such as {self.region}-b, or change gcp-region."
            yield Problem(f"{outside[0]} is not a zone of {self.region}.", advice, self.settings.place_of("gcp-zones"))
        if (key := self.settings.gcp_service_account_key_json) and not os.access(key, os.R_OK):
            yield Problem(
                f"Cannot read {key}.", "Check the path.", self.settings.place_of("gcp-service-account-key-json")
            )

    def credential_problem(self) -> Problem | None:
        from caper_like.localize.gcs import credentials

        key, place = self.settings.gcp_service_account_key_json, self.settings.place_of("gcp-service-account-key-json")
        if credentials(key) or (key and not os.access(key, os.R_OK)):
            return None
        if key:
            return Problem(f"{key} is not a service account's key.", "Download the key again, as JSON.", place)
        return Problem("There are no credentials for Google Cloud.", _SIGN_IN)

    def cancel(self, job_ids: Sequence[str]) -> None:
        import requests
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import AuthorizedSession

        from caper_like.localize.gcs import credentials

        if not (login := credentials(self.settings.gcp_service_account_key_json)):
            raise Unavailable("there are no credentials")
        session: Any = AuthorizedSession(login, refresh_timeout=API_SECONDS)
        endpoint = os.environ.get(_ENDPOINT_VARIABLE, "https://batch.googleapis.com").rstrip("/")

        def delete(job: str) -> None:
            status = session.delete(f"{endpoint}/v1/{job}", timeout=API_SECONDS).status_code
            if status >= 400 and status != 404:
                raise Unavailable(f"it answered {status}")

        try:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(delete, job_ids))
        except (requests.RequestException, GoogleAuthError):
            raise Unavailable("it cannot be reached, or refuses these credentials") from None
