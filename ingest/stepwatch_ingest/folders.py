"""Advances the files of one folder, for one short turn."""

import logging
import math
import os
import time
from dataclasses import replace

from stepwatch.errors import StoreUnavailable
from stepwatch.store import cursors, runs
from stepwatch.store.cursors import Cursor
from stepwatch.store.database import Database, Outdated
from stepwatch_ingest import formats, placing
from stepwatch_ingest.files import FolderReader
from stepwatch_ingest.pipeline.rejudging import bring_up_to_date
from stepwatch_ingest.storage import Entry, reason
from stepwatch_ingest.tasks import Options, Outcome, Task
from stepwatch_ingest.text.grouping import family

# A live run waits for one turn of an import at most.
TURN_SECONDS = 0.2
RETRY_FAILED_SECONDS = 15.0

log = logging.getLogger(__name__)


class LocalExecutor:
    """Runs tasks in the threads that ask."""

    def __init__(self, database: Database, options: Options) -> None:
        self._database = database
        self._options = options
        # More would only queue for the GIL, and each holds a block in memory.
        self.slots = 3 if (os.cpu_count() or 1) > 2 else 2

    def advance(self, task: Task) -> Outcome:
        return advance(self._database, self._options, task)


def advance(database: Database, options: Options, task: Task) -> Outcome:
    turn_ends = time.monotonic() + TURN_SECONDS
    reader = FolderReader(database, options, task)
    pending = sorted((entry for entry in task.entries if reader.cursor(entry).stamp != entry.stamp), key=_reading_order)
    again_in, failed = math.inf, 0
    try:
        while pending:
            entry = pending[0]
            try:
                step = reader.advance(entry, is_last=len(pending) == 1)
            except (Outdated, StoreUnavailable):
                raise
            except Exception as error:
                pending.pop(0)
                if not isinstance(error, FileNotFoundError):
                    _note_failure(database, task, reader.cursor(entry), error)
                    again_in, failed = min(again_in, RETRY_FAILED_SECONDS), failed + 1
                continue
            again_in = min(again_in, step.again_in_seconds)
            if not step.more:
                pending.pop(0)
            # A file that is only waiting comes up in every turn, and must not end each one.
            if pending and step.again_in_seconds == math.inf and time.monotonic() > turn_ends:
                return Outcome(_remaining_bytes(reader, pending), failed_files=failed)
        if not reader.announced:
            _announce_what_is_due(database, options, task)
    except Outdated:
        # Another process got there first; the next turn starts from what it stored.
        return Outcome(max(_remaining_bytes(reader, pending), 1))
    return Outcome(again_in_seconds=None if again_in == math.inf else again_in, failed_files=failed)


def _reading_order(entry: Entry) -> tuple[bool, tuple[str, int], str]:
    """Event files first, and older files before the ones that may resume them."""
    is_text = not formats.named_like_events(entry.name)
    return is_text, family(entry.name) if is_text else (entry.name, 0), entry.name


def _remaining_bytes(reader: FolderReader, pending: list[Entry]) -> int:
    return sum(max(entry.size - reader.cursor(entry).position, 1) for entry in pending)


def _note_failure(database: Database, task: Task, cursor: Cursor, error: Exception) -> None:
    said = (
        f"cannot be read: {reason(error)}" if isinstance(error, OSError) else f"stepwatch failed on it: {error!r:.300}"
    )
    if said == cursor.error:
        return
    log.warning("%s/%s: %s", cursor.folder, cursor.name, said, exc_info=not isinstance(error, OSError))
    with database.write() as connection:
        if cursor.run_id is not None:
            runs.claim(connection, cursor.run_id)
        elif cursor.name.startswith(formats.EVENT_FILE_PREFIX):
            # So that the problem is seen, and not just a missing run.
            runs.claim(connection, placing.create_folder_run(connection, task, written_at=0.0).id)
        cursors.save(connection, replace(cursor, error=said, stamp=None))


def _announce_what_is_due(database: Database, options: Options, task: Task) -> None:
    with database.read() as connection:
        due = [run for run in runs.in_folder(connection, task.logdir.id, task.folder) if run.alerts_due]
    for run in due:
        bring_up_to_date(database, options.rules, run.id, quiet=False)
