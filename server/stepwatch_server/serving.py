"""Runs the server until it is told to stop."""

import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import click

from stepwatch import __version__
from stepwatch.alerts.service import AlertService
from stepwatch.store.database import Database
from stepwatch_server import listening, places, services
from stepwatch_server.settings import Settings

_SHUTDOWN_SECONDS = 5


def serve(settings: Settings, on_ready: Callable[[], None] = lambda: None) -> None:
    # Uvicorn stops on either signal and then raises it again, which unwinds everything here in order.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    wanted = places.wanted_logdirs(settings.logdir, settings.logdir_spec)
    with (
        suppress(KeyboardInterrupt),
        listening.listen(settings) as listener,
        Database(settings.db or places.default_database_url(wanted)) as database,
    ):
        url = listening.own_url(settings, listener)
        logdirs = places.register(database, wanted)
        alerts = AlertService(
            database,
            settings.config.alerts,
            settings.config.detect,
            webhooks=settings.webhook,
            webhook_secret=settings.webhook_secret,
            dashboard_url=listening.public_url(settings) or url,
        )
        click.echo(f"stepwatch {__version__} at {url}/ (press Ctrl-C to quit)")
        click.echo(f"Database: {database.label}", err=True)
        # Imported before reading starts: compiling the kernels would hold up the imports, and so the first page.
        from stepwatch_server.app import create_app

        with services.running(settings, database, logdirs, alerts) as parts:
            app = create_app(parts)
            on_ready()
            _run(app, listener)


def _run(app: Callable[..., object], listener: socket.socket) -> None:
    import uvicorn

    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
    uvicorn.Server(config).run([listener])
