"""The names under which a run's metadata holds the runtime attributes that decide whether a task is reused."""

DOCKER = "docker_image"
"""Under its own name, `docker` is looked up in a registry, and a failed lookup turns call caching off."""
ENVIRONMENT_KEY = "environment_key"
HASHED_ATTRIBUTES = (DOCKER, "singularity", "conda", "environment", ENVIRONMENT_KEY)


def attribute_as_written(name: str) -> str:
    return {DOCKER: "docker", ENVIRONMENT_KEY: "environment"}.get(name, name)
