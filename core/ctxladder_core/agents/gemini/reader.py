"""Reads a Gemini CLI session: a log of messages and changes to them or, in the older layout, one document."""

import os
import re
from dataclasses import replace
from pathlib import Path

from ctxladder_core.agents.gemini import home, notices
from ctxladder_core.agents.gemini.log import Log, Node
from ctxladder_core.agents.gemini.messages import MessageMaker
from ctxladder_core.agents.gemini.pieces import Piece, Pieces, in_order, pieces_of
from ctxladder_core.agents.gemini.records import DECODER, NOTICE_TYPES, SPOKEN_TYPES, Own, Record
from ctxladder_core.agents.kit.config import existing
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import EntryReader
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import BOILERPLATE, CALL, NOTE, OPAQUE, PROMPT, REPLY, RESULT, Span
from ctxladder_core.conversation.model import Conversation, Ending, Findings, Limit, RefusedRequest
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.json_lines import LineSpan

NAME = "gemini"


class GeminiReader(EntryReader):
    turn_opening = b'"type":"user","content":[{"text"'
    landmarks = re.compile(rb'\{"\$set":\{"summary"')

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._log, self._messages = Log(), MessageMaker(self.make)
        self._project = path.absolute().parent.parent
        self._header, self._origin = Record(), Own()
        self._model: str | None = None
        self._time = self._workspace = ""
        self._ending = Ending.FINISHED
        self._limit: Limit | None = None
        self._refused: RefusedRequest | None = None
        # A session records only the changes to and from plan mode. Until one, it is taken to ask, as by default.
        self._permissions = Permissions.ASK
        self._side_files: dict[int, str] = {}

    @staticmethod
    def bodies(raw: bytes) -> list[str]:
        record = DECODER.decode(raw)
        return [piece.text for piece in in_order(pieces_of(record, raw))] if record else []

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        record = DECODER.decode(raw, self.findings, line)
        if record is None:
            self.feed_spliced(DECODER, raw, file, line, offset)
            return
        if record.rewind_to is not None:
            self._rewind(record.rewind_to, line)
            return
        if not (record.id or record.patch):
            self._read_header(record, line)
            if (record.set or record).messages is None:
                return
        span, messages = LineSpan(line, file, offset, len(raw)), pieces_of(record, raw)
        nodes = [self._read_message(pieces, span, is_update=record.patch is not None) for pieces in messages]
        if record.patch:
            if record.patch.remove_ids:
                self._log.remove(set(record.patch.remove_ids), line)
            self._log.move_to_end(record.patch.order_ids)
        elif record.set and not record.id:
            ids = [node.id for node in nodes if node]
            self._log.remove(self._log.nodes.keys() - ids, line)
            self._log.move_to_end(ids)

    def conversation(self) -> Conversation:
        found, header, lineage = Findings(), self._header, self._origin.lineage
        entries, readings, compactions = self._log.lay_out(found)
        if not header.session_id:
            found.add("BROKEN_CHAIN", None, "The file has no header, so the client cannot resume it; read without.")
        return Conversation(
            id=header.session_id or self.path.stem,
            provider=NAME,
            entries=tuple(entries),
            compactions=tuple(compactions),
            readings=tuple(readings),
            title=header.summary or (lineage.title if lineage else ""),
            cwd=home.project_of(self._project, header.project_hash) or self._workspace or self._origin.cwd,
            model=self._model or (lineage.model if lineage else None),
            ending=Ending.STOPPED if self._log.taken_back else self._ending,
            last_active=parse_time(self._time),
            limit=self._limit,
            refused=self._refused if self._refused and self._refused.line > self._log.compacted_on else None,
            lineage=lineage,
            subagent=header.kind == "subagent",
            permissions=self._permissions,
            prompt_times=self.prompt_times(entries),
            side_files=dict(self._side_files),
            decoder=self.toolbox,
            findings=self.findings.all() + found.all(),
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
            self._time = message.timestamp or self._time
        if node.type not in SPOKEN_TYPES:
            if is_new:
                self._read_notice(node, "".join(piece.text for piece in pieces.content))
            return node
        self._messages.fill(node, pieces, span, is_update)
        node.tokens, self._model = message.tokens or node.tokens, message.model or self._model
        self._note_side_files(node, pieces)
        if not is_update and node.id == next(reversed(self._log.nodes)):
            self._follow_turn(node, pieces)
        if is_new and message.ctxladder and message.ctxladder.lineage:
            self._origin, self._ending = message.ctxladder, Ending.FINISHED
            self._permissions = notices.MODES.get(self._origin.approval_mode, Permissions.ASK)
        return node

    def _read_notice(self, node: Node, text: str) -> None:
        if node.type not in NOTICE_TYPES:
            message = f"A message of the unknown type {clip(node.type, 40)!r}; skipped."
            self.findings.add("UNKNOWN_RECORD", node.line, message)
        elif node.type == "error":
            trouble = read_error(text, node.line, parse_time(self._time))
            self._ending = Ending.STOPPED
            self._limit = trouble if isinstance(trouble, Limit) else self._limit
            self._refused = trouble if isinstance(trouble, RefusedRequest) else self._refused
        elif text == notices.CANCELLED:
            self._log.settle(node.line)
            self._ending = Ending.STOPPED

    def _follow_turn(self, node: Node, pieces: Pieces) -> None:
        """Read what the latest message says about the state of the session."""
        if pieces.message.tokens or pieces.message.model:
            self._limit = self._refused = None
            self._log.settle(node.line)
        for piece in in_order([pieces]):
            if piece.kind is REPLY or node.acknowledges:
                self._ending = Ending.FINISHED
            elif piece.kind in (PROMPT, CALL, RESULT):
                self._ending = Ending.UNFINISHED
            self._read_fixed_text(piece, node.line)
        for entry in node.content:
            self.sent_at(self._time, entry)

    def _read_fixed_text(self, piece: Piece, line: int) -> None:
        if (piece.kind is NOTE and not piece.call_id) or (piece.kind is RESULT and piece.tool in notices.PLAN_TOOLS):
            self._permissions = notices.switched_to(piece.text) or self._permissions
        elif piece.kind is BOILERPLATE:
            self._workspace = notices.workspace(piece.text) or self._workspace
        elif piece.kind is OPAQUE:
            self.findings.add("UNKNOWN_BLOCK", line, "A part of an unknown type; left out.")

    def _note_side_files(self, node: Node, pieces: Pieces) -> None:
        """Any output can name a file, so only one in the client's folder for outputs is believed."""
        for piece in pieces.content + pieces.results:
            if piece.kind is RESULT and (path := notices.side_file(piece.text)) and path.isprintable():
                file = Path(os.path.realpath(path))
                if file.is_relative_to(os.path.realpath(self._project / "tool-outputs")) and existing([file]):
                    results = (entry for entry in node.content + node.results if entry.kind is RESULT)
                    self._side_files |= {entry.number: str(file) for entry in results if entry.call_id == piece.call_id}


class DocumentReader(GeminiReader):
    """The older layout, which is read whole."""

    keeps_bodies = True

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._bodies: list[str] = []

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        super().feed(raw, file, line, offset)
        self._bodies = self.bodies(raw)

    def conversation(self) -> Conversation:
        bodies = self._bodies
        return replace(super().conversation(), fetch=lambda entry: bodies[entry.slot])
