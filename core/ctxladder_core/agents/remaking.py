"""Makes an entry again from a body that was kept outside its session, as a reader would have made it."""

from ctxladder_core.agents.kit.reader import EntryMaker
from ctxladder_core.agents.kit.tools import parse_arguments, toolbox_of
from ctxladder_core.conversation.entry import CALL, RESULT, Entry, Kind, Span
from ctxladder_core.conversation.model import Findings


class Remaker:
    def __init__(self, agent: str) -> None:
        self._make = EntryMaker(Findings(), toolbox_of(agent))

    def entry(self, kind: Kind, text: str, span: Span, call_id: str, tool: str, failed: bool, freeform: bool) -> Entry:
        if kind is CALL:
            return self._make.call(text, span, 0, call_id, tool, text if freeform else parse_arguments(text))
        if kind is RESULT:
            return self._make.result(text, span, 0, call_id, failed)
        return self._make.text(kind, text, span, 0, call_id)
