"""Reads a Codex rollout by replaying it, as the client does on resume."""

import re
from collections import deque
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ctxladder_core.agents.codex import pieces as items
from ctxladder_core.agents.codex.goals import Objectives
from ctxladder_core.agents.codex.pieces import compaction_pieces, pieces_of
from ctxladder_core.agents.codex.quota import when_usable, windows_of
from ctxladder_core.agents.codex.records import (
    BARE_DECODER,
    BOOKKEEPING,
    DECODER,
    RECORD_TYPES,
    Payload,
    RateLimits,
    Record,
)
from ctxladder_core.agents.codex.settings import Settings
from ctxladder_core.agents.codex.titles import titles
from ctxladder_core.agents.kit.errors import read_error
from ctxladder_core.agents.kit.reader import EntryReader
from ctxladder_core.agents.kit.tools import Toolbox, parse_arguments
from ctxladder_core.base.instants import parse_time
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    BOILERPLATE,
    CALL,
    NOTE,
    OPAQUE,
    PROMPT,
    REASONING,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
    Kind,
    Span,
    digest,
)
from ctxladder_core.conversation.model import (
    Compaction,
    Conversation,
    Ending,
    Limit,
    Lineage,
    RefusedRequest,
    UsageSample,
)
from ctxladder_core.conversation.weight import UNIT
from ctxladder_core.records.json_lines import LineSpan

NAME = "codex"

EXIT_STATUS = re.compile(r'(?:Process exited with code |Exit code: |"exit_code": ?)(-?\d{1,5})')
FAILURES = (
    "Script failed",
    "apply_patch verification failed",
    "exec_command failed",
    "execution error",
    "aborted",
)
_KEPT_PROMPT_CHARS = 80_000
"""What the client keeps of earlier prompts at a compaction that lists no history: 20,000 of its tokens."""
_REPLAY_REACH = 256
_BY_MODEL = frozenset({REASONING, REPLY, CALL})
_FINISHED, _UNFINISHED, _STOPPED = Ending.FINISHED, Ending.UNFINISHED, Ending.STOPPED


class _Mark(NamedTuple):
    """How much had been read when a turn started: what a rollback returns to."""

    entries: int
    readings: int
    compactions: int


