"""Every session on this machine, most urgent first. There is no cache: a row is always of its file, now."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum, StrEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import computed_field

from ctxladder_core.agents.registry import AGENTS, SOURCES, toolbox_of
from ctxladder_core.agents.source import Listing, SessionRef
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.base.machine import Surroundings, once_per_pass
from ctxladder_core.conversation.findings import Finding, longer_branch
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.protocols.documents import Document
from ctxladder_core.protocols.gate import Decision, GateState, decide, is_busy
from ctxladder_core.status.diagnosis import Cure, Diagnosis, diagnose
from ctxladder_core.status.pressure import Growth, Pressure, growth_of, measure_pressure
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.situation import expiry, situation_of
from ctxladder_core.tokens.calibration import calibrate
from ctxladder_core.tokens.catalogue import Model
from ctxladder_core.usecases.sessions import read_session
from ctxladder_core.usecases.status_line_figures import with_status_line_figures

_RECENT = timedelta(days=3)
_NEVER = datetime.min.replace(tzinfo=UTC)
_LOW_QUOTA_PERCENT = 90
LATEST = 24
"""This many of the latest sessions are worth reading whole."""
_LISTED_WHOLE_BYTES = 32 << 20
_PROVISIONAL = (
    "Provisional: from the host's latest figure near the end of the file. Open the session to read all of it."
)


class Verdict(StrEnum):
    """A session's state in a few plain words."""

    UNREADABLE = "unreadable"
    EXPORTED = "exported"
    REFUSED = "refused"
    QUOTA_OUT = "quota out"
    FULL = "full: ready"
    FULL_BUSY = "full: busy"
    FULL_OPEN_CALL = "full: open call"
    FULL_NO_REPLY = "full: no reply"
    FULL_DISABLED = "full: disabled"
    OPEN_CALL = "open call"
    QUOTA_LOW = "quota low"
    SHORT_BRANCH = "short branch"
    FILLING = "filling up"
    BUSY = "busy"
    FINE = "fine"


class Alarm(IntEnum):
    """How pressing a verdict is."""

    NONE = 0
    COMING = 1
    TROUBLE = 2
    STUCK = 3


_WHEN_FULL = {
    GateState.PREPARE_REQUIRED: Verdict.FULL,
    GateState.WAIT_SAFE_BOUNDARY: Verdict.FULL_BUSY,
    GateState.BLOCKED_RECONCILIATION: Verdict.FULL_OPEN_CALL,
    GateState.BLOCKED_CHECKPOINT: Verdict.FULL_NO_REPLY,
    GateState.BLOCKED_DISABLED: Verdict.FULL_DISABLED,
}


class _Meaning(NamedTuple):
    alarm: Alarm
    advice: str = ""
    wants_export: bool = False


_MEANINGS = {
    Verdict.UNREADABLE: _Meaning(Alarm.TROUBLE),
    Verdict.EXPORTED: _Meaning(Alarm.NONE, "The work goes on in its export."),
    Verdict.REFUSED: _Meaning(Alarm.STUCK),
    Verdict.QUOTA_OUT: _Meaning(Alarm.STUCK, "Out of quota. Wait, or move to another agent.", True),
    Verdict.FULL: _Meaning(Alarm.TROUBLE, "Nearly full. Go on in a smaller session.", True),
    Verdict.FULL_BUSY: _Meaning(Alarm.TROUBLE, "The window is nearly full. Export when this turn has ended."),
    Verdict.FULL_OPEN_CALL: _Meaning(Alarm.TROUBLE, "Nearly full, and a call has no result. Check what it did."),
    Verdict.FULL_NO_REPLY: _Meaning(Alarm.TROUBLE, "The window filled up before the first reply.", True),
    Verdict.FULL_DISABLED: _Meaning(Alarm.TROUBLE, "The window is nearly full, and the host has disabled it."),
    Verdict.OPEN_CALL: _Meaning(Alarm.TROUBLE, "A call has no result. Check what it did before you go on."),
    Verdict.QUOTA_LOW: _Meaning(Alarm.TROUBLE, "Little quota left. Another agent can take over.", True),
    Verdict.SHORT_BRANCH: _Meaning(Alarm.TROUBLE),
    Verdict.FILLING: _Meaning(Alarm.COMING),
    Verdict.BUSY: _Meaning(Alarm.NONE),
    Verdict.FINE: _Meaning(Alarm.NONE),
}


