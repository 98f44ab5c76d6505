"""Whether an image is still the one that a finished task ran in."""

import functools
from typing import TYPE_CHECKING

from caper_like.jobs.environments.chooser import Environments
from caper_like.jobs.record import Environment

if TYPE_CHECKING:
    from concurrent.futures import Future


class Images:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._stamp_of = functools.cache(environments.stamp)
        self._pull = functools.cache(environments.prepare)

    def needs_a_pull(self, image: Environment, stamp: str) -> bool:
        """Its tag may have moved since it was last here. Where its runtime is missing, nothing could tell."""
        if not stamp or "@sha256:" in image.image or self._stamp_of(image):
            return False
        runtime = self._environments.runtime_of(image)
        return runtime is not None and not runtime.obstacle

    def pull(self, image: Environment) -> "Future[str]":
        return self._pull(image)

    def is_unchanged(self, image: Environment, stamp: str) -> bool:
        """It waits for the pull, if one is needed."""
        if self.needs_a_pull(image, stamp):
            pull = self.pull(image)
            return not pull.exception() and pull.result() == stamp
        return not stamp or "@sha256:" in image.image or self._stamp_of(image) in (None, stamp)
