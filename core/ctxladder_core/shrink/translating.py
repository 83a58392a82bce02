"""Writes a call as the tool that the target's model is offered, where one does exactly the same.

Only a call that stays is translated, so no other is read. It keeps its number, its id and its result.
"""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from ctxladder_core.conversation.calls import Action, Call, Shell
from ctxladder_core.conversation.entry import CALL, IMAGE, Entry, digest
from ctxladder_core.conversation.lineage import RESTORED
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.shrink.ladder import Draft, Fate, Rung
from ctxladder_core.shrink.target import Target


class Translator:
    def __init__(self, conversation: Conversation, history: Sequence[Entry], target: Target) -> None:
        self._conversation, self._target = conversation, target
        # No shell command gives a picture, so such a call has no counterpart, whatever its input says.
        self._pictured = {entry.call_id for entry in history if entry.kind is IMAGE}
        self._known: dict[int, Entry] = {}

    def __call__(self, entry: Entry) -> Entry:
        """The entry as the target gets it. At home, only what came back from another agent's export is foreign."""
        if entry.kind is not CALL or entry.stands_for or entry.tool in self._target.tools:
            return entry
        if (self._target.at_home and entry.number < RESTORED) or entry.call_id in self._pictured:
            return entry
        if entry.number not in self._known:
            self._known[entry.number] = self._translated(entry)
        return self._known[entry.number]

    def _translated(self, entry: Entry) -> Entry:
        call, limit = self._conversation.call(entry), self._target.input_chars
        encoded = self._target.encode(Call(tuple(map(self._here, call.actions)), exact=True)) if call.exact else None
        if encoded is None or (limit and len(encoded.input) > limit):
            return entry
        text = encoded.input
        return replace(
            entry, tool=encoded.tool, freeform=encoded.freeform, qualifier="",
            text=text, chars=len(text), weight=weigh(text), digest=digest(text),
        )  # fmt: skip

    def _here(self, action: Action) -> Action:
        """A command that ran in the session's own folder need not say so."""
        is_here = isinstance(action, Shell) and action.workdir == self._target.cwd
        return replace(action, workdir="") if isinstance(action, Shell) and is_here else action


def foreign_calls(draft: Draft) -> list[int]:
    """The places of all the calls that translation would change."""
    return [place for place, entry in enumerate(draft.source) if draft.translate(entry) is not entry]


def translation(places: Sequence[int]) -> Rung:
    return Rung("translate-calls", "Write calls as the target's own tools.", partial(_translate, places))


def _translate(places: Sequence[int], draft: Draft) -> None:
    for place in places:
        call = draft.translate(draft.source[place])
        draft.replace((place,), call, Fate.STAYS, f"written as {call.tool}")
