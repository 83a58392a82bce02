"""Makes a history that any model API accepts, and says what that took.

Afterwards every call has an id of its own that every target allows, and exactly one result, which comes
before anything else that the person or the client says. No text is lost on the way.
"""

import re
import string
import sys
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ctxladder_core.base.errors import FindingCode
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.activity import with_attachments
from ctxladder_core.conversation.entry import CALL, LEDGER_TOOL, OWN_TEXT, REPLY, RESULT, Entry, written
from ctxladder_core.conversation.model import Findings

UNKNOWN_OUTCOME = f"{OWN_TEXT}: outcome unknown, not retried. The session holds no result for this call.]"
_STRAY = '{"about":"the output of a call that the session no longer holds"}'
_FORBIDDEN = re.compile(r"[^A-Za-z0-9_-]")
_ALLOWED = f"{string.ascii_letters}{string.digits}_-".encode()
_LONGEST_NAME = 64


def mend(history: Sequence[Entry], findings: Findings, keeps_long_names: bool = False) -> list[Entry]:
    """Return `history` with its calls and results paired, in order, and validly named."""
    longest = sys.maxsize if keeps_long_names else _LONGEST_NAME
    mended = list(history)
    calls = _calls_if_paired(mended)
    if calls is None:
        mended = _pair(mended, findings)
        calls = [entry for entry in mended if entry.kind is CALL]
    ids = [call.call_id for call in calls]
    valid = len(set(ids)) == len(ids) and _allowed(ids) and _allowed({call.tool for call in calls}, longest)
    return mended if valid else _rename(mended, findings, longest)


def ledger_call(at: Entry, call_id: str, arguments: str = "{}") -> Entry:
    """A call that is plainly ours, so that tool output can stay a result and never speak as the person."""
    return replace(written(CALL, arguments, at, call_id=call_id), number=-abs(at.number), tool=LEDGER_TOOL)


def as_result(entry: Entry, taken: Collection[str], arguments: str = "{}") -> tuple[Entry, Entry]:
    """A call of ours, with `entry` as its result. Its id is none of those `taken`."""
    call_id = f"ctxladder_{entry.number}"
    while call_id in taken:
        call_id += "x"
    return ledger_call(entry, call_id, arguments), replace(entry, kind=RESULT, call_id=call_id, subject="")


def _calls_if_paired(history: list[Entry]) -> list[Entry] | None:
    """The calls, or None if any call or result is out of place."""
    calls = []
    waiting: set[str] = set()
    answering = False
    for entry in history:
        kind = entry.kind
        if kind is RESULT:
            if entry.call_id not in waiting:
                return None
            waiting.remove(entry.call_id)
            answering = bool(waiting)
        elif kind is CALL:
            if answering or entry.call_id in waiting:
                return None
            waiting.add(entry.call_id)
            calls.append(entry)
        elif waiting and not entry.call_id and (answering or kind is not REPLY):
            return None
    return None if waiting else calls


def _pair(history: list[Entry], findings: Findings) -> list[Entry]:
    """Put each result right after the run of calls that holds its own, and close the calls that have none."""
    answers = _match(history, findings)
    matched = set(answers.values())
    paired: list[Entry] = []
    batch: list[int] = []

    def close_batch() -> None:
        for call in sorted(batch, key=lambda call: answers.get(call, len(history))):
            # Results of one batch may share an id; `_rename` tells them apart by their order.
            paired.extend(_answer(history, call, answers.get(call), findings))
        batch.clear()

    taken = {entry.call_id for entry in history}
    stray_id = ""
    for index, entry in enumerate(history):
        if entry.kind is CALL:
            batch.append(index)
        elif entry.kind is not REPLY:
            close_batch()
            if entry.kind is RESULT:
                stray_id = ""
                if index not in matched:
                    findings.add("RESULT_WITHOUT_CALL", entry.span.line, "A result has no call; given one of ours.")
                    paired += as_result(entry, taken, _STRAY)
                    stray_id = paired[-1].call_id
                continue
            if entry.call_id and not stray_id:
                continue
            if entry.call_id:
                entry = replace(entry, call_id=stray_id)
        paired.append(entry)
    close_batch()
    return paired


