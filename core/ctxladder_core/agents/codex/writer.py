"""Writes a thread that Codex resumes: its title, its goal, and its rollout in the mode that every version reads.

Items are what the model sees, and events what the person sees. There is no `turn_context`, since one that
names another model than the current one can make the client compact first. The only token figure is fresh.
"""

import json
import os
import re
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxladder_core.agents.codex.branch import INDEX
from ctxladder_core.agents.codex.config import Sandbox, home
from ctxladder_core.agents.codex.records import GOAL_ACT, GOAL_OUTPUT, goal_as_act
from ctxladder_core.agents.codex.tools import COMMON_MODEL
from ctxladder_core.agents.kit.reader import data_url, image_data
from ctxladder_core.agents.kit.writer import History, NewSession, Sent
from ctxladder_core.base.instants import stamp
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    MARKER,
    NOTE,
    PROMPT,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
    Kind,
    digest,
)
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.decoding import JsonObject

_PROFILES = {"read-only": ":read-only", "workspace-write": ":workspace"}


class CodexSetup(Struct, frozen=True):
    provider: str
    profile: str | None
    effort: str | None
    sandbox: Sandbox | None
    """None leaves it to the person's configuration."""
    approvals: dict[str, str]
    overrides: dict[str, str]
    """What the command gives to the client with `-c`."""
    multi_agent_version: str | None
    compaction_id: str | None


def records(session: NewSession[CodexSetup], history: History) -> Iterator[JsonObject]:
    timestamp, setup = stamp(session.created_at), session.setup
    header = {
        "id": session.id,
        "timestamp": timestamp,
        "cwd": session.cwd,
        "originator": "ctxladder",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": setup.provider,
        **({"multi_agent_version": setup.multi_agent_version} if setup.multi_agent_version else {}),
        **_stated_permissions(session),
        "ctxladder": msgspec.to_builtins(session.lineage),
    }
    yield {"timestamp": timestamp, "type": "session_meta", "payload": header}
    for count, record in enumerate(_turns(session, history)):
        yield {"timestamp": stamp(session.created_at + timedelta(milliseconds=count)), **record}


def _stated_permissions(session: NewSession[CodexSetup]) -> JsonObject:
    """For our own reader, so that they hold for a further export. The client ignores these keys."""
    unrestricted: JsonObject = {"sandbox_policy": {"type": "danger-full-access"}, "approval_policy": "never"}
    stated = {} if session.setup.sandbox else unrestricted
    return stated | ({"ctxladder_asks": True} if session.target.granted is Permissions.ASK else {})


def _applied_settings(session: NewSession[CodexSetup]) -> Iterator[JsonObject]:
    """What the client restores even if it is started without our command."""
    target, setup = session.target, session.setup
    if not (sandbox := setup.sandbox):
        return
    model, effort = target.model or COMMON_MODEL, setup.effort
    mode = "plan" if target.permissions is Permissions.PLAN else "default"
    # The client looks a profile up by its name, and may not find ours. With no name, it takes the one given here.
    profile = _PROFILES.get(setup.overrides.get("sandbox_mode", ""))
    applied = {
        "model": model,
        "model_provider_id": setup.provider,
        "cwd": session.cwd,
        **setup.approvals,
        "permission_profile": sandbox.as_record(Path(session.cwd)),
        "active_permission_profile": {"id": profile} if profile else None,
        "reasoning_effort": effort,
        "collaboration_mode": {"mode": mode, "settings": {"model": model, "reasoning_effort": effort}},
        **({} if target.model else {"ctxladder_any_model": True}),
    }
    yield _event("thread_settings_applied", thread_id=session.id, thread_settings=applied)


def _turns(session: NewSession[CodexSetup], history: History) -> Iterator[JsonObject]:
    turn, spoken = str(uuid.uuid4()), False
    yield _event("task_started", turn_id=turn)
    so_far: list[JsonObject] | None = []  # A `compacted` record lists again the messages that its summary follows.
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
        elif entry.sealed and (compaction_id := session.setup.compaction_id):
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


