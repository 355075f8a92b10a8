"""Which of a folder's text files record one training."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stepwatch.batch import Batch
from stepwatch.vocabulary import Source


class Sample(NamedTuple):
    """The first points of a file."""

    name: str
    source: Source
    batch: Batch


def family(name: str) -> tuple[str, int]:
    """The name without its rotation suffix, and an age that is lower for older pieces."""
    match = re.fullmatch(r"(.+\.\w+)\.(\d{1,3})", name)
    return (match[1], -int(match[2])) if match else (name, 0)


def group(samples: Sequence[Sample]) -> list[list[str]]:
    """The names of each training's files."""
    groups: dict[str, list[str]] = {}
    for sample in samples:
        groups.setdefault(family(sample.name)[0], []).append(sample.name)
    return list(groups.values())
