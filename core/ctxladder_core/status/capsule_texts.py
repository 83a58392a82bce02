"""A session's capsule texts: mechanical, never from tool output or reasoning, masked, and within bounds."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count, islice

from ctxladder_core.base.instants import stamp
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.activity import changed_files, latest_open_errors
from ctxladder_core.conversation.entry import PROMPT, Entry
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.gate.capsule import LIST_ITEMS, TEXT_BYTES
from ctxladder_core.gate.request import GateRequest, Situation
from ctxladder_core.gate.secrets import find_secret, mask_secrets
from ctxladder_core.status.pressure import Pressure
from ctxladder_core.status.quota import Quota
from ctxladder_core.status.situation import checkpoint_entry

# With every list full of texts of this size, the capsule is still within its bound as a whole.
_LINE_BYTES = 320
_LATEST_TURNS = 8
_LOOKAHEAD = 4096
"""A secret that starts within a bound is masked if it ends within this many more characters."""

_NO_PROMPT = "The session holds no prompt of the person."
_CLAIM_CEILING = "NOTHING_VERIFIED: built mechanically from the transcript. No result or change has been verified."


def gate_request(
    conversation: Conversation,
    history: Sequence[Entry],
    situation: Situation,
    pressure: Pressure,
    quota: Quota,
    now: datetime,
) -> GateRequest:
    """Add the capsule's texts to a session's situation. `history` is mended."""
    prompts = [entry for entry in conversation.entries if entry.kind is PROMPT]
    numbered = list(enumerate(prompts, 1))[-_LATEST_TURNS:]
    latest = [(turn, conversation.read(prompt)) for turn, prompt in numbered]
    worker = situation.worker.model_copy(update={"id": _fitted(situation.worker.id, TEXT_BYTES["workerId"])})
    return GateRequest(
        **dict(situation.model_copy(update={"worker": worker})),
        role_instructions=_fitted(conversation.read(prompts[0]) if prompts else "", TEXT_BYTES["roleInstructions"]),
        context_summary=_summary(latest),
        task_refs=tuple(_line(f"turn {turn}: {text[:_LOOKAHEAD]}") for turn, text in latest),
        result_refs=tuple(map(_line, changed_files(conversation.entries)[: LIST_ITEMS["resultRefs"]])),
        evidence_refs=tuple(_evidence(conversation, pressure)),
        blockers=tuple(islice(_blockers(history, quota), LIST_ITEMS["blockers"])),
        claim_ceiling=_CLAIM_CEILING,
        created_at=stamp(now),
    )


def _summary(latest: list[tuple[int, str]]) -> str:
    """The latest prompts in order. If they do not all fit, the older ones give way."""
    parts: list[str] = []
    room = TEXT_BYTES["contextSummary"]
    for turn, text in reversed(latest):
        if room < _LINE_BYTES:
            break
        parts.append(_fitted(f"Turn {turn}. {text[: room + _LOOKAHEAD]}", room - 16))
        room -= _json_bytes(parts[-1]) + 16
    return _fitted("\n\n".join(reversed(parts)), TEXT_BYTES["contextSummary"])


def _evidence(conversation: Conversation, pressure: Pressure) -> Iterator[str]:
    if pressure.host_line:
        yield f"pressure: line {pressure.host_line}"
    if checkpoint := checkpoint_entry(conversation):
        yield f"checkpoint: line {checkpoint.span.line}"


def _blockers(history: Sequence[Entry], quota: Quota) -> Iterator[str]:
    if quota.resets_at:
        yield f"Quota is exhausted until {stamp(quota.resets_at)}{' (assumed)' if quota.reset_assumed else ''}."
    for index, result in latest_open_errors(history):
        call = history[index]
        # A subject that was cut may end in the middle of a secret, where no pattern would find it.
        subject = call.subject.rpartition(" ")[0] if "…" in call.subject else call.subject
        yield _line(f"Open error on line {history[result].span.line} from {call.tool} {subject}")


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
