"""What a session's records say, and how it therefore stands at some moment.

`Facts` depend on the records alone, so they can be kept until the session changes. A `Row` adds the time, the
threshold and the agent's configuration, and is worked out anew on each run.

An unfinished turn whose last record is under two minutes old is busy; one that a limit, an error or an interrupt
ended never is. Otherwise a call without a result in the last turn is an unknown effect, and a last turn with every
call answered is a safe boundary, finished or not.

Quota is exhausted after a usage limit with no successful reply since, until its reset time; or, if that takes a
payment, for good. After that time it is back, and the session is still one that stopped on quota.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ctxladder_core.base.documents import Document
from ctxladder_core.base.instants import from_epoch
from ctxladder_core.base.text import clip
from ctxladder_core.conversation.activity import checkpoint_entry, is_unanswered, open_calls, spoken_since_export
from ctxladder_core.conversation.entry import CALL, PROMPT
from ctxladder_core.conversation.model import (
    CARRY_ON,
    THIS_MODEL,
    Conversation,
    Ending,
    Finding,
    Limit,
    Lineage,
    LongerBranch,
    QuotaWindow,
    UsageSample,
)
from ctxladder_core.protocols.gate import Decision, Situation, decide
from ctxladder_core.status.diagnosis import Cure, Diagnosis, Failure, diagnose, failure_of, fit_to_show
from ctxladder_core.status.pressure import (
    Growth,
    Pressure,
    TokensInUse,
    Window,
    growth_of,
    pressure_of,
    tokens_in_use,
    tokens_per_turn,
)
from ctxladder_core.status.standing import USUAL_WAIT, Figures, Signs, Standing, Verdict, latest_reset, standing_of
from ctxladder_core.tokens.catalogue import Basis, ModelWindow, small_budget
from ctxladder_core.tokens.meter import Calibration


class Quota(Document):
    exhausted: bool
    resets_at: datetime | None = None
    reset_assumed: bool = False
    """The notice named no time, so the reset is put a whole period after it: the one it names, or five hours."""
    line: int | None = None
    server_message: str | None = None
    model: str | None = None
    """The one model that the limit is on. The agent's others may have quota."""
    needs_payment: bool = False
    """It has no reset."""
    back_since: datetime | None = None
    """The session stopped on a limit, which has ended since."""
    windows: tuple[QuotaWindow, ...] = ()
    """Those that have not reset since."""
    windows_observed_at: datetime | None = None
    """When the agent reported them."""

    @property
    def fullest(self) -> QuotaWindow | None:
        return max(self.windows, key=lambda window: window.used_percent, default=None)

    @property
    def signs(self) -> Signs:
        fullest = self.fullest
        return Signs(
            quota_percent=fullest.used_percent if fullest else 0,
            is_out_of_quota=self.exhausted,
            limited_model=self.model or "",
            needs_payment=self.needs_payment,
            is_quota_back=self.back_since is not None,
            is_reset_assumed=self.reset_assumed,
        )

    @property
    def as_limit(self) -> "Quota":
        """For the next request. An agent reports that a period is used up before any request has been refused."""
        used_up = [window for window in self.windows if window.used_percent >= 100 and not window.name]
        if self.exhausted or not used_up:
            return self
        resets_at = max((window.resets_at for window in used_up if window.resets_at), default=None)
        return Quota(exhausted=True, resets_at=resets_at)

    def stops(self, model: str | None) -> bool:
        """Whether it is out for a model of this agent's; or, with None, for the whole agent."""
        limited, named = (re.sub(r"[\W_]", "", name or "").lower() for name in (self.model, model))
        return self.exhausted and limited in named


def quota_of(
    limit: Limit | None, periods: Sequence[QuotaWindow], seen_at: datetime, last_active: datetime, now: datetime
) -> Quota:
    """`seen_at` is when the agent reported the `periods`."""
    running = tuple([period for period in periods if now.timestamp() < _end(period, seen_at)])
    calm = Quota(exhausted=False, windows=running, windows_observed_at=seen_at if running else None)
    if not limit:
        return calm
    quota = replace(calm, line=limit.line, server_message=limit.message or None, model=limit.model or None)
    if limit.needs_payment:
        return replace(quota, exhausted=True, needs_payment=True)
    hit_at = limit.hit_at or last_active
    # The period that was used up says when the limit ends, if the notice did not.
    used_up = [period.resets_at for period in periods if period.used_percent >= 100]
    known = limit.resets_at or max((moment for moment in used_up if moment and moment > hit_at), default=None)
    resets_at = (known or hit_at + (limit.period or timedelta(seconds=USUAL_WAIT))).replace(microsecond=0)
    if now < resets_at:
        return replace(quota, exhausted=True, resets_at=resets_at, reset_assumed=not known)
    return replace(quota, back_since=resets_at, reset_assumed=not known)


