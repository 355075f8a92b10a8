"""Tells a failure from a training that was told to stop."""

from __future__ import annotations

import re
import traceback

from stepwatch_client._values import MAX_TEXT_CHARS, sendable_text

# By name, which also covers those of asyncio, Lightning, torchrun and Optuna without importing them.
_INTERRUPTION = re.compile(r"KeyboardInterrupt|GeneratorExit|Cancell?ed|SIGTERM|SignalException|Preempt|TrialPruned")
# SIGHUP, SIGINT and SIGTERM, as shells and Python count them.
_SIGNAL_EXITS = (129, 130, 143, -2, -15)
_MAX_CHAIN = 20


def ending(error: BaseException | None) -> dict[str, str]:
    """The `status` of the last push, and its `error`."""
    if error is None:
        return {"status": "finished"}
    if _was_interrupted(error):
        return {"status": "interrupted"}
    if isinstance(error, SystemExit) and error.code in (None, 0):
        return {"status": "finished"}
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return {"status": "failed", "error": sendable_text(text)[-MAX_TEXT_CHARS:]}


def _was_interrupted(error: BaseException) -> bool:
    """Frameworks catch Ctrl-C and raise something else, so the chain counts."""
    link: BaseException | None = error
    for _ in range(_MAX_CHAIN):
        if link is None:
            break
        if any(_INTERRUPTION.search(kind.__name__) for kind in type(link).__mro__):
            return True
        if isinstance(link, SystemExit) and link.code in _SIGNAL_EXITS:
            return True
        link = link.__cause__ or link.__context__
    return False
