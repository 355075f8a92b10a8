"""Reads a console log."""

import math
import re

from stepwatch.batch import Batch, Points
from stepwatch.limits import MAX_LINE_BYTES
from stepwatch.vocabulary import Source
from stepwatch_ingest.reading import OpenFile, Reading
from stepwatch_ingest.text.settings import TextSettings

_STEP = re.compile(r"\b(?:step|iter)[ :=]+(\d{1,15})")
_LOSS = re.compile(r"\b((?:val[ _])?loss)[ :=]+(-?(?:nan|inf|\d+\.?\d*(?:e[-+]?\d+)?))")


class ConsoleReader:
    source = Source.LOG

    def __init__(self, settings: TextSettings) -> None:
        self._settings = settings

    def read(self, file: OpenFile, offset: int, state: bytes) -> Reading:
        data = file.read(offset, MAX_LINE_BYTES)
        more = len(data) == MAX_LINE_BYTES
        end = data.rfind(b"\n") + 1 or (len(data) if more else 0)
        rows = [
            (tag, int(step[1]), math.nan, float(value))
            for line in data[:end].decode(errors="replace").splitlines()
            if (step := _STEP.search(line))
            for tag, value in _LOSS.findall(line)
        ]
        return Reading(offset + end, batch=Batch(Points.from_rows(rows)), more=more)
