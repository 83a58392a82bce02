"""Turns the pieces of a message into its entries.

The client writes a message again for each change, and each result twice or more. What it repeats stays the
entry that it was, and what it changes keeps its number.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from ctxladder_core.agents.gemini import notices
from ctxladder_core.agents.gemini.log import Node
from ctxladder_core.agents.gemini.pieces import Piece, Pieces, typed_for
from ctxladder_core.agents.gemini.records import FREEFORM_KEY
from ctxladder_core.agents.kit.reader import EntryMaker
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    NOTE,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
    Span,
    digest,
)
from ctxladder_core.conversation.senders import CLIENT, by_opening
from ctxladder_core.conversation.weight import weigh

_CUT_CHARS = 200
"""A message that loses fewer has only been respelled."""


class MessageMaker:
    def __init__(self, make: EntryMaker) -> None:
        self._make = make
        self._callers: dict[str, Node] = {}
        """The latest message with a call of each id."""
        self._typed = self._prompt = ""
        """What the person typed for the latest prompt, and what the client sent for that."""

    def fill(self, node: Node, pieces: Pieces, span: Span, is_update: bool) -> None:
        """Bring a node up to date with one line about its message."""
        _assign_kinds(node, pieces)
        self._find_continuation(node, pieces)
        before = _sent_chars(node)
        if not is_update:
            node.beside = self._entries(pieces.beside, span, node.beside or node.content)
        if pieces.message.content is not None:
            node.content = self._entries(pieces.content, span, node.said() or self._results_for(pieces.content))
        if pieces.results:
            changed = {piece.call_id for piece in pieces.results}
            kept = tuple(entry for entry in node.results if entry.call_id not in changed)
            node.results = kept + self._entries(pieces.results, span, node.results)
            self._callers |= dict.fromkeys(changed, node)
        if before and _sent_chars(node) < before - _CUT_CHARS:
            node.cut_on = span.line

    def _find_continuation(self, node: Node, pieces: Pieces) -> None:
        """When the client or a hook makes the model go on, the message shows what started the turn, and not itself."""
        prompt = next((piece for piece in pieces.content if piece.kind is PROMPT), None)
        if prompt is None or node.own:
            return
        shown = typed_for(pieces.message)
        if node.content:
            goes_on = any(entry.sender for entry in node.content)
        else:
            goes_on = shown in ("", self._typed) and prompt.text != self._prompt
        if goes_on:
            prompt.kind, prompt.sender = NOTE, CLIENT
        elif not node.content:
            self._typed, self._prompt = shown or prompt.text, prompt.text

    def _results_for(self, pieces: list[Piece]) -> list[Entry]:
        """The same results as the messages with their calls hold them. Each is given out once."""
        callers = {id(node): node for piece in pieces if (node := self._callers.pop(piece.call_id, None))}
        return [entry for node in callers.values() for entry in node.results]

    def _entries(self, pieces: list[Piece], span: Span, earlier: Iterable[Entry]) -> tuple[Entry, ...]:
        known: dict[tuple[str, str], list[Entry]] = {}
        for entry in earlier if pieces else ():
            known.setdefault((entry.kind, entry.call_id), []).append(entry)
        entries = []
        for piece in pieces:
            old = same.pop(0) if (same := known.get((piece.kind, piece.call_id))) else None
            if old is None:
                entries.append(self._entry(piece, span))
            elif _is_repeat(piece, old):
                entries.append(old)
            else:
                entries.append(replace(self._entry(piece, span), number=old.number))
        return tuple(entries)

    def _entry(self, piece: Piece, span: Span) -> Entry:
        make, kind, text, slot = self._make, piece.kind, piece.text, piece.slot
        if kind is CALL:
            return make.call(text, span, slot, piece.call_id, piece.tool, piece.arguments)
        if kind is RESULT:
            return make.result(text, span, slot, piece.call_id, piece.failed)
        if kind is REASONING:
            return make.hidden(kind, text, span, slot, weigh(text))
        if piece.media_type:
            return make.document(text, span, slot, piece.media_type, piece.call_id)
        return make.text(kind, text, span, slot, piece.call_id, piece.sender)


def _is_repeat(piece: Piece, old: Entry) -> bool:
    """A patch repeats a plain-text call in its object, without our word that it is one."""
    is_wrapped = old.freeform and isinstance(piece.arguments, dict)
    return old.digest == digest(str(piece.arguments.get(FREEFORM_KEY)) if is_wrapped else piece.text)


def _sent_chars(node: Node) -> int:
    return sum([entry.chars for entry in node.said() if entry.kind is not REASONING])


def _assign_kinds(node: Node, pieces: Pieces) -> None:
    """Say what each text is. Of the person's texts, the first is the prompt, and the others are files that it names."""
    stated = node.own.kind if node.own and node.own.kind in (PROMPT, NOTE, SUMMARY) else None
    has_prompt = False
    for piece in pieces.content + pieces.results:
        if piece.kind is not REPLY:
            continue
        if piece.call_id:
            piece.kind = NOTE
        elif node.type == "gemini":
            node.acknowledges = piece.text == notices.ACKNOWLEDGEMENT
            piece.kind = BOILERPLATE if piece.text in notices.FILLERS else REPLY
        else:
            kind = stated if stated and piece.text != notices.GUARD else notices.user_kind(piece.text)
            piece.kind = NOTE if has_prompt and kind is PROMPT else kind
            piece.sender = "" if has_prompt else by_opening(piece.text, notices.SENDERS)
            has_prompt |= kind is PROMPT
    if node.type == "user" and pieces.content:
        first = pieces.content[0]
        node.looks_like_a_command = first.kind is PROMPT and first.text.lstrip().startswith(notices.COMMAND_SIGNS)