def _with_attachments(history: History) -> Iterator[tuple[Entry, str, list[Sent], Kind | None]]:
    """Each entry with the images and notes that belong inside it, if it is a result; and what kind follows it."""
    held: tuple[Entry, str, list[Sent]] | None = None
    for entry, text in history:
        if held and entry.call_id and entry.kind in (IMAGE, NOTE):
            held[2].append((entry, text))
            continue
        if held:
            yield *held, entry.kind
        held = entry, text, []
    if held:
        yield *held, None


def _item(entry: Entry, text: str, attached: list[Sent], freeform: set[str]) -> JsonObject:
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
    if entry.kind is PROMPT and entry.qualifier in (GOAL_OUTPUT, GOAL_ACT):
        return _goal_item(text, entry.qualifier)
    if entry.sealed:
        return {"type": "compaction", "encrypted_content": text}
    if entry.kind is REPLY:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"type": "message", "role": "user", "content": [_part(entry, text)]}


def _goal_item(objective: str, qualifier: str) -> JsonObject:
    if qualifier == GOAL_OUTPUT:
        return {"type": "function_call_output", "name": GOAL_OUTPUT, "namespace": "agent", "output": objective}
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": goal_as_act(objective)}]}


def _part(entry: Entry, body: str) -> JsonObject:
    if entry.picture:
        return {"type": "input_image", "image_url": data_url(entry.picture.media_type, image_data(body))}
    return {"type": "input_text", "text": body}


def _event(kind: str, **fields: object) -> JsonObject:
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def add_name(machine: Machine, session: NewSession[CodexSetup]) -> None:
    """Give a new thread its title."""
    row = {"id": session.id, "thread_name": session.lineage.title, "updated_at": stamp(session.created_at)}
    # One write to a file opened for appending does not mix with the client's own.
    with open(
        home(machine) / INDEX, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)
    ) as index:
        index.seek(max(index.seek(0, os.SEEK_END) - 1, 0))
        line_end = b"" if index.read(1) in (b"", b"\n") else b"\n"
        index.write(line_end + json.dumps(row).encode() + b"\n")


def erase_names(machine: Machine, session_id: str) -> None:
    """Blank a thread's rows where they stand. Writing the file anew could lose a row that the client is adding."""
    if not (path := home(machine) / INDEX).is_file():
        return
    with path.open("r+b") as index:
        for row in re.finditer(rb'(?m)^\{"id": ?%b,.*\}' % re.escape(json.dumps(session_id).encode()), index.read()):
            index.seek(row.start())
            index.write(b" " * len(row[0]))


def copy_goal(machine: Machine, session: NewSession[CodexSetup]) -> None:
    """Give a new thread its source's goal, with its status and what is left of its budget.

    Whether a goal is in force is not in the rollout, but in one row of a database. We never create that.
    """
    target = session.target
    # The row holds the objective unmasked, so it goes only to the provider that has seen it.
    if not (target.at_home and target.recipient == target.source_recipient and _goals(machine).is_file()):
        return
    with _transaction(machine) as database:
        database.row_factory = sqlite3.Row
        found = database.execute("SELECT * FROM thread_goals WHERE thread_id = ?", (session.lineage.source_id,))
        row = found.fetchone()
        if row and session.removed.isdisjoint(digest(text) for text in (row["objective"], row["objective"].strip())):
            values = list((dict(row) | {"thread_id": session.id}).values())
            database.execute(f"INSERT INTO thread_goals VALUES ({', '.join('?' * len(values))})", values)


def erase_goal(machine: Machine, thread_id: str) -> None:
    if _goals(machine).is_file():
        with _transaction(machine) as database:
            database.execute("DELETE FROM thread_goals WHERE thread_id = ?", (thread_id,))


def _goals(machine: Machine) -> Path:
    return home(machine) / "goals_1.sqlite"


@contextmanager
def _transaction(machine: Machine) -> Iterator[sqlite3.Connection]:
    """Raises OSError, as the client's other files do."""
    try:
        with closing(sqlite3.connect(f"{_goals(machine).as_uri()}?mode=rw", uri=True)) as database, database:
            database.execute("PRAGMA foreign_keys = ON")
            yield database
    except sqlite3.Error as error:
        raise OSError(None, f"{_goals(machine).name}: {error}") from None