class Row(Document):
    session: SessionInfo
    pressure: Pressure | None = None
    growth: Growth | None = None
    """A provisional row has none."""
    quota: Quota | None = None
    diagnosis: Diagnosis | None = None
    longer_branch: Finding | None = None
    """A provisional row has none."""
    gate: Decision | None = None
    busy: bool = False
    unknown_effect: bool = False
    provisional: bool = False
    """Only the head and the tail of the file were read."""
    expires_at: datetime | None = None
    """When time alone will change the row."""
    successor: str | None = None
    """The id of the latest export of this session."""
    error: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """The first of these that holds."""
        if not (self.gate and self.quota):
            return Verdict.UNREADABLE
        if self.successor:
            return Verdict.EXPORTED
        if self.diagnosis:
            return Verdict.REFUSED
        if self.quota.exhausted:
            return Verdict.QUOTA_OUT
        if self.gate.compact_required:
            return _WHEN_FULL[self.gate.state]
        if self.unknown_effect:
            return Verdict.OPEN_CALL
        if quota_alarm(self.quota):
            return Verdict.QUOTA_LOW
        if self.longer_branch:
            return Verdict.SHORT_BRANCH
        if self.growth and self.growth.is_fast:
            return Verdict.FILLING
        return Verdict.BUSY if self.busy else Verdict.FINE

    @property
    def alarm(self) -> Alarm:
        return _MEANINGS[self.verdict].alarm

    @property
    def is_trouble(self) -> bool:
        return self.alarm >= Alarm.TROUBLE

    @property
    def advice(self) -> str:
        """What is wrong and what to do; empty if nothing is."""
        if self.diagnosis and not self.successor:
            return self.diagnosis.finding().message
        if self.longer_branch and self.verdict is Verdict.SHORT_BRANCH:
            return self.longer_branch.message
        if self.growth and self.verdict is Verdict.FILLING:
            return f"{self.growth.forecast} No need to move yet."
        return self.error or _MEANINGS[self.verdict].advice

    @property
    def wants_export(self) -> bool:
        """Whether an export is the thing to do now."""
        if self.diagnosis and not self.successor:
            return self.diagnosis.cure is not Cure.NO
        return _MEANINGS[self.verdict].wants_export


def quota_alarm(quota: Quota) -> Alarm:
    if quota.exhausted:
        return Alarm.STUCK
    is_low = any(window.used_percent >= _LOW_QUOTA_PERCENT for window in quota.windows)
    return Alarm.TROUBLE if is_low else Alarm.NONE


@dataclass(frozen=True, slots=True)
class Listed:
    """One agent's listing."""

    ref: SessionRef
    listing: Listing


def find_sessions() -> tuple[list[Listed], list[Row]]:
    """The sessions of every agent, the latest written first; and a row for each agent that could not list its own."""
    found, failures = [], []
    for agent, source in SOURCES.items():
        try:
            for listing in source.listings():
                found.append(Listed(SessionRef(agent, listing.id, listing.location), listing))
        except (CtxladderError, OSError) as error:
            failures.append(_unreadable(SessionRef(agent, agent, source.folders()[0]), error))
    found.sort(key=lambda listed: (listed.listing.modified_ns, listed.listing.size), reverse=True)
    return found, failures


def session_row(location: Path, now: datetime | None = None, threshold: float = 0.8) -> Row:
    """The row of one session, which is read whole. Raises InputError."""
    return row_of(read_session(location), now or datetime.now(UTC), threshold)


def row_of(conversation: Conversation, now: datetime, threshold: float, provisional: bool = False) -> Row:
    conversation = with_status_line_figures(conversation)
    model = _model(conversation.provider, conversation.model)
    calibration = calibrate(conversation, model.meter)
    pressure = measure_pressure(conversation, calibration, model, None, now)
    quota = quota_of(conversation, now)
    situation = situation_of(conversation, pressure, threshold, now)
    diagnosis = diagnose(conversation)
    if provisional:
        diagnosis = diagnosis and diagnosis.model_copy(update={"line": None, "cause": None, "withheld": ()})
        pressure = pressure.model_copy(update={"provenance": _PROVISIONAL, "host_line": None})
        quota = quota.model_copy(update={"line": None})
    return Row(
        session=SessionInfo.of(conversation),
        pressure=pressure,
        growth=None if provisional else growth_of(conversation, calibration.readings, pressure),
        quota=quota,
        diagnosis=diagnosis,
        longer_branch=None if provisional else longer_branch(conversation.findings),
        gate=decide(situation),
        busy=is_busy(situation),
        unknown_effect=situation.has_unknown_effect,
        provisional=provisional,
        expires_at=expiry(conversation, quota, now),
    )


@once_per_pass
def _model(agent: str, name: str | None) -> Model:
    return AGENTS[agent].model(name)


def is_quick_to_read(listed: Listed, most_bytes: int) -> bool:
    """A fork never is: its history lies in other sessions."""
    if listed.listing.size > most_bytes:
        return False
    try:
        return SOURCES[listed.ref.agent].origin(listed.ref.location) is None
    except (CtxladderError, OSError):
        return False


def summarise(ref: SessionRef) -> Conversation | None:
    """Enough of a session for a provisional row; or None if it is as well to read it whole."""
    return SOURCES[ref.agent].summarise(ref.location, toolbox_of(ref.agent))


