"""Writes the new session that an inspection previewed.

The order is what makes it safe: the session is drafted under a name that no client reads, all that was
removed is made durable in the store, and only then does the session get its name. So a kill at any point
leaves no half-written session, and no placeholder that points at nothing.
"""

import hashlib
import os
import shlex
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ctxladder_core.agents.registry import SINKS
from ctxladder_core.agents.sink import NewSession, Sink
from ctxladder_core.base.atomic import make_folders, reporting_writes
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.wording import clip
from ctxladder_core.conversation.entry import PROMPT
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.lineage import Lineage, count_spoken
from ctxladder_core.status.situation import epoch_of
from ctxladder_core.store.heritage import STORE_GONE, Heritage, heritage_of
from ctxladder_core.store.index import INDEX
from ctxladder_core.store.manifest import MANIFEST, Manifest
from ctxladder_core.store.masks import MASKS
from ctxladder_core.store.texts import Store
from ctxladder_core.usecases.allowance import enforce
from ctxladder_core.usecases.exports.keeping import Keeper
from ctxladder_core.usecases.exports.titles import title_for
from ctxladder_core.usecases.inspection import Inspection
from ctxladder_core.usecases.report import ContextInfo
from ctxladder_core.usecases.sessions import has_changed

SOURCE_ID_CHARS = 100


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
    inspection: Inspection,
    out: Path | None = None,
    *,
    reconciled: bool = False,
    allow_wider: bool = False,
    store: Store | None = None,
    now: datetime | None = None,
    progress: Progress = no_progress,
) -> Exported:
    """Write the previewed session into its client's folder, or to `out`. Raises Refusal if it is not allowed.

    `reconciled` is the operator's statement that the client has stopped and that they checked the open calls.
    `allow_wider` is their consent to go without the limits that the target cannot hold.
    """
    enforce(inspection.report.export, inspection.review, reconciled, allow_wider)
    sink = SINKS[inspection.context.target.provider]
    if out and out.suffix == ".zst":
        raise InputError("BAD_OPTION", f"{out}: an export is not compressed, so its name must not end in .zst")
    session = _new_session(inspection, sink, now or datetime.now(UTC))
    path = out.absolute() if out else sink.destination(session)
    if not out:
        with reporting_writes(path.parent):
            make_folders(path.parent)
    left_behind, heritage = _write(inspection, session, path, store or Store(), progress)
    # The store may have changed since the preview.
    findings = [*(each for each in inspection.report.findings if each.code != STORE_GONE), *heritage.findings]
    if has_changed(inspection.conversation):
        message = "The source has changed since it was read. The export is what was previewed, and no more."
        findings.append(Finding("SOURCE_CHANGED", None, message))
    try:
        if not out:
            sink.announce(session)
    except OSError as error:
        message = f"The client was not told the title or the goal: {error.strerror}."
        findings.append(Finding("NOT_ANNOUNCED", None, message))
    return Exported(
        path=str(path),
        session_id=session.id,
        resume_command=_resume_command(session, path),
        title=session.lineage.title,
        context=inspection.report.context,
        left_behind_ref=left_behind,
        findings=tuple(findings),
    )


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write(
    inspection: Inspection, session: NewSession, path: Path, store: Store, progress: Progress
) -> tuple[str | None, Heritage]:
    """Return the reference of what is left behind, and what was inherited."""
    sink, stores = SINKS[session.target.provider], inspection.options.store
    is_own_name = path == sink.destination(session)
    # Even if nothing new is stored, the placeholders and masks of an earlier export have to outlive its store.
    uses_store = stores or inspection.heritage.texts or inspection.heritage.masks
    with store.deposit(session.id, path) if uses_store else nullcontext() as deposit:
        heritage = heritage_of(inspection.conversation, store)
        if deposit:
            deposit.hold((*heritage.texts, *heritage.indexes))
        keeper = Keeper(inspection, deposit if stores else None, progress)
        with sink.stage(session, keeper.history(), path) as staged:
            left_behind = keeper.store_the_rest()
            if deposit:
                staged.file.flush()
                manifest = Manifest(
                    lineage=session.lineage,
                    target=session.target.provider,
                    cwd=session.cwd,
                    created_at=session.created_at.astimezone(UTC),
                    location=str(path),
                    at_destination=is_own_name,
                    budget=inspection.context.budget_tokens,
                    sha256=file_sha256(staged.draft),
                    resume_command=_resume_command(session, path),
                    marks=keeper.marks(),
                    holds_source=stores and heritage.is_whole,
                    dead_references=heritage.dead_references,
                    kept=keeper.only_kept(heritage),
                )
                deposit.add(session.id + INDEX, keeper.index().encode())
                if masks := keeper.masks():
                    deposit.add(MASKS, masks.encode())
                deposit.add(MANIFEST, manifest.encode())
                deposit.commit()
            # No other file can have a name with a fresh id, and a rename leaves no draft for `settle` to misread.
            replace(staged, overwrite=is_own_name).commit()
    return left_behind, heritage


def _new_session(inspection: Inspection, sink: Sink, now: datetime) -> NewSession:
    source, context = inspection.conversation, inspection.context
    if manifest := inspection.heritage.manifest:  # A client may leave the lineage out of a fork.
        source = replace(source, lineage=manifest.lineage)
    session_id = sink.new_id(now)
    lineage = Lineage(
        source_provider=source.provider,
        source_id=clip(source.id, SOURCE_ID_CHARS),
        epoch=epoch_of(source) + 1,
        model=context.target.model,
        rate=context.target.calibrated_rate,
        session_id=session_id,
        spoken=count_spoken(context.history),
        shrunk=any(entry.stands_for for entry in context.history),
        earlier=context.target.earlier,
        granted=context.target.granted,
        borrowed=context.target.borrowed,
        source_path=source.path.encode(errors="replace").decode(),
        source_spoken=count_spoken(inspection.as_read.entries),
    )
    lineage = msgspec.structs.replace(lineage, title=title_for(source, context, inspection.masking) + lineage.origin)
    tokens = context.tokens_after + context.target.meter.overhead
    removed = frozenset(
        each.digest for each in source.entries if each.number in context.removed and each.kind is PROMPT
    )
    return NewSession(session_id, context.target.cwd, now, lineage, context.target, tokens, removed)


def _resume_command(session: NewSession, path: Path) -> str:
    commands = SINKS[session.target.provider].resume_commands(session, path)
    change_folder = [["cd", session.cwd]] if commands and os.path.isdir(session.cwd) else []  # noqa: PTH112
    return " && ".join(map(shlex.join, [*change_folder, *commands]))