def _end(period: QuotaWindow, seen_at: datetime) -> float:
    return latest_reset(period.minutes, period.resets_at.timestamp() if period.resets_at else None, seen_at.timestamp())


_LONGEST_CHAT = 100
_USUAL_OVERHEAD = 30_000
_DERIVED = ("exported_from", "account")
_BUSY_FOR = timedelta(minutes=2)
_PROVISIONAL = (
    "Provisional: from the host's latest figure near the end of the file. Open the session to read all of it."
)


class SessionInfo(Document):
    id: str
    provider: str
    path: str
    model: str | None = None
    title: str = ""
    cwd: str = ""
    last_active: datetime | None = None
    subagent: bool = False
    epoch: int = 0
    exported_from: str | None = None
    account: str | None = None
    """Its name in `config.toml`. The agent's usual one has none."""

    @property
    def runs_in(self) -> str:
        """As `--to` names it."""
        return f"{self.provider}:{self.account}" if self.account else self.provider


class Use(IntEnum):
    """What has become of a session since it was written."""

    UNTOUCHED = 0
    ASKED = 1
    ANSWERED = 2


class Trace(Struct, frozen=True, array_like=True):
    """What places a session in its thread, and among the others of its project."""

    started_at: datetime | None
    asked_at: datetime | None
    answered_at: datetime | None
    use: Use
    is_slight: bool
    """A greeting or a question, which led to no call. Of provisional facts, this holds for the end alone."""
    is_headless: bool
    was_asked_by_us: bool
    """Its last prompt is the one that `go` sends."""
    lineage: Lineage | None
    """Without what only an export needs."""


def _trace_of(conversation: Conversation) -> Trace:
    lineage, entries, use = conversation.lineage, conversation.entries, Use.ANSWERED
    if lineage and not conversation.readings:  # An export has no usage figures, and a finished turn.
        has_grown = spoken_since_export(conversation, lineage) or conversation.ending is not Ending.FINISHED
        use = Use.UNTOUCHED if not has_grown else Use.ASKED if is_unanswered(conversation) else Use.ANSWERED
    kinds = [entry.kind for entry in entries[:_LONGEST_CHAT]]
    is_slight = not lineage and len(entries) < _LONGEST_CHAT and CALL not in kinds and kinds.count(PROMPT) <= 2
    last_prompt = next((entry.subject for entry in reversed(entries) if entry.kind is PROMPT), "")
    return Trace(
        conversation.started_at, conversation.asked_at, conversation.answered_at, use, is_slight,
        conversation.is_headless, last_prompt == CARRY_ON,
        lineage and replace(lineage, title="", earlier=(), borrowed=(), source_path=""),
    )  # fmt: skip


