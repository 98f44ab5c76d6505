"""The environment variables of this process. Reading all of os.environ decodes each anew, and every sample asks."""

import functools
import os

Variables = tuple[tuple[str, str], ...]


def current_variables() -> Variables:
    encoded: dict[bytes, bytes] = vars(os.environ)["_data"]
    return _decoded(tuple(encoded.copy().items()))


@functools.lru_cache(maxsize=1)
def _decoded(variables: tuple[tuple[bytes, bytes], ...]) -> Variables:
    return tuple((os.fsdecode(name), os.fsdecode(value)) for name, value in variables)
