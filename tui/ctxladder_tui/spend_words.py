"""The words that `spend` and its screen share."""

from datetime import datetime

from ctxladder_core.base.instants import on_the_clock
from ctxladder_core.base.text import counted, rounded
from ctxladder_core.status.charges import Cause
from ctxladder_core.status.spend import Spend
from ctxladder_core.usecases.accounts import title_of
from ctxladder_tui import phrases

ESTIMATE = "~ estimated by list price, as no subscription says how it counts."
NO_FOLDER = "(no folder)"
_MEANINGS: dict[str, str] = {
    Cause.REREADING: "each request sends all the history",
    Cause.NEW_INPUT: "prompts, files and tools' output",
    Cause.OUTPUT: "replies, calls and reasoning",
    Cause.COMPACTIONS: "summaries, and caching them anew",
    Cause.SUBAGENTS: "all that they sent and wrote",
}
_NO_SAVING = "A shrink would have saved little, since the new history has to be cached too."
_MOST_LIMITS = 3
_DAWN = 1970


def meaning(cause: str, spend: Spend) -> str:
    return _MEANINGS.get(cause) or f"{spend.cold_returns:,} after a break: cache expired"


def percent(weighted: int, spend: Spend) -> str:
    share = weighted / max(1, spend.weighted)
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def total(spend: Spend) -> str:
    return f"~{rounded(spend.weighted)} weighted tokens in {counted(spend.requests, 'request')}"


def whose(spend: Spend) -> str:
    """To lead a heading, if the figures are of one account."""
    if not spend.only:
        return ""
    return f"{title_of(spend.only)}{' is out of quota' if any(each.out_since for each in spend.periods) else ''}"


def by_whom(spend: Spend) -> str:
    return f" by {title_of(spend.only)}" if spend.only else ""


def span(spend: Spend, now: datetime) -> str:
    def since(start: datetime, is_quota_period: bool) -> str:
        if start.year == _DAWN:
            return "at any time"
        return f"since {_time(start, now)} ({'quota period' if is_quota_period else phrases.ago(start, now)})"

    if spend.requests and not spend.periods:
        return f"from {_time(spend.since, now)} to {on_the_clock(spend.until, spend.since)}"
    names: dict[str, list[str]] = {}
    for period in spend.periods:
        names.setdefault(since(period.since, period.is_quota_period), []).append(period.agent)
    if len(names) > 1:
        return "; ".join(f"{', '.join(each)} {words}" for words, each in names.items())
    return next(iter(names), since(spend.since, is_quota_period=False))


def _time(moment: datetime, now: datetime) -> str:
    year = moment.astimezone().year
    return f"{'' if year == now.astimezone().year else f'{year} '}{on_the_clock(moment, now)}"


def by_action(spend: Spend, how_to_look: str) -> dict[str, list[str]]:
    """The findings of the advice, under the action that they share. With no advice, where to look instead."""
    findings: dict[str, list[str]] = {}
    for tip in spend.advice:
        findings.setdefault(tip.action, []).append(tip.finding)
    if not findings and spend.by_session:
        return {f"To see what filled the costliest session, {how_to_look}.": [_NO_SAVING]}
    return findings


def agents(spend: Spend) -> str:
    if spend.others:
        others = ", ".join(f"{each.name} {phrases.estimate(each.weighted)}" for each in spend.others)
        return f"Not counted here: {others}"
    return " · ".join(f"{each.name} {percent(each.weighted, spend)}" for each in spend.by_agent)


def marks(spend: Spend, now: datetime) -> str:
    """What the chart shows, in a sentence."""
    dearest = max(spend.timeline, key=lambda each: each.weighted, default=None)
    limits = [on_the_clock(each.start, now) for each in spend.timeline if each.hit_limit][-_MOST_LIMITS:]
    parts = [f"The peak was at {on_the_clock(dearest.dearest_at, now)}."] if dearest and dearest.weighted else []
    return " ".join([*parts, *([f"A limit was hit at {', '.join(limits)}."] if limits else [])])


def tokens(spend: Spend) -> str:
    each = spend.tokens
    cached = f"{each.cache_write:,} cache write, {each.cache_read:,} cache read"
    return f"{each.input:,} input, {cached}, {each.output:,} output"
