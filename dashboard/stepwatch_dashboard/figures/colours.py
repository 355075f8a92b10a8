"""Colours of the charts. Each is legible on the light and on the dark theme."""

from collections.abc import Iterable

LINE = "#3b82d6"
CRITICAL = "#e5484d"
WARNING = "#d98a06"
HEALTHY = "#2f9e68"
FADED = "#8b929e"

_RUNS = ("#3b82d6", "#e8782a", "#1fa595", "#a463d8", "#d957a0", "#8a9a1f", "#27b0dd", "#b07a4f", "#6f74e8", "#7d8896")
_DASHES = ("solid", "dash")


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def run_styles(run_ids: Iterable[int]) -> dict[int, tuple[str, str]]:
    """Colour and dash, by run id. A run keeps its colour in any company, unless an older run there has the same."""
    styles: dict[int, tuple[str, str]] = {}
    ordered = sorted(set(run_ids))
    for run_id in ordered:
        if (own := (_RUNS[(run_id - 1) % len(_RUNS)], _DASHES[0])) not in styles.values():
            styles[run_id] = own
    free = ((colour, dash) for dash in _DASHES for colour in _RUNS if (colour, dash) not in styles.values())
    for run_id in ordered:
        styles[run_id] = styles.get(run_id) or next(free)
    return styles
