"""Which files are console logs or tables, and the reader for each."""

import re
from typing import Final

from stepwatch_ingest.reading import OpenFile, Reader
from stepwatch_ingest.text.settings import TextSettings

_LOG_NAME: Final = re.compile(r"\.(log|out|err|txt)(\.\d+)?$", re.IGNORECASE)


def is_candidate(name: str) -> bool:
    """Whether a file of this name is worth opening."""
    return bool(_LOG_NAME.search(name))


def recognise(file: OpenFile, settings: TextSettings) -> str | None:
    """The file's format, or None if it is not a training record as it stands."""
    return "console" if is_candidate(file.name) and file.size else None


def reader_for(format: str, settings: TextSettings) -> Reader:
    from stepwatch_ingest.text.console.reader import ConsoleReader

    return ConsoleReader(settings)
