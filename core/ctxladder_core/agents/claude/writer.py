"""Writes a session that Claude Code resumes: one fresh linear chain, with copies of the plan and the tasks.

There is no `usage`, since the client would trust it and compact before the first turn; and no thinking, since its
signatures are bound to the history that we changed. The copies have names made of the new id, so nothing that an
export does, `undo` included, can reach the source's.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxladder_core.agents.claude import notices
from ctxladder_core.agents.claude.config import home
from ctxladder_core.agents.kit.config import Settings
from ctxladder_core.agents.kit.reader import image_data
from ctxladder_core.agents.kit.writer import History, NewSession, Sent, input_object, messages_of, write_beside
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.base.instants import stamp
from ctxladder_core.base.machine import Machine
from ctxladder_core.conversation.entry import (
    CALL,
    IMAGE,
    MARKER,
    NOTE,
    OWN_OPENING,
    REPLY,
    RESULT,
    SUMMARY,
    Entry,
)
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.conversation.permissions import Permissions
from ctxladder_core.records.decoding import JsonObject
from ctxladder_core.tokens.catalogue import LONG_WINDOW, Maker, maker_of

_NAME = re.compile(r"\w[\w-]{0,199}")
_TASK_FILE = re.compile(r"[\w-]+\.json|\.highwatermark")


class ClaudeSetup(Struct, frozen=True):
    permission_mode: str
    agent: str
    effort: str
    plan: Path | None
    tasks: Path | None
    """Where the source has them."""


def records(session: NewSession[ClaudeSetup], history: History) -> Iterator[JsonObject]:
    lineage = msgspec.to_builtins(session.lineage)
    parent = None
    for count, record in enumerate(_chain(session, history)):
        own = str(uuid.uuid4())
        # Version 2.1.76 orders records by their timestamps, and loses all but one of equal ones.
        moment = session.created_at + timedelta(milliseconds=count)
        place = {"sessionId": session.id, "cwd": session.cwd, "uuid": own, "timestamp": stamp(moment)}
        place |= {"slug": _slug(session.id)} if session.setup.plan else {}
        # The first record has the lineage for a reader of the head; the last, to show that no turn is running.
        origin = {"ctxladder": lineage} if count == 0 or record.get("subtype") == "informational" else {}
        yield {"parentUuid": parent, "isSidechain": False, **record, **place, **origin}
        parent = own
    yield {"type": "custom-title", "customTitle": session.lineage.title, "sessionId": session.id}
    # The client restores these even if it is started without our command.
    if agent := session.setup.agent:
        yield {"type": "agent-setting", "agentSetting": agent, "sessionId": session.id}
    if mode := session.setup.permission_mode:
        yield {"type": "permission-mode", "permissionMode": mode, "sessionId": session.id}


def _chain(session: NewSession[ClaudeSetup], history: History) -> Iterator[JsonObject]:
    model = session.target.model
    model = model if maker_of(model) is Maker.ANTHROPIC else None  # The client warns of an alias in a record.
    effort = {"effort": session.setup.effort} if session.setup.effort else {}
    for count, items in enumerate(messages_of(history, shares_results=True)):
        first = items[0][0]
        if count == 0 and first.kind is SUMMARY:
            yield {"type": "system", "subtype": "compact_boundary", "content": "Conversation compacted"}
        if first.kind not in (REPLY, CALL):
            yield _user(items)
            continue
        if count == 0:
            yield {"type": "user", "isMeta": True, "message": {"role": "user", "content": OWN_OPENING}}
        yield _assistant(items, model) | effort
    if model and model.endswith(LONG_WINDOW):
        yield _model_attachment(model)
    origin = f"Continued from {session.lineage.source_provider} session {session.lineage.source_id} by ctxladder."
    # Only our own reader takes the mode from this record, so that a further export is no stricter than this one.
    unrestricted = session.target.permissions is Permissions.UNRESTRICTED
    mode = {"permissionMode": "bypassPermissions"} if unrestricted else {}
    yield {"type": "system", "subtype": "informational", "level": "info", "content": origin, **mode}


def _assistant(items: list[Sent], model: str | None) -> JsonObject:
    blocks: list[JsonObject] = []
    wrapped = []
    for entry, text in items:
        if entry.kind is REPLY:
            blocks.append({"type": "text", "text": text})
        else:
            arguments, is_wrapped = input_object(entry, text)
            wrapped += [entry.call_id] if is_wrapped else []
            blocks.append({"type": "tool_use", "id": entry.call_id, "name": entry.tool, "input": arguments})
    message = {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        **({"model": model.removesuffix(LONG_WINDOW)} if model else {}),
        "content": blocks,
        "stop_reason": "tool_use" if any(entry.kind is CALL for entry, _ in items) else "end_turn",
    }
    record = {"type": "assistant", "message": message, "ctxladder_freeform": wrapped}
    return record | ({"requestedModel": model} if model else {})


def _user(items: list[Sent]) -> JsonObject:
    entry, text = items[0]
    if entry.sender:
        return notices.record_of(entry.sender, text)
    content: str | list[JsonObject]
    if entry.call_id:
        content = [_result(list(group)) for _, group in groupby(items, lambda item: item[0].call_id)]
    else:
        content = [_part(entry, text)] if entry.kind is IMAGE else text
    record: JsonObject = {"type": "user", "message": {"role": "user", "content": content}}
    if entry.kind in (SUMMARY, MARKER):
        record["isCompactSummary"] = True
    elif entry.kind is NOTE and not entry.call_id and notices.user_kind(text, by_client=False) is not NOTE:
        record["isMeta"] = record["ctxladder_note"] = True
    return record


def _result(items: list[Sent]) -> JsonObject:
    entry, text = items[0]
    assert entry.kind is RESULT
    content: str | list[JsonObject] = text
    if len(items) > 1:
        content = [_part(part, body) for part, body in items if body.strip()]
    elif not text.strip():
        content = "(no output)" if entry.failed else ""
    return {"type": "tool_result", "tool_use_id": entry.call_id, "content": content, "is_error": entry.failed}


def _part(entry: Entry, body: str) -> JsonObject:
    if not entry.picture:
        return {"type": "text", "text": body}
    source = {"type": "base64", "media_type": entry.picture.media_type, "data": image_data(body)}
    return {"type": "document" if entry.picture.pages else "image", "source": source}


def _model_attachment(model: str) -> JsonObject:
    """The client restores a 1M window only from a whole attachment of this form."""
    identity = {"modelId": model, "marketingName": model, "knowledgeCutoff": None}
    return {
        "type": "attachment",
        "attachment": {"type": "model", "identity": identity, "text": f"Model: {model}"},
    }


def plan_and_tasks_of(machine: Machine, source: Conversation) -> tuple[Path | None, Path | None]:
    """The plan is `<slug>.md` in the folder of plans, and the records name the slug. Tasks are in `tasks/<id>/`."""
    # A session that is opened by its path may be another account's.
    projects = Path(source.path).parent.parent
    config = projects.parent if projects.name == "projects" else home(machine)
    plans = (folder / f"{source.plan_name}.md" for folder in (_plans(config, source.cwd), config / "plans"))
    tasks = config / "tasks" / source.id
    return (
        next(filter(_is_plain_file, plans), None) if _NAME.fullmatch(source.plan_name) else None,
        tasks if _NAME.fullmatch(source.id) and os.path.isdir(tasks) else None,  # noqa: PTH112
    )


def copy_plan_and_tasks(machine: Machine, session: NewSession[ClaudeSetup]) -> None:
    """Wherever the transcript goes, the client looks for these in its own folder."""
    if session.setup.plan:
        plan = _plans(home(machine), session.cwd) / f"{_slug(session.id)}.md"
        if plan.parent != home(machine) / "plans":
            write_beside(_pointer(machine, session.id), os.fsencode(plan.parent))
        _copy(session.setup.plan, plan)
    for task in session.setup.tasks.glob("*") if session.setup.tasks else ():
        if _TASK_FILE.fullmatch(task.name) and _is_plain_file(task):
            _copy(task, home(machine) / "tasks" / session.id / task.name)


def remove_plan_and_tasks(machine: Machine, session_id: str) -> None:
    if not _NAME.fullmatch(session_id):
        return
    pointer = _pointer(machine, session_id)
    folder = Path(os.fsdecode(pointer.read_bytes())) if pointer.is_file() else home(machine) / "plans"
    (folder / f"{_slug(session_id)}.md").unlink(missing_ok=True)
    pointer.unlink(missing_ok=True)
    shutil.rmtree(home(machine) / "tasks" / session_id, ignore_errors=True)


def _slug(session_id: str) -> str:
    return f"ctxladder-{session_id}"


def _pointer(machine: Machine, session_id: str) -> Path:
    """Names the folder of a plan that is in a project. When a session is undone, only its id is known."""
    return home(machine) / "plans" / f".{_slug(session_id)}"


def _plans(config: Path, cwd: str) -> Path:
    """The client takes the setting only if it stays inside the project."""
    with suppress(OSError, ValueError):
        project = Path(os.path.realpath(cwd))
        files = config / "settings.json", project / ".claude/settings.json", project / ".claude/settings.local.json"
        if chosen := Settings.read(*files).text("plansDirectory"):
            folder = Path(os.path.realpath(project / chosen))
            if folder.is_relative_to(project) and project.is_dir():
                return folder
    return config / "plans"


def _is_plain_file(path: Path) -> bool:
    """A link in a project could lead to any file."""
    return os.path.isfile(path) and not os.path.islink(path)  # noqa: PTH113, PTH114  (they never raise)


def _copy(source: Path, copy: Path) -> None:
    with reporting_reads(source):
        data = source.read_bytes()
    write_beside(copy, data)
