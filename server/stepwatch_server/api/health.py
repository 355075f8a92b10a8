"""The state of the monitor itself."""

from fastapi import APIRouter

from stepwatch.store import logdirs
from stepwatch_server.api.dependencies import Server

router = APIRouter(tags=["monitor"])


@router.get("/healthz")
def readiness(server: Server) -> dict[str, str]:
    """200 while the database answers, else 503."""
    with server.database.read() as connection:
        logdirs.load_all(connection)
    return {"status": "ok"}
