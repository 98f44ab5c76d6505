"""A run's holds on the objects of other runs, which keep `cleanup` and delete-intermediates from deleting them.

A hold is a link in the run's own `.holds/`. An object cannot be set aside as a file can, so whoever deletes one first
marks it in the store, and then looks for holds.
"""

import os

from caper_like.base.debug_log import expecting
from caper_like.embedded.files import make_folders
from caper_like.reuse.output_stamps import is_withheld
from caper_like.reuse.store import Store
from caper_like.runs.intermediate_objects import hold_link


class Holds:
    def __init__(self, store: Store, outputs: str, output_folder: str, workflow_folder: str) -> None:
        self._store, self._outputs, self._output_folder = store, outputs, output_folder
        self._workflow_folder = workflow_folder

    def take(self, url: str) -> bool:
        """Look for the object afterwards. False if its run is being cleaned up."""
        on_the_host = self._output_folder + url.removeprefix(self._outputs)
        if on_the_host.startswith(f"{self._workflow_folder}/"):
            return True
        link = hold_link(self._workflow_folder, url)
        make_folders(os.path.dirname(link), self._workflow_folder)
        with expecting(FileExistsError):
            os.symlink(url, link)
        self._store.hold(url, by=link)
        return not is_withheld(on_the_host)