class Facts(Struct, frozen=True, array_like=True):
    session: SessionInfo
    trace: Trace
    tokens: TokensInUse
    peak_input: int
    latest_usage: UsageSample | None
    tokens_per_turn: int
    host_window: int | None
    quota_windows: tuple[QuotaWindow, ...]
    limit: Limit | None
    diagnosis: Diagnosis | None
    failure: Failure | None
    longer_branch: LongerBranch | None
    is_unfinished: bool
    is_unanswered: bool
    has_open_calls: bool
    checkpoint: dict[str, str | int] | None
    is_provisional: bool = False
    """Only the head and the tail of the session were read."""
    figures_at: datetime | None = None
    """When the status line was given `host_window` and `quota_windows`, if they are not from the records."""

    def provisional(self) -> "Facts":
        """Without all that only the whole session can tell, such as the numbers of its lines."""
        return replace(
            self,
            tokens=replace(self.tokens, provenance="", line=None),
            tokens_per_turn=0,
            diagnosis=self.diagnosis and replace(self.diagnosis, line=None, cause=None, withheld=()),
            failure=self.failure and replace(self.failure, line=None),
            longer_branch=None,
            is_provisional=True,
        )

    def with_figures(self, figures: Figures) -> "Facts":
        """With what the agent gave our status line, and keeps out of its own records."""
        # A session that has since passed the window has been given a larger one.
        is_passed = (figures.window_tokens or 0) <= (self.latest_usage.input if self.latest_usage else 0)
        periods = (QuotaWindow(use.minutes, use.used_percent, from_epoch(use.resets_at or 0)) for use in figures.quota)
        return replace(
            self,
            host_window=None if is_passed else figures.window_tokens,
            quota_windows=tuple(periods),
            figures_at=from_epoch(figures.observed_at),
        )

    @property
    def stated_window(self) -> Window | None:
        """By the server's refusal, or else by the agent."""
        if refused_at := self.diagnosis and self.diagnosis.window:
            return Window(refused_at, Basis.HOST)
        return Window(self.host_window, Basis.HOST, self.figures_at) if self.host_window else None

    def window_by_model(self, known: ModelWindow) -> Window:
        # Input alone shows what was accepted: the reply may run past the window.
        tokens, latest = known.after(self.peak_input), self.latest_usage.total if self.latest_usage else 0
        return Window(tokens if known.is_capped else max(tokens, latest), known.basis)

    def quota(self, now: datetime) -> Quota:
        last_active = self.session.last_active or now
        quota = quota_of(self.limit, self.quota_windows, self.figures_at or last_active, last_active, now)
        return replace(quota, line=None) if self.is_provisional else quota

    def situation(self, pressure: Pressure, threshold: float, now: datetime) -> Situation:
        is_busy = self.busy_until is not None and now < self.busy_until
        is_unreconciled = self.has_open_calls and not is_busy
        return Situation(
            pressure.utilization_ratio, threshold, self.session.epoch, self.checkpoint, is_busy, is_unreconciled
        )

    @property
    def busy_until(self) -> datetime | None:
        """When the session stops counting as busy, if nothing more is written."""
        return self.session.last_active + _BUSY_FOR if self.is_unfinished and self.session.last_active else None


def facts_of(conversation: Conversation, calibration: Calibration) -> Facts:
    samples, checkpoint, lineage = calibration.readings, checkpoint_entry(conversation), conversation.lineage
    same = {name: getattr(conversation, name) for name in SessionInfo.__struct_fields__ if name not in _DERIVED}
    diagnosis = diagnose(conversation)
    return Facts(
        session=SessionInfo(**same, exported_from=lineage.source_id if lineage else None),
        trace=_trace_of(conversation),
        tokens=tokens_in_use(conversation, calibration),
        peak_input=max([sample.input for sample in samples], default=0),
        latest_usage=samples[-1] if samples else None,
        tokens_per_turn=tokens_per_turn(conversation, samples),
        host_window=conversation.host_window,
        quota_windows=conversation.quota_windows,
        limit=conversation.limit and _fit_to_keep(conversation.limit, conversation.model),
        diagnosis=diagnosis,
        failure=failure_of(conversation.failures) if conversation.failures and not diagnosis else None,
        longer_branch=conversation.longer_branch,
        is_unfinished=conversation.ending is Ending.UNFINISHED,
        is_unanswered=is_unanswered(conversation),
        has_open_calls=bool(open_calls(conversation)),
        checkpoint={"sessionId": conversation.id, "entry": checkpoint.number, "kind": checkpoint.kind.value}
        if checkpoint
        else None,
    )


def _fit_to_keep(limit: Limit, own_model: str | None) -> Limit:
    model = own_model or THIS_MODEL if limit.model == THIS_MODEL else limit.model
    return replace(limit, message=fit_to_show(limit.message), model=clip(model, 60))


class ThreadInfo(Document):
    id: str
    """That of the session that the work began in."""
    head: bool
    """The work is here now. A thread that has diverged has several heads."""


class Place(NamedTuple):
    """Where a session stands in its thread."""

    thread: ThreadInfo
    route: tuple[str, ...]
    successor: str | None = None
    has_rivals: bool = False


