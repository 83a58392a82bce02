"""Threads. A session and all that was exported from it are one piece of work, and its head is where that is now.

- A session has gone on if its model has answered since it was exported, or, for an export, since it was written.
- An export in which no model has answered is no branch. It is the head only while it is the latest export of a source
  that has not changed.
- Where several sessions have gone on, each is a head, until the person sets the others aside.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from ctxladder_core.base.instants import stamp
from ctxladder_core.status.facts import Place, SessionInfo, Status, ThreadInfo, Use
from ctxladder_core.status.standing import USUAL_WAIT, Verdict

SetAside = Mapping[str, str]
"""The heads that the person has not chosen, by id, each with its `mark` of that time. Another answer revives one."""
RECENT = timedelta(days=3)
_MOVED_ON = timedelta(days=1)
"""After this long, other work shows that the person has left a trouble behind."""
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def last_active(session: SessionInfo) -> datetime:
    return session.last_active or _LONG_AGO


def mark(moment: datetime | None) -> str:
    """A time as it is stored, to be compared with the same time later."""
    return stamp(moment) if moment else ""


class Thread:
    def __init__(self, thread_id: str, first: Status | None, exports: dict[str, list[Status]], aside: SetAside) -> None:
        """It takes its members out of `exports`, which has them by their source's id. That source may be gone."""
        self.id, self._first = thread_id, first
        self.members: list[Status] = []
        """Each source stands before its exports."""
        self._sources: dict[str, Status] = {}
        self._exports: dict[str, list[Status]] = {}
        tops = [first] if first else exports.pop(thread_id)
        pending = tops[::-1]
        while pending:
            self.members.append(member := pending.pop())
            made = self._exports[member.session.path] = exports.pop(member.session.id, [])
            self._sources |= {each.session.path: member for each in made}
            pending += made[::-1]
        self._tips_by_path: dict[str, list[Status]] = {}
        self._worked: set[str] = set()
        for member in reversed(self.members):
            path, made = member.session.path, self._exports[member.session.path]
            self._tips_by_path[path] = self._tips_of(member, made)
            if member.facts.trace.use is Use.ANSWERED or any(each.session.path in self._worked for each in made):
                self._worked.add(path)
        tips = self._tips_by_path[first.session.path] if first else self._tips_of(None, tops)
        self.tips = tips
        """The heads, and those that the person has set aside."""
        chosen = [tip for tip in tips if aside.get(tip.session.id) != mark(tip.facts.trace.answered_at)] or tips
        self.heads = sorted(chosen, key=lambda head: last_active(head.session), reverse=True)
        """The latest first."""

    @property
    def home(self) -> str:
        """The account in which the work began."""
        first = self.members[0]
        lineage = first.facts.trace.lineage
        return lineage.source_provider if lineage and not self._first else first.session.runs_in

    @property
    def last_active(self) -> datetime:
        return max(last_active(member.session) for member in self.members)

    def way_to(self, member: Status) -> list[Status]:
        """The sessions that the work went through, from the first to this one."""
        way = [member]
        while source := self._sources.get(way[-1].session.path):
            way.append(source)
        return way[::-1]

    def heads_after(self, member: Status) -> list[Status]:
        """What a person means who names a session: itself if the work ends there, or else those that it has led to."""
        if (path := member.session.path) in _paths(self.tips):
            return [member]
        heads, tips = ([each for each in ends if path in _paths(self.way_to(each))] for ends in (self.heads, self.tips))
        return heads or tips or self.heads

    def work_in(self, head: Status) -> Status:
        """What to export in a head's place. An untouched export has nothing that its source lacks."""
        return next((each for each in self.way_to(head)[::-1] if each.facts.trace.use is not Use.UNTOUCHED), head)

    def fresh_exports(self, source: Status) -> list[Status]:
        """The untouched ones that hold all of a session as it is now, the latest first."""
        below = (each for each in reversed(self.members) if each is not source and self.work_in(each) is source)
        fresh = [each for each in below if _is_whole(self.way_to(each)[len(self.way_to(source))], source)]
        return sorted(fresh, key=lambda each: last_active(each.session), reverse=True)

    def left_behind(self, head: Status) -> list[Status]:
        """The sessions with a prompt of the person's that a head lacks, and that is later than its own last one."""
        way, since = self.way_to(head), self.work_in(head).facts.trace.asked_at or _LONG_AGO
        asked_again = [source for source, export in pairwise(way) if not _is_whole(export, source)]
        beside = [
            each for each in self.members if each.facts.trace.use is Use.ASKED and each.session.path not in _paths(way)
        ]
        traces = (
            (each, each.facts.trace) for each in (*asked_again, *beside) if each.session.path not in _paths(self.tips)
        )
        return [each for each, trace in traces if (trace.asked_at or since) > since and not trace.was_asked_by_us]

    def work_that_is_missing_from(self, member: Status) -> list[Status]:
        """The sessions whose answers this one lacks, on the way to the latest head that has any."""
        own = _paths(self.way_to(member))
        for head in (head for head in self.heads if head.session.path != member.session.path):
            answered = (each for each in self.way_to(head) if each.facts.trace.use is Use.ANSWERED)
            if missing := [each for each in answered if each is head or each.session.path not in own]:
                return missing
        return []

    def place_of(self, member: Status) -> Place:
        path, is_head = member.session.path, member.session.path in _paths(self.heads)
        route = (name for name, _ in groupby([self.home, *(each.session.runs_in for each in self.way_to(member))]))
        onward = (each for head in self.heads for each in self.way_to(head))
        successor = next((each.session.id for each in onward if each.session.path in _paths(self._exports[path])), None)
        is_tip = path in _paths(self.tips)
        has_rivals = is_tip and (len(self.heads) > 1 or not is_head)
        return Place(ThreadInfo(self.id, is_head), tuple(route), None if is_tip else successor, has_rivals)

    def _tips_of(self, source: Status | None, exports: Sequence[Status]) -> list[Status]:
        """Where the work that came through a session is now."""
        worked = [each for each in exports if each.session.path in self._worked]
        tips = [tip for each in worked for tip in self._tips_by_path[each.session.path]]
        if any(not (source and _has_gone_on(source, each)) for each in worked):
            return tips
        if whole := [each for each in exports if not source or _is_whole(each, source)]:
            return [*tips, *self._tips_by_path[whole[-1].session.path]]
        return [*tips, source] if source else tips