def _match(history: list[Entry], findings: Findings) -> dict[int, int]:
    """Map the index of each call to the index of its result."""
    waiting: dict[str, list[int]] = {}
    early: dict[str, list[int]] = {}
    answers: dict[int, int] = {}
    run_of: dict[int, int] = {}
    run, previous = 0, RESULT
    for index, entry in enumerate(history):
        if entry.kind in (CALL, REPLY) and previous not in (CALL, REPLY):
            run += 1
        previous = entry.kind
        if entry.kind is CALL:
            run_of[index] = run
            waiting.setdefault(entry.call_id, []).append(index)
        elif entry.kind is RESULT and (calls := waiting.get(entry.call_id)):
            # Of calls that share an id, a result answers the first one in the latest run.
            first = len(calls) - 1
            while first and len(calls) - first < 64 and run_of[calls[first - 1]] == run_of[calls[-1]]:
                first -= 1
            call = calls.pop(first)
            answers[call] = index
            if run_of[call] != run:
                findings.add("RESULT_OUT_OF_ORDER", entry.span.line, "A late result; moved up to its call.")
        elif entry.kind is RESULT:
            early.setdefault(entry.call_id, []).append(index)
    for call_id, calls in waiting.items():
        for call, result in zip(calls, early.get(call_id, ()), strict=False):
            answers[call] = result
            line = history[result].span.line
            findings.add("RESULT_OUT_OF_ORDER", line, "A result comes before its call; moved after it.")
    return answers


def _answer(history: list[Entry], call: int, result: int | None, findings: Findings) -> list[Entry]:
    """A call's result with its attachments, or one that says that there was none."""
    if result is None:
        asked = history[call]
        message = f'The call {clip(asked.label, 60)} has no result; closed as "outcome unknown, not retried".'
        findings.add("CALL_WITHOUT_RESULT", asked.span.line, message)
        closed = written(RESULT, UNKNOWN_OUTCOME, asked, call_id=asked.call_id)
        return [replace(closed, number=-asked.number, failed=True)]
    return [history[index] for index in with_attachments(history, result)]


def _allowed(names: Collection[str], longest: int = _LONGEST_NAME) -> bool:
    return (
        "" not in names
        and max(map(len, names), default=0) <= longest
        and not "".join(names).encode().translate(None, _ALLOWED)
    )


def _clean(name: str, otherwise: str, longest: int = _LONGEST_NAME) -> str:
    return _FORBIDDEN.sub("_", name)[:longest] or otherwise


def _rename(history: list[Entry], findings: Findings, longest_tool: int) -> list[Entry]:
    taken = {entry.call_id for entry in history}
    used: set[str] = set()
    pending: dict[str, list[str]] = {}
    renamed, current = [], ""
    for entry in history:
        if entry.kind is CALL:
            current = entry.call_id
            if current in used or current != _clean(current, "call"):
                code: FindingCode = "REPEATED_CALL_ID" if current in used else "BAD_CALL_ID"
                why = "repeats" if current in used else "is not valid"
                current = f"{_clean(current, 'call')[:48]}_{entry.number}"
                while current in taken:
                    current += "x"
                taken.add(current)
                findings.add(code, entry.span.line, f"A call's id {why}; the call and its result get a new one.")
            used.add(current)
            pending.setdefault(entry.call_id, []).append(current)
            if entry.tool != (tool := _clean(entry.tool, "tool", longest_tool)):
                findings.add("BAD_TOOL_NAME", entry.span.line, "A tool's name is not valid; it is respelled.")
            entry = replace(entry, call_id=current, tool=tool)
        elif entry.kind is RESULT or entry.call_id:
            if entry.kind is RESULT:
                current = pending[entry.call_id].pop(0)
            entry = replace(entry, call_id=current)
        renamed.append(entry)
    return renamed