class Row(Document):
    """How one session stands."""

    session: SessionInfo
    pressure: Pressure | None = None
    growth: Growth | None = None
    """A provisional row has none."""
    quota: Quota | None = None
    diagnosis: Diagnosis | None = None
    failure: Failure | None = None
    longer_branch: Finding | None = None
    """A provisional row has none."""
    gate: Decision | None = None
    busy: bool = False
    unanswered: bool = False
    """The model has said nothing since the last prompt or result."""
    unknown_effect: bool = False
    provisional: bool = False
    """Only the head and the tail of the file were read."""
    expires_at: datetime | None = None
    """When time alone will change the row."""
    successor: str | None = None
    """The id of the export of this session in which the work went on, if it did."""
    thread: ThreadInfo = ThreadInfo("", head=True)
    route: tuple[str, ...] = ()
    """The agents and accounts that the work has been through, up to this session."""
    diverged: bool = False
    """It is one of several heads; or, if it is no head, was set aside as one."""
    error: str | None = None
    verdict: Verdict = Verdict.FINE
    """It always follows from the other fields."""

    def __post_init__(self) -> None:
        if not self.thread.id:
            force_setattr(self, "thread", ThreadInfo(self.session.id, head=True))
        force_setattr(self, "verdict", self.standing.verdict)

    @property
    def standing(self) -> Standing:
        return standing_of(self.signs)

    @property
    def server_message(self) -> str:
        """The words of the error that the verdict rests on, if there is one."""
        limit_or_failure = self.quota if self.quota and (self.quota.exhausted or not self.failure) else self.failure
        return ((error := self.diagnosis or limit_or_failure) and error.server_message) or ""

    @property
    def signs(self) -> Signs:
        pressure, quota, gate, diagnosis, growth = self.pressure, self.quota, self.gate, self.diagnosis, self.growth
        if not (pressure and quota and gate):
            return Signs(error=self.error or "")
        return quota.signs._replace(
            share=pressure.utilization_ratio,
            is_full=gate.compact_required,
            gate=gate.state,
            objection=diagnosis.objection.replace("-", " ") if diagnosis else "",
            refusal=diagnosis.finding().message if diagnosis else "",
            is_curable=diagnosis is not None and diagnosis.cure is not Cure.NO,
            failure=self.failure.finding().message if self.failure else "",
            keeps_failing=self.failure is not None and self.failure.persists,
            is_unanswered=self.unanswered,
            has_open_call=self.unknown_effect,
            is_busy=self.busy,
            longer_branch=self.longer_branch.message if self.longer_branch else "",
            turns_left=growth.turns_left if growth else None,
            forecast=growth.forecast if growth else "",
            is_exported=self.successor is not None,
            is_replaced=not self.thread.head,
            is_diverged=self.diverged,
        )


class Status(Struct, frozen=True):
    """All that follows from a session's facts at one moment."""

    facts: Facts
    window: Window
    pressure: Pressure
    quota: Quota
    situation: Situation
    now: datetime

    @classmethod
    def of(cls, facts: Facts, window: Window, now: datetime, threshold: float) -> "Status":
        pressure = pressure_of(facts.tokens, window, min(now, facts.session.last_active or now))
        if facts.is_provisional:
            pressure = replace(pressure, provenance=_PROVISIONAL)
        return cls(facts, window, pressure, facts.quota(now), facts.situation(pressure, threshold, now), now)

    @property
    def session(self) -> SessionInfo:
        return self.facts.session

    def row(self, place: Place | None = None) -> Row:
        """Without a `place`, as if it were alone in its thread."""
        facts, quota, situation = self.facts, self.quota, self.situation
        place = place or Place(ThreadInfo(facts.session.id, head=True), (facts.session.runs_in,))
        history = self.pressure.used_tokens - _USUAL_OVERHEAD
        changes = (facts.busy_until, quota.resets_at, *(window.resets_at for window in quota.windows))
        return Row(
            session=facts.session,
            pressure=self.pressure,
            growth=growth_of(facts.tokens_per_turn, self.pressure),
            quota=quota,
            diagnosis=facts.diagnosis and facts.diagnosis.given(history > small_budget(self.pressure.window_tokens)),
            failure=facts.failure,
            longer_branch=facts.longer_branch.finding if facts.longer_branch else None,
            gate=decide(situation),
            busy=situation.is_busy,
            unanswered=facts.is_unanswered,
            unknown_effect=situation.is_unreconciled,
            provisional=facts.is_provisional,
            expires_at=min((moment for moment in changes if moment and moment > self.now), default=None),
            successor=place.successor,
            thread=place.thread,
            route=place.route,
            diverged=place.has_rivals,
        )
