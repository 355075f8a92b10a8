"""`stepwatch delete`."""

import click

from stepwatch_server import flags


@click.command("delete")
@click.argument("names", metavar="RUN...", nargs=-1, required=True)
@flags.required_db
@flags.config
def command(names: tuple[str, ...], db: str, config: object) -> None:
    """Delete runs from the database.

    Their files stay untouched. A run comes back only if more is written to them.
    """
    from stepwatch.names import storable
    from stepwatch.store import upkeep
    from stepwatch.store.database import Database
    from stepwatch_server import terminal

    different = sorted(set(map(storable, names)))
    with Database(db, create=False) as database, database.write() as connection:
        for name in different:
            upkeep.delete_run(connection, name)
    for name in different:
        click.echo(f"Deleted {terminal.plain(name)}")
