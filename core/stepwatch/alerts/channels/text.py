"""Keeps users' text inert and within a service's limits."""

import re
from collections.abc import Callable, Sequence

Escape = Callable[[str], str]

_MAX_LINE_CHARS = 600
_SHORTEST_LINE_CHARS = 40
# Where an unseen space stops a mention, a tag or a link from forming. Bucket paths are left fit for copying.
_LIVE_SPOTS = re.compile(
    r"(?<=@)(?=[^\W\d])|(?<=<)(?=\S)|(?<=\])(?=[(:\[])|(?<=:)(?<!\bgs:)(?<!\bs3:)(?=//)|(?<=\bwww)(?=\.)"
    r"|(?<=\bdiscord)(?=\.\w+/)",
    re.IGNORECASE,
)
_UNSEEN_SPACE = "\u200b"


def inert(text: str) -> str:
    """On one line, and with nothing that a chat service would act on."""
    return _LIVE_SPOTS.sub(_UNSEEN_SPACE, "".join(c if c.isprintable() else " " for c in text))


def length(text: str) -> int:
    """In UTF-16 units, which is the most that any service counts a character as."""
    return len(text.encode("utf-16-le")) // 2


def fit(text: str, limit: int, escape: Escape) -> str:
    """Escaped, and cut in the middle if need be: a long name's end tells as much as its start."""
    kept = min(len(text), limit)
    while True:
        head, tail = text[: kept // 2], text[len(text) - (kept - kept // 2) :]
        escaped = escape(text if kept == len(text) else f"{head}…{tail}")
        if length(escaped) <= limit:
            return escaped
        kept = min(kept - 1, kept * limit // length(escaped))


def fit_lines(lines: Sequence[str], limit: int, escape: Escape, separator: str = "\n") -> str:
    """Every line stays, and the longest are cut."""
    line_limit = _MAX_LINE_CHARS
    while True:
        joined = separator.join(fit(line, line_limit, escape) for line in lines)
        if length(joined) <= limit or line_limit < _SHORTEST_LINE_CHARS:
            return joined
        line_limit = line_limit * 4 // 5
