"""Running Cromwell once, to keep what makes every later start quick: migrated tables and a class archive."""

import shutil
import tempfile
import zipfile
from pathlib import Path

from caper_like.base.commands import call
from caper_like.base.errors import Problem, Unavailable
from caper_like.base.reporter import Reporter
from caper_like.base.templates import FOLDER
from caper_like.base.writing import write_text
from caper_like.cromwell import config, java
from caper_like.cromwell.database import schema_from
from caper_like.cromwell.java import Java
from caper_like.settings.catalogue import Settings

SCHEMA = "schema.sql"
ARCHIVE = "classes.jsa"
ADDITIONS = tuple(FOLDER / f"{name}.java" for name in ("ShortTimers", "CheckedReuse", "Advisor", "Corrections", "Gate"))
_ADDITIONS_JAR = "additions.jar"
_FIRST_JAVA_WITH_ARCHIVES = 13


def main_arguments(jar: Path, prepared: Path, short_timers: bool = True) -> list[str]:
    """What tells Java to run Cromwell. A class archive fits only the class path that it was made with."""
    additions = prepared.resolve() / _ADDITIONS_JAR
    if not additions.exists():
        return ["-cp", str(jar.resolve()), "cromwell.CromwellApp"]
    scheduler = ["-Dakka.scheduler.implementation=ShortTimers"] if short_timers else []
    class_path = f"{additions}:{jar.resolve()}"  # ours first, since some take the place of its classes
    return [*scheduler, "-Dlauncher.actor-factory=CheckedReuse", "-cp", class_path, "cromwell.CromwellApp"]


def has_a_gate(prepared: Path) -> bool:
    """Whether a server of this Cromwell admits only our connections."""
    additions = prepared / _ADDITIONS_JAR
    if not additions.exists():
        return False
    with zipfile.ZipFile(additions) as archive:
        return "akka/io/TcpListener.class" in archive.namelist()


def _compile_additions(jvm: Java, jar: Path, scratch: Path, folder: Path, reporter: Reporter) -> None:
    compiling: list[str | Path] = [jvm.compiler, "-J-Xmx512m", "-proc:none", "-cp", jar, "-d", scratch, *ADDITIONS]
    copying: list[str | Path] = [*jvm.command(512), "-cp", f"{scratch}:{jar}", "Corrections", jar, scratch]
    replies = (call(command, timeout=300, env=java.environment()) for command in (compiling, copying))
    reply = next((each for each in replies if not each.ok), None)
    if reply:
        message = (
            "Our additions to Cromwell do not compile. Each task will take a few seconds longer, an Int that "
            "a task's output makes too large will go unnoticed, and reuse follows "
            f"Cromwell's own rules, which miss an edited output or a change inside a folder: {reply.words[:200]}"
        )
        reporter.warn(Problem(message, "They need a JDK. launcher's own Java is one."))
        return
    with zipfile.ZipFile(folder / _ADDITIONS_JAR, "w") as archive:
        for compiled in scratch.rglob("*.class"):
            archive.write(compiled, compiled.relative_to(scratch))


def warm_up(jvm: Java, jar: Path, version: int, folder: Path, reporter: Reporter) -> None:
    reporter.note(f"Preparing Cromwell {version} to start quickly. This happens once, and takes about half a minute.")
    with tempfile.TemporaryDirectory(prefix="launcher-", dir="/tmp") as name:  # Cromwell's scripts need a plain path
        scratch = Path(name)
        url = f"jdbc:hsqldb:file:{scratch}/db;shutdown=true;hsqldb.tx=mvcc;hsqldb.default_table_type=cached"
        layout = config.Layout(root=scratch, folder=scratch, database_url=url)
        for template in ("warm-up.wdl", "warm-up.conf"):
            shutil.copy(FOLDER / template, scratch)
        archive = [f"-XX:ArchiveClassesAtExit={folder / ARCHIVE}"] if jvm.version >= _FIRST_JAVA_WITH_ARCHIVES else []
        options = config.write(Settings(), version, layout, backend_file=scratch / "warm-up.conf")
        _compile_additions(jvm, jar, scratch, folder, reporter)
        command = [*jvm.command(1024), *archive, *options, *main_arguments(jar, folder), "run", "warm-up.wdl"]
        reply = call(command, timeout=900, env=java.environment(), cwd=scratch)
        # Only the archive is written after this line, and Cromwell runs without one.
        if "finished with status 'Succeeded'" not in reply.out:
            raise Unavailable(
                f"Cromwell {version} does not run on this machine.",
                "Check `ulimit -v`, `ulimit -u`, and the cromwell and java settings.",
                excerpt="\n".join(line[:200] for line in f"{reply.out}\n{reply.err}".strip().splitlines()[-12:]),
            )
        write_text(folder / SCHEMA, schema_from((scratch / "db.script").read_text()))
