"""Reads a Claude Code transcript."""

from pathlib import Path
from sys import intern

from msgspec import Struct, field
from msgspec.structs import replace

from ctxladder_core.agents.claude import notices
from ctxladder_core.agents.claude.chain import Node, branch_to
from ctxladder_core.agents.claude.history import lay_out
from ctxladder_core.agents.claude.pieces import FREEFORM_KEY, SYNTHETIC, Piece, arguments_of, pieces_of, sender_of
from ctxladder_core.agents.claude.records import (
    CHAIN_TYPES,
    DECODER,
    SIDE_TYPES,
    Block,
    CompactMetadata,
    Message,
    Record,
    Source,
)
from ctxladder_core.agents.claude.settings import EFFORTS, LANDMARKS, Settings
from ctxladder_core.agents.kit.branches import named_leaf, note_other_branches
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import EntryReader
from ctxladder_core.agents.kit.tools import Toolbox
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    NOTE,
    OPAQUE,
    OWN_TEXT,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
    Span,
)
from ctxladder_core.conversation.model import Conversation, Ending, Findings, Limit, Lineage, RefusedRequest
from ctxladder_core.conversation.senders import CLIENT
from ctxladder_core.conversation.weight import UNIT, inventory_weight
from ctxladder_core.records.decoding import UUID
from ctxladder_core.records.json_lines import LineSpan
from ctxladder_core.tokens.catalogue import LONG_WINDOW

NAME = "claude"

_FINISHED, _UNFINISHED, _STOPPED = Ending.FINISHED, Ending.UNFINISHED, Ending.STOPPED


class _Thread(Struct):
    """The main conversation of a file, or the subagent traffic in it."""

    nodes: dict[str, Node] = field(default_factory=dict)
    latest: str | None = None
    ending: Ending = _FINISHED
    limit: Limit | None = None
    refusals: dict[int, RefusedRequest] = field(default_factory=dict)
    """By their lines."""
    chosen_model: str | None = None
    """The model as the client asked for it. Only this spelling shows a 1M window."""

    def note(self, trouble: Limit | RefusedRequest | None) -> None:
        if isinstance(trouble, Limit):
            self.ending, self.limit = _STOPPED, trouble
        elif trouble:
            self.ending, self.refusals[trouble.line] = _STOPPED, trouble


