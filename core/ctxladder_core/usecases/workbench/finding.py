"""Finds every text that holds some words: in a whole session, and in what earlier exports removed from it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from ctxladder_core.base.progress import Progress
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.store.heritage import heritage_of
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.search.texts import session_texts, stored_texts
from ctxladder_core.usecases.workbench.transcript import Transcript

_BEFORE_CHARS, _AFTER_CHARS = 8, 120


@dataclass(frozen=True, slots=True)
class Hit:
    excerpt: str
    entry: Entry | None = None
    stored: str = field(default="", repr=False)
    """All of the text, if it is no entry of the session but lies in the store."""


def hits_in(transcript: Transcript, words: str, progress: Progress) -> Iterator[Hit]:
    session, pattern = transcript.conversation, re.compile(re.escape(words), re.IGNORECASE)
    stored = stored_texts(session, heritage_of(session, Store()), set(), progress)
    for text, _, _, describe in chain(session_texts(session, list, progress), stored):
        if found := pattern.search(text):
            excerpt = " ".join(text[max(0, found.start() - _BEFORE_CHARS) : found.end() + _AFTER_CHARS].split())
            if (number := describe().entry) is None:
                yield Hit(excerpt, stored=text)
            elif entry := transcript.entry(number):
                yield Hit(excerpt, entry)