def read_row(
    listed: Listed, now: datetime, threshold: float, read_whole: Callable[[], Conversation] | None = None
) -> Row | None:
    """A session's row, which may be provisional without `read_whole`. A subagent's has none."""
    ref = listed.ref
    try:
        summary = None if read_whole else summarise(ref)
        conversation = summary or (read_whole() if read_whole else read_session(ref.location))
    except (CtxladderError, OSError) as error:
        is_empty = isinstance(error, CtxladderError) and error.code == "NO_CONVERSATION"
        return None if is_empty else _unreadable(ref, error)  # Agents leave files that hold only bookkeeping.
    if conversation.subagent:
        return None
    named = conversation if conversation.id == ref.id else replace(conversation, id=ref.id)
    return row_of(named, now, threshold, provisional=summary is not None)


def _unreadable(ref: SessionRef, error: CtxladderError | OSError) -> Row:
    message = error.message if isinstance(error, CtxladderError) else f"{ref.location}: {error.strerror}"
    return Row(session=SessionInfo(id=ref.id, provider=ref.agent, path=str(ref.location)), error=message)


def check_agent(name: str | None) -> None:
    """Refuse to filter by an agent that keeps no sessions here."""
    if name not in (None, *agents_with_sessions()):
        raise InputError("BAD_OPTION", f"the provider must be one of {', '.join(agents_with_sessions())}")


def agents_with_sessions() -> list[str]:
    return [name for name, source in SOURCES.items() if source.folders()]


def list_sessions(now: datetime | None = None, threshold: float = 0.8) -> list[Row]:
    """The triage table. The latest sessions are read whole, as far as that is quick."""
    now, room = now or datetime.now(UTC), _LISTED_WHOLE_BYTES
    found, rows = find_sessions()
    surroundings = Surroundings()
    for place, listed in enumerate(found):
        read_whole = None
        if place < LATEST and is_quick_to_read(listed, room):
            room -= listed.listing.size
            read_whole = partial(read_session, listed.ref.location)
        if row := surroundings.run(read_row, listed, now, threshold, read_whole):
            rows.append(row)
    return by_urgency(rows, now)


def latest_quotas(rows: Iterable[Row]) -> list[Row]:
    """For each agent, the row with the latest news of its quota, which all of its sessions share."""
    telling = (row for row in rows if row.quota and (row.quota.windows or row.quota.exhausted))
    latest = {row.session.provider: row for row in sorted(telling, key=quota_known_at)}
    return [latest[agent] for agent in sorted(latest)]


def quota_known_at(row: Row) -> datetime:
    return (row.quota and not row.quota.exhausted and row.quota.windows_observed_at) or last_active(row)


def by_urgency(rows: Iterable[Row], now: datetime) -> list[Row]:
    """Order the rows, with each export under its source. A family is as urgent as its most urgent live member."""
    by_age = sorted(rows, key=last_active)
    ids = {row.session.id for row in by_age}
    exports: dict[str, list[Row]] = {}
    roots: list[Row] = []
    for row in by_age:
        source = row.session.exported_from
        (exports.setdefault(source, []) if source and source in ids else roots).append(row)
    families = [list(_family(root, exports)) for root in roots]
    families += [[row] for stray in exports.values() for row in stray]  # Only forged lineages form a cycle.
    families.sort(key=lambda family: min(_urgency(row, now) for row in family))
    return [row for family in families for row in family]


def _family(root: Row, exports: dict[str, list[Row]]) -> Iterator[Row]:
    pending = [root]
    while pending:
        row = pending.pop()
        successors = exports.pop(row.session.id, [])
        # A session that went on after its export has not been succeeded.
        succeeded = successors and last_active(successors[-1]) >= last_active(row)
        yield row.model_copy(update={"successor": successors[-1].session.id}) if succeeded else row
        pending += reversed(successors)


def last_active(row: Row) -> datetime:
    return row.session.last_active or _NEVER


def _urgency(row: Row, now: datetime) -> tuple[int, float, timedelta]:
    """Recent trouble, then recent calm, then old trouble, then the rest. Smaller is more urgent."""
    age = now - last_active(row)
    if not (row.pressure and row.quota) or row.successor:
        return 3, 0, age
    if age < _RECENT or row.quota.exhausted:
        return 0, -2 * row.alarm - row.pressure.utilization_ratio, age
    return 1 if row.is_trouble else 2, 0, age


def matches(row: Row, text: str = "", provider: str | None = None, project: Path | None = None) -> bool:
    """Whether a row passes the filters. `project` is a folder in the session's project, or one that holds it."""
    session = row.session
    if provider and session.provider != provider:
        return False
    if project and not (
        session.cwd and (project.is_relative_to(session.cwd) or Path(session.cwd).is_relative_to(project))
    ):
        return False
    if not text:
        return True
    words = (
        f"{session.title} {session.cwd} {session.id} {session.provider} {session.model or ''} {row.verdict}".casefold()
    )
    return all(word in words for word in text.casefold().split())
