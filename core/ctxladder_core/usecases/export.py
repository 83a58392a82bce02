"""Writes the new session that an inspection previewed.

The order is what makes it safe: the session is drafted under a name that no client reads, all that was
removed is made durable in the store, and only then does the session get its name. So a kill at any point
leaves no half-written session, and no placeholder that points at nothing.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from ctxladder_core.agents.registry import AGENTS, SINKS
from ctxladder_core.agents.sink import NewSession, Sink
from ctxladder_core.base.atomic import make_folders, reporting_writes
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import InputError
from ctxladder_core.base.progress import Progress, no_progress
from ctxladder_core.base.wording import clip, counted
from ctxladder_core.conversation.entry import OWN_TEXT, Entry
from ctxladder_core.conversation.findings import Finding
from ctxladder_core.conversation.lineage import Lineage
from ctxladder_core.planning.applying import APPLY
from ctxladder_core.shrink.stand_ins import RECALL, REF_LENGTH, all_originals, removed_text, with_reference
from ctxladder_core.status.situation import epoch_of
from ctxladder_core.store.texts import Deposit, Store
from ctxladder_core.usecases.allowance import enforce
from ctxladder_core.usecases.inspect import Inspection
from ctxladder_core.usecases.report import ContextInfo
from ctxladder_core.usecases.sessions import has_changed

_REFERENCE = re.compile(rf"{re.escape(OWN_TEXT)} [^\n\]]{{0,200}}{RECALL}([0-9a-f]{{{REF_LENGTH}}})\b")
_EARLIER_ORIGIN = re.compile(r" \(from \w+ [\w-]{1,8}\)$")
_READS_PER_REPORT = 1024


class Exported(Document):
    path: str
    session_id: str
    resume_command: str
    title: str
    context: ContextInfo
    left_behind_ref: str | None
    """Recalls what no target carries: readable reasoning, boilerplate and opaque records."""
    findings: tuple[Finding, ...]


def export_session(
    inspection: Inspection,
    out: Path | None = None,
    *,
    reconciled: bool = False,
    store: Store | None = None,
    now: datetime | None = None,
    progress: Progress = no_progress,
) -> Exported:
    """Write the previewed session into its client's folder, or to `out`. Raises Refusal if it is not allowed.

    `reconciled` is the operator's statement that the client has stopped and that they checked the open calls.
    """
    enforce(inspection.report.export, inspection.review, reconciled)
    agent = inspection.context.target.provider
    sink = SINKS[agent]
    if out and out.suffix == ".zst":
        raise InputError("BAD_OPTION", f"{out}: an export is not compressed, so its name must not end in .zst")
    session = _new_session(inspection, sink, now or datetime.now(UTC))
    path = out.absolute() if out else sink.destination(session)
    if not out:
        with reporting_writes(path.parent):
            make_folders(path.parent)
    with (store or Store()).deposit(session.id) as deposit:
        bodies = _Bodies(inspection, deposit, progress)
        with sink.stage(session, bodies.history(), path) as staged:
            left_behind = bodies.store_the_rest()
            findings = [*inspection.report.findings, *bodies.inherit()]
            deposit.commit()
            staged.commit()
    if has_changed(inspection.conversation):
        message = "The source has changed since it was read. The export is what was previewed, and no more."
        findings.append(Finding("SOURCE_CHANGED", None, message))
    if not os.path.isdir(session.cwd):  # noqa: PTH112  (it never raises)
        message = (
            f"The project {clip(session.cwd, 200)} is not on this machine; resume in the folder that has the work."
        )
        findings.append(Finding("PROJECT_MISSING", None, message))
    if inspection.report.quota.exhausted and agent == inspection.conversation.provider:
        others = " or ".join(f"--to {name}" for name in SINKS if name != agent)
        message = f"The quota of {AGENTS[agent].title} is still out. To go on now, export with {others}."
        findings.append(Finding("QUOTA_OUT", inspection.report.quota.line, message))
    try:
        if not out:
            sink.announce(session)
    except OSError as error:
        findings.append(Finding("NOT_ANNOUNCED", None, f"The client was not told the title: {error.strerror}."))
    return Exported(
        path=str(path),
        session_id=session.id,
        resume_command=_shell_line(session.cwd, sink.resume_commands(session, path)),
        title=session.lineage.title,
        context=inspection.report.context,
        left_behind_ref=left_behind,
        findings=tuple(findings),
    )


def _new_session(inspection: Inspection, sink: Sink, now: datetime) -> NewSession:
    source, context = inspection.conversation, inspection.context
    title = clip(_EARLIER_ORIGIN.sub("", source.title), 60) or "Untitled"
    lineage = Lineage(
        source_provider=source.provider,
        source_id=clip(source.id, 100),
        epoch=epoch_of(source) + 1,
        title="".join(filter(str.isprintable, f"{title} (from {source.provider} {source.id[:8]})")),
        model=context.target.model,
        rate=context.target.calibrated_rate,
    )
    tokens = context.tokens_after + context.target.meter.overhead
    return NewSession(sink.new_id(now), context.target.cwd, now, lineage, context.target, tokens)


def _shell_line(cwd: str, commands: list[list[str]]) -> str:
    change_folder = [["cd", cwd]] if os.path.isdir(cwd) else []  # noqa: PTH112  (it never raises)
    return " && ".join(map(shlex.join, [*change_folder, *commands]))


class _Bodies:
    """Reads what is written, and stores what is not."""

    def __init__(self, inspection: Inspection, deposit: Deposit, progress: Progress) -> None:
        self._context, self._conversation = inspection.context, inspection.conversation
        self._stores, self._deposit, self._progress = inspection.options.store, deposit, progress
        self._reads = 0
        self._mentioned: dict[str, int] = {}
        """The references in an exported source's own placeholders, each with a line."""

    def history(self) -> Iterator[tuple[Entry, str]]:
        for entry in self._context.history:
            if not entry.stands_for:
                yield entry, self._read(entry)
            elif self._stores:
                yield entry, with_reference(entry.text or "", self._put(entry.stands_for))
            else:
                yield entry, self._read(entry)

    def store_the_rest(self) -> str | None:
        """Store what left no placeholder, and return the reference of what is never carried."""
        if not self._stores:
            return None
        # Each unit that a plan removed is recallable by its own `recoveryRef`.
        for change in (change for step in self._context.steps if step.rung == APPLY for change in step.changes):
            for entry in all_originals(change.before):
                self._put((entry,))
        left = tuple(entry for entry in self._context.left_behind if entry.chars)
        return self._put(left)[:REF_LENGTH] if left else None

    def inherit(self) -> list[Finding]:
        gone = [line for reference, line in self._mentioned.items() if not self._deposit.inherit(reference)]
        message = f"{counted(len(gone), 'placeholder')} of an earlier export cannot be recalled: its store is gone."
        return [Finding("EARLIER_STORE_GONE", gone[0], message)] if gone else []

    def _put(self, entries: tuple[Entry, ...]) -> str:
        return self._deposit.put(self._watched(removed_text(entries, self._conversation.read), entries[0]))

    def _read(self, entry: Entry) -> str:
        return "".join(self._watched((self._conversation.read(entry),), entry))

    def _watched(self, texts: Iterable[str], first: Entry) -> Iterator[str]:
        """Pass texts on, report progress, and note the references in them."""
        is_an_export = self._conversation.lineage is not None
        for text in texts:
            if is_an_export:
                self._mentioned |= dict.fromkeys(_REFERENCE.findall(text), first.span.line)
            self._reads += 1
            if not self._reads % _READS_PER_REPORT:
                self._progress(min(1, self._reads / len(self._context.unshrunk)))
            yield text
