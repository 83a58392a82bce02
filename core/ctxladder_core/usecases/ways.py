"""Where a piece of work goes on. The first of these that applies wins.

1. Where it is, if it can go on there as it is.
2. At home, where it began, if that has quota.
3. Where it is, if that has quota: a smaller or a mended session will do.
4. In the first account that is installed, signed in as far as can be told, and not known to be out.
5. Nowhere, until the first quota returns.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from msgspec import Struct

from ctxladder_core.agents import TARGETS
from ctxladder_core.agents.kit.writer import Command
from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.conversation.model import Objection
from ctxladder_core.status.facts import Quota
from ctxladder_core.status.standing import Verdict, WayOut, every_standing
from ctxladder_core.status.threads import Thread
from ctxladder_core.tokens.catalogue import START_SHARE, maker_of
from ctxladder_core.usecases.accounts import accounts_of, agent_for, config_of, title_of
from ctxladder_core.usecases.finding import SessionIndex
from ctxladder_core.usecases.options import Options
from ctxladder_core.usecases.prepare import Source
from ctxladder_core.usecases.targets import default_target, has_lapsed, installed_accounts, known_quota, listed_as

SignedOut = Callable[[Command, Mapping[str, str]], bool]
"""Runs an agent's check of its login, in an environment, and says whether the person is certainly signed out."""
_NEVER = datetime.max.replace(tzinfo=UTC)
_OF_THE_ACCOUNT = (Objection.LOGIN, Objection.ACCESS, Objection.MODEL)
"""No export cures these, but another account need not have them."""


class Way(Struct, frozen=True):
    account: str
    why: str
    """What has happened to the work, as a sentence. It is empty if the person moves work that is well."""
    hint: str = ""
    """What else the person could do."""
    limit: Quota | None = None
    """That of the account, if it is out."""
    must_wait: bool = False


class Ways:
    def __init__(self, source: Source, thread: Thread, options: Options, index: SessionIndex) -> None:
        """`source` is the last session of the thread that has the work."""
        self._source, self._home, self._options, self._index = source, thread.home, options, index
        self._status, self._own = source.status, source.status.session.runs_in
        self._latest_in = {each.session.runs_in: each for each in (*thread.way_to(source.status), source.status)}
        self.limit_of = cache(self._limit_of)

    def chosen(self, account: str, waits: bool) -> Way:
        """The person may know better than we do that it has quota. So it is waited for only if they ask."""
        limit = self.limit_of(account)
        is_well = self._status.row().verdict is Verdict.FINE and not self.limit_of(self._own)
        why = "" if is_well and account != self._own else self._trouble()
        return Way(account, why, limit=limit, must_wait=waits and limit is not None)

    def best(self, waiting_in: str | None, barred: Collection[str], is_signed_out: SignedOut | None = None) -> Way:
        """`waiting_in` is the account of an untouched export, if that is the head."""
        own, home, why, diagnosis = self._own, self._home, self._trouble(), self._status.facts.diagnosis
        usable = [
            each for each in installed_accounts(self._index) if each not in barred and self._takes_the_model(each)
        ]
        has_quota = own in accounts_of(TARGETS, self._index.machine) and not self.limit_of(own)
        is_stuck = (
            not has_quota or needs_an_export(self._source) or bool(diagnosis and diagnosis.objection in _OF_THE_ACCOUNT)
        )
        ready = [each for each in usable if each in (home, waiting_in) and not self.limit_of(each)]
        hint = f"{title_of(home)} has quota: `--to {home}` takes the work back there." if home in ready else ""

        if waiting_in and waiting_in in ready and not self._doubt(waiting_in, is_signed_out, is_chosen=True):
            return Way(waiting_in, why, hint if waiting_in != home else "")
        if own != home and not is_stuck:
            return Way(own, why, hint or self._elsewhere(usable))
        if own != home and home in ready and not self._doubt(home, is_signed_out):
            return Way(home, why)
        if has_quota:
            return Way(own, why, self._elsewhere(usable))
        doubts = []
        for account in (each for each in usable if not self.limit_of(each)):
            if not (doubt := self._doubt(account, is_signed_out)):
                return Way(account, why)
            doubts.append(doubt)
        limits = {each: limit for each in (own, *usable) if (limit := self.limit_of(each))}
        first = min(
            limits, key=lambda each: limits[each].resets_at or _NEVER, default=default_target(self._status.session)
        )
        doubts += [f"If the quota is back already, `--to {first}` tries it."] if limits else []
        return Way(first, why, " ".join(doubts), limits.get(first), must_wait=True)

    def _limit_of(self, account: str) -> Quota | None:
        """The one on the model that the work would have there."""
        status, is_own = self._status, listed_as(account) == self._own
        if account not in accounts_of(TARGETS, self._index.machine):
            return None
        chosen = self._options.model if self._takes_the_model(account) else None
        model = chosen or (status.session.model if is_own else self._source.target(Options(to=account)).model)
        quota = known_quota(account, model, self._latest_in.get(listed_as(account), status), self._index)
        return quota if quota.exhausted else None

    def _takes_the_model(self, account: str) -> bool:
        maker, own_maker = maker_of(self._options.model), agent_for(account, self._index.machine).maker
        return not (maker and own_maker) or maker is own_maker

    def _doubt(self, account: str, is_signed_out: SignedOut | None, is_chosen: bool = False) -> str:
        """Why an account that is not known to be out would not answer; or nothing."""
        agent = agent_for(account, self._index.machine)
        if not is_chosen and has_lapsed(account, self._status.now, self._index):
            return f"{title_of(account)} has not answered lately; `--to {account}` tries it."
        if (folder := config_of(self._index.machine).folders.get(account)) and not folder.is_dir():
            return f"{title_of(account)} has no folder {folder}."
        check = agent.login_check(Path(self._status.session.cwd))
        if check and is_signed_out and is_signed_out(check, agent.machine.environ):
            return f"{title_of(account)} is not signed in."
        return ""

    def _trouble(self) -> str:
        if limit := self.limit_of(self._own):
            return f"{out_of_quota(self._own, limit, self._status.now)}."
        return f"{self._status.row().standing.headline}."

    def _elsewhere(self, usable: Iterable[str]) -> str:
        """A hint, if the work can go on where it is, but perhaps not for long."""
        if self._status.row().standing.way_out is not WayOut.OTHER_AGENT:
            return ""
        other = next((each for each in usable if each != self._own and not self.limit_of(each)), None)
        return f"`--to {other}` moves it to {title_of(other)}." if other else ""


def needs_an_export(source: Source) -> bool:
    """Whether it could not go on as it is, even with quota."""
    signs, failures = source.status.row().signs, source.conversation.failures
    # An outage is no reason to write anything, unless the size may be its cause.
    is_outage = failures and not failures.is_compaction and signs.share <= START_SHARE
    standings = every_standing(signs._replace(keeps_failing=signs.keeps_failing and not is_outage))
    return any(each.way_out in (WayOut.SMALLER, WayOut.MENDED) for each in standings)


def out_of_quota(account: str, limit: Quota, now: datetime) -> str:
    whose = f"{title_of(account)} is out of {'credit' if limit.needs_payment else 'quota'}"
    about = "about " if limit.reset_assumed else ""
    until = f" until {about}{on_the_clock(limit.resets_at, now)}" if limit.resets_at else ""
    return f"{whose}{f' for {limit.model}' if limit.model else ''}{until}"
