"""What a crate says of an image, so that its reader can get the same one."""

import posixpath

from caper_like.base.debug_log import ignoring
from caper_like.base.errors import LauncherError
from caper_like.base.urls import redact
from caper_like.delivery.checksums import Checksums
from caper_like.jobs.environments.chooser import ON_A_SERVICE, Environments
from caper_like.jobs.environments.docker import Docker
from caper_like.jobs.environments.image_name import ImageName
from caper_like.jobs.record import Environment
from caper_like.jobs.registries.tags import pinned


def image_facts(
    environment: Environment, stamp: str, environments: Environments, checksums: Checksums
) -> dict[str, str | None]:
    """`stamp` is from when the task ran. A digest or checksum is read now, and only if the image is still that one."""
    image = environment.image
    runtime = environments.runtimes.get(environment.kind)
    if environment.kind == ON_A_SERVICE:
        parts = ImageName.of(image)
        digest = ImageName.of(pinned(image, stamp)).digest
        return {"registry": parts.registry, "name": parts.name, "tag": parts.tag, "sha256": digest}
    if isinstance(runtime, Docker):
        parts = ImageName.of(image)
        digest = parts.digest or _digest_in_its_registry(runtime, stamp, parts)
        return {"registry": parts.registry, "name": parts.name, "tag": parts.tag, "sha256": digest, "identifier": stamp}
    file = environments.file_of(environment, stamp)
    checksum = checksums.of([file])[file] if file else None
    if image.startswith("docker://"):
        parts = ImageName.of(image)
        source = image if parts.digest else None
        return {
            "registry": parts.registry,
            "name": parts.name,
            "tag": parts.tag,
            "sha256": checksum,
            "identifier": source,
        }
    return {"name": posixpath.basename(image) if image.startswith("/") else redact(image), "sha256": checksum}


def _digest_in_its_registry(runtime: Docker, image_id: str, parts: ImageName) -> str | None:
    """Nobody can pull by an image's id."""
    listed = ""
    with ignoring(LauncherError):  # job-setup may not work where the results are gathered
        listed = "" if runtime.obstacle else runtime.describe(image_id, "{{range .RepoDigests}}{{.}} {{end}}")
    pulled = map(ImageName.of, listed.split())
    return next((each.digest for each in pulled if (each.registry, each.name) == (parts.registry, parts.name)), None)
