"""Every session on this machine, most urgent first. There is no cache: a row is always of its file, now."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ctxladder_core.conversation.model import Conversation
from ctxladder_core.documents import Document
from ctxladder_core.errors import CtxladderError
from ctxladder_core.files.glancing import glance
from ctxladder_core.files.session_file import read_session
from ctxladder_core.gate.decision import Decision, decide, is_busy
from ctxladder_core.providers.base import Client
from ctxladder_core.providers.registry import CLIENTS, PROVIDERS
from ctxladder_core.status.pressure import Pressure, measure_pressure
from ctxladder_core.status.quota import Quota, quota_of
from ctxladder_core.status.session import SessionInfo
from ctxladder_core.status.worker import expiry, situation_of
from ctxladder_core.targets import calibration_of

_RECENT = timedelta(days=3)
_NEVER = datetime.min.replace(tzinfo=UTC)
_PROVISIONAL = (
    "Provisional: from the host's latest figure near the end of the file. Open the session to read all of it."
)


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


@dataclass(frozen=True, slots=True)
class Listed:
    """A session file, before it is read."""

    client: Client
    id: str
    path: Path
    version: tuple[int, int]
    """Its time and size."""
    name: str


def session_folders() -> list[Path]:
    return [client.sessions_folder() for client in CLIENTS.values()]


def find_sessions() -> list[Listed]:
    """The files of every client, the latest written first."""
    found = []
    for client in CLIENTS.values():
        names = client.names()
        for session_id, path in client.sessions().items():
            try:
                status = path.stat()
                version = status.st_mtime_ns, status.st_size
            except OSError:  # Reading it will say why.
                version = 0, 0
            found.append(Listed(client, session_id, path, version, names.get(session_id, "")))
    return sorted(found, key=lambda listed: listed.version, reverse=True)


def read_row(listed: Listed, now: datetime, threshold: float, whole: Conversation | None = None) -> Row | None:
    """A file's row, from `whole` if the caller has read it all. A subagent's file has none."""
    try:
        partial = None if whole else glance(listed.path, listed.client)
        conversation = whole or partial or read_session(listed.path)
    except CtxladderError as error:
        if error.code == "NO_CONVERSATION":  # Clients leave files that hold only bookkeeping.
            return None
        return Row(
            session=SessionInfo(id=listed.id, provider=listed.client.name, path=str(listed.path)),
            error=error.message,
        )
    if conversation.subagent:
        return None
    table = PROVIDERS[conversation.provider].window
    pressure = measure_pressure(conversation, calibration_of(conversation), table, None, now)
    quota = quota_of(conversation, now)
    situation = situation_of(conversation, pressure, threshold, now)
    if partial:
        pressure = pressure.model_copy(update={"provenance": _PROVISIONAL, "host_line": None})
        quota = quota.model_copy(update={"line": None})
    return Row(
        session=SessionInfo.of(conversation).model_copy(
            update={"id": listed.id, "title": listed.name or conversation.title}
        ),
        pressure=pressure,
        quota=quota,
        gate=decide(situation),
        busy=is_busy(situation),
        unknown_effect=situation.has_unknown_effect,
        provisional=partial is not None,
        expires_at=expiry(conversation, quota, now),
    )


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
