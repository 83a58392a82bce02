"""Every session on this machine, most urgent first. There is no cache: a row is always of its file, now."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path

from ctxladder_core.agents.registry import SOURCES, toolbox_of
from ctxladder_core.agents.source import Listing, SessionRef
from ctxladder_core.base.documents import Document
from ctxladder_core.base.errors import CtxladderError, InputError
from ctxladder_core.conversation.model import Conversation
from ctxladder_core.gate.decision import Decision, GateState, decide, is_busy
from ctxladder_core.status.pressure import Pressure, measure_pressure
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.situation import expiry, situation_of
from ctxladder_core.usecases.choose_target import calibration_of, model_of
from ctxladder_core.usecases.sessions import read_session

_RECENT = timedelta(days=3)
_NEVER = datetime.min.replace(tzinfo=UTC)
_PROVISIONAL = (
    "Provisional: from the host's latest figure near the end of the file. Open the session to read all of it."
)


class Condition(StrEnum):
    """A session's state in a few plain words."""

    UNREADABLE = "unreadable"
    EXPORTED = "exported"
    FINE = "fine"
    BUSY = "busy"
    OPEN_CALL = "open call"
    QUOTA_OUT = "quota out"
    FULL = "full: ready"
    FULL_BUSY = "full: busy"
    FULL_OPEN_CALL = "full: open call"
    FULL_NO_REPLY = "full: no reply"
    FULL_DISABLED = "full: disabled"


_WHEN_FULL = {
    GateState.PREPARE_REQUIRED: Condition.FULL,
    GateState.WAIT_SAFE_BOUNDARY: Condition.FULL_BUSY,
    GateState.BLOCKED_RECONCILIATION: Condition.FULL_OPEN_CALL,
    GateState.BLOCKED_CHECKPOINT: Condition.FULL_NO_REPLY,
    GateState.BLOCKED_DISABLED: Condition.FULL_DISABLED,
}


class Row(Document):
    session: SessionInfo
    pressure: Pressure | None = None
    quota: Quota | None = None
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

    @property
    def condition(self) -> Condition:
        if self.gate is None:
            return Condition.UNREADABLE
        if self.successor:
            return Condition.EXPORTED
        if self.gate.compact_required:
            return _WHEN_FULL[self.gate.state]
        if self.busy or self.unknown_effect:
            return Condition.BUSY if self.busy else Condition.OPEN_CALL
        return Condition.QUOTA_OUT if self.quota and self.quota.exhausted else Condition.FINE


@dataclass(frozen=True, slots=True)
class Listed:
    """One agent's listing."""

    ref: SessionRef
    listing: Listing


def find_sessions() -> list[Listed]:
    """The sessions of every agent, the latest written first."""
    found = [
        Listed(SessionRef(agent, listing.id, listing.location), listing)
        for agent, source in SOURCES.items()
        for listing in source.listings()
    ]
    return sorted(found, key=lambda listed: (listed.listing.modified_ns, listed.listing.size), reverse=True)


def read_row(listed: Listed, now: datetime, threshold: float, whole: Conversation | None = None) -> Row | None:
    """A session's row, from `whole` if the caller has read it all. A subagent's has none."""
    ref = listed.ref
    try:
        partial = None if whole else SOURCES[ref.agent].summarise(ref.location, toolbox_of(ref.agent))
        conversation = whole or partial or read_session(ref.location)
    except CtxladderError as error:
        if error.code == "NO_CONVERSATION":  # Clients leave files that hold only bookkeeping.
            return None
        return Row(
            session=SessionInfo(id=ref.id, provider=ref.agent, path=str(ref.location)),
            error=error.message,
        )
    if conversation.subagent:
        return None
    pressure = measure_pressure(conversation, calibration_of(conversation), model_of(conversation), None, now)
    quota = quota_of(conversation, now)
    situation = situation_of(conversation, pressure, threshold, now)
    if partial:
        pressure = pressure.model_copy(update={"provenance": _PROVISIONAL, "host_line": None})
        quota = quota.model_copy(update={"line": None})
    return Row(
        session=SessionInfo.of(conversation).model_copy(
            update={"id": ref.id, "title": listed.listing.title or conversation.title}
        ),
        pressure=pressure,
        quota=quota,
        gate=decide(situation),
        busy=is_busy(situation),
        unknown_effect=situation.has_unknown_effect,
        provisional=partial is not None,
        expires_at=expiry(conversation, quota, now),
    )


def check_agent(name: str | None) -> None:
    """Refuse to filter by an agent that keeps no sessions here."""
    if name not in (None, *agents_with_sessions()):
        raise InputError("BAD_OPTION", f"the provider must be {' or '.join(agents_with_sessions())}")


def agents_with_sessions() -> list[str]:
    return [name for name, source in SOURCES.items() if source.folders()]


def list_sessions(now: datetime | None = None, threshold: float = 0.8) -> list[Row]:
    """The triage table."""
    now = now or datetime.now(UTC)
    return by_urgency([row for listed in find_sessions() if (row := read_row(listed, now, threshold))], now)


def by_urgency(rows: Iterable[Row], now: datetime) -> list[Row]:
    """Order the rows, with each export under its source. A family is as urgent as its most urgent live member."""
    by_age = sorted(rows, key=_last_active)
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
        succeeded = successors and _last_active(successors[-1]) >= _last_active(row)
        yield row.model_copy(update={"successor": successors[-1].session.id}) if succeeded else row
        pending += reversed(successors)


def _last_active(row: Row) -> datetime:
    return row.session.last_active or _NEVER


def _urgency(row: Row, now: datetime) -> tuple[int, float, timedelta]:
    """Recent trouble, then recent calm, then old trouble, then the rest. Smaller is more urgent."""
    age = now - _last_active(row)
    if not (row.pressure and row.quota and row.gate) or row.successor:
        return 4, 0, age
    trouble = 4 * row.quota.exhausted + 2 * row.gate.compact_required + row.unknown_effect
    if age < _RECENT or row.quota.exhausted:
        return 0 if trouble else 1, -trouble - row.pressure.utilization_ratio, age
    return 2 if trouble else 3, 0, age


def matches(row: Row, text: str = "", provider: str | None = None, project: Path | None = None) -> bool:
    """Whether a row passes the filters. `project` is a folder in the session's project, or one that holds it."""
    session = row.session
    if provider and session.provider != provider:
        return False
    if project and not (
        session.cwd and (project.is_relative_to(session.cwd) or Path(session.cwd).is_relative_to(project))
    ):
        return False
    words = f"{session.title} {session.cwd} {session.id} {session.provider} {session.model or ''}".casefold()
    return all(word in words for word in text.casefold().split())
