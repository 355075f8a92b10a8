"""Makes a crash of the error that a training reports."""

from stepwatch.facts import Crash
from stepwatch.names import storable
from stepwatch.vocabulary import Kind, Severity

_QUOTED_LINES = 12
_LINE_CHARS = 500


def crashes_from(error: str) -> list[Crash]:
    lines = tuple(line[:_LINE_CHARS] for line in storable(error).strip().splitlines()[-_QUOTED_LINES:])
    message = lines[-1] if lines else "The training reported that it failed"
    return [Crash(Kind.CRASH, Severity.CRITICAL, "", message, lines=lines)]