class CodexReader(EntryReader):
    turn_opening = b'"task_started"'

    def __init__(self, path: Path, toolbox: Toolbox) -> None:
        super().__init__(path, toolbox)
        self._entries: list[Entry] = []
        self._readings: list[UsageSample] = []
        self._compactions: list[Compaction] = []
        self._turns: list[_Mark] = []
        self._turn_start: _Mark | None = None
        self._reply: tuple[int, int] | None = None
        """The model's entries since the last usage figure, as a range."""
        self._header, self._header_file = Payload(), -1
        self._lineage: Lineage | None = None
        self._settings = Settings()
        self._objectives = Objectives()
        self._has_moved = False
        self._compaction_ids: dict[int, str] = {}
        """The id that the server gave each summary in ciphertext, by its entry's number."""
        self._window: int | None = None
        self._title = self._git_branch = self._time = self._latest = ""
        self._previous, self._replaying = b"", False
        self._recent: deque[tuple[str, int]] = deque(maxlen=_REPLAY_REACH)
        self._ending = _FINISHED
        self._has_turn_events = self._command_failed = False
        self._limit: Limit | None = None
        self._refused: RefusedRequest | None = None
        self._rate_limits = RateLimits(), ""
        """The latest that had a window, and their timestamp."""

    @property
    def has_read_a_move(self) -> bool:
        return self._has_moved

    @staticmethod
    def bodies(raw: bytes) -> list[str]:
        record = DECODER.decode(raw)
        payload = record and (record.payload or BARE_DECODER.decode(raw))
        if not record or not payload:
            return []
        pieces = compaction_pieces(payload) if record.type == "compacted" else pieces_of(payload, raw, record.is_note)
        return [text for _, text, _ in pieces]

    def feed(self, raw: bytes, file: int, line: int, offset: int) -> None:
        record = DECODER.decode(raw, self.findings, line)
        if record is None:
            self.feed_spliced(DECODER, raw, file, line, offset)
            return
        if record.timestamp <= self._latest and self._is_repeat(record, raw):
            self.findings.add("DUPLICATE_RECORD", line, "A record is written twice; it is used once.")
            return
        self._previous = raw
        kind, payload = record.type, record.payload
        if payload is None:
            kind, payload = self._unwrapped(record, raw, line)
        if record.timestamp:
            self._time = record.timestamp
            if self._time > self._latest:
                self._latest, self._replaying = self._time, False
        if kind == "response_item":
            self._recent.append((record.timestamp, len(raw)))
            self._read_item(payload, record, raw, LineSpan(line, file, offset, len(raw)))
        elif kind == "event_msg":
            self._read_event(payload, line)
        elif kind == "turn_context":
            self._read_settings(payload)
        elif kind == "compacted":
            self._read_compaction(payload, LineSpan(line, file, offset, len(raw)))
        elif kind == "session_meta":
            self._read_header(payload, file)
        elif kind not in BOOKKEEPING:
            self.findings.add("UNKNOWN_RECORD", line, f"A record of the unknown type {clip(kind, 40)!r}; skipped.")

    def conversation(self) -> Conversation:
        header, lineage, settings = self._header, self._lineage, self._settings
        return Conversation(
            id=header.id or self.path.stem,
            provider=NAME,
            entries=tuple(self._entries),
            compactions=tuple(self._compactions),
            readings=tuple(self._readings),
            title=titles().get(header.id or "") or self._title or (lineage.title if lineage else ""),
            cwd=settings.cwd,
            git_branch=self._git_branch,
            permissions=settings.permissions,
            native=settings.native | self._compaction_id(),
            prompt_times=self.prompt_times(self._entries),
            quota_windows=windows_of(*self._rate_limits),
            model=settings.model or (lineage.model if lineage else None),
            host_window=self._window if self._window and 0 < self._window < 1e9 else None,
            ending=self._ending,
            last_active=parse_time(self._time),
            limit=self._limit,
            refused=self._refused,
            lineage=lineage,
            subagent=isinstance(header.source, dict) and "subagent" in header.source,
            decoder=self.toolbox,
            findings=self.findings.all(),
        )

    def _compaction_id(self) -> dict[str, str]:
        for entry in self._compactions[-1].history if self._compactions else ():
            if entry.number in self._compaction_ids:
                return {"compaction_id": self._compaction_ids[entry.number]}
        return {}

    def _read_header(self, header: Payload, file: int) -> None:
        """A thread repeats its header when its branch changes. A forked subagent repeats its parent's."""
        if file != self._header_file:
            self._title = self._title if header.id == self._header.id else ""
            self._header, self._header_file = header, file
            self._settings.read(header)
            self._lineage = header.ctxladder or self._lineage
        if header.git and header.id == self._header.id:
            self._git_branch = header.git.branch or ""

    def _read_settings(self, stated: Payload) -> None:
        self._settings.read(stated)
        self._has_moved |= bool(stated.cwd)

    def _is_repeat(self, record: Record, raw: bytes) -> bool:
        """Items have no id. A copy follows its original at once, or else comes after the clock went back."""
        if record.type != "response_item" or not (record.payload and record.timestamp):
            return False
        if raw == self._previous:
            return True
        self._replaying |= record.timestamp < self._latest
        is_candidate = self._replaying and (record.timestamp, len(raw)) in self._recent
        if not is_candidate or not (pieces := pieces_of(record.payload, raw)):
            return False
        identity = digest(pieces[0][1]), record.payload.call_id or ""
        return any((entry.digest, entry.call_id) == identity for entry in self._entries[-_REPLAY_REACH:])

    def _unwrapped(self, record: Record, raw: bytes, line: int) -> tuple[str, Payload]:
        """The type and payload of a line that has no envelope."""
        payload = BARE_DECODER.decode(raw) or Payload()
        if record.type in RECORD_TYPES or payload.record_type:
            return "world_state", payload
        if not record.type and payload.id and not payload.role:
            message = "This rollout is in the oldest format, with no envelope; read its bare items."
            self.findings.add("OLD_FORMAT", line, message)
            return "session_meta", payload
        is_item = payload.role or record.type == "reasoning" or record.type in items.CALLS | items.OUTPUTS
        return "response_item" if is_item else record.type, payload

    def _read_item(self, item: Payload, record: Record, raw: bytes, span: Span) -> None:
        entries = self._entries
        for slot, (kind, text, part) in enumerate(pieces_of(item, raw, record.is_note)):
            if kind is RESULT:
                entries.append(self._result(text, item, span, slot, record.failed))
                continue
            if not self._is_new(text, part):
                continue
            entry = self._entry(kind, text, part, span, slot)
            if entry.kind in _BY_MODEL:
                self._reply = self._reply[0] if self._reply else len(entries), len(entries) + 1
                self._limit = self._refused = None
                # Without turn events, only the shape of the history shows that a turn has ended.
                final = kind is REPLY and not self._has_turn_events and item.phase != "commentary"
                self._ending = _FINISHED if final else _UNFINISHED
            elif entry.kind is PROMPT:
                self.sent_at(record.timestamp, entry)
                self._turns.append(self._turn_start or self._mark(slot))
                self._turn_start, self._reply, self._ending = None, None, _UNFINISHED
            elif entry.sealed:
                self._compactions.append(Compaction(len(entries), span.line, (entry,)))
                self._refused = None
                self._objectives.forget()
                return
            entries.append(entry)

    def _is_new(self, text: str, item: Payload) -> bool:
        """Whether a piece becomes an entry. Only a goal's objective may not."""
        return item.type != items.GOAL or self._objectives.is_prompt(text, item.name or "")

    def _call(self, text: str, item: Payload, span: Span, slot: int) -> Entry:
        arguments = text if item.type == "custom_tool_call" else parse_arguments(text)
        decoded = text if arguments is None else arguments
        self._command_failed = False
        self._objectives.read_call(item, text)
        tool = item.name or ("local_shell" if item.type == "local_shell_call" else "")
        return self.make.call(text, span, slot, item.call_id or "", tool, decoded, item.namespace or "")

    def _result(self, text: str, item: Payload, span: Span, slot: int, failed: bool | None = None) -> Entry:
        if failed is None:
            failed = (self._command_failed and item.type == "custom_tool_call_output") or _has_failed(text)
        return self.make.result(text, span, slot, item.call_id or "", failed)

    def _entry(self, kind: Kind, text: str, item: Payload, span: Span, slot: int) -> Entry:
        if kind is REASONING:
            return self.make.hidden(kind, text, span, slot, _sealed_weight(item))
        if kind is CALL:
            return self._call(text, item, span, slot)
        if kind is RESULT:
            return self._result(text, item, span, slot)
        if item.type == items.GOAL:
            return replace(self.make.text(kind, text, span, slot), qualifier=item.name or "")
        if kind is NOTE and item.type not in items.OUTPUTS:
            return self.make.text(kind, text, span, slot, sender=items.sender_of(item, text))
        if kind is REPLY and item.phase in items.PHASES:
            return replace(self.make.text(kind, text, span, slot), qualifier=str(item.phase))
        if kind is SUMMARY and item.type in items.SEALED:
            summary = self.make.hidden(kind, text, span, slot, _sealed_weight(item), sealed=True)
            if item.id:
                self._compaction_ids[summary.number] = item.id
            return summary
        if kind is BOILERPLATE and item.role not in items.ROLES:
            message = f"A message with the unknown role {clip(item.role, 40)!r}; left out."
            self.findings.add("UNKNOWN_RECORD", span.line, message)
        if kind is OPAQUE and item.type in items.DOCUMENTS:
            return self.make.document(text, span, slot, items.DOCUMENTS[item.type])
        if kind is OPAQUE and item.type not in items.SERVER_SIDE and item.type not in ("message", "agent_message"):
            message = f"An item or part of the unknown type {clip(item.type, 40)!r}; left out."
            self.findings.add("UNKNOWN_BLOCK", span.line, message)
        return self.make.text(kind, text, span, slot, (item.call_id or "?") if item.type in items.OUTPUTS else "")

    def _read_compaction(self, payload: Payload, span: Span) -> None:
        self._objectives.forget()
        pieces = enumerate(compaction_pieces(payload))
        history = [self._entry(*piece, span, slot) for slot, piece in pieces if self._is_new(*piece[1:])]
        if payload.replacement_history is None:
            history[:0] = self._recent_prompts()
        self._compactions.append(Compaction(len(self._entries), span.line, tuple(history)))
        self._reply = self._refused = None

    def _recent_prompts(self) -> list[Entry]:
        prompts, room = [], _KEPT_PROMPT_CHARS
        latest = self._compactions[-1] if self._compactions else Compaction(0, 0, ())
        for entry in reversed((*latest.history, *self._entries[latest.index :])):
            if entry.kind is PROMPT and room > 0:
                prompts.append(entry)
                room -= entry.chars
        return prompts[::-1]

    def _read_event(self, event: Payload, line: int) -> None:
        kind = event.type
        if kind == "token_count":
            self._read_usage(event, line)
        elif kind in ("task_started", "turn_started"):
            self._turn_start, self._ending, self._has_turn_events = self._mark(), _UNFINISHED, True
            self._window = event.model_context_window or self._window
        elif kind == "error" or (kind in ("task_complete", "turn_complete") and event.error):
            self._read_error(event, line)
        elif kind in ("task_complete", "turn_complete"):
            self._turn_start = None
            self._ending = _STOPPED if self._ending is _STOPPED else _FINISHED
        elif kind == "turn_aborted":
            self._turn_start, self._ending = None, _STOPPED
        elif kind == "item_completed" and event.item and event.item.exit_code:
            self._command_failed = True
        elif kind == "thread_rolled_back" and event.num_turns > 0 and self._turns:
            self._roll_back(event.num_turns)
        elif kind == "thread_settings_applied" and event.thread_settings:
            self._read_settings(event.thread_settings)
        elif kind == "thread_name_updated":
            self._title = event.thread_name or self._title

    def _read_usage(self, event: Payload, line: int) -> None:
        if (limits := event.rate_limits) and (limits.primary or limits.secondary):
            self._rate_limits = limits, self._time
        if event.info is None:
            return
        self._window = event.info.model_context_window or self._window
        usage = event.info.last_token_usage
        # Events repeat, and the client's own estimate after a compaction has no input count.
        if not (usage and usage.input_tokens and self._reply):
            return
        last = self._readings[-1] if self._readings else None
        if last and last.input == usage.input_tokens and last.output == usage.output_tokens:
            return
        start, end = self._reply
        counts = usage.input_tokens, usage.output_tokens, usage.reasoning_output_tokens
        self._readings.append(UsageSample(start, end, line, *counts))
        self._reply = None

    def _read_error(self, event: Payload, line: int) -> None:
        self._turn_start, self._ending = None, _STOPPED
        fields = event.error if isinstance(event.error, dict) else {}
        message = str(fields.get("message") or event.message or event.error or "")
        code = str(fields.get("codex_error_info") or event.codex_error_info)
        at = parse_time(self._time)
        resets_at = when_usable(windows_of(*self._rate_limits), at)
        trouble = read_error(message, line, at, code=code, resets_at=resets_at, bare_429_passes=True)
        if isinstance(trouble, Limit):
            self._limit = trouble
        elif trouble:
            self._refused = trouble

    def _mark(self, back: int = 0) -> _Mark:
        return _Mark(len(self._entries) - back, len(self._readings), len(self._compactions))

    def _roll_back(self, turns: int) -> None:
        mark = self._turns[-min(turns, len(self._turns))]
        del self._turns[-turns:], self._entries[mark.entries :]
        del self._readings[mark.readings :], self._compactions[mark.compactions :]
        self._objectives.forget()
        self._reply = self._turn_start = self._refused = None
        self._ending = _FINISHED


def _has_failed(output: str) -> bool:
    """Outputs have no error flag. The status is in a header, or in the JSON that wraps a patch's output."""
    if output.startswith(FAILURES):
        return True
    header = output.find("Output:\n", 0, 4000)
    if header >= 0:
        status = EXIT_STATUS.search(output, 0, header)
    else:
        status = EXIT_STATUS.search(output[-120:]) if output.startswith('{"output"') else None
    return status is not None and status[1] != "0"


def _sealed_weight(item: Payload) -> int:
    """The client's own rule for ciphertext: three quarters of its length less 650, at four bytes a token."""
    return max(0, len(item.encrypted_content or "") * 3 // 4 - 650) * UNIT // 4
