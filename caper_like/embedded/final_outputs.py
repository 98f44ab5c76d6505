"""A workflow's outputs at its end: that all are there, and the copies that its options ask for."""

import functools

from caper_like.base.errors import LauncherError
from caper_like.embedded.attempt import files_of
from caper_like.embedded.run_parts import RunParts


def missing_output(parts: RunParts) -> LauncherError | None:
    lost = parts.site.locator.lost_among(files_of(parts.root.outputs), parts.root.folder)
    if not lost:
        return None
    advice = f"Make it again with: launcher rerun {parts.run.handle}"
    return LauncherError(f"The output {lost} was deleted before the run had ended.", advice)


def copy_results(parts: RunParts, has_succeeded: bool) -> None:
    """Raises NotYet until they are copied."""
    parts.log.write()
    copy = functools.partial(
        parts.options.copy_results,
        output_folder=parts.run.record.plain_out_dir,
        outputs=files_of(parts.root.outputs) if has_succeeded else [],
        call_folders=list(parts.state.by_folder),
        log=parts.log.file,
        id=parts.root.id,
        download=parts.site.locator.copy_here,
    )
    parts.background.result("copies", copy, "Copying the results to the folders that the options name.")
