"""Reads a Gemini CLI session: a log of messages and changes to them or, in the older layout, one document."""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents.gemini.branch import Log, Node
from ctxladder_core.agents.gemini.config import project_of
from ctxladder_core.agents.gemini.records import (
    ACKNOWLEDGEMENT,
    API_ERROR,
    CANCELLED,
    COMMAND_SIGNS,
    COMPACTION_FAILED,
    DECODER,
    FILLERS,
    GUARD,
    MODES,
    NOTICE_TYPES,
    PLAN_TOOLS,
    SENDERS,
    SPOKEN_TYPES,
    Own,
    Pieces,
    Record,
    messages_in,
    side_file,
    switched_to,
    typed_for,
    user_kind,
    workspace,
)
from ctxladder_core.agents.kit.config import existing
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import EntryMaker, Piece, Reader, skip_unknown
from ctxladder_core.agents.kit.tools import FREEFORM_KEY
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    CLIENT,
    NOTE,
    OPAQUE,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Act,
    Entry,
    Span,
    by_opening,
    digest,
)
from ctxladder_core.conversation.model import Conversation, Ending, Findings
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.json_lines import LineSpan

SEVERAL_MODELS = "several_models"
_MOST_HINTS = 20
_CUT_CHARS = 200
"""A message that loses fewer has only been respelled."""


class GeminiReader(Reader[Record]):
    agent, decoder = "gemini", DECODER
    turn_opening = b'"type":"user","content":[{"text"'
    landmarks = re.compile(rb'\{"\$set":\{"summary"')

    def __init__(self, path: Path, machine: Machine, leaf: str | None = None) -> None:
        super().__init__(path, machine, leaf)
        self._log, self._messages = Log(), _MessageMaker(self.make)
        self._project = path.absolute().parent.parent
        self._header, self._origin = Record(), Own()
        self._model: str | None = None
        self._has_several_models = False
        self._workspace = ""
        # A session records only the changes to and from plan mode. Until one, it is taken to ask, as by default.
        self._permissions = Permissions.ASK
        self._side_files: dict[int, str] = {}

    @staticmethod
    def pieces(record: Record, raw: bytes) -> list[Piece]:
        return [piece for each in messages_in(record, raw) for piece in each.all()]

    def take(self, record: Record, raw: bytes, span: LineSpan) -> None:
        line = span.line
        if record.rewind_to is not None:
            self._rewind(record.rewind_to, line)
            return
        if not (record.id or record.patch):
            self._read_header(record, line)
            if (record.set or record).messages is None:
                return
        messages = messages_in(record, raw)
        nodes = [self._read_message(pieces, span, is_update=record.patch is not None) for pieces in messages]
        if record.patch:
            if record.patch.remove_ids:
                self._log.remove(set(record.patch.remove_ids), line)
            self._log.move_to_end(record.patch.order_ids)
        elif record.set and not record.id:
            ids = [node.id for node in nodes if node]
            self._log.remove(self._log.nodes.keys() - ids, line)
            self._log.move_to_end(ids)

    def lay_out(self, findings: Findings) -> Conversation:
        header, lineage, refused, failures = self._header, self.lineage, self.state.refused, self.state.failures
        entries, readings, compactions = self._log.lay_out(findings)
        if not header.session_id:
            findings.add("BROKEN_CHAIN", None, "The file has no header, so the client cannot resume it; read without.")
        touched = islice((entry.subject for entry in entries if entry.act in (Act.READ, Act.EDIT)), _MOST_HINTS)
        project = project_of(self.machine, self._project, header.project_hash, touched)
        return Conversation(
            id=header.session_id or self.path.stem,
            provider=self.agent,
            entries=tuple(entries),
            compactions=tuple(compactions),
            readings=tuple(readings),
            title=header.summary or (lineage.title if lineage else ""),
            cwd=project or self._workspace or self._origin.cwd,
            model=self._model,
            ending=Ending.STOPPED if self._log.taken_back else self.state.ending,
            limit=self.state.limit,
            refused=refused if refused and refused.line > self._log.compacted_on else None,
            failures=failures if failures and failures.line > self._log.compacted_on else None,
            subagent=header.kind == "subagent",
            permissions=self._permissions,
            native={SEVERAL_MODELS: "yes"} if self._has_several_models else {},
            side_files=dict(self._side_files),
        )

    def _read_header(self, record: Record, line: int) -> None:
        if not (record.set or record.session_id or record.messages):
            self.findings.add("UNKNOWN_RECORD", line, "A record that is no message, header or change; skipped.")
        header, fields = self._header, record.set or record
        header.session_id = header.session_id or fields.session_id
        header.project_hash = fields.project_hash or header.project_hash
        header.kind = fields.kind or header.kind
        header.summary = fields.summary or header.summary

    def _rewind(self, first: str, line: int) -> None:
        if first in self._log.nodes:
            self._log.rewind(first)
        else:
            message = "A rewind names no message; kept the history, all of which the client would lose."
            self.findings.add("BROKEN_CHAIN", line, message)

    def _read_message(self, pieces: Pieces, span: Span, is_update: bool) -> Node | None:
        message = pieces.message
        node = self._log.nodes.get(message.id or "")
        is_new = node is None
        if node is None:
            if is_update:
                return None
            own_id = message.id or f"{span.line}.{len(self._log.nodes)}"
            self._log.add(node := Node(own_id, message.type, span.line, message.ctxladder))
            self.time = message.timestamp or self.time
        if node.type not in SPOKEN_TYPES:
            if is_new:
                self._read_notice(node, "".join(piece.text for piece in pieces.content))
            return node
        self._messages.fill(node, pieces, span, is_update)
        self._has_several_models |= bool(message.model and self._model and message.model != self._model)
        node.tokens, self._model = message.tokens or node.tokens, message.model or self._model
        self._note_side_files(node, pieces)
        if not is_update and node.id == next(reversed(self._log.nodes)):
            self._follow_turn(node, pieces)
        if is_new and message.ctxladder and message.ctxladder.lineage:
            self._origin, self.lineage = message.ctxladder, message.ctxladder.lineage
            self.state.ending = Ending.FINISHED
            self._permissions = MODES.get(self._origin.approval_mode, Permissions.ASK)
        return node

    def _read_notice(self, node: Node, text: str) -> None:
        if node.type not in NOTICE_TYPES:
            skip_unknown(self.findings, node.line, node.type, "A message of the unknown type")
        elif node.type == "error":
            # A mistyped command, or an MCP server that is down, leaves an error too.
            if API_ERROR in text or self.state.ending is not Ending.FINISHED or text.startswith(COMPACTION_FAILED):
                self.state.ending = Ending.STOPPED
                self.state.failed(read_error(text, node.line, parse_time(self.time)))
        elif text == CANCELLED:
            self._log.settle(node.line)
            self.state.ending = Ending.STOPPED

    def _follow_turn(self, node: Node, pieces: Pieces) -> None:
        """Read what the latest message says about the state of the session."""
        if pieces.message.tokens or pieces.message.model:
            self.state.answered()
            self.answered_at = self.time
            self._log.settle(node.line)
        for piece in pieces.all():
            if piece.kind is REPLY or node.acknowledges:
                self.state.ending = Ending.FINISHED
            elif piece.kind in (PROMPT, CALL, RESULT):
                self.state.ending = Ending.UNFINISHED
            self._read_fixed_text(piece, node.line)
        for entry in node.content:
            self.sent_at(self.time, entry)

    def _read_fixed_text(self, piece: Piece, line: int) -> None:
        if (piece.kind is NOTE and not piece.call_id) or (piece.kind is RESULT and piece.tool in PLAN_TOOLS):
            self._permissions = switched_to(piece.text) or self._permissions
        elif piece.kind is BOILERPLATE:
            self._workspace = workspace(piece.text) or self._workspace
        elif piece.kind is OPAQUE:
            self.findings.add("UNKNOWN_BLOCK", line, "A part of an unknown type; left out.")

    def _note_side_files(self, node: Node, pieces: Pieces) -> None:
        """Any output can name a file, so only one in the client's folder for outputs is believed."""
        for piece in pieces.content + pieces.results:
            if piece.kind is RESULT and (path := side_file(piece.text)) and path.isprintable():
                file = Path(os.path.realpath(path))
                if file.is_relative_to(os.path.realpath(self._project / "tool-outputs")) and existing([file]):
                    results = (entry for entry in node.content + node.results if entry.kind is RESULT)
                    self._side_files |= {entry.number: str(file) for entry in results if entry.call_id == piece.call_id}


