"""Writes a rollout that Codex resumes, in the legacy history mode that every version reads.

Items are what the model sees, and events what the person sees. There is no `turn_context`, since one that
names another model than the current one can make the client compact first. The only token figure is fresh.
"""

import uuid
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path

import msgspec

from ctxladder_core.agents.codex import goals
from ctxladder_core.agents.codex.catalogue import COMMON_MODEL
from ctxladder_core.agents.codex.resuming import OVERRIDE
from ctxladder_core.agents.codex.sandbox import Sandbox
from ctxladder_core.agents.kit.reader import data_url, image_data
from ctxladder_core.agents.sink import NewSession
from ctxladder_core.base.instants import stamp
from ctxladder_core.conversation.entry import CALL, IMAGE, MARKER, NOTE, PROMPT, REPLY, RESULT, SUMMARY, Entry, Kind
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.decoding import Record
from ctxladder_core.shrink.target import Target

Item = tuple[Entry, str]

_PROFILES = {"read-only": ":read-only", "workspace-write": ":workspace"}


def records(session: NewSession, history: Iterable[Item]) -> Iterator[Record]:
    timestamp, settings = stamp(session.created_at), session.target.settings
    header = {
        "id": session.id,
        "timestamp": timestamp,
        "cwd": session.cwd,
        "originator": "ctxladder",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": settings["model_provider"],
        **({"multi_agent_version": version} if (version := settings.get("multi_agent_version")) else {}),
        **_stated_permissions(session.target),
        "ctxladder": msgspec.to_builtins(session.lineage),
    }
    yield {"timestamp": timestamp, "type": "session_meta", "payload": header}
    for count, record in enumerate(_turns(session, history)):
        yield {"timestamp": stamp(session.created_at + timedelta(milliseconds=count)), **record}


def _stated_permissions(target: Target) -> Record:
    """For our own reader, so that they hold for a further export. The client ignores these keys."""
    unrestricted: Record = {"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": "never"}
    stated = {} if "sandbox" in target.settings else unrestricted
    return stated | ({"ctxladder_asks": True} if target.granted is Permissions.ASK else {})


def _applied_settings(session: NewSession) -> Iterator[Record]:
    """What the client restores even if it is started without our command."""
    target, settings = session.target, session.target.settings
    if not (sandbox := Sandbox.decode(settings.get("sandbox"))):
        return
    model, effort = target.model or COMMON_MODEL, settings.get("effort")
    mode = "plan" if target.permissions is Permissions.PLAN else "default"
    # The client looks a profile up by its name, and may not find ours. With no name, it takes the one given here.
    profile = _PROFILES.get(settings.get(f"{OVERRIDE}sandbox_mode", ""))
    applied = {
        "model": model,
        "model_provider_id": settings["model_provider"],
        "cwd": session.cwd,
        "approval_policy": settings["approval_policy"],
        "approvals_reviewer": settings["approvals_reviewer"],
        "permission_profile": sandbox.as_record(Path(session.cwd)),
        "active_permission_profile": {"id": profile} if profile else None,
        "reasoning_effort": effort,
        "collaboration_mode": {"mode": mode, "settings": {"model": model, "reasoning_effort": effort}},
        **({} if target.model else {"ctxladder_any_model": True}),
    }
    yield _event("thread_settings_applied", thread_id=session.id, thread_settings=applied)


def _turns(session: NewSession, history: Iterable[Item]) -> Iterator[Record]:
    turn, spoken = str(uuid.uuid4()), False
    yield _event("task_started", turn_id=turn)
    so_far: list[Record] | None = []  # A `compacted` record lists again the messages that its summary follows.
    freeform: set[str] = set()
    for entry, text, attached, following in _with_attachments(history):
        if entry.kind is PROMPT and spoken:
            yield _event("task_complete", turn_id=turn)
            turn = str(uuid.uuid4())
            yield _event("task_started", turn_id=turn)
        item = _item(entry, text, attached, freeform)
        if entry.kind is REPLY:
            item["phase"] = entry.qualifier or ("commentary" if following in (REPLY, CALL, RESULT) else "final_answer")
        elif entry.kind is CALL and entry.qualifier:
            item["namespace"] = entry.qualifier
        elif entry.sealed and (compaction_id := session.target.settings.get("compaction_id")):
            item["id"] = compaction_id
        if entry.kind is CALL:
            so_far = None
        if entry.kind is SUMMARY and so_far is not None:
            compacted = {"message": "" if entry.sealed else text, "replacement_history": [*so_far, item]}
            yield {"type": "compacted", "payload": compacted}
            so_far = None
            continue
        if so_far is not None:
            so_far.append(item)
        ours = {"ctxladder_failed": entry.failed} if entry.kind is RESULT else {}
        ours |= {"ctxladder_note": True} if entry.kind in (NOTE, SUMMARY, MARKER) else {}
        yield {"type": "response_item", "payload": item, **ours}
        if entry.kind is PROMPT:
            spoken = True
            yield _event("user_message", message=text)
        elif entry.kind is REPLY:
            yield _event("agent_message", message=text, phase=item["phase"])
        elif entry.kind is MARKER:
            yield _event("context_compacted")
    usage = dict.fromkeys(("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens"), 0)
    usage["total_tokens"] = session.tokens
    yield _event("token_count", info={"total_token_usage": usage, "last_token_usage": usage})
    yield from _applied_settings(session)
    yield _event("task_complete", turn_id=turn)


def _with_attachments(history: Iterable[Item]) -> Iterator[tuple[Entry, str, list[Item], Kind | None]]:
    """Each entry with the images and notes that belong inside it, if it is a result; and what kind follows it."""
    held: tuple[Entry, str, list[Item]] | None = None
    for entry, text in history:
        if held and entry.call_id and entry.kind in (IMAGE, NOTE):
            held[2].append((entry, text))
            continue
        if held:
            yield *held, entry.kind
        held = entry, text, []
    if held:
        yield *held, None


def _item(entry: Entry, text: str, attached: list[Item], freeform: set[str]) -> Record:
    if entry.kind is CALL and entry.freeform:
        freeform.add(entry.call_id)
        return {"type": "custom_tool_call", "call_id": entry.call_id, "name": entry.tool, "input": text}
    if entry.kind is CALL:
        return {"type": "function_call", "call_id": entry.call_id, "name": entry.tool, "arguments": text}
    if entry.kind is RESULT:
        # The client drops an output whose type does not match its call's.
        kind = "custom_tool_call_output" if entry.call_id in freeform else "function_call_output"
        output = [_part(*item) for item in ((entry, text), *attached) if item[1]] if attached else text
        return {"type": kind, "call_id": entry.call_id, "output": output}
    if entry.kind is PROMPT and entry.qualifier in (goals.OUTPUT, goals.ACT):
        return goals.item(text, entry.qualifier)
    if entry.sealed:
        return {"type": "compaction", "encrypted_content": text}
    if entry.kind is REPLY:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"type": "message", "role": "user", "content": [_part(entry, text)]}


def _part(entry: Entry, body: str) -> Record:
    if entry.picture:
        return {"type": "input_image", "image_url": data_url(entry.picture.media_type, image_data(body))}
    return {"type": "input_text", "text": body}


def _event(kind: str, **fields: object) -> Record:
    return {"type": "event_msg", "payload": {"type": kind, **fields}}
