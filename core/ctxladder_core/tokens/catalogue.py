"""The models that we know, by their names. Any agent looks its model up here, and adds what is its own."""

import re
from collections.abc import Callable
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.tokens.meter import ImageLimits, Meter, by_patches_of_28, by_patches_of_32, by_scaled_area, by_tiles

LONG_WINDOW = "[1m]"
"""After the name of a Claude model, it asks for the full window."""
FULL_WINDOW = 1_000_000


class Maker(StrEnum):
    """The values are how the names of each maker's models start."""

    ANTHROPIC = "claude"
    OPENAI = "gpt"
    GOOGLE = "gemini"


class Model(Struct, frozen=True):
    meter: Meter
    """Its rates when it is called directly, before calibration."""
    window: int
    """The window that agents work in unless they are told otherwise."""
    largest_window: int = 0
    """What it has once a session has passed `window`, if that is known."""
    images: ImageLimits = ImageLimits()
    input_chars: int | None = None
    """The longest input of a call that its API accepts."""

    def window_after(self, peak: int) -> int:
        """The window of a session that was seen to use `peak` tokens."""
        return self.window if peak <= self.window else max(self.largest_window, peak)


UNKNOWN = Model(Meter("an unknown model", rate=1.1), 200_000)


def maker_of(name: str | None) -> Maker | None:
    return next((maker for maker in Maker if _bare(name).startswith(maker)), None)


def look_up(name: str | None, maker: Maker | None = None) -> Model:
    """The model of this name. If its `maker` is known, one that we do not know is taken to be that maker's newest."""
    maker = maker or maker_of(name)
    return _BY_MAKER[maker](_bare(name)) if maker else UNKNOWN


def _bare(name: str | None) -> str:
    """Agents that run many providers' models name them as `provider/model`."""
    return (name or "").rpartition("/")[2]


_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d\d?)(?:[-.](\d\d?))?(?!\d)")
_EARLIER_CLAUDE = Meter("Claude up to 4.6", rate=1.02, call_framing=85, image=by_scaled_area)
_CURRENT_CLAUDE = Meter("Claude from 4.7 on", rate=1.32, call_framing=75, keeps_reasoning=True, image=by_patches_of_28)


def is_current_claude(name: str | None) -> bool:
    return _claude_version(name or "") >= (4, 7)


def _claude_version(name: str) -> tuple[int, int]:
    match = _CLAUDE_VERSION.search(name)
    return (int(match[1]), int(match[2] or 0)) if match else (99, 0)


def _claude(name: str) -> Model:
    if is_current_claude(name):
        return Model(_CURRENT_CLAUDE, 400_000, FULL_WINDOW)
    keeps_thinking = _claude_version(name) >= ((4, 5) if "opus" in name else (4, 6))
    window = FULL_WINDOW if name.endswith(LONG_WINDOW) else 200_000
    return Model(replace(_EARLIER_CLAUDE, keeps_reasoning=keeps_thinking), window, FULL_WINDOW)


_GPT = Meter("GPT", rate=0.85, call_framing=25, image=by_patches_of_32)
_GPT_IMAGES = ImageLimits(count=500, chars=20 * 1024 * 1024, edge=16_000, crowded_edge=16_000)
_FORGETS_REASONING = re.compile(r"gpt-(?:4|5(?:\.[0-5])?)(?![.\d])|o\d")
GPT_WINDOW = 258_400
"""95% of what the model takes, as are the larger ones."""
_LARGER_GPT_WINDOWS = dict.fromkeys(("gpt-6.2-sol", "gpt-6.1-sol", "gpt-6.1-terra"), 475_000)


def _gpt(name: str) -> Model:
    meter = replace(_GPT, keeps_reasoning=not _FORGETS_REASONING.match(name))
    return Model(meter, _LARGER_GPT_WINDOWS.get(name, GPT_WINDOW), images=_GPT_IMAGES, input_chars=1_048_576)


_GEMINI = Model(Meter("Gemini", rate=1.0, call_framing=25, image=by_tiles, page=1500), 1_048_576)

_BY_MAKER: dict[Maker, Callable[[str], Model]] = {
    Maker.ANTHROPIC: _claude,
    Maker.OPENAI: _gpt,
    Maker.GOOGLE: lambda name: _GEMINI,
}
