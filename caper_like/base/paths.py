"""Whether one path lies in another, by their texts alone. A job's runner loads this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator


def is_within(path: str, folder: str) -> bool:
    """A folder is within itself."""
    return path == folder or path.startswith(f"{folder.rstrip('/')}/")


def folders_above(path: str) -> "Iterator[str]":
    """The outermost first. For an absolute path that is the root, as an empty text."""
    return (path[:end] for end, letter in enumerate(path) if letter == "/")


def is_below(path: str, folders: "Container[str]") -> bool:
    """Whether one of the folders above it is among these. The root does not count."""
    while path:
        path = path.rpartition("/")[0]
        if path and path in folders:
            return True
    return False
