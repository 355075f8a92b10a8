"""Everything that a page can change. Buttons and forms name one of these; only admins get through."""

from collections.abc import Callable
from typing import Any, NotRequired, TypedDict

import msgspec

from stepwatch.access import require_admin
from stepwatch.errors import StepwatchError
from stepwatch_dashboard import words
from stepwatch_dashboard.backend import Backend


class Outcome(TypedDict):
    message: str
    tone: str
    # Echoed, so that two equal outcomes in a row both count as a change.
    serial: NotRequired[int]


class _Request(msgspec.Struct):
    name: str
    serial: int = 0
    id: int = 0
    path: str = ""


def perform(backend: Backend, action: dict[str, Any]) -> Outcome:
    try:
        require_admin()
        request = msgspec.convert(action, _Request)
        if request.name not in _ACTIONS:
            raise StepwatchError(f"there is no action {request.name!r}")
        outcome = _ACTIONS[request.name](backend, request)
    except (StepwatchError, msgspec.ValidationError) as error:
        outcome = Outcome(message=words.sentence(str(error)), tone="error")
    return outcome | {"serial": action.get("serial", 0)}


def _done(message: str) -> Outcome:
    return Outcome(message=message, tone="done")


def _add_logdir(backend: Backend, request: _Request) -> Outcome:
    if not request.path.strip():
        raise StepwatchError("give the path of a folder")
    status = backend.control.add_logdir(request.path)
    found = f"Found {words.count(status.runs, 'run')} in {status.path}"
    if status.loading:
        return _done(f"{found} so far, and still reading.")
    if not status.runs:
        problem = words.sentence(status.problem or "no runs found")
        return Outcome(message=f"{problem} Runs that appear in {status.path} will be picked up.", tone="caution")
    return _done(f"{found}." + (" Some of it could not be read: see Logdirs." if status.problem else ""))


def _remove_logdir(backend: Backend, request: _Request) -> Outcome:
    backend.control.remove_logdir(request.id)
    return _done("Removed. Its files are untouched.")


_ACTIONS: dict[str, Callable[[Backend, _Request], Outcome]] = {
    "add_logdir": _add_logdir,
    "remove_logdir": _remove_logdir,
}
