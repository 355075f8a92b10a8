"""Puts the API and the dashboard together, behind the guard."""

from fastapi import FastAPI
from starlette.types import ASGIApp

from stepwatch import __version__
from stepwatch_dashboard.app import attach
from stepwatch_server.access.guard import Guard
from stepwatch_server.api import docs, errors, health, pushes, runs, sources
from stepwatch_server.prefix import WithoutPrefix
from stepwatch_server.services import Services


def create_app(services: Services) -> ASGIApp:
    prefix = services.settings.path_prefix
    return WithoutPrefix(Guard(all_routes(services), services.policy, prefix), prefix)


def all_routes(services: Services) -> FastAPI:
    settings = services.settings
    api = FastAPI(
        title="stepwatch",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        servers=[{"url": settings.path_prefix}] if settings.path_prefix else None,
        responses=errors.RESPONSES,
        # The redirect would lose the path prefix.
        redirect_slashes=False,
    )
    api.state.services = services
    for module in (health, runs, sources, pushes, docs):
        api.include_router(module.router)
    errors.install(api)
    attach(api, services.database, services.sources, services.alerts, settings.config.detect, settings.path_prefix)
    return api
