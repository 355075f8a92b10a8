"""Backs up and restores. A backup is an ordinary SQLite database of stepwatch, whatever it was made from."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, insert, select, text

from stepwatch.errors import Conflict, StepwatchError
from stepwatch.store import schema
from stepwatch.store.database import Connection, Database, sqlite_url
from stepwatch.store.tables import runs

# A row can hold a chunk of histograms, or the detector state of thousands of tags.
_ROWS_AT_ONCE = 200


def back_up(database: Database, path: Path) -> int:
    """Copy one snapshot to a file that appears only once it is complete. Returns the number of runs."""
    if os.path.lexists(path):
        raise Conflict(f"{path} exists already; give the backup a new name")
    try:
        with tempfile.TemporaryDirectory(prefix=".stepwatch-", dir=path.parent) as scratch:
            unfinished = Path(scratch, "backup")
            # It holds the destinations of alerts, with their secrets.
            unfinished.touch(mode=0o600)
            with (
                Database(sqlite_url(unfinished), scratch=True) as backup,
                database.read() as source,
                backup.write() as target,
            ):
                count = _copy(source, target)
            with unfinished.open("rb+") as file:
                os.fsync(file.fileno())
            unfinished.rename(path)
    except OSError as error:
        raise StepwatchError(f"cannot write {path}: {error.strerror}") from error
    return count


def restore(path: Path, url: str) -> int:
    """Fill an empty database, in one transaction. Returns the number of runs."""
    with tempfile.TemporaryDirectory(prefix="stepwatch-") as scratch:
        # An older backup has to be migrated, and must stay as it is.
        copy = Path(scratch, "backup")
        _copy_file(path, copy)
        with (
            Database(sqlite_url(copy), create=False, scratch=True, label=str(path)) as backup,
            Database(url) as database,
            backup.read() as source,
            database.write() as target,
        ):
            _claim_empty(target, database.label)
            count = _copy(source, target)
            if target.dialect.name == "postgresql":
                _advance_sequences(target)
    return count


def _copy_file(path: Path, copy: Path) -> None:
    """Through SQLite, since the file may be a database that is in use."""
    try:
        with (
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
            (finding,) = target.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        raise StepwatchError(f"cannot restore from {path}: {error}") from error
    if finding != "ok":
        raise StepwatchError(f"cannot restore from {path}: it is damaged")


def _claim_empty(connection: Connection, label: str) -> None:
    if connection.dialect.name == "postgresql":
        names = ", ".join(map(connection.dialect.identifier_preparer.format_table, schema.all_tables()))
        connection.execute(text(f"LOCK TABLE {names} IN EXCLUSIVE MODE"))
    if any(connection.scalar(select(select(table).exists())) for table in schema.all_tables()):
        raise Conflict(f"the database {label} is in use already; restore into a new one. Nothing was changed.")


def _copy(source: Connection, target: Connection) -> int:
    for table in schema.all_tables():
        in_order = select(table).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
        for rows in source.execute(in_order).partitions():
            target.execute(insert(table), [row._asdict() for row in rows])
    return target.execute(select(func.count()).select_from(runs)).scalar_one()


def _advance_sequences(connection: Connection) -> None:
    """PostgreSQL does not notice ids that it did not hand out."""
    for table in schema.all_tables():
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            connection.execute(select(func.setval(sequence, func.max(column))))
