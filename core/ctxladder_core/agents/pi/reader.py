"""Reads a Pi session."""

import re
from pathlib import Path
from sys import intern

from msgspec.structs import replace

from ctxladder_core.agents.kit.branches import named_leaf, note_other_branches
from ctxladder_core.agents.kit.config import existing
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import EntryReader
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.agents.pi.pieces import UNSENT, Piece, arguments_of, pieces_of, sender_of
from ctxladder_core.agents.pi.records import (
    DECODER,
    OWN_DECODER,
    OWN_PROVIDER,
    OWN_TYPE,
    RECORD_TYPES,
    ROLES,
    VERSION,
    Message,
    Record,
    Usage,
)
from ctxladder_core.agents.pi.tools import READING
from ctxladder_core.agents.pi.tree import Node, lay_out, live_branch
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import CALL, PROMPT, REASONING, REPLY, RESULT, Entry, Span
from ctxladder_core.conversation.model import Conversation, Ending, Findings, Limit, Lineage, RefusedRequest
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.conversation.weight import weigh
from ctxladder_core.records.json_lines import LineSpan

NAME = "pi"


class PiReader(EntryReader):
    has_branches = True
    turn_opening = b'"role":"user"'
    landmarks = re.compile(rb'\{"type":"session_info"')

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._nodes: dict[str, Node] = {}
        self._latest: str | None = None
        self._header = Record()
        self._title = self._time = ""
        self._lineage: Lineage | None = None
        self._tools: set[str] | None = None
        self._guarded: Permissions | None = None
        self._side_files: dict[int, str] = {}

    @staticmethod
    def bodies(raw: bytes) -> list[str]:
        record = DECODER.decode(raw)
        return [text for _, text, _ in pieces_of(record, raw)] if record else []

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        record = DECODER.decode(raw, self.findings, line)
        if record is None:
            self.feed_spliced(DECODER, raw, file, line, offset)
            return
        if record.type == "session":
            self._read_header(record, line)
            return
        if record.type not in RECORD_TYPES:
            sentence = f"A record of the unknown type {clip(record.type, 40)!r}; skipped."
            self.findings.add("UNKNOWN_RECORD", line, sentence)
        self._time = record.timestamp or self._time
        node = self._link(record, line)
        span, pieces = LineSpan(line, file, offset, len(raw)), pieces_of(record, raw)
        if record.type == "context_edit":
            self._read_edit(record, pieces, span, node)
            return
        message = record.message or Message()
        call_id = (message.tool_call_id or "?") if message.role == "toolResult" else ""
        node.entries = [
            self._entry(piece, span, slot, call_id, message.is_error, sender_of(record))
            for slot, piece in enumerate(pieces)
        ]
        if record.type == "message":
            self._read_message(message, node)
        else:
            self._read_event(record, raw, node)

    def conversation(self) -> Conversation:
        found = Findings()
        leaf = self._latest if self.leaf is None else named_leaf(self._nodes, self.leaf).uuid
        branch = live_branch(self._nodes, leaf, found)
        note_other_branches(branch, self._nodes, found)
        entries, readings, compactions = lay_out(branch)
        limit, refused = _trouble(branch)
        model = next((node.model for node in reversed(branch) if node.model), None)
        thinking = next((node.thinking for node in reversed(branch) if node.thinking), "")
        return Conversation(
            id=self._header.id or self.path.stem.split("_", 1)[-1],
            provider=NAME,
            entries=tuple(entries),
            compactions=tuple(compactions),
            readings=tuple(readings),
            title=self._title,
            cwd=self._header.cwd,
            model=model or (self._lineage.model if self._lineage else None),
            ending=next((node.ending for node in reversed(branch) if node.ending), Ending.FINISHED),
            last_active=parse_time(self._time),
            limit=limit,
            refused=refused,
            lineage=self._lineage,
            # Pi itself never asks, but an extension may. So only a lack of tools, or our own guard, says anything.
            permissions=Permissions.READ_ONLY if self._tools is not None and self._tools <= READING else self._guarded,
            native={"thinking": thinking} if thinking else {},
            prompt_times=self.prompt_times(entries),
            side_files=dict(self._side_files),
            decoder=self.toolbox,
            findings=self.findings.all() + found.all(),
            longer_branch=found.longer_branch,
        )

    def _read_header(self, record: Record, line: int) -> None:
        if self._header.type:
            return
        self._header = record
        if record.version > VERSION:
            message = f"The session is in version {record.version} of Pi's format; read as version {VERSION}."
            self.findings.add("UNKNOWN_VERSION", line, message)

    def _link(self, record: Record, line: int) -> Node:
        """Version 1 is a plain list, so a record without an id follows the one before."""
        if not record.id and self._header.version > 1:
            message = "A record has no id; kept the history before it, which the client would lose."
            self.findings.add("BROKEN_CHAIN", line, message)
        own = record.id or _listed(len(self._nodes) + 1)
        node = Node(own, record.parent_id if record.id else self._latest, len(self._nodes), line, [])
        if earlier := self._nodes.get(own):
            self.findings.add("DUPLICATE_RECORD", line, "A record is written twice; the later one is used.")
            node.position = earlier.position
        self._nodes[own], self._latest = node, own
        return node

    def _entry(self, piece: Piece, span: Span, slot: int, call_id: str, failed: bool, sender: str) -> Entry:
        kind, text, block = piece
        if kind is RESULT:
            return self.make.result(text, span, slot, call_id, failed)
        if kind is REASONING:
            return self.make.hidden(kind, text, span, slot, weigh(text))
        if block and kind is CALL:
            return self.make.call(text, span, slot, block.id, block.name, arguments_of(block))
        if block:
            message = f"A block of the unknown type {clip(block.type, 40)!r}; left out."
            self.findings.add("UNKNOWN_BLOCK", span.line, message)
        return self.sent_at(self._time, self.make.text(kind, text, span, slot, call_id, sender))

    def _read_edit(self, record: Record, pieces: list[Piece], span: Span, node: Node) -> None:
        node.edits = record.target_id or "?"
        target = self._nodes.get(record.target_id)
        if not (target and target.entries and pieces):
            return
        first = next((entry for entry in target.entries if entry.kind is PROMPT), target.entries[0])
        kind = REPLY if first.kind in (REASONING, CALL) else first.kind
        call_id = first.call_id if kind is RESULT else ""
        for slot, piece in enumerate([(kind, *pieces[0][1:]), *pieces[1:]]):
            if slot or kind is RESULT or piece[1].strip():
                node.entries.append(self._entry(piece, span, slot, call_id, first.failed, first.sender))
        if node.entries:
            node.entries[0] = replace(node.entries[0], number=first.number)

    def _read_message(self, message: Message, node: Node) -> None:
        if message.role == "assistant":
            self._read_reply(message, node)
        elif message.role in ("user", "toolResult"):
            node.ending = Ending.UNFINISHED
            if message.role == "toolResult" and (path := _full_output(message)):
                self._side_files[node.entries[0].number] = path
        elif message.role == "system" and (message.tools_added or message.tools_removed):
            added, removed = (
                {tool.name for tool in each or ()} for each in (message.tools_added, message.tools_removed)
            )
            self._tools = ((self._tools or set()) - removed) | added
        elif message.role not in ROLES:
            sentence = f"A message in the unknown role {clip(message.role, 40)!r}; skipped."
            self.findings.add("UNKNOWN_RECORD", node.line, sentence)

    def _read_reply(self, message: Message, node: Node) -> None:
        node.reply = node.uuid
        if message.provider != OWN_PROVIDER:
            node.model = _model(message.provider, message.model)
        if message.stop_reason not in UNSENT:
            node.usage = message.usage or Usage()
            is_calling = any(entry.kind is CALL for entry in node.entries)
            node.ending = Ending.UNFINISHED if is_calling else Ending.FINISHED
            return
        node.ending = Ending.STOPPED
        if message.stop_reason == "error":
            node.trouble = read_error(message.error_message or "", node.line, parse_time(self._time))

    def _read_event(self, record: Record, raw: bytes, node: Node) -> None:
        if record.type == "compaction":
            node.keeps_from = record.first_kept_entry_id or _listed(record.first_kept_entry_index or 0)
        elif record.type == "model_change":
            node.model = _model(record.provider, record.model_id)
        elif record.type == "thinking_level_change":
            node.thinking = record.thinking_level
        elif record.type == "session_info":
            self._title = record.name or ""
        elif record.type == "custom" and record.custom_type == OWN_TYPE:
            own = OWN_DECODER.decode(raw, self.findings, node.line)
            if own and own.data:
                self._lineage, node.ending = own.data.lineage, Ending.FINISHED
                self._tools = set(READING) if own.data.read_only else None
                self._guarded = own.data.guard.permissions if own.data.guard else None


def _listed(place: int) -> str:
    """The id of a record that has only its place in the list."""
    return f"record {place}"


def _model(provider: str, model: str) -> str | None:
    return intern(f"{provider}/{model}" if provider else model) if model else None


def _full_output(result: Message) -> str:
    """The client's own temporary file with all of an output that it cut."""
    path = result.details.get("fullOutputPath") if isinstance(result.details, dict) else None
    return path if isinstance(path, str) and Path(path).name.startswith("pi-") and existing([Path(path)]) else ""


def _trouble(branch: list[Node]) -> tuple[Limit | None, RefusedRequest | None]:
    """The latest of each that no reply has followed. A compaction shows that the server answers too."""
    since: list[Limit | RefusedRequest | None] = []
    for node in reversed(branch):
        if node.usage or node.keeps_from is not None:
            break
        since.append(node.trouble)
    return (
        next((each for each in since if isinstance(each, Limit)), None),
        next((each for each in since if isinstance(each, RefusedRequest)), None),
    )
