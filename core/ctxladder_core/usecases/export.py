"""Writes the new session that `prepare.py` has decided on.

The order is what makes it safe: the session is drafted under a name that no client reads, all that was
removed is made durable in the store, and only then does the session get its name. So a kill at any point
leaves no half-written session, and no placeholder that points at nothing.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from msgspec.structs import replace

from ctxladder_core.agents.agent import Agent
from ctxladder_core.agents.kit.writer import History, NewSession
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.files import StagedFile, make_folders, reporting_writes, staged_file
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.shells import shell_line
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.entry import (
    PROMPT,
    Entry,
)
from ctxladder_core.conversation.model import Conversation, Finding, Lineage, count_spoken
from ctxladder_core.shrink.context import ContextPlan
from ctxladder_core.status.threads import mark
from ctxladder_core.store.formats import Manifest
from ctxladder_core.store.texts import STORE_GONE, Store, StoredPast, every_entry, stored_past_of
from ctxladder_core.usecases.accounts import agent_for, as_the_account, variables_of
from ctxladder_core.usecases.inheritance import remember_agreement
from ctxladder_core.usecases.masking import Masking
from ctxladder_core.usecases.prepare import ContextInfo, Prepared, enforce
from ctxladder_core.usecases.sessions import has_changed
from ctxladder_core.usecases.storing import StoreWriter
from ctxladder_core.usecases.texts import is_text

SOURCE_ID_CHARS = 100
_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown"}


class Exported(Document):
    path: str
    session_id: str
    resume_command: str
    """Empty if the target is a document that nothing resumes."""
    title: str
    context: ContextInfo
    left_behind_ref: str | None
    """Recalls what is not carried: readable reasoning, boilerplate, opaque records, and calls before translation."""
    findings: tuple[Finding, ...]


def export_session(
    inspection: Prepared,
    out: Path | None = None,
    *,
    reconciled: bool = False,
    allow_wider: bool = False,
    store: Store | None = None,
    now: datetime | None = None,
    stream: IO[bytes] | None = None,
    progress: Progress = no_progress,
) -> Exported:
    """Write the previewed session into its client's folder, or to `out`. Raises Refusal if it is not allowed.

    `reconciled` is the operator's statement that the client has stopped and that they checked the open calls.
    `allow_wider` is their consent to go without the limits that the target cannot hold.
    If `out` is a folder, the file gets its usual name in there. A `stream` gets the session in place of any file, and
    the command is then for a copy that is saved in the current folder, under the name in `path`.
    """
    enforce(inspection.check, inspection.review, reconciled, allow_wider)
    machine = inspection.source.machine
    agent = agent_for(inspection.context.target.account, machine)
    session = _new_session(inspection, agent, now or datetime.now(UTC))
    path, write = agent.destination(session), partial(_write, inspection, agent, session, store or Store.on(machine))
    if stream:
        path = Path(path.name)
        with TemporaryDirectory(prefix="ctxladder-") as folder:
            left_behind, past = write(folder / path, _resume_command(agent, session, path), progress)
            with (folder / path).open("rb") as written:
                shutil.copyfileobj(written, stream)
    else:
        if out:
            path = out.absolute() / path.name if out.is_dir() else _checked(out, agent.name).absolute()
        else:
            with reporting_writes(path.parent):
                make_folders(path.parent)
        left_behind, past = write(path, _resume_command(agent, session, path), progress)
    # The store may have changed since the preview.
    findings = [*(each for each in inspection.findings if each.code != STORE_GONE), *past.findings]
    if has_changed(inspection.conversation, machine):
        message = "The source has changed since it was read. The export is what was previewed, and no more."
        findings.append(Finding("SOURCE_CHANGED", None, message))
    try:
        if not (out or stream):
            agent.announce(session)
    except OSError as error:
        message = f"The client was not told the title or the goal: {error.strerror}."
        findings.append(Finding("NOT_ANNOUNCED", None, message))
    return Exported(
        path=str(path),
        session_id=session.id,
        resume_command=_resume_command(agent, session, path),
        title=session.lineage.title,
        context=ContextInfo.of(inspection.context, inspection.source, inspection.options.policy, no_progress),
        left_behind_ref=left_behind,
        findings=tuple(findings),
    )


def export_with_consent(
    prepared: Prepared, out: Path | None = None, *, now: datetime | None = None, progress: Progress = no_progress
) -> Exported:
    """The person has said yes to all that its check asks. A yes to fewer limits is remembered."""
    if prepared.check.can_be_confirmed and prepared.check.wider:
        remember_agreement(prepared.context.target, prepared.source.machine)
    return export_session(prepared, out, reconciled=True, allow_wider=True, now=now, progress=progress)


def target_named_by(out: Path) -> str | None:
    """The target that a file's name asks for, if it asks for one."""
    return _BY_SUFFIX.get(out.suffix.lower())


