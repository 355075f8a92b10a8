"""How the client speaks up. It logs, since `warnings` can be set to raise."""

from __future__ import annotations

import logging

logger = logging.getLogger("stepwatch_client")

_MAX_NOTICES = 100
_said: set[str] = set()


def warn(message: str) -> None:
    logger.warning("stepwatch: %s", message)


def warn_once(message: str) -> None:
    if message not in _said and len(_said) < _MAX_NOTICES:
        _said.add(message)
        warn(message)
