"""The tokens in use over a session's life, and what made them jump."""

from collections.abc import Sequence
from operator import attrgetter

from ctxladder_core.base.documents import Document
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.entry import CALL, Entry, Kind
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.models.calibration import Calibration

_MOST_POINTS = 240
_SMALLEST_JUMP = 2_000
_NAMES = {Kind.BOILERPLATE: "context that the agent added", Kind.IMAGE: "an image", Kind.REPLY: "a reply"}


class Point(Document):
    """The agent's token figure at one point of the session's life."""

    tokens: int
    compacted: bool
    """A compaction came after it."""
    cause: str | None = None
    """If the figure jumped here, the largest thing that came in since the point before."""


def timeline_of(conversation: Conversation, calibration: Calibration) -> tuple[Point, ...]:
    """At most a few hundred points, each the highest figure of its stretch."""
    samples = calibration.readings
    size = len(samples) // _MOST_POINTS + 1
    cuts = [compaction.index for compaction in conversation.compactions]
    points: list[Point] = []
    previous = None
    for first in range(0, len(samples), size):
        stretch = samples[first : first + size]
        end = samples[first + size].start if first + size < len(samples) else len(conversation.entries)
        highest, cause = max(stretch, key=attrgetter("total")), None
        if previous and highest.total - previous.total >= _SMALLEST_JUMP:
            cause = _cause(
                conversation.entries[previous.start : highest.end], previous.end - previous.start, calibration
            )
        points.append(
            Point(tokens=highest.total, compacted=any(stretch[0].start < cut <= end for cut in cuts), cause=cause)
        )
        previous = highest
    return tuple(points)


def _cause(entries: Sequence[Entry], counted: int, calibration: Calibration) -> str | None:
    """The first `counted` entries were in the figure before, and are there for their calls."""
    new = entries[counted:]
    if not new:
        return None
    costs = calibration.sent(new)
    largest = new[costs.index(max(costs))]
    calls = (entry for entry in entries if entry.kind is CALL and entry.call_id == largest.call_id)
    named = next(calls, largest)
    return _NAMES.get(named.kind) or clip(named.label, 100)
