"""Writing Cromwell's configuration."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from caper_like.base.debug_log import log_ignored
from caper_like.base.templates import render, template_file
from caper_like.base.writing import write_text
from caper_like.cromwell.releases import FIRST_WITH_1_1
from caper_like.jobs.clouds import cloud_for
from caper_like.jobs.resources import TEXT_ATTRIBUTES
from caper_like.runs.attributes import GPU, HASHED_ATTRIBUTES
from caper_like.runs.events import HANDED_OVER, backend_in_metadata
from caper_like.settings.catalogue import CLUSTERS, Settings

PASSWORD_VARIABLE = "LAUNCHER_DB_PASSWORD"
SLOTS = 4
"""The connections that a server allows."""


class Layout(NamedTuple):
    root: Path
    """The output folder, by a path that needs no quoting."""
    folder: Path
    """The engine's own files."""
    database_url: str


class SharedDatabase(NamedTuple):
    profile: str
    driver: str
    url: str
    user: str
    password: str
    address: tuple[str, int]


def write(
    settings: Settings, version: int, layout: Layout, backend_file: Path | None, single_run: bool = True
) -> list[str]:
    """Write the configuration into the layout's folder, and return the Java options that point to it."""
    by_path = settings.local_hash_strat.startswith("path")
    (layout.folder / "workflow-logs").mkdir(parents=True, exist_ok=True)  # Cromwell would let everyone write to it
    cloud = cloud_for(settings)
    clusters = [name for name in CLUSTERS if name == settings.backend or not single_run]
    text = render(
        "cromwell.conf",
        settings=settings,
        root=layout.root,
        single_run=single_run,
        slots=SLOTS,
        workflow_logs=layout.folder / "workflow-logs",
        database_url=layout.database_url,
        shared=shared_database(settings),
        password_variable=PASSWORD_VARIABLE,
        default_backend=backend_in_metadata(settings.backend),
        backends=[] if cloud else ["Local", *clusters],
        cloud=cloud,
        handed_over=HANDED_OVER,
        hashed_attributes=list(HASHED_ATTRIBUTES),
        text_attributes=[GPU if name == "gpu" and version >= FIRST_WITH_1_1 else name for name in TEXT_ATTRIBUTES],
        soft_globs=settings.soft_glob_output or not hard_links_work(layout.folder),
        # A hash of the path stays the same only if a reused output leads back to the original's path.
        duplication=["soft-link"] if by_path else ["hard-link", "soft-link", "copy"],
        backend_file=backend_file,
    )
    write_text(layout.folder / "backend.conf", text)
    shutil.copyfile(template_file("logback.xml"), layout.folder / "logback.xml")
    return [f"-Dconfig.file={layout.folder}/backend.conf", f"-Dlogback.configurationFile={layout.folder}/logback.xml"]


def shared_database(settings: Settings) -> SharedDatabase | None:
    if settings.db not in ("postgresql", "mysql"):
        return None
    host, port, name, user, password = (
        getattr(settings, f"{settings.db}_db_{part}") for part in ("ip", "port", "name", "user", "password")
    )
    if settings.db == "postgresql":
        profile, driver, options = "PostgresProfile", "org.postgresql.Driver", ""
    else:
        profile, driver = "MySQLProfile", "com.mysql.cj.jdbc.Driver"
        options = "?rewriteBatchedStatements=true&serverTimezone=UTC&allowPublicKeyRetrieval=true"
    url = f"jdbc:{settings.db}://{host}:{port}/{name}{options}"
    return SharedDatabase(f"slick.jdbc.{profile}$", driver, url, user, password, (host, port))


def hard_links_work(folder: Path) -> bool:
    """BeeGFS and others refuse a link from one folder to another."""
    with tempfile.TemporaryDirectory(dir=folder) as inner, tempfile.NamedTemporaryFile(dir=folder) as file:
        try:
            os.link(file.name, f"{inner}/link")
        except OSError as error:
            log_ignored(error)
            return False
    return True
