"""The names under which a run's metadata holds the runtime attributes that decide whether a task is reused."""

DOCKER = "docker_image"
"""Under its own name, `docker` is looked up in a registry, and a failed lookup turns call caching off."""
GPU = "gpu_request"
"""From release 92, Cromwell drops `gpu`, or fails the task because it knows of no GPU on our backends."""
ENVIRONMENT_KEY = "environment_key"
HASHED_ATTRIBUTES = (DOCKER, "singularity", "conda", "environment", ENVIRONMENT_KEY)


def attribute_as_written(name: str) -> str:
    return {DOCKER: "docker", ENVIRONMENT_KEY: "environment"}.get(name, name)