class ClaudeReader(EntryReader):
    has_branches = True
    turn_opening = b'"role":"user","content":"'
    landmarks = LANDMARKS

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._main, self._side = _Thread(), _Thread()
        self._pointer: str | None = None
        self._settings = Settings()
        self._session_id = self._agent_id = self._first_cwd = self._git_branch = self._time = ""
        self._lineage: Lineage | None = None
        self._side_files: list[tuple[Entry, str]] = []
        self._may_expand = False
        """The latest message was a prompt, a command or a result, which the client may follow with a skill's text."""
        self._slug = ""

    @property
    def has_read_a_move(self) -> bool:
        return bool(self._settings.moved_to)

    @staticmethod
    def bodies(raw: bytes) -> list[str]:
        record = DECODER.decode(raw)
        return [text for _, text, _ in pieces_of(record, raw)] if record else []

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        record = DECODER.decode(raw, self.findings, line)
        if record is None:
            self.feed_spliced(DECODER, raw, file, line, offset)
            return
        if record.type not in CHAIN_TYPES:
            self._read_side_record(record, line)
            if record.type in SIDE_TYPES or not record.uuid:
                return
        thread = self._side if record.is_sidechain else self._main
        self._session_id = record.session_id or self._session_id
        self._agent_id = record.agent_id or self._agent_id
        self._first_cwd = self._first_cwd or record.cwd
        if thread is self._main:
            self._git_branch = record.git_branch or self._git_branch
            self._slug = record.slug or self._slug
            self._settings.mode = record.permission_mode or self._settings.mode
        self._time = record.timestamp or self._time
        span = LineSpan(line, file, offset, len(raw))
        pieces = pieces_of(record, raw)
        entries: list[Entry] = []
        for piece in pieces:
            entries.append(self._entry(piece, record, span, len(entries)))
        # Nearly every record follows the one before. Sharing that id saves memory, and hashing it again.
        follows = not record.uuid or record.parent_uuid == thread.latest
        parent = thread.latest if follows else record.parent_uuid
        thread.latest = record.uuid or f"line {line}"
        node = Node(thread.latest, parent, len(thread.nodes), line, entries)
        if record.type == "assistant":
            self._read_reply(record, pieces, node, thread)
            self._may_expand = False
        elif record.type == "user":
            self._read_user(pieces, node, thread)
            if not record.is_meta:
                self._may_expand = not (pieces and pieces[-1][1].startswith(notices.ENDINGS))
        else:
            self._read_event(record, node, thread)
        if record.ctxladder:
            self._lineage, thread.ending = record.ctxladder, _FINISHED
        earlier = thread.nodes.setdefault(node.uuid, node)
        if earlier is not node:
            self.findings.add("DUPLICATE_RECORD", line, "A record is written twice; the later one is used.")
            node.position = earlier.position
            if len(earlier.entries) == len(entries):
                node.entries = [
                    replace(new, number=old.number) for new, old in zip(entries, earlier.entries, strict=True)
                ]
            thread.nodes[node.uuid] = node

    def conversation(self) -> Conversation:
        subagent = bool(self._side.nodes) and not any(node.entries for node in self._main.nodes.values())
        thread = self._side if subagent else self._main
        found = Findings()
        leaf = None if self.leaf is None else named_leaf(thread.nodes, self.leaf)
        branch = branch_to(leaf, thread.nodes, self._pointer, found)
        note_other_branches(branch, thread.nodes, found)
        entries, readings, compactions = lay_out(branch)
        side_files, settings = self._find_side_files(found), self._settings
        own_id = self.path.stem if UUID.fullmatch(self.path.stem) else self._session_id
        model = next((node.model for node in reversed(branch) if node.model), None)
        chosen = thread.chosen_model or (self._lineage.model if self._lineage else None)
        return Conversation(
            id=(subagent and self._agent_id) or own_id or self.path.stem,
            provider=NAME,
            entries=tuple(entries),
            compactions=tuple(compactions),
            readings=tuple(readings),
            title=settings.title,
            cwd=settings.moved_to or self._first_cwd,
            git_branch="" if self._git_branch == "HEAD" else self._git_branch,
            permissions=settings.permissions,
            native=settings.native,
            prompt_times=self.prompt_times(entries),
            side_files=side_files,
            plan_name=self._slug,
            model=chosen if chosen and model in (None, chosen.removesuffix(LONG_WINDOW)) else model,
            ending=thread.ending,
            last_active=parse_time(self._time),
            limit=thread.limit,
            refused=_standing_refusal(branch, thread.refusals),
            lineage=self._lineage,
            subagent=subagent,
            decoder=self.toolbox,
            findings=self.findings.all() + found.all(),
            longer_branch=found.longer_branch,
        )

    def _entry(self, piece: Piece, record: Record, span: Span, slot: int) -> Entry:
        kind, text, block = piece
        if kind is PROMPT:
            return self.sent_at(self._time, self.make.text(kind, text, span, slot))
        if kind is NOTE and not (block and block.tool_use_id):
            return self.make.text(kind, text, span, slot, sender=self._sender(record, text))
        if block is None:
            return self.make.text(kind, text, span, slot)
        if kind is CALL:
            call = self.make.call(text, span, slot, block.id, block.name, arguments_of(block))
            is_bare = call.freeform and type(block.input) is dict and text is block.input.get(FREEFORM_KEY)
            return replace(call, input_key=FREEFORM_KEY) if is_bare and not self._was_wrapped(block, record) else call
        if kind is RESULT:
            result = self.make.result(text, span, slot, block.tool_use_id, bool(block.is_error))
            if name := notices.side_file_name(text):
                self._side_files.append((result, name))
            return result
        if kind is REASONING:
            if not (block.signature or block.data):
                message = "Thinking without a signature, which an API would refuse; left out like all thinking."
                self.findings.add("UNSIGNED_THINKING", span.line, message)
            return self.make.hidden(kind, text, span, slot, _thinking_weight(block))
        if block.type == "document":
            media_type = block.source.media_type if isinstance(block.source, Source) else ""
            return self.make.document(text, span, slot, media_type, block.tool_use_id)
        if kind is OPAQUE:
            message = f"A block of the unknown type {clip(block.type, 40)!r}; left out."
            self.findings.add("UNKNOWN_BLOCK", span.line, message)
        return self.make.text(kind, text, span, slot, (block.tool_use_id or "?") if block.type == "tool_result" else "")

    def _sender(self, record: Record, text: str) -> str:
        """A message that is only flagged `isMeta` is the client's own, unless it expands the one before."""
        is_unprompted = record.is_meta and not (self._may_expand or record.is_note or text.startswith(OWN_TEXT))
        return sender_of(record, text) or (CLIENT if is_unprompted else "")

    def _was_wrapped(self, call: Block, record: Record) -> bool:
        """Whether an export put a plain text into an object. The first release did not say, and wrote no usage."""
        if record.freeform_calls is not None:
            return call.id in record.freeform_calls
        return bool(self._lineage) and isinstance(record.message, Message) and not record.message.usage

    def _read_side_record(self, record: Record, line: int) -> None:
        if record.type == "last-prompt":
            self._pointer = record.leaf_uuid
        elif record.type not in SIDE_TYPES:
            message = f"A record of the unknown type {clip(record.type, 40)!r}; skipped."
            self.findings.add("UNKNOWN_RECORD", line, message)
        else:
            self._settings.read_side_record(record)

    def _read_reply(self, record: Record, pieces: list[Piece], node: Node, thread: _Thread) -> None:
        message = record.message if isinstance(record.message, Message) else Message()
        if len(pieces) == 1 and pieces[0][0] is OPAQUE and pieces[0][2] is None:
            thread.ending = _STOPPED
            trouble = read_error(
                pieces[0][1], node.line, parse_time(self._time),
                code=str(record.error), status=record.api_error_status,
                bare_429_passes=bool(record.api_error_is_transient),
            )  # fmt: skip
            thread.note(trouble)
            return
        node.reply = message.id or node.uuid
        finished = message.stop_reason not in (None, "tool_use", "pause_turn")
        thread.ending = _FINISHED if finished and pieces and pieces[-1][0] is REPLY else _UNFINISHED
        if message.model != SYNTHETIC:
            node.model = message.model and intern(message.model)
            thread.chosen_model = record.requested_model or thread.chosen_model
            thread.limit = None
            if thread is self._main:
                self._settings.effort = record.effort if record.effort in EFFORTS else ""
            if usage := message.usage:
                usage = usage.last_request if usage.iterations else usage
                node.input, node.output = usage.input, usage.output_tokens or 0

    def _read_user(self, pieces: list[Piece], node: Node, thread: _Thread) -> None:
        for kind, text, _ in pieces:
            if kind is RESULT:
                thread.ending = _UNFINISHED
            elif kind is SUMMARY:
                self._read_summary(notices.summary_text(text), node, thread)
            elif text.startswith(notices.INTERRUPTED):
                thread.ending = _STOPPED
            elif text.startswith(notices.LOCAL) and node.entries[0].kind is not PROMPT:
                self._read_command_output(text, node, thread)
            elif kind is not BOILERPLATE:
                thread.ending = _UNFINISHED

    def _read_event(self, record: Record, node: Node, thread: _Thread) -> None:
        if record.subtype == "compact_boundary":
            node.boundary = record.compact_metadata or CompactMetadata()
            node.parent = record.logical_parent_uuid or record.parent_uuid
        elif record.subtype in ("turn_duration", "stop_hook_summary") and thread.ending is _UNFINISHED:
            thread.ending = _FINISHED
        elif record.subtype == "local_command" and isinstance(record.content, str):
            self._read_command_output(record.content, node, thread)
        elif record.attachment and isinstance(identity := record.attachment.get("identity"), dict):
            model = identity.get("modelId")
            thread.chosen_model = model if isinstance(model, str) else thread.chosen_model
        elif record.attachment and thread is self._main:
            self._settings.read_attachment(record.attachment.get("type"))
        node.progress = record.type == "progress"

    def _read_summary(self, summary: str, node: Node, thread: _Thread) -> None:
        node.rejected = summary.startswith(notices.NO_SUMMARY)
        if node.rejected:
            what = "an API error" if summary.startswith(notices.ERRORS) else "a usage-limit notice"
            message = f"A compaction stored {what} as its summary; it is never used."
            self.findings.add("REJECTED_SUMMARY", node.line, message)
        if summary.startswith((*notices.EXHAUSTED, *notices.ERRORS)):
            # What was refused here is the compaction, of a history that the client has now replaced.
            trouble = read_error(summary, node.line, parse_time(self._time))
            thread.note(trouble if isinstance(trouble, Limit) else None)

    def _read_command_output(self, text: str, node: Node, thread: _Thread) -> None:
        """A `/compact` that fails leaves no error record, only its output."""
        if text.startswith(notices.COMMAND_FAILED):
            trouble = read_error(notices.command_output(text), node.line, parse_time(self._time))
            if isinstance(trouble, Limit) or notices.COMPACTION_FAILED in text:
                thread.note(trouble)

    def _find_side_files(self, findings: Findings) -> dict[int, str]:
        found = {}
        for result, name in self._side_files:
            if (path := notices.side_file(self.path, name)).is_file():
                found[result.number] = str(path.absolute())
            # A session that we exported still points into the folder of its source, which we do not follow.
            elif not self._lineage:
                message = f"The side file {name} is missing; the preview in the transcript is what is carried."
                findings.add("MISSING_SIDE_FILE", result.span.line, message)
        return found


def _standing_refusal(branch: list[Node], refusals: dict[int, RefusedRequest]) -> RefusedRequest | None:
    """The latest refusal on the branch, unless a reply or a compaction has succeeded since."""
    for node in reversed(branch):
        if node.line in refusals or node.model or node.boundary:
            return refusals.get(node.line)
    return None


def _thinking_weight(block: Block) -> int:
    """The signature holds the whole of the thinking, encrypted, even when the visible text is cut or absent."""
    sealed = len(block.signature or block.data) - 260
    return sealed * UNIT * 27 // 100 if sealed > 0 else inventory_weight(block.thinking) + UNIT
