"""Checks the database's format version and migrates it."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

import stepwatch_migrations
from stepwatch import __version__
from stepwatch.errors import StepwatchError


def is_current(connection: Connection, label: str) -> bool:
    """Answer without importing Alembic, which is slow. Refuse what this release cannot bring up to date."""
    tables = inspect(connection).get_table_names()
    version = (
        connection.scalar(text("SELECT version_num FROM alembic_version")) if "alembic_version" in tables else None
    )
    if version is None and "runs" in tables:
        raise StepwatchError(f"the database {label} belongs to another program; give stepwatch one of its own")
    if version is not None and version not in stepwatch_migrations.REVISIONS:
        raise StepwatchError(
            f"the database {label} has schema {version}, from a newer stepwatch or another program. This is "
            f"stepwatch {__version__}, which knows schemas up to {stepwatch_migrations.REVISIONS[-1]}: upgrade "
            "stepwatch or pass another --db. Nothing was changed."
        )
    return bool(version == stepwatch_migrations.REVISIONS[-1])


def upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(stepwatch_migrations.__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
