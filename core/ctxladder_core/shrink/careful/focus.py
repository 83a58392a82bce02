"""The work in hand: what the latest prompt names, and what the agent edits or speaks of."""

import re
from collections.abc import Callable, Collection, Sequence

from ctxladder_core.conversation.activity import changed_files, last_turn
from ctxladder_core.conversation.entry import PROMPT, REPLY, Act, Entry
from ctxladder_core.shrink.careful.text import names_in
from ctxladder_core.shrink.stand_ins import Read

_RECENT_ENTRIES = 400
_WORKING_FILES = 8
_RECENT_TEXTS = 30
_SAID_CHARS = 8000
_PROMPT_CHARS = 2000
"""Of a long prompt, only so much at each end is taken to ask for something. A paste names everything."""
_QUOTED = re.compile(r"`(\w{4,60})(?:\(\))?`")


class Focus:
    def __init__(self, history: Sequence[Entry], read: Read) -> None:
        prompt = "".join(read(entry) for entry in last_turn(history)[:1] if entry.kind is PROMPT)
        prompt = f"{prompt[:_PROMPT_CHARS]}\n{prompt[_PROMPT_CHARS:][-_PROMPT_CHARS:]}"
        named = names_in(prompt) | set(_QUOTED.findall(prompt))
        files = changed_files(history[-_RECENT_ENTRIES:])[:_WORKING_FILES]
        recent = history[-_RECENT_ENTRIES:]
        said = [entry for entry in recent if entry.kind is REPLY or entry.act in (Act.PLAN, Act.TASK)][-_RECENT_TEXTS:]
        self.spoken_of = {name for entry in said for name in names_in(read(entry)[:_SAID_CHARS])}
        """The names in the agent's latest replies and plans."""
        self._named = _any_of(named)
        self._named_files = _any_of(_files(named))
        self._edited = _any_of({path.rpartition("/")[2] for path in (*files, *_files(self.spoken_of))})

    def is_named_in(self, text: str) -> bool:
        """Whether a text has a name that the latest prompt has too."""
        return self._named(text)

    def names_file_of(self, call: Entry) -> bool:
        """Whether the latest prompt names a file that a call is about."""
        return self._named_files(call.subject)

    def is_being_edited(self, call: Entry) -> bool:
        return self._edited(call.subject)


def _files(names: Collection[str]) -> set[str]:
    return {name for name in names if "." in name.rpartition("/")[2]}


def _any_of(names: Collection[str]) -> Callable[[str], bool]:
    """Tells whether a text has one of the names. A plain search rules out nearly every text, and quickly."""
    pattern = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, sorted(names)))})(?!\w)")
    return lambda text: any(name in text for name in names) and pattern.search(text) is not None
