"""Enough of a session to recognise it by: how it grew, and what was said last."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.entry import CALL, PROMPT, REPLY, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.status.growth import Growth
from ctxladder_core.status.timeline import Point, timeline_of
from ctxladder_core.storage.session import without_tags
from ctxladder_core.usecases.choose_target import calibration_of

_MOST_EXCHANGES = 12
_MOST_CHARS = 2_000


@dataclass(frozen=True, slots=True)
class Exchange:
    """A turn in short. Each text is on one line, and may be empty."""

    prompt: str
    reply: str
    """The last one of the turn."""
    calls: int


@dataclass(frozen=True, slots=True)
class Preview:
    exchanges: tuple[Exchange, ...]
    """The latest first."""
    git_branch: str
    growth: Growth | None
    timeline: tuple[Point, ...]
    is_whole: bool
    """If not, the session is very large, and only its end was read."""


def preview_of(conversation: Conversation, growth: Growth | None, is_whole: bool) -> Preview:
    exchanges = tuple(islice(_exchanges(conversation), _MOST_EXCHANGES))
    timeline = timeline_of(conversation, calibration_of(conversation)) if is_whole else ()
    return Preview(exchanges, conversation.git_branch, growth, timeline, is_whole)


def _exchanges(conversation: Conversation) -> Iterator[Exchange]:
    def text(entry: Entry | None, tidy: Callable[[str], str] = str) -> str:
        return clip(tidy(conversation.read(entry)), _MOST_CHARS) if entry else ""

    reply, calls = None, 0
    for entry in reversed(conversation.entries):
        if entry.kind is PROMPT:
            yield Exchange(text(entry, without_tags), text(reply), calls)
            reply, calls = None, 0
        elif entry.kind is REPLY:
            reply = reply or entry
        elif entry.kind is CALL:
            calls += 1
    if reply or calls:
        yield Exchange("", text(reply), calls)
