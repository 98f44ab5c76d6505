"""The database that one engine has to itself.

HSQLDB admits one process, so no two engines ever share one. Each starts from a text script with the migrated tables
and the finished calls of earlier runs, and we read what it adds from its journal, which is text as well.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from caper_like.base.backoff import retrying
from caper_like.base.debug_log import expecting
from caper_like.base.files import LineFollower, exists
from caper_like.base.records import read_json_if_whole, write_json
from caper_like.base.writing import replacing, write_text
from caper_like.cromwell import hsqldb
from caper_like.cromwell.call_cache import FinishedCall
from caper_like.runs.events import Event

_ENTRY = "CALL_CACHING_ENTRY"
_AGGREGATION = "CALL_CACHING_AGGREGATION_ENTRY"
_OUTPUT = "CALL_CACHING_SIMPLETON_ENTRY"
_FILE = "CALL_CACHING_DETRITUS_ENTRY"
_METADATA = "METADATA_ENTRY"
_ENTRY_ID = "CALL_CACHING_ENTRY_ID"
_LINES_AT_A_TIME = 20_000

Row = dict[str, hsqldb.Value]


def schema_from(script: str) -> str:
    """The tables of a migrated database, without rows, and changed so that all that happens reaches the journal."""
    schema = re.sub(r"^(INSERT INTO|SET TABLE|SET SCHEMA|SET FILES CHECK) .*\n", "", script, flags=re.MULTILINE)
    schema = schema.replace("CLOB(1G)", "VARCHAR(1G)")  # large objects go to a binary file instead
    schema = re.sub(r"SET FILES WRITE DELAY .*", "SET FILES WRITE DELAY 50 MILLIS", schema)
    return re.sub(r"SET FILES LOG SIZE .*", "SET FILES LOG SIZE 0", schema)  # a checkpoint would empty the journal


def url_of(folder: Path) -> str:
    return f"jdbc:hsqldb:file:{folder}/db;shutdown=false;hsqldb.lock_file=false"


class Database:
    def __init__(self, folder: Path, schema: str) -> None:
        self._folder, self._schema = folder, schema
        self._columns = hsqldb.columns_by_table(schema)
        self._journal = LineFollower(folder / "db.log")
        self._calls: dict[int, FinishedCall] = {}
        self._saved_offset: int | None = None
        self.is_read = False
        """Whether the last look at the journal came to its end."""

    def create(self, finished: Iterable[FinishedCall], other_rows: Iterable[tuple[str, Row]] = ()) -> None:
        """Of calls with the same hashes, Cromwell tries the first first."""
        self.discard()
        retrying(self._folder.mkdir)
        row_ids = iter(range(-(2**31) + 1, 0))  # below all that Cromwell will use
        with replacing(self._folder / "db.script") as script:

            def insert(table: str, row: Row) -> None:
                row = {f"{table}_ID": next(row_ids), **row}
                script.write(hsqldb.insert(table, (row.get(name) for name in self._columns[table])).encode())

            schema = self._schema
            if other_rows:  # a script cannot hold a large object
                schema = schema.replace("IMPORTS_ZIP BLOB(1G)", "IMPORTS_ZIP VARBINARY(1G)")
            script.write(f"{schema}SET SCHEMA PUBLIC\n".encode())
            for call in finished:
                entry = next(row_ids)
                for table, row in _rows_of(call):
                    insert(table, {**row, _ENTRY_ID: entry})
            for table, row in other_rows:
                insert(table, row)
        write_text(self._folder / "db.properties", "version=2.6.1\nmodified=no\n")

    def discard(self) -> None:
        """It is renamed first, because the Cromwell of a frozen owner may still have files open in it."""
        self._journal.offset = 0
        self._saved_offset = None
        self._calls = {}
        with expecting(FileNotFoundError):
            aside = self._folder.with_name(f".{os.urandom(6).hex()}")
            retrying(lambda: self._folder.rename(aside))
            shutil.rmtree(aside, ignore_errors=True)

    def exists(self) -> bool:
        return exists(self._folder / "db.properties")

    def load_position(self) -> None:
        """Go on reading where an earlier process stopped."""
        self._saved_offset = read_json_if_whole(self._folder / "read.json", int) or 0
        self._journal.offset = self._saved_offset

    def save_position(self) -> None:
        if self._journal.offset != (self._saved_offset or 0):
            write_json(self._folder / "read.json", self._journal.offset)
            self._saved_offset = self._journal.offset

    def replace_journal(self) -> None:
        """Put a copy in its place, so that a process that still has it open writes to no effect."""
        path = self._folder / "db.log"
        with expecting(FileNotFoundError), path.open("rb") as journal, replacing(path) as copy:
            shutil.copyfileobj(journal, copy)

    def roll_back(self) -> None:
        """Drop what Cromwell wrote after the position was last noted. On a full disk it may have holes."""
        self.load_position()
        with expecting(FileNotFoundError):
            journal = self._folder / "db.log"
            os.truncate(journal, min(self._journal.offset, journal.stat().st_size))

    def reopen(self, workflows: Iterable[str]) -> None:
        """Have the next engine pick up these workflows at once, and no others. All news must have been read.

        HSQLDB replays its journal when it opens, so statements that are added to it are run before Cromwell starts.
        """
        wanted = ",".join(hsqldb.literal(workflow) for workflow in ("", *workflows))
        with (self._folder / "db.log").open("ab") as journal:
            journal.truncate(self._journal.offset)  # a line that a crash cut short
            journal.write(
                "/*C1000*/SET SCHEMA PUBLIC\n"
                # A journal's DELETE can only name one row. So the others are put on hold, and give up their ids.
                "UPDATE WORKFLOW_STORE_ENTRY SET WORKFLOW_STATE='On Hold',"
                " WORKFLOW_EXECUTION_UUID=CAST(WORKFLOW_STORE_ENTRY_ID AS VARCHAR(20))"
                f" WHERE WORKFLOW_EXECUTION_UUID NOT IN ({wanted})\n"
                "UPDATE WORKFLOW_STORE_ENTRY SET HEARTBEAT_TIMESTAMP=NULL, CROMWELL_ID=NULL\n"
                "COMMIT\n".encode()
            )
        self._journal.offset = 0  # it will be emptied
        self.save_position()

    def news(self) -> Iterator[Event | FinishedCall]:
        """What Cromwell has committed since the last look, or the first part of it."""
        self.is_read = False
        for number, line in enumerate(self._journal.lines()):
            table = hsqldb.inserted_table(line)
            if table in (_METADATA, _ENTRY, _AGGREGATION, _OUTPUT, _FILE):
                row: dict[str, Any] = dict(zip(self._columns[table], hsqldb.values_of(line), strict=True))
                if table == _METADATA:
                    yield _event(row)
                else:
                    self._add_to_call(table, row)
            elif self._calls and line.rstrip().endswith(b"COMMIT"):
                calls, self._calls = self._calls, {}
                yield from (call for call in calls.values() if call.command_hash)
            if number == _LINES_AT_A_TIME:
                return
        self.is_read = True

    def _add_to_call(self, table: str, row: dict[str, Any]) -> None:
        if table == _ENTRY:
            if row["ALLOW_RESULT_REUSE"]:
                self._calls[row[_ENTRY_ID]] = FinishedCall(
                    workflow=row["WORKFLOW_EXECUTION_UUID"],
                    name=row["CALL_FULLY_QUALIFIED_NAME"],
                    shard=row["JOB_INDEX"],
                    attempt=row["JOB_ATTEMPT"],
                    return_code=row["RETURN_CODE"],
                )
            return
        call = self._calls.get(row[_ENTRY_ID])
        if not call:
            return
        if table == _AGGREGATION:
            call.command_hash, call.files_hash = row["BASE_AGGREGATION"], row["INPUT_FILES_AGGREGATION"]
        elif table == _OUTPUT:
            call.outputs.append((row["SIMPLETON_KEY"], row["SIMPLETON_VALUE"], row["WDL_TYPE"]))
        else:
            call.files[row["DETRITUS_KEY"]] = row["DETRITUS_VALUE"]


def _rows_of(call: FinishedCall) -> Iterator[tuple[str, Row]]:
    yield (
        _ENTRY,
        {
            "WORKFLOW_EXECUTION_UUID": call.workflow,
            "CALL_FULLY_QUALIFIED_NAME": call.name,
            "JOB_INDEX": call.shard,
            "JOB_ATTEMPT": call.attempt,
            "RETURN_CODE": call.return_code,
            "ALLOW_RESULT_REUSE": True,
        },
    )
    yield _AGGREGATION, {"BASE_AGGREGATION": call.command_hash, "INPUT_FILES_AGGREGATION": call.files_hash}
    for key, value, wdl_type in call.outputs:
        yield _OUTPUT, {"SIMPLETON_KEY": key, "SIMPLETON_VALUE": value, "WDL_TYPE": wdl_type}
    for key, path in call.files.items():
        yield _FILE, {"DETRITUS_KEY": key, "DETRITUS_VALUE": path}


def _event(row: dict[str, Any]) -> Event:
    value, kind = row["METADATA_VALUE"], row["METADATA_VALUE_TYPE"]
    return Event(
        row["WORKFLOW_EXECUTION_UUID"],
        row["CALL_FQN"],
        -1 if row["JOB_SCATTER_INDEX"] is None else row["JOB_SCATTER_INDEX"],
        row["JOB_RETRY_ATTEMPT"] or 1,
        row["METADATA_KEY"],
        value or "",
        kind,
        row["METADATA_TIMESTAMP"],
    )