def threads_of(statuses: Iterable[Status], set_aside: SetAside) -> list[Thread]:
    """Each session is in one. An export whose source is gone hangs on its thread's first session."""
    oldest_first = sorted(statuses, key=lambda each: (each.facts.trace.started_at or _LONG_AGO, each.session.id))
    ids = {each.session.id for each in oldest_first}
    exports, firsts = defaultdict(list), []
    for each in oldest_first:
        if lineage := each.facts.trace.lineage:
            source_id = lineage.source_id
            exports[source_id if source_id in ids else lineage.thread_id or source_id].append(each)
        else:
            firsts.append(each)
    threads = [Thread(first.session.id, first, exports, set_aside) for first in firsts]
    while exports:  # Only forged lineages form a cycle, and leave a source here that is not gone.
        gone = next((source_id for source_id in exports if source_id not in ids), next(iter(exports)))
        threads.append(Thread(gone, None, exports, set_aside))
    return threads


def _paths(statuses: Iterable[Status]) -> set[str]:
    return {each.session.path for each in statuses}


def _has_gone_on(source: Status, export: Status) -> bool:
    lineage = export.facts.trace.lineage
    return _differs(source, source.facts.trace.answered_at, lineage.source_answered_at if lineage else None, export)


def _is_whole(export: Status, source: Status) -> bool:
    """Whether it was made of the source as that is now."""
    lineage, asked_at = export.facts.trace.lineage, source.facts.trace.asked_at
    was_asked_again = _differs(source, asked_at, lineage.source_asked_at if lineage else None, export)
    return not (was_asked_again or _has_gone_on(source, export))


def _differs(source: Status, moment: datetime | None, recorded: str | None, export: Status) -> bool:
    """Earlier releases recorded no time, and one that is recorded may be of a session in between that is gone."""
    if moment is None:
        return False
    if recorded is not None and export.session.exported_from == source.session.id:
        return mark(moment) != recorded
    return moment > (export.facts.trace.started_at or last_active(export.session))


class Work(NamedTuple):
    """One way to go on."""

    thread: Thread
    head: Status

    @property
    def source(self) -> Status:
        return self.thread.work_in(self.head)


_STOPPED = (Verdict.QUOTA_BACK, Verdict.QUOTA_MAY_BE_BACK)


def likeliest(threads: Iterable[Thread]) -> list[Work]:
    """The work that a person means who names none; or all that they may mean, the likeliest first.

    Work in trouble goes before a later greeting or a script's run. Beside other work of about that time, it is unclear.
    """
    latest_first = sorted(threads, key=lambda thread: thread.last_active, reverse=True)
    newest = latest_first[0].last_active
    recent = [each for each in latest_first if newest - each.last_active < RECENT or each.heads[0].quota.resets_at]
    serious = [each for each in recent if not _is_aside(each)]
    troubled = list(filter(_is_troubled, serious)) or list(filter(_is_troubled, recent))
    later = [each for each in serious if troubled and each.last_active > troubled[0].last_active]
    if not troubled:
        by_hand = (each for each in recent if not each.heads[0].facts.trace.is_headless)
        meant = [next(by_hand, recent[0])]
    elif serious and _is_aside(troubled[0]):
        meant = serious[:1] if later else [troubled[0], serious[0]]
    elif later and later[0].last_active - troubled[0].last_active > _MOVED_ON:
        meant = later[:1]
    else:
        since = troubled[0].last_active - timedelta(seconds=USUAL_WAIT)
        meant = [*later[:1], *(each for each in troubled if each.last_active >= since)]
    return [Work(thread, head) for thread in meant for head in thread.heads]


def _is_aside(thread: Thread) -> bool:
    trace = thread.heads[0].facts.trace
    return len(thread.members) == 1 and (trace.is_slight or trace.is_headless)


def _is_troubled(thread: Thread) -> bool:
    standing = thread.work_in(thread.heads[0]).row().standing
    return standing.way_out is not None or standing.verdict in _STOPPED or len(thread.heads) > 1
