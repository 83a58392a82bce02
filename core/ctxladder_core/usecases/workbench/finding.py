"""Finds words in a whole session, whatever becomes of the entries that hold them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ctxladder_core.base.progress import Progress, reporting
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.usecases.workbench.transcript import Transcript

_BEFORE_CHARS, _AFTER_CHARS = 12, 120


@dataclass(frozen=True, slots=True)
class Hit:
    entry: Entry
    excerpt: str


def hits_in(transcript: Transcript, words: str, progress: Progress) -> Iterator[Hit]:
    pattern = re.compile(re.escape(words), re.IGNORECASE)
    for item in reporting(transcript.items, progress, 8):
        for entry in item.entries:
            if found := pattern.search(text := transcript.body(entry)):
                excerpt = text[max(0, found.start() - _BEFORE_CHARS) : found.end() + _AFTER_CHARS]
                yield Hit(entry, " ".join(excerpt.split()))