class _MessageMaker:
    """Turns the pieces of a message into its entries.

    The client writes a message again for each change, and each result twice or more. What it repeats stays the
    entry that it was, and what it changes keeps its number.
    """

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
        before, beside = _sent_chars(node), pieces.slot + len(pieces.content)
        if not is_update:
            node.beside = self._entries(pieces.beside, span, beside, node.beside or node.content)
        if pieces.message.content is not None:
            node.content = self._entries(
                pieces.content, span, pieces.slot, node.said() or self._results_for(pieces.content)
            )
        if pieces.results:
            changed = {piece.call_id for piece in pieces.results}
            kept = tuple(entry for entry in node.results if entry.call_id not in changed)
            node.results = kept + self._entries(pieces.results, span, beside + len(pieces.beside), node.results)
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

    def _entries(self, pieces: list[Piece], span: Span, first: int, earlier: Iterable[Entry]) -> tuple[Entry, ...]:
        known: dict[tuple[str, str], list[Entry]] = {}
        for entry in earlier if pieces else ():
            known.setdefault((entry.kind, entry.call_id), []).append(entry)
        entries = []
        for slot, piece in enumerate(pieces, first):
            old = same.pop(0) if (same := known.get((piece.kind, piece.call_id))) else None
            if old is None:
                entries.append(self._make.entry(piece, span, slot))
            elif _is_repeat(piece, old):
                entries.append(old)
            else:
                entries.append(replace(self._make.entry(piece, span, slot), number=old.number))
        return tuple(entries)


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
            node.acknowledges = piece.text == ACKNOWLEDGEMENT
            piece.kind = BOILERPLATE if piece.text in FILLERS else REPLY
        else:
            kind = stated if stated and piece.text != GUARD else user_kind(piece.text)
            piece.kind = NOTE if has_prompt and kind is PROMPT else kind
            piece.sender = "" if has_prompt else by_opening(piece.text, SENDERS)
            has_prompt |= kind is PROMPT
    if node.type == "user" and pieces.content:
        first = pieces.content[0]
        node.looks_like_a_command = first.kind is PROMPT and first.text.lstrip().startswith(COMMAND_SIGNS)