def _checked(out: Path, target: str) -> Path:
    if out.suffix.lower() in (".zst", ".gz", ".zip"):
        raise InputError("BAD_OPTION", f"{out}: an export is not compressed, so its name must not end in {out.suffix}")
    if (named := target_named_by(out)) not in (None, target):
        remedy = f"use --to {named}, or another ending"
        raise InputError("BAD_OPTION", f"{out}: is named like {named}, but would hold a session of {target}; {remedy}")
    return out


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write(
    prepared: Prepared,
    agent: Agent[Any],
    session: NewSession[Any],
    store: Store,
    path: Path,
    command: str,
    progress: Progress,
) -> tuple[str | None, StoredPast]:
    """Return the reference of what is left behind, and what was inherited."""
    stores = prepared.options.store
    is_own_name = path == agent.destination(session)
    # Even if nothing new is stored, the placeholders and masks of an earlier export have to outlive its store.
    uses_store = stores or prepared.source.past.inherited or prepared.source.past.masks
    with store.deposit(session.id, path) if uses_store else nullcontext() as deposit:
        past = stored_past_of(prepared.conversation, store)
        if deposit:
            deposit.hold(past.inherited)
        store_writer = StoreWriter(
            prepared.starting_point,
            prepared.source.past,
            prepared.context,
            prepared.masking,
            deposit if stores else None,
            progress,
        )
        with _staged(agent, session, store_writer.history(), path) as staged:
            left_behind = store_writer.store_the_rest()
            if deposit:
                staged.file.flush()
                manifest = Manifest(
                    lineage=session.lineage,
                    target=session.target.provider,
                    cwd=session.cwd,
                    created_at=session.created_at.astimezone(UTC),
                    location=str(path),
                    at_destination=is_own_name,
                    budget=prepared.context.budget_tokens,
                    sha256=file_sha256(staged.draft),
                    resume_command=command,
                    marks=store_writer.marks(),
                    holds_source=stores and past.is_whole,
                    dead_references=past.dead_references,
                    kept=store_writer.only_kept(past),
                )
                store_writer.commit(deposit, manifest)
            # No other file can have a name with a fresh id, and a rename leaves no draft for `settle` to misread.
            replace(staged, overwrite=is_own_name).commit()
    return left_behind, past


@contextmanager
def _staged(agent: Agent[Any], session: NewSession[Any], history: History, path: Path) -> Iterator[StagedFile]:
    """Write the session under a name that no agent reads. Unless the block commits it, nothing is left."""
    with staged_file(path) as staged:
        staged.file.writelines(agent.encode(session, history))
        try:
            agent.write_companions(session)
            yield staged
        except BaseException:
            with suppress(OSError):
                if not staged.has_its_name():
                    agent.retract(session.id)
            raise


def _new_session(prepared: Prepared, agent: Agent[Any], now: datetime) -> NewSession[Any]:
    source, context = prepared.conversation, prepared.context
    source = replace(source, lineage=prepared.source.past.lineage or source.lineage)
    session_id = agent.new_id(now)
    lineage = Lineage(
        source_provider=source.provider,
        source_id=clip(source.id, SOURCE_ID_CHARS),
        epoch=source.epoch + 1,
        model=context.target.model,
        rate=context.target.calibrated_rate,
        session_id=session_id,
        spoken=count_spoken(context.history),
        shrunk=any(entry.stands_for for entry in context.history),
        earlier=context.target.earlier,
        granted=context.target.granted,
        borrowed=context.target.borrowed,
        source_path=source.path.encode(errors="replace").decode(),
        source_spoken=count_spoken(prepared.conversation.entries),
        thread_id=clip(
            (source.lineage and (source.lineage.thread_id or source.lineage.source_id)) or source.id, SOURCE_ID_CHARS
        ),
        source_asked_at=None if prepared.options.leaf else mark(source.asked_at),
        source_answered_at=mark(source.answered_at),
        recipe=prepared.options.recipe,
        limits=context.target.limits_digest,
    )
    lineage = replace(lineage, title=title_for(source, context, prepared.masking) + lineage.origin)
    tokens = context.tokens_after + context.target.meter.overhead
    removed = frozenset(
        each.digest for each in source.entries if each.number in context.removed and each.kind is PROMPT
    )
    return NewSession(
        session_id, context.target.cwd, now, lineage, context.target, context.target.setup, tokens, removed
    )


def _resume_command(agent: Agent[Any], session: NewSession[Any], path: Path) -> str:
    if not (commands := agent.commands(session, path)):
        return ""
    account, machine = session.target.account, agent.machine.as_started
    start = as_the_account(account, commands[-1], machine)
    return line_to_run([*commands[:-1], start], session.cwd, variables_of(account, machine))


def line_to_run(commands: Sequence[Sequence[str]], cwd: str, variables: Mapping[str, str]) -> str:
    return shell_line(commands, cwd if os.path.isdir(cwd) else None, variables)  # noqa: PTH112  (it never raises)


_TITLE_CHARS = 60
_WORD = re.compile(r"\w{3,}")


def title_for(source: Conversation, plan: ContextPlan, masking: Masking) -> str:
    """A title holds no more than the new session does. This is without the ending that names the source."""
    title = source.title.removesuffix(source.lineage.origin if source.lineage else "")
    prompts = [entry for entry in masking.conversation.entries if entry.kind is PROMPT]
    opening = next((entry for entry in source.entries if entry.kind is PROMPT), None)
    if plan.removed and _may_tell_of_removed(title, prompts, plan, masking.conversation):
        title = next((prompt.subject for prompt in prompts if prompt.number not in plan.removed), "")
    elif opening and title == opening.subject:
        title = next(prompt.subject for prompt in prompts if prompt.number == opening.number)
    return "".join(filter(str.isprintable, clip(masking.title(title), _TITLE_CHARS))) or "Untitled"


def _may_tell_of_removed(title: str, prompts: list[Entry], plan: ContextPlan, source: Conversation) -> bool:
    """An agent makes a title from the first prompt, in words of its own. Of any other text, only its words show."""
    if prompts and prompts[0].number in plan.removed:
        return True
    removed = [
        source.read(each).lower() for each in every_entry(source) if each.number in plan.removed and is_text(each)
    ]
    words = {word for word in _WORD.findall(title.lower()) if any(word in text for text in removed)}
    for entry in plan.history:
        if words and is_text(entry):
            text = source.read(entry).lower()
            words = {word for word in words if word not in text}
    return bool(words)
