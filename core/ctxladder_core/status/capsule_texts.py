"""A session's capsule texts: mechanical, never from tool output or reasoning, masked, and within bounds."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice

from ctxladder_core.base.instants import stamp
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.activity import checkpoint_entry, latest_open_errors
from ctxladder_core.conversation.entry import Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.work import SHORT_REQUEST, WorkState, as_typed, work_state
from ctxladder_core.protocols.capsule import LIST_ITEMS, TEXT_BYTES, GateRequest, PressureSignal, Worker, WorkerState
from ctxladder_core.protocols.capsule_secrets import find_secret, mask_secrets
from ctxladder_core.status.facts import Quota, Status
from ctxladder_core.status.pressure import Pressure

# With every list full of texts of this size, the capsule is still within its bound as a whole.
_LINE_BYTES = 320
_LATEST_TURNS = 8
_LISTED = 12
_REQUEST_BYTES = 3000
_EARLIER_BYTES = 1200
_LOOKAHEAD = 4096
"""A secret that starts within a bound is masked if it ends within this many more characters."""

_NO_PROMPT = "The session holds no prompt of the person."
_CLAIM_CEILING = "NOTHING_VERIFIED: built mechanically from the transcript. No result or change has been verified."


def gate_request(
    conversation: Conversation, history: Sequence[Entry], status: Status, removed: Collection[int] = ()
) -> GateRequest:
    """That of a session at a safe boundary. `history` is mended, and `removed` is what a plan took out."""
    pressure, situation = status.pressure, status.situation
    state = work_state(conversation, removed)
    prompts = state.prompts
    latest = list(enumerate(prompts, 1))[-_LATEST_TURNS:]
    worker = Worker(
        id=_fitted(conversation.id.strip() or "unknown", TEXT_BYTES["workerId"]),
        swarm_id=conversation.provider,
        lifecycle_state=WorkerState.AVAILABLE,
        continuation_epoch=situation.epoch,
        checkpoint=situation.checkpoint,
    )
    return GateRequest(
        worker=worker,
        pressure=PressureSignal(**{name: getattr(pressure, name) for name in PressureSignal.model_fields}),
        prepare_at_ratio=situation.threshold,
        role_instructions=_fitted(conversation.read(prompts[0]) if prompts else "", TEXT_BYTES["roleInstructions"]),
        context_summary=_summary(conversation, state),
        task_refs=tuple(_line(f"turn {turn}: {conversation.read(prompt)[:_LOOKAHEAD]}") for turn, prompt in latest),
        result_refs=tuple(map(_line, state.changed_files[: LIST_ITEMS["resultRefs"]])),
        evidence_refs=tuple(_evidence(conversation, pressure)),
        blockers=tuple(islice(_blockers(history, status.quota, removed), LIST_ITEMS["blockers"])),
        claim_ceiling=_CLAIM_CEILING,
        created_at=stamp(status.now),
    )


def _summary(conversation: Conversation, state: WorkState) -> str:
    """Where the work stands; and then, as room allows, the earlier requests that can stand alone, newest first."""
    if not state.prompts:
        return _NO_PROMPT
    *before, last = state.request
    parts = [f"Latest request, {state.standing}: {_fitted(as_typed(conversation.read(last)), _REQUEST_BYTES)}"]
    parts += [f"Before that: {_fitted(conversation.read(prompt), _EARLIER_BYTES)}" for prompt in reversed(before)]
    lists = {
        state.todo_title: state.todo_lines(_LISTED),
        "Calls of unknown effect": [f"{call.tool} {_uncut(call.subject)}" for call in state.unknown_calls],
        "Files changed, the latest first": state.changed_files,
    }
    for title, items in lists.items():
        more = [f"… {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
        parts += ["\n- ".join([f"{title}:", *map(_line, items[:_LISTED]), *more])] if items else []
    if state.tests:
        parts.insert(len(state.request), state.tests.sentence(_line(_uncut(state.tests.command))))
    room = TEXT_BYTES["contextSummary"] - _json_bytes("\n\n".join(parts))
    for turn, prompt in reversed(list(enumerate(state.prompts, 1))):
        if room < 2 * _EARLIER_BYTES:
            break
        if prompt.chars >= SHORT_REQUEST and prompt not in state.request:
            parts.append(f"Earlier request, turn {turn}: {_fitted(conversation.read(prompt), _EARLIER_BYTES)}")
            room -= _json_bytes(parts[-1]) + 4
    return _fitted("\n\n".join(parts), TEXT_BYTES["contextSummary"])


def _evidence(conversation: Conversation, pressure: Pressure) -> Iterator[str]:
    if pressure.host_line:
        yield f"pressure: line {pressure.host_line}"
    if checkpoint := checkpoint_entry(conversation):
        yield f"checkpoint: line {checkpoint.span.line}"


def _blockers(history: Sequence[Entry], quota: Quota, removed: Collection[int]) -> Iterator[str]:
    if quota.resets_at:
        yield f"Quota is exhausted until {stamp(quota.resets_at)}{' (assumed)' if quota.reset_assumed else ''}."
    for index, result in latest_open_errors(history):
        call = history[index]
        subject = "" if call.number in removed else _uncut(call.subject)
        yield _line(f"Open error on line {history[result].span.line} from {call.tool} {subject}")


def _uncut(subject: str) -> str:
    """A subject that was cut may end in the middle of a secret, where no pattern would find it."""
    return (subject.rpartition(" ")[0] or "…") if "…" in subject else subject


def _line(text: str) -> str:
    return _fitted(clip(mask_secrets(text), 200), _LINE_BYTES)


def _fitted(text: str, bound: int) -> str:
    """Mask `text`, and cut it until it is within `bound` even as JSON."""
    text = mask_secrets(text.strip()[: bound + _LOOKAHEAD]) or _NO_PROMPT
    for attempt in count():
        if (size := _json_bytes(text)) <= bound and not find_secret(text):
            break
        # A cut through a mask can leave what looks like a secret; each round cuts more than the last.
        text = text[: max(0, min(len(text) - 2**attempt, len(text) * bound // size) - 1)] + "…"
    return text


def _json_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2
