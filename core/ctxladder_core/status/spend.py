"""Where the quota went: the sums of charges by cause, by session, by project and over time."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from ctxladder_core.base.documents import Document
from ctxladder_core.status.charges import Cause, Charge
from ctxladder_core.status.facts import SessionInfo

_MOST_SLICES = 300


class Tokens(Document):
    """The agent's own figures."""

    input: int
    cache_write: int
    cache_read: int
    output: int


class Weight(Document):
    name: str
    weighted: int


class SessionSpend(Document):
    """With its subagents."""

    session: SessionInfo
    requests: int
    weighted: int
    causes: tuple[Weight, ...]
    cold_returns: int
    dearest_at: datetime | None
    """The time of its dearest request."""


class Slice(Document):
    """A stretch of the chart in which something was spent or refused."""

    start: datetime
    weighted: int
    cold_returns: int
    hit_limit: bool
    session_id: str
    """The one that came back cold; or else the one that spent most."""
    dearest_at: datetime
    """The time of that session's dearest request here."""


class Remedy(StrEnum):
    SHRINK_AT_A_TURN = "shrink-at-a-turn"
    SHRINK_AFTER_BREAKS = "shrink-after-breaks"
    SHRINK_EARLIER = "shrink-earlier"
    FEWER_SUBAGENTS = "fewer-subagents"


class Tip(Document):
    remedy: Remedy
    weighted: int
    """What it would have saved. Of subagents, all that they cost."""
    finding: str
    action: str
    session_id: str | None = None
    """The one to shrink."""
    at: datetime | None = None


class Period(Document):
    agent: str
    """Or its account."""
    since: datetime
    is_quota_period: bool
    out_since: datetime | None = None
    """When it hit the limit that stops it now. Only a present period tells."""


class Spend(Document):
    """Each list has the largest first, except the `timeline`."""

    since: datetime
    until: datetime
    periods: tuple[Period, ...]
    """Of each agent that spent anything. There are none for one whole session."""
    requests: int
    tokens: Tokens
    weighted: int
    """The tokens, each at its price as a multiple of its model's input token."""
    causes: tuple[Weight, ...]
    by_session: tuple[SessionSpend, ...]
    by_project: tuple[Weight, ...]
    by_agent: tuple[Weight, ...]
    cold_returns: int
    slice_seconds: int
    timeline: tuple[Slice, ...]
    advice: tuple[Tip, ...]
    uncounted: tuple[str, ...]
    """What was paid for, or may have been, and is not in the figures."""
    only: str | None = None
    """The account that the sums are of, unless they are of all."""
    others: tuple[Weight, ...] = ()
    """What each of the other accounts spent, then."""
    weighted_precision: Literal["estimated"] = "estimated"


class _Stretch(Struct, gc=False):
    weighted: float = 0
    cold_returns: int = 0
    hit_limit: bool = False
    dearest: tuple[float, float] = 0, 0
    """The cost and the time of a request."""

    def include(self, other: "_Stretch") -> None:
        self.weighted += other.weighted
        self.cold_returns += other.cold_returns
        self.hit_limit |= other.hit_limit
        self.dearest = max(self.dearest, other.dearest)


def slice_seconds(span: float) -> int:
    """Whole minutes."""
    return 60 * (int(span) // (60 * _MOST_SLICES) + 1)


class Account(Struct):
    """The running sums of one session, or of several. Its size does not depend on the number of requests."""

    step: int
    """The seconds of each stretch."""
    requests: int = 0
    counts: list[int] = field(default_factory=lambda: [0] * len(Tokens.__struct_fields__))
    causes: dict[Cause, float] = field(default_factory=lambda: dict.fromkeys(Cause, 0.0))
    stretches: dict[int, _Stretch] = {}
    span: tuple[float, float] = math.inf, 0
    """The times of the first and the last request."""
    unrecorded: int = 0
    faults: list[str] = []
    is_output_short: bool = False
    savings: dict[Remedy, float] = field(default_factory=lambda: dict.fromkeys(Remedy, 0.0))

    @property
    def weighted(self) -> float:
        return sum(self.causes.values())

    @property
    def cold_returns(self) -> int:
        return sum(each.cold_returns for each in self.stretches.values())

    def charge(self, charge: Charge) -> None:
        request, cost = charge.request, charge.weighted
        self._count(1, (request.input, request.cache_write, request.cache_read, request.output), charge.parts)
        if request.at:
            self.span = min(self.span[0], request.at), max(self.span[1], request.at)
        self._at(request.at).include(_Stretch(cost, Cause.COLD_RETURNS in charge.parts, False, (cost, request.at)))

    def refuse(self, at: float) -> None:
        self._at(at).include(_Stretch(hit_limit=True, dearest=(0, at)))

    def include(self, other: "Account") -> None:
        self._count(other.requests, other.counts, other.causes)
        self.span = min(self.span[0], other.span[0]), max(self.span[1], other.span[1])
        self.unrecorded += other.unrecorded
        self.faults += other.faults
        self.is_output_short |= other.is_output_short
        for number, stretch in other.stretches.items():
            self._at(number * self.step).include(stretch)
        for remedy, saving in other.savings.items():
            self.savings[remedy] += saving

    def _count(self, requests: int, counts: Sequence[int], causes: Mapping[Cause, float]) -> None:
        self.requests += requests
        self.counts = [own + more for own, more in zip(self.counts, counts, strict=True)]
        for cause, cost in causes.items():
            self.causes[cause] += cost

    def _at(self, at: float) -> _Stretch:
        if (number := int(at // self.step)) not in self.stretches:
            self.stretches[number] = _Stretch()
        return self.stretches[number]


def session_spend(session: SessionInfo, account: Account) -> SessionSpend:
    causes = ranked((cause, round(cost)) for cause, cost in account.causes.items())
    _, at = max((each.dearest for each in account.stretches.values()), default=(0, 0))
    weighted = sum(cause.weighted for cause in causes)
    return SessionSpend(session, account.requests, weighted, causes, account.cold_returns, _moment(at) if at else None)


def ranked(weights: Iterable[tuple[str, int]]) -> tuple[Weight, ...]:
    """The sum for each name. Adding up what is already rounded keeps every list true to the total."""
    sums: Counter[str] = Counter()
    for name, weighted in weights:
        sums[str(name)] += weighted
    return tuple(Weight(*pair) for pair in sums.most_common())


def timeline(whole: Account, accounts: Mapping[str, Account]) -> tuple[Slice, ...]:
    """`accounts` are its parts, by session id. A request without a time is in no slice."""
    owners: dict[int, tuple[bool, float, float, str]] = {}
    for name, account in accounts.items():
        for number, own in account.stretches.items():
            claim = bool(own.cold_returns), own.weighted, own.dearest[1], name
            owners[number] = max(claim, owners.get(number, claim))
    return tuple(
        Slice(_moment(number * whole.step), round(each.weighted), each.cold_returns, each.hit_limit, name, _moment(at))
        for number, each in sorted(whole.stretches.items())
        for _, _, at, name in [owners[number]]
        if number
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
