"""The models that we know, by their names. Any agent looks its model up here, and adds what is its own."""

import re
from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ctxladder_core.tokens.meter import ImageLimits, Meter, by_patches_of_28, by_patches_of_32, by_scaled_area, by_tiles

LONG_WINDOW = "[1m]"
"""After the name of a Claude model, it asks for the full window."""
FULL_WINDOW = 1_000_000
USUAL_CLAUDE_WINDOW = 200_000
START_SHARE = 0.6
"""Of its window. By default, a new session starts no fuller."""


def small_budget(window: int) -> int:
    """The most history that an agent gets by default."""
    return max(1, min(window // 4, 80_000))


class Maker(StrEnum):
    """The values are how the names of each maker's models start."""

    ANTHROPIC = "claude"
    OPENAI = "gpt"
    GOOGLE = "gemini"


class Model(Struct, frozen=True):
    meter: Meter
    """Its rates when it is called directly, before calibration."""
    images: ImageLimits = ImageLimits()
    input_chars: int | None = None
    """The longest input of a call that its API accepts."""


UNKNOWN = Model(Meter("an unknown model", rate=1.1))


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
        return Model(_CURRENT_CLAUDE)
    keeps_thinking = _claude_version(name) >= ((4, 5) if "opus" in name else (4, 6))
    return Model(replace(_EARLIER_CLAUDE, keeps_reasoning=keeps_thinking))


_GPT = Meter("GPT", rate=0.85, call_framing=25, image=by_patches_of_32)
_GPT_IMAGES = ImageLimits(count=500, chars=20 * 1024 * 1024, edge=16_000, crowded_edge=16_000)
_FORGETS_REASONING = re.compile(r"gpt-(?:4|5(?:\.[0-5])?)(?![.\d])|o\d")


def _gpt(name: str) -> Model:
    meter = replace(_GPT, keeps_reasoning=not _FORGETS_REASONING.match(name))
    return Model(meter, images=_GPT_IMAGES, input_chars=1_048_576)


_GEMINI = Model(Meter("Gemini", rate=1.0, call_framing=25, image=by_tiles, page=1500))

_BY_MAKER: dict[Maker, Callable[[str], Model]] = {
    Maker.ANTHROPIC: _claude,
    Maker.OPENAI: _gpt,
    Maker.GOOGLE: lambda name: _GEMINI,
}


def without_long_window(name: str) -> str:
    return name[: -len(LONG_WINDOW)] if name.lower().endswith(LONG_WINDOW) else name


class Basis(StrEnum):
    """What a window is known by. Each value ends the sentence "The window is …"."""

    GUESS = "a cautious guess, since the model is not known"
    MODEL = "assumed from the model"
    SETTINGS = "assumed from the agent's settings"
    """Or from its catalogue. Its flags, which no file shows, may have said otherwise."""
    HOST = "the host's"
    OPERATOR = "the operator's"


class ModelWindow(Struct, frozen=True):
    """A model's window, as far as its name and its agent's configuration tell. Sources and targets both ask this."""

    tokens: int
    larger: tuple[int, ...] = ()
    """What it may have instead, if a session turns out to have passed `tokens`."""
    basis: Basis = Basis.MODEL
    is_capped: bool = False
    """The settings keep the agent within the largest of these, whatever a session has used before."""

    def after(self, peak: int) -> int:
        """The window of a session whose largest accepted request had `peak` tokens."""
        sizes = (self.tokens, *self.larger)
        return next((size for size in sizes if size >= peak), sizes[-1] if self.is_capped else peak)

    def within(self, most: int) -> "ModelWindow":
        """As it is once the settings allow no more than `most`."""
        larger = tuple(min(size, most) for size in self.larger)
        basis = Basis.SETTINGS if most < self.tokens else self.basis
        return ModelWindow(min(self.tokens, most), larger, basis, is_capped=True)


_COMMON_WINDOWS = (128_000, 200_000, 256_000, 400_000, FULL_WINDOW)
GPT_WINDOW = 258_400
"""95% of the 272,000 tokens of input that every provider of these models takes."""
_UNKNOWN_WINDOW = ModelWindow(64_000, _COMMON_WINDOWS, Basis.GUESS)
_TOO_SMALL_TO_TELL = re.compile(
    r"gpt-(?:3|4(?![o.]|-turbo))|o1-(?:mini|preview)|claude-(?:v|instant)|gemma-[12](?![0-9])|"
    r"gemini(?:-1[.]0|.{0,30}(?:image|banana|tts|audio))"
)
"""The early and the special models of the families below."""
_FAMILIES = (
    (r"gpt-4\.1|gemini-(?:\d|flash|pro)|deepseek-v4(?![.p]1)|glm-5[.p][2-9]|muse-(?:spark|ember)", FULL_WINDOW),
    (
        r"gpt-(?:4|oss|audio)|gpt-.{0,20}-chat|gemini|gemma|glm-4[.p][67]|grok-[23]|kimi-k2(?![.p])|mistral-nemo",
        128_000,
    ),
    (r"gpt-(?:[5-9]|daybreak)|codex-", GPT_WINDOW),
    (r"kimi-k3", 770_000),
    (r"grok-4", 256_000),
    (r"kimi-|qwen3[.p][5-7]|qwen[4-9]|minimax-m[3-9]|mistral-large-(?:[3-9]|25)|codestral-2", 256_000),
    (r"o[134](?:-|$)|deepseek-v4|glm-5|mimo-v2", 200_000),
    (r"minimax-m2[.p]7", 196_000),
    (r"deepseek-(?:chat|reasoner|r1(?!-distill)|v3)|qwen3(?:[.p]8|-coder)|llama-?(?:4|3[-.]1)|nova-", 128_000),
)
"""The first that matches counts, with the smallest window that the family's usual providers give."""


@lru_cache(maxsize=256)
def window_of(name: str | None) -> ModelWindow:
    """By the name alone. It errs on the small side, since a history that is too long is refused."""
    name = (name or "").lower()
    if name.endswith(LONG_WINDOW) and not is_current_claude(name):
        return ModelWindow(FULL_WINDOW)
    if _TOO_SMALL_TO_TELL.search(name):
        return _UNKNOWN_WINDOW
    if Maker.ANTHROPIC in name or name.endswith(LONG_WINDOW):
        return ModelWindow(400_000 if is_current_claude(name) else USUAL_CLAUDE_WINDOW, (FULL_WINDOW,))
    tokens = next((size for family, size in _FAMILIES if re.search(rf"(?<![a-z])(?:{family})", _bare(name))), None)
    return ModelWindow(tokens, tuple(size for size in _COMMON_WINDOWS if size > tokens)) if tokens else _UNKNOWN_WINDOW
