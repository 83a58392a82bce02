"""Where the quota went: in a period, or in all of one session."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from ctxladder_core.agents import SOURCES
from ctxladder_core.base.errors import CtxladderError
from ctxladder_core.base.files import reporting_reads
from ctxladder_core.base.instants import from_epoch
from ctxladder_core.base.machine import Machine
from ctxladder_core.base.progress import Progress, no_progress, reporting
from ctxladder_core.base.shells import quoted
from ctxladder_core.base.text import clip, counted, ids_meant, rounded
from ctxladder_core.conversation.ledger import Ledger
from ctxladder_core.status.charges import Cause, charges_of
from ctxladder_core.status.facts import SessionInfo, facts_of
from ctxladder_core.status.spend import (
    Account,
    Period,
    Remedy,
    SessionSpend,
    Spend,
    Tip,
    Tokens,
    ranked,
    session_spend,
    slice_seconds,
    timeline,
)
from ctxladder_core.status.standing import KEPT, shrink_command
from ctxladder_core.status.tips import advice, best_turn, is_worth_saying, scope_of, shrink_at
from ctxladder_core.usecases.accounts import account_at, accounts_of, agent_for
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.ledgers import Accounts, Source
from ctxladder_core.usecases.periods import present_period
from ctxladder_core.usecases.project import Project, locate
from ctxladder_core.usecases.sessions import calibration_of, read_session, recognise, skim_session
from ctxladder_core.usecases.triage import listed_agent

_CLOCK_SLACK = 3600
"""Seconds by which a record may be ahead of our clock."""
_MOST_REPLAYED = 3
_MOST_FAULTS = 10


def spend_of(
    session: str | None = None,
    since: datetime | None = None,
    *,
    here: bool = False,
    provider: str | None = None,
    follows_limit: bool = False,
    now: datetime | None = None,
    machine: Machine | None = None,
    progress: Progress = no_progress,
) -> Spend:
    """Of a session and its subagents, or else of every session. Raises InputError.

    Without `since`: all of the session; or each agent's present quota period, or else the last five hours.
    Each account has a quota of its own. So a period can be narrowed to that of one `provider`, or, if it
    `follows_limit`, to one that is out of quota now.
    """
    with SessionIndex(machine or Machine.current()) as index:
        spending = _Spending(index, now or datetime.now(UTC), progress)
        if session is not None:
            return spending.of_session(locate(session, index), since)
        only = None if provider is None else listed_agent(provider, index.machine)
        return spending.in_period(since, Project(index) if here else None, only, follows_limit)


class _Spending:
    def __init__(self, index: SessionIndex, now: datetime, progress: Progress) -> None:
        self._index, self._machine, self._now, self._progress = index, index.machine, now, progress
        self._listed = {listing.id: listing for listing in index.listings()}

    def in_period(
        self, since: datetime | None, project: Project | None, only: str | None, follows_limit: bool
    ) -> Spend:
        periods = [
            Period(account, since, False) if since else present_period(account, self._index, self._now)
            for account in accounts_of(SOURCES, self._machine)
        ]
        out = sorted((each.out_since, each.agent) for each in periods if each.out_since and follows_limit)
        likely = only or (out[-1][1] if out else None)
        start = min(period.since for period in periods if likely in (None, period.agent))
        accounts = Accounts(slice_seconds((self._now - start).total_seconds()), self._now.timestamp() + _CLOCK_SLACK)
        accounts.enter_all([source for period in periods for source in self._sources(period, accounts)], self._progress)
        accounts.faults += [str(error) for _, error in self._index.failures]
        spent = accounts.by_session(self._listed)
        # One that ran out long ago, or elsewhere, has nothing to explain.
        has_spent = any(each.weighted and accounts.sources[name].runs_in == likely for name, each in spent.items())
        spend = self._summed(accounts, spent, project, likely if has_spent else only)
        spenders = {spend.only, *(each.session.runs_in for each in spend.by_session)}
        used = tuple(period for period in periods if period.agent in spenders)
        return replace(spend, periods=used, since=min((each.since for each in used), default=start), until=self._now)

    def of_session(self, location: Path, since: datetime | None) -> Spend:
        with reporting_reads(location):
            agent, _ = recognise(location, self._machine)
        runs_in = account_at(agent.name, location.absolute(), self._machine)
        source = Source(runs_in, agent.bookkeeper(), location, since.timestamp() if since else 0)
        ledger = source.read()
        source, ledger.parent_id = source._replace(root_id=ledger.session_id), ""
        with reporting_reads(location):
            family = [path for path in source.keeper.family(location, ledger) if path.resolve() != location.resolve()]
        times = [each.at for each in ledger.requests.values() if each.at > source.since] or [0]
        accounts = Accounts(slice_seconds(max(times) - min(times)), math.inf)
        accounts.pass_over(self._paid_elsewhere(source, ledger))
        accounts.enter(source, ledger)
        accounts.enter_all([source._replace(location=path) for path in family], self._progress)
        accounts.sources[ledger.session_id] = source
        return self._summed(accounts, accounts.by_session(self._listed))

    def _sources(self, period: Period, accounts: Accounts) -> Iterator[Source]:
        """Sessions before subagents, and the earliest written first: a copy comes after its original."""
        since, keeper = period.since.timestamp(), agent_for(period.agent, self._machine).bookkeeper()
        listed = [each.location for each in self._index.listings([period.agent]) if each.modified_ns >= since * 1e9]
        unlisted: set[Path] = set()
        try:
            unlisted = set(keeper.unlisted(since)).difference(listed)
        except (CtxladderError, OSError) as error:
            accounts.faults.append(str(error))
        return (Source(period.agent, keeper, path, since) for path in (*reversed(listed), *sorted(unlisted)))

    def _paid_elsewhere(self, source: Source, ledger: Ledger) -> set[str]:
        """The requests that a fork has copied from a session that is still there. Most lie beside their original."""
        copies = {key: request.at for key, request in ledger.requests.items() if request.is_copy}
        folder, since = source.location.absolute().parent, min(copies.values(), default=math.inf)
        later = [each for each in self._index.listings([source.runs_in]) if each.modified_ns >= since * 1e9]
        later.sort(key=lambda each: (each.location.parent != folder, each.modified_ns))
        found: set[str] = set()
        for listing in reporting(later, self._progress, 1):
            with suppress(CtxladderError):
                others = source._replace(location=listing.location).read().requests
                found.update(key for key in copies if key in others and not others[key].is_copy)
            if len(found) == len(copies):
                break
        return found

    def _summed(
        self,
        accounts: Accounts,
        by_session: dict[str, Account],
        project: Project | None = None,
        only: str | None = None,
    ) -> Spend:
        """It covers the time from the first request to the last."""
        whole = Account(accounts.step)
        sessions = {name: self._session(name, accounts.sources[name]) for name in by_session}
        within = [name for name in by_session if not project or project.holds_or_encloses(sessions[name].cwd)]
        owned = [(sessions[name].runs_in, by_session[name]) for name in within]
        chosen = {name: by_session[name] for name in within if only in (None, sessions[name].runs_in)}
        for account in chosen.values():
            whole.include(account)
        spent = [session_spend(sessions[name], account) for name, account in chosen.items() if account.stretches]
        spent.sort(key=lambda each: (-each.weighted, each.session.id))
        since, until = (from_epoch(seconds) or self._now for seconds in whole.span)
        causes = ((cause.name, cause.weighted) for each in spent for cause in each.causes)
        turns = self._turns_to_shrink_at(spent, chosen, whole, accounts)
        return Spend(
            since=since,
            until=until,
            periods=(),
            requests=whole.requests,
            tokens=Tokens(*whole.counts),
            weighted=sum(each.weighted for each in spent),
            causes=ranked([*((cause, 0) for cause in Cause), *causes]),
            by_session=tuple(spent),
            by_project=ranked((each.session.cwd, each.weighted) for each in spent),
            by_agent=ranked((each.session.runs_in, each.weighted) for each in spent),
            cold_returns=whole.cold_returns,
            slice_seconds=whole.step,
            timeline=timeline(whole, chosen),
            advice=advice(chosen, whole, turns, lambda name: self._how_to_shrink(sessions[name])),
            uncounted=tuple(_uncounted(whole, [*accounts.faults, *whole.faults])),
            only=only,
            others=ranked(
                (owner, round(each.weighted)) for owner, each in owned if each.weighted and only not in (None, owner)
            ),
        )

    def _session(self, name: str, source: Source) -> SessionInfo:
        """A file that was named may be a copy of one that is listed."""
        listing, account = self._listed.get(name), source.runs_in.partition(":")[2] or None
        is_listed = listing and (not source.root_id or listing.location == source.location)
        with suppress(CtxladderError, OSError):
            if not (facts := self._index.best_facts(listing) if listing and is_listed else None):
                conversation = skim_session(source.location, self._machine)
                facts = facts_of(conversation, calibration_of(conversation, self._machine))
            return replace(facts.session, id=name, account=account)
        return SessionInfo(name, source.keeper.agent.name, str(source.location))

    def _turns_to_shrink_at(
        self, spent: Sequence[SessionSpend], by_session: Mapping[str, Account], whole: Account, accounts: Accounts
    ) -> Iterator[Tip]:
        """Only a reader knows the turns, so only those sessions are read that could still give the best one."""

        def at_most(each: SessionSpend) -> float:
            return by_session[each.session.id].savings[Remedy.SHRINK_AT_A_TURN]

        best = 0.0
        for each in sorted(spent, key=at_most, reverse=True)[:_MOST_REPLAYED]:
            if at_most(each) <= best or not is_worth_saying(at_most(each), whole):
                return
            self._progress(1)
            session, source = each.session, accounts.sources[each.session.id]
            with suppress(CtxladderError):
                main = [charge for charge in charges_of(source.read()) if charge.is_main]
                lane = [charge for charge in main if charge.request.at >= accounts.counted_from[session.id]]
                if lane and (turn := best_turn(read_session(session.path, machine=self._machine), lane)):
                    best, scope = (
                        max(best, turn[0]),
                        scope_of(session, len(spent) == 1, main[0].request.at >= source.since),
                    )
                    yield shrink_at(turn, each, scope, self._how_to_shrink(session))

    def _how_to_shrink(self, session: SessionInfo) -> str:
        plugin = agent_for(session.runs_in, self._machine).compaction_plugin()
        if plugin and plugin.script.is_file():
            return f"To shrink, type `/ladder {rounded(KEPT)}` in “{clip(session.title or session.id, 40)}”."
        starts = (session.id[:length] for length in (8, 13))
        short = next((each for each in starts if ids_meant(each, self._listed) == [session.id]), session.id)
        name = quoted(short if self._index.lists(session) else session.path)
        return f"To shrink, run `{shrink_command(name)}`."


def _uncounted(whole: Account, faults: Sequence[str]) -> Iterator[str]:
    if whole.unrecorded:
        yield f"the summaries of {counted(whole.unrecorded, 'compaction')}, for which the agent gives no figures"
    if whole.is_output_short:
        yield "most of the output, where the agent recorded only the start of each reply"
    yield from faults[:_MOST_FAULTS]
    if len(faults) > _MOST_FAULTS:
        yield f"{counted(len(faults) - _MOST_FAULTS, 'more file')} with faults"
