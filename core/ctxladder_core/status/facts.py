"""What a session's records say, and how it therefore stands at some moment.

`Facts` depend on the records alone, so they can be kept until the session changes. A `Row` adds the time, the
threshold and the agent's configuration, and is worked out anew on each run.

An unfinished turn whose last record is under two minutes old is busy; one that a limit, an error or an interrupt
ended never is. Otherwise a call without a result in the last turn is an unknown effect, and a last turn with every
call answered is a safe boundary, finished or not.

Quota is exhausted after a usage limit with no successful reply since, until its reset time.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from ctxladder_core.base.documents import Document
from ctxladder_core.base.instants import from_epoch
from ctxladder_core.conversation.activity import checkpoint_entry, open_calls
from ctxladder_core.conversation.model import (
    Conversation,
    Ending,
    Finding,
    Limit,
    LongerBranch,
    QuotaWindow,
    UsageSample,
)
from ctxladder_core.protocols.gate import Decision, Situation, decide
from ctxladder_core.status.diagnosis import Cure, Diagnosis, diagnose
from ctxladder_core.status.pressure import (
    Growth,
    Pressure,
    TokensInUse,
    Window,
    WindowSource,
    growth_of,
    pressure_of,
    tokens_in_use,
    tokens_per_turn,
)
from ctxladder_core.status.standing import USUAL_WAIT, Figures, Signs, Standing, Verdict, latest_reset, standing_of
from ctxladder_core.tokens.catalogue import Model
from ctxladder_core.tokens.meter import Calibration


class Quota(Document):
    exhausted: bool
    resets_at: datetime | None = None
    reset_assumed: bool = False
    """The notice named no time, so `resetsAt` is five hours after it."""
    line: int | None = None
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
        return Signs(quota_percent=fullest.used_percent if fullest else 0, is_out_of_quota=self.exhausted)


def quota_of(
    limit: Limit | None, periods: Sequence[QuotaWindow], seen_at: datetime, last_active: datetime, now: datetime
) -> Quota:
    """`seen_at` is when the agent reported the `periods`."""
    running = tuple([period for period in periods if now.timestamp() < _end(period, seen_at)])
    observed_at = seen_at if running else None
    if limit:
        hit_at = limit.hit_at or last_active
        # The period that was used up says when the limit ends, if the notice did not.
        used_up = (_end(period, seen_at) for period in periods if period.used_percent >= 100 and period.resets_at)
        has_ended = not limit.resets_at and hit_at.timestamp() < max(used_up, default=0) <= now.timestamp()
        resets_at = limit.resets_at or hit_at + timedelta(seconds=USUAL_WAIT)
        if now < resets_at and not has_ended:
            return Quota(True, resets_at.replace(microsecond=0), not limit.resets_at, limit.line, running, observed_at)
    return Quota(exhausted=False, windows=running, windows_observed_at=observed_at)


def _end(period: QuotaWindow, seen_at: datetime) -> float:
    return latest_reset(period.minutes, period.resets_at.timestamp() if period.resets_at else None, seen_at.timestamp())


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


class Facts(Struct, frozen=True, array_like=True):
    session: SessionInfo
    tokens: TokensInUse
    peak_input: int
    latest_usage: UsageSample | None
    tokens_per_turn: int
    host_window: int | None
    quota_windows: tuple[QuotaWindow, ...]
    limit: Limit | None
    diagnosis: Diagnosis | None
    longer_branch: LongerBranch | None
    is_unfinished: bool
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

    def window(self, model: Model, operator: int | None) -> Window:
        if operator:
            return Window(operator, WindowSource.OPERATOR)
        if stated := (self.diagnosis and self.diagnosis.window) or self.host_window:
            return Window(stated, WindowSource.HOST, self.figures_at)
        # Input alone shows what was accepted: the reply may run past the window.
        latest = self.latest_usage.total if self.latest_usage else 0
        return Window(max(model.window_after(self.peak_input), latest), WindowSource.ASSUMED)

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
    same = {name: getattr(conversation, name) for name in SessionInfo.__struct_fields__ if name != "exported_from"}
    return Facts(
        session=SessionInfo(**same, exported_from=lineage.source_id if lineage else None),
        tokens=tokens_in_use(conversation, calibration),
        peak_input=max([sample.input for sample in samples], default=0),
        latest_usage=samples[-1] if samples else None,
        tokens_per_turn=tokens_per_turn(conversation, samples),
        host_window=conversation.host_window,
        quota_windows=conversation.quota_windows,
        limit=conversation.limit,
        diagnosis=diagnose(conversation),
        longer_branch=conversation.longer_branch,
        is_unfinished=conversation.ending is Ending.UNFINISHED,
        has_open_calls=bool(open_calls(conversation)),
        checkpoint={"sessionId": conversation.id, "entry": checkpoint.number, "kind": checkpoint.kind.value}
        if checkpoint
        else None,
    )


class Row(Document):
    """How one session stands."""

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
    """The id of the latest export of this session, if the work went on there."""
    error: str | None = None
    verdict: Verdict = Verdict.FINE
    """It always follows from the other fields."""

    def __post_init__(self) -> None:
        force_setattr(self, "verdict", self.standing.verdict)

    @property
    def standing(self) -> Standing:
        return standing_of(self.signs)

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
            has_open_call=self.unknown_effect,
            is_busy=self.busy,
            longer_branch=self.longer_branch.message if self.longer_branch else "",
            turns_left=growth.turns_left if growth else None,
            forecast=growth.forecast if growth else "",
            is_exported=self.successor is not None,
        )


class Status(Struct, frozen=True):
    """All that follows from a session's facts at one moment."""

    facts: Facts
    pressure: Pressure
    quota: Quota
    situation: Situation
    now: datetime

    @classmethod
    def of(cls, facts: Facts, model: Model, now: datetime, threshold: float, window: int | None = None) -> "Status":
        """`window` is the operator's."""
        pressure = pressure_of(facts.tokens, facts.window(model, window), min(now, facts.session.last_active or now))
        if facts.is_provisional:
            pressure = replace(pressure, provenance=_PROVISIONAL)
        return cls(facts, pressure, facts.quota(now), facts.situation(pressure, threshold, now), now)

    def row(self, successor: str | None = None) -> Row:
        facts, quota, situation = self.facts, self.quota, self.situation
        changes = (facts.busy_until, quota.resets_at, *(window.resets_at for window in quota.windows))
        return Row(
            session=facts.session,
            pressure=self.pressure,
            growth=growth_of(facts.tokens_per_turn, self.pressure),
            quota=quota,
            diagnosis=facts.diagnosis,
            longer_branch=facts.longer_branch.finding if facts.longer_branch else None,
            gate=decide(situation),
            busy=situation.is_busy,
            unknown_effect=situation.is_unreconciled,
            provisional=facts.is_provisional,
            expires_at=min((moment for moment in changes if moment and moment > self.now), default=None),
            successor=successor,
        )
