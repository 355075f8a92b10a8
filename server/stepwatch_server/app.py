"""Puts the API and the dashboard together."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from stepwatch import __version__
from stepwatch_dashboard.app import attach
from stepwatch_server.api import errors, health, pushes, runs, sources
from stepwatch_server.prefix import WithoutPrefix
from stepwatch_server.services import Services


def create_app(services: Services) -> ASGIApp:
    api = FastAPI(title="stepwatch", version=__version__, docs_url=None, redoc_url=None)
    api.state.services = services
    for module in (health, runs, sources, pushes):
        api.include_router(module.router)
    errors.install(api)
    settings = services.settings
    attach(api, services.database, services.sources, services.alerts, settings.config.detect, settings.path_prefix)
    return WithoutPrefix(api, settings.path_prefix)
