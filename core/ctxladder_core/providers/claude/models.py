"""Claude's models: their windows, and their token rates before calibration."""

import math
import re
from dataclasses import replace

from ctxladder_core.providers.claude.reader import LONG_WINDOW
from ctxladder_core.tokens.meter import Meter

STANDARD_WINDOW = 200_000
WORKING_WINDOW = 400_000
"""What the client works in on the 1M models from Opus 4.7 on, until a session has passed it."""
FULL_WINDOW = 1_000_000

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d\d?)(?:[-.](\d\d?))?(?!\d)")


def _scaled(width: int, height: int, edge: int) -> tuple[float, float]:
    scale = min(1, edge / max(width, height, 1))
    return width * scale, height * scale


def _by_area(width: int, height: int) -> int:
    return min(1600, math.ceil(math.prod(_scaled(width, height, 1568)) / 750))


def _by_patches(width: int, height: int) -> int:
    return min(4784, math.prod(math.ceil(side / 28) for side in _scaled(width, height, 2576)))


_EARLIER = Meter("Claude up to 4.6", rate=1.02, call_framing=85, overhead=20_000, image=_by_area)
_CURRENT = Meter(
    "Claude from 4.7 on", rate=1.32, call_framing=75, overhead=26_000, keeps_reasoning=True, image=_by_patches
)


def _version(model: str | None) -> tuple[int, int]:
    """A model that we do not know is taken to be newer than all that we do."""
    match = _VERSION.search(model or "")
    return (int(match[1]), int(match[2] or 0)) if match else (99, 0)


def is_current(model: str | None) -> bool:
    return _version(model) >= (4, 7)


def meter(model: str | None) -> Meter:
    if is_current(model):
        return _CURRENT
    keeps_thinking = _version(model) >= ((4, 5) if "opus" in (model or "") else (4, 6))
    return replace(_EARLIER, keeps_reasoning=keeps_thinking)


def window(model: str | None, peak: int) -> int:
    if is_current(model):
        usual = WORKING_WINDOW
    else:
        usual = FULL_WINDOW if (model or "").endswith(LONG_WINDOW) else STANDARD_WINDOW
    return usual if peak <= usual else max(FULL_WINDOW, peak)
